package vfs

import (
	"errors"
	"io"
)

// OpKind is a kind of operation on a file system.
type OpKind string

// The kinds of operation. Opening a file in mode [Create] is OpCreate.
const (
	OpOpen     OpKind = "open"
	OpCreate   OpKind = "create"
	OpMkdir    OpKind = "mkdir"
	OpList     OpKind = "list"
	OpStat     OpKind = "stat"
	OpRename   OpKind = "rename"
	OpRemove   OpKind = "remove"
	OpSyncDir  OpKind = "syncdir"
	OpLock     OpKind = "lock"
	OpUsage    OpKind = "usage"
	OpRead     OpKind = "read"
	OpWrite    OpKind = "write"
	OpTruncate OpKind = "truncate"
	OpSync     OpKind = "sync"
	OpClose    OpKind = "close"
)

// Changes reports whether the operation alters what a disk holds, or what a crash would leave of it.
func (k OpKind) Changes() bool {
	switch k {
	case OpCreate, OpMkdir, OpRename, OpRemove, OpSyncDir, OpWrite, OpTruncate, OpSync:
		return true
	default:
		return false
	}
}

// NeedsRoom reports whether a full disk refuses the operation.
func (k OpKind) NeedsRoom() bool { return k == OpCreate || k == OpMkdir || k == OpWrite }

// Op is an operation that is about to happen.
type Op struct {
	Kind OpKind
	Path string // for an open file, the path by which it was opened
	To   string // the new path of a rename
	At   int64  // where a read or write begins, or the size after a truncation
	Size int    // the bytes to read or write
	Data []byte // what a write is about to write; a hook must not change or keep it
}

// Hook is called before each operation, on the caller's goroutine and with no lock held. It delays the
// operation by blocking. If it returns an error, the operation fails with it and does nothing, except that
// a [ShortWrite] writes a part and a file is always closed.
type Hook func(Op) error

// ShortWrite is the error by which a [Hook] lets the first Bytes of a write through, and fails it with Err.
type ShortWrite struct {
	Bytes int
	Err   error
}

func (s ShortWrite) Error() string { return s.Err.Error() }

func (s ShortWrite) Unwrap() error { return s.Err }

// Inject returns fs with hook called before each of its operations.
func Inject(fs FS, hook Hook) FS { return hookedFS{fs, hook} }

func (h Hook) before(op Op) error {
	if err := h(op); err != nil {
		return pathError(string(op.Kind), op.Path, err)
	}
	return nil
}

type hookedFS struct {
	fs   FS
	hook Hook
}

func (h hookedFS) Open(path string, mode Mode) (File, error) {
	op := Op{Kind: OpOpen, Path: path}
	if mode == Create {
		op.Kind = OpCreate
	}
	if err := h.hook.before(op); err != nil {
		return nil, err
	}
	f, err := h.fs.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return hookedFile{f, path, h.hook}, nil
}

func (h hookedFS) Mkdir(path string) error {
	if err := h.hook.before(Op{Kind: OpMkdir, Path: path}); err != nil {
		return err
	}
	return h.fs.Mkdir(path)
}

func (h hookedFS) List(path string) ([]Entry, error) {
	if err := h.hook.before(Op{Kind: OpList, Path: path}); err != nil {
		return nil, err
	}
	return h.fs.List(path)
}

func (h hookedFS) Stat(path string) (Entry, error) {
	if err := h.hook.before(Op{Kind: OpStat, Path: path}); err != nil {
		return Entry{}, err
	}
	return h.fs.Stat(path)
}

func (h hookedFS) Rename(from, to string) error {
	if err := h.hook.before(Op{Kind: OpRename, Path: from, To: to}); err != nil {
		return err
	}
	return h.fs.Rename(from, to)
}

func (h hookedFS) Remove(path string) error {
	if err := h.hook.before(Op{Kind: OpRemove, Path: path}); err != nil {
		return err
	}
	return h.fs.Remove(path)
}

func (h hookedFS) SyncDir(path string) error {
	if err := h.hook.before(Op{Kind: OpSyncDir, Path: path}); err != nil {
		return err
	}
	return h.fs.SyncDir(path)
}

func (h hookedFS) Lock(path string) (io.Closer, error) {
	if err := h.hook.before(Op{Kind: OpLock, Path: path}); err != nil {
		return nil, err
	}
	return h.fs.Lock(path)
}

func (h hookedFS) Usage(path string) (total, free int64, err error) {
	if err := h.hook.before(Op{Kind: OpUsage, Path: path}); err != nil {
		return 0, 0, err
	}
	return h.fs.Usage(path)
}

type hookedFile struct {
	file File
	path string
	hook Hook
}

func (h hookedFile) ReadAt(p []byte, at int64) (int, error) {
	if err := h.hook.before(Op{Kind: OpRead, Path: h.path, At: at, Size: len(p)}); err != nil {
		return 0, err
	}
	return h.file.ReadAt(p, at)
}

func (h hookedFile) WriteAt(p []byte, at int64) (int, error) {
	err := h.hook.before(Op{Kind: OpWrite, Path: h.path, At: at, Size: len(p), Data: p})
	if err == nil {
		return h.file.WriteAt(p, at)
	}
	short, ok := errors.AsType[ShortWrite](err)
	if !ok {
		return 0, err
	}
	n, writeErr := h.file.WriteAt(p[:min(max(short.Bytes, 0), len(p))], at)
	return n, errors.Join(err, writeErr)
}

func (h hookedFile) Truncate(size int64) error {
	if err := h.hook.before(Op{Kind: OpTruncate, Path: h.path, At: size}); err != nil {
		return err
	}
	return h.file.Truncate(size)
}

func (h hookedFile) Sync() error {
	if err := h.hook.before(Op{Kind: OpSync, Path: h.path}); err != nil {
		return err
	}
	return h.file.Sync()
}

func (h hookedFile) Close() error {
	return errors.Join(h.hook.before(Op{Kind: OpClose, Path: h.path}), h.file.Close())
}
