package vfs

import (
	"io"
	iofs "io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	// memCapacity is the size that a Mem reports. It never fills by itself: see [Inject].
	memCapacity = 1 << 40
	// maxName is the longest name that common file systems take, in bytes.
	maxName = 255
)

// Mem is a file system in memory that knows what has been synced, and so can lose power. It is
// deterministic. Relative paths start at its root.
type Mem struct {
	mu      sync.Mutex
	root    *inode
	locks   map[*inode]bool
	process int // counts kills and crashes; a handle works only in the process that opened it
}

// NewMem returns a file system that holds only its root folder.
func NewMem() *Mem { return &Mem{root: newFolder(), locks: map[*inode]bool{}} }

// find returns what path names, or nil, and the folder that holds or would hold it. The caller holds mu.
func (m *Mem) find(op, path string) (folder *inode, name string, n *inode, err error) {
	n = m.root
	for name = range strings.FieldsFuncSeq(filepath.Clean("/"+path), func(r rune) bool { return r == '/' }) {
		switch {
		case n == nil:
			return nil, "", nil, pathError(op, path, syscall.ENOENT)
		case !n.isFolder():
			return nil, "", nil, pathError(op, path, syscall.ENOTDIR)
		case len(name) > maxName:
			return nil, "", nil, pathError(op, path, syscall.ENAMETOOLONG)
		}
		folder, n = n, n.names[name]
	}
	return folder, name, n, nil
}

func (m *Mem) existing(op, path string) (folder *inode, name string, n *inode, err error) {
	if folder, name, n, err = m.find(op, path); err == nil && n == nil {
		err = pathError(op, path, syscall.ENOENT)
	}
	return folder, name, n, err
}

func (m *Mem) folder(op, path string) (*inode, error) {
	_, _, n, err := m.existing(op, path)
	if err == nil && !n.isFolder() {
		err = pathError(op, path, syscall.ENOTDIR)
	}
	return n, err
}

func (m *Mem) file(op, path string, create bool) (*inode, error) {
	folder, name, n, err := m.find(op, path)
	switch {
	case err != nil:
		return nil, err
	case n == nil && !create:
		return nil, pathError(op, path, syscall.ENOENT)
	case n == nil:
		n = &inode{}
		folder.link(link{to: name, node: n})
	case n.isFolder():
		return nil, pathError(op, path, syscall.EISDIR)
	}
	return n, nil
}

func pathError(op, path string, err error) error {
	return &iofs.PathError{Op: op, Path: path, Err: err}
}

// Open implements [FS].
func (m *Mem) Open(path string, mode Mode) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.file("open", path, mode == Create)
	if err != nil {
		return nil, err
	}
	if mode == Create && len(n.data) > 0 {
		n.edit(edit{resize: true})
	}
	return &memFile{fs: m, node: n, path: path, process: m.process, writable: mode != ReadOnly}, nil
}

// Mkdir implements [FS].
func (m *Mem) Mkdir(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	folder, name, n, err := m.find("mkdir", path)
	if err != nil {
		return err
	}
	if n != nil {
		return pathError("mkdir", path, syscall.EEXIST)
	}
	folder.link(link{to: name, node: newFolder()})
	return nil
}

// List implements [FS].
func (m *Mem) List(path string) ([]Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	folder, err := m.folder("list", path)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(folder.names))
	for _, name := range slices.Sorted(maps.Keys(folder.names)) {
		entries = append(entries, folder.names[name].entry(name))
	}
	return entries, nil
}

// Stat implements [FS].
func (m *Mem) Stat(path string) (Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, name, n, err := m.existing("stat", path)
	if err != nil {
		return Entry{}, err
	}
	return n.entry(name), nil
}

// Rename implements [FS].
func (m *Mem) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	folder, oldName, n, err := m.existing("rename", from)
	if err != nil {
		return err
	}
	target, newName, replaced, err := m.find("rename", to)
	switch {
	case err != nil:
		return err
	case folder == nil || target != folder:
		return pathError("rename", to, syscall.EXDEV)
	case replaced != nil && (replaced.isFolder() || n.isFolder()):
		return pathError("rename", to, syscall.EEXIST)
	}
	folder.link(link{from: oldName, to: newName, node: n})
	return nil
}

// Remove implements [FS].
func (m *Mem) Remove(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	folder, name, n, err := m.existing("remove", path)
	if err != nil {
		return err
	}
	if folder == nil || len(n.names) > 0 {
		return pathError("remove", path, syscall.ENOTEMPTY)
	}
	folder.link(link{from: name, node: n})
	return nil
}

// SyncDir implements [FS].
func (m *Mem) SyncDir(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	folder, err := m.folder("sync", path)
	if err == nil {
		folder.sync()
	}
	return err
}

// Lock implements [FS].
func (m *Mem) Lock(path string) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.file("lock", path, true)
	if err != nil {
		return nil, err
	}
	if m.locks[n] {
		return nil, pathError("lock", path, ErrLocked)
	}
	m.locks[n] = true
	return &memFile{fs: m, node: n, path: path, process: m.process, locked: true}, nil
}

// Usage implements [FS].
func (m *Mem) Usage(string) (total, free int64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return memCapacity, memCapacity - m.root.used(), nil
}

type memFile struct {
	fs                       *Mem
	node                     *inode
	path                     string
	process                  int
	writable, locked, closed bool
}

// do runs one operation under the file system's lock, if the handle still works.
func (f *memFile) do(op string, allowed bool, run func()) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	switch {
	case f.closed || f.process != f.fs.process:
		return pathError(op, f.path, iofs.ErrClosed)
	case !allowed:
		return pathError(op, f.path, syscall.EINVAL)
	}
	run()
	return nil
}

func (f *memFile) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.do("read", at >= 0, func() { n = copy(p, f.node.data[min(at, int64(len(f.node.data))):]) })
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.do("write", f.writable && at >= 0, func() {
		f.node.edit(edit{at: at, data: slices.Clone(p)})
		n = len(p)
	})
	return n, err
}

func (f *memFile) Truncate(size int64) error {
	return f.do("truncate", f.writable && size >= 0, func() { f.node.edit(edit{at: size, resize: true}) })
}

func (f *memFile) Sync() error { return f.do("sync", true, f.node.sync) }

func (f *memFile) Close() error {
	return f.do("close", true, func() {
		f.closed = true
		if f.locked {
			delete(f.fs.locks, f.node)
		}
	})
}
