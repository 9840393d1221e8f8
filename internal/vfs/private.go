package vfs

import (
	"errors"
	"os"
	"path/filepath"
)

// WritePrivately replaces a file of the machine's own file system atomically with one of mode 0600.
func WritePrivately(path string, data []byte) error {
	if found, err := os.Stat(path); err == nil && !found.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return OS{}.SyncDir(filepath.Dir(path))
}
