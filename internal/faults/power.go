package faults

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// DropUnsynced does to the folder of a node that is down the worst that a power cut may: each file goes back to
// what it held when it was last synced, and each folder to the names that it had then. unsynced is the folder that
// the node's plans named.
func DropUnsynced(dir, unsynced string) error {
	if err := ledger(unsynced).revert(dir); err != nil {
		return err
	}
	return os.RemoveAll(unsynced)
}

func (l ledger) revert(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return unlessMissing(err)
	}
	changes, err := l.read(inodeOf(info))
	if err != nil {
		return err
	}
	undo := l.undoInFile
	if info.IsDir() {
		undo = l.undoInFolder
	}
	for _, c := range slices.Backward(changes) {
		if err := undo(path, c); err != nil {
			return err
		}
	}
	if !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		err = errors.Join(err, l.revert(filepath.Join(path, entry.Name())))
	}
	return err
}

func (l ledger) undoInFile(path string, c change) error {
	if err := os.Truncate(path, c.Size); err != nil || c.Kept == "" {
		return err
	}
	kept, err := os.Open(l.path(c.Kept))
	if err != nil {
		return err
	}
	defer kept.Close()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, c.At), kept)
	return errors.Join(err, file.Close())
}

func (l ledger) undoInFolder(folder string, c change) error {
	path := filepath.Join(folder, c.Name)
	switch {
	case c.From != "":
		if there, _ := inodeAt(path); there != c.Moved {
			return nil
		}
		if err := os.Rename(path, filepath.Join(folder, c.From)); err != nil || c.Kept == "" {
			return err
		}
	case c.Kept == "":
		return os.RemoveAll(path)
	}
	return unlessMissing(os.Rename(l.path(c.Kept), path))
}
