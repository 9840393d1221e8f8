package auth

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
)

// AuditFile is a file of bounded size for one handler of an [Audit]. When it is full, it takes the place of the one
// with ".1" after its name. A line that cannot be written goes to the node's log. It is not safe for concurrent use.
type AuditFile struct {
	path     string
	maxBytes int64
	logger   *slog.Logger
	file     *os.File // nil after a failure
	opened   fs.FileInfo
	size     int64
}

// OpenAuditFile opens a file for appending, and makes it and its folder if need be.
func OpenAuditFile(path string, maxBytes int64, logger *slog.Logger) (*AuditFile, error) {
	f := &AuditFile{path: path, maxBytes: maxBytes, logger: logger}
	return f, f.open()
}

func (f *AuditFile) open() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	f.file = file
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, f.Close())
	}
	// A crash or a full disk may have cut the last line short, which must not spoil the next.
	var last [1]byte
	f.opened, f.size = info, info.Size()
	if _, err := file.ReadAt(last[:], f.size-1); err == nil && last[0] != '\n' {
		if _, err := file.WriteString("\n"); err != nil {
			return errors.Join(err, f.Close())
		}
		f.size++
	}
	return nil
}

// Write appends one line.
func (f *AuditFile) Write(line []byte) (int, error) {
	if err := f.append(line); err != nil {
		f.logger.Error("cannot write the audit log", "error", errors.Join(err, f.Close()), "line", string(line))
		return 0, err
	}
	return len(line), nil
}

func (f *AuditFile) append(line []byte) error {
	if f.file != nil && f.displaced() {
		if err := f.Close(); err != nil {
			return err
		}
	}
	if f.file == nil {
		if err := f.open(); err != nil {
			return err
		}
	}
	if f.size > 0 && f.size+int64(len(line)) > f.maxBytes {
		if err := f.Close(); err != nil {
			return err
		}
		if err := os.Rename(f.path, f.path+".1"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := f.open(); err != nil {
			return err
		}
	}
	n, err := f.file.Write(line)
	f.size += int64(n)
	return err
}

// displaced reports whether the open file has been moved or removed, after which its lines might never be read.
func (f *AuditFile) displaced() bool {
	named, err := os.Stat(f.path)
	if err != nil {
		return true
	}
	f.size = named.Size() // it may have been emptied in place
	return !os.SameFile(named, f.opened)
}

// Close syncs and closes the file.
func (f *AuditFile) Close() error {
	file := f.file
	if file == nil {
		return nil
	}
	f.file = nil
	return errors.Join(file.Sync(), file.Close())
}
