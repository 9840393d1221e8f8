package vfs

import (
	"errors"
	"io"
	iofs "io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Records are the users' data, so other users of the machine cannot read them.
const (
	filePermissions   = 0o640
	folderPermissions = 0o750
)

// OS is the machine's own file system.
type OS struct{}

// Open implements [FS].
func (OS) Open(path string, mode Mode) (File, error) {
	flags := os.O_RDONLY
	switch mode {
	case ReadOnly:
	case ReadWrite:
		flags = os.O_RDWR
	case Create:
		flags = os.O_RDWR | os.O_CREATE | os.O_TRUNC
	}
	f, err := os.OpenFile(path, flags, filePermissions)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Mkdir implements [FS].
func (OS) Mkdir(path string) error { return os.Mkdir(path, folderPermissions) }

// List implements [FS]. It follows symbolic links, and leaves out those that lead nowhere.
func (o OS) List(path string) ([]Entry, error) {
	names, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		if name.IsDir() {
			entries = append(entries, Entry{Name: name.Name(), Dir: true})
			continue
		}
		switch entry, err := o.Stat(filepath.Join(path, name.Name())); {
		case err == nil:
			entries = append(entries, entry)
		case !errors.Is(err, iofs.ErrNotExist):
			return nil, err
		}
	}
	return entries, nil
}

// Stat implements [FS].
func (OS) Stat(path string) (Entry, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return Entry{}, err
	case info.IsDir():
		return Entry{Name: info.Name(), Dir: true}, nil
	}
	return Entry{Name: info.Name(), Size: info.Size()}, nil
}

// Rename implements [FS].
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements [FS].
func (OS) Remove(path string) error { return os.Remove(path) }

// SyncDir implements [FS].
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Lock implements [FS].
func (OS) Lock(path string) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, filePermissions)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, errors.Join(&iofs.PathError{Op: "lock", Path: path, Err: err}, f.Close())
	}
	return f, nil
}

// Usage implements [FS].
func (OS) Usage(path string) (total, free int64, err error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(path, &stat); err != nil {
		return 0, 0, &iofs.PathError{Op: "statfs", Path: path, Err: err}
	}
	block := uint64(stat.Bsize)
	return int64(stat.Blocks * block), int64(stat.Bavail * block), nil
}
