package vfs

import (
	"errors"
	"fmt"
	"io"
	iofs "io/fs"
	"path/filepath"
)

// TempSuffix ends the name of the file that [WriteAtomic] fills before it renames it. A crash can leave one.
const TempSuffix = ".tmp"

// maxWholeFile bounds what ReadFile takes into memory.
const maxWholeFile = 1 << 30

// ReadFile returns all of a file of up to 1 GiB.
func ReadFile(fs FS, path string) ([]byte, error) {
	entry, err := fs.Stat(path)
	if err != nil {
		return nil, err
	}
	if entry.Size > maxWholeFile {
		return nil, fmt.Errorf("read %s: it has %d bytes, and at most %d are read at once", path, entry.Size, maxWholeFile)
	}
	f, err := fs.Open(path, ReadOnly)
	if err != nil {
		return nil, err
	}
	data := make([]byte, entry.Size)
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], errors.Join(err, f.Close())
}

// WriteFile creates or overwrites a file and syncs it, but not its folder. A crash can leave part of it.
func WriteFile(fs FS, path string, data []byte) error {
	f, err := fs.Open(path, Create)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// WriteAtomic replaces a file. A crash leaves the old contents or the new, and the new once WriteAtomic
// has returned nil. Calls for one path must not overlap.
func WriteAtomic(fs FS, path string, data []byte) error {
	temp := path + TempSuffix
	err := WriteFile(fs, temp, data)
	if err == nil {
		err = fs.Rename(temp, path)
	}
	if err != nil {
		_ = fs.Remove(temp) // only to free its room: the next call overwrites it anyway
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

// MkdirAll makes a folder and its missing parents, so that they last.
func MkdirAll(fs FS, path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	switch entry, err := fs.Stat(path); {
	case err == nil && entry.Dir:
		return nil
	case err == nil:
		return fmt.Errorf("%q is a file, and a folder is needed there", path)
	case !errors.Is(err, iofs.ErrNotExist) || parent == path:
		return err
	}
	if err := MkdirAll(fs, parent); err != nil {
		return err
	}
	if err := fs.Mkdir(path); err != nil && !errors.Is(err, iofs.ErrExist) {
		return err
	}
	return fs.SyncDir(parent)
}

// RemoveAll removes a file, or a folder with all that it holds. What is already gone is no error.
func RemoveAll(fs FS, path string) error {
	err := fs.Remove(path)
	if err == nil || errors.Is(err, iofs.ErrNotExist) {
		return nil
	}
	entries, listErr := fs.List(path)
	if listErr != nil {
		return err
	}
	for _, entry := range entries {
		if err := RemoveAll(fs, filepath.Join(path, entry.Name)); err != nil {
			return err
		}
	}
	return fs.Remove(path)
}
