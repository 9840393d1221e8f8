// Package vfs is the one small interface through which Sluice reaches a disk. [OS] is the real one, [Mem]
// can lose power, and [Inject] makes either of them fail or stall.
//
// Callers may count on no more than this: a file's bytes last once the file is synced; a name that was
// created, renamed or removed lasts once its folder is synced; and a rename happens whole or not at all.
package vfs

import (
	"errors"
	"io"
	"syscall"
)

// FS is a file system. It is safe for concurrent use. Its errors name the path, and match fs.ErrNotExist
// and fs.ErrExist as those of package os do.
type FS interface {
	Open(path string, mode Mode) (File, error)
	// Mkdir makes one folder, whose parent must exist.
	Mkdir(path string) error
	// List returns what a folder holds, by name.
	List(path string) ([]Entry, error)
	Stat(path string) (Entry, error)
	// Rename renames a file or folder within its folder, and replaces a file that has the new name.
	Rename(from, to string) error
	// Remove removes a file or an empty folder. Whoever has the file open can go on using it.
	Remove(path string) error
	// SyncDir makes the names in a folder last.
	SyncDir(path string) error
	// Lock creates a file if need be and locks it until Close or the end of the process. It does not
	// wait: a lock that is taken gives [ErrLocked].
	Lock(path string) (io.Closer, error)
	// Usage returns the size of the disk that holds path, and the bytes that this process may still use.
	Usage(path string) (total, free int64, err error)
}

// File is an open file. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
	// Sync makes the file's bytes and size last, through whichever handle they were written.
	Sync() error
	io.Closer
}

// Mode says how a file is opened.
type Mode int

const (
	// ReadOnly opens a file that exists, for reading.
	ReadOnly Mode = iota
	// ReadWrite opens a file that exists, for reading and writing.
	ReadWrite
	// Create makes a file, or empties the one that exists, and opens it for reading and writing.
	Create
)

// Entry describes a file or folder.
type Entry struct {
	Name string
	Dir  bool
	Size int64 // 0 for a folder
}

// ErrLocked means that another process, or another part of this one, holds a lock.
var ErrLocked = errors.New("locked by another process")

// The errors of a disk that is full and of one that fails, for a [Hook] to return.
const (
	ErrFull = syscall.ENOSPC
	ErrIO   = syscall.EIO
)

// IsFull reports whether err means that the disk, or the user's share of it, has no room.
func IsFull(err error) bool { return errors.Is(err, ErrFull) || errors.Is(err, syscall.EDQUOT) }
