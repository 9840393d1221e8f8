package faults

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// inode names a file or folder through every rename.
type inode uint64

func inodeOf(info fs.FileInfo) inode { return inode(info.Sys().(*syscall.Stat_t).Ino) }

func inodeAt(path string) (inode, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return inodeOf(info), nil
}

// change says how to undo one change to a file or a folder. It is noted before the change is made, so undoing it
// must do no harm if the change never was.
type change struct {
	// To a file: its size before, and where the bytes in Kept were.
	Size int64 `json:"size,omitempty"`
	At   int64 `json:"at,omitempty"`
	// To a folder: the name that was made, replaced or removed. For a rename, also what moved there, and from where.
	Name  string `json:"name,omitempty"`
	From  string `json:"from,omitempty"`
	Moved inode  `json:"moved,omitempty"`
	// Kept is the name under which the ledger keeps what the change destroyed.
	Kept string `json:"kept,omitempty"`
}

// ledger is a folder with the unsynced changes of each inode, in a file named by its number. It lives in files so
// that it outlasts a process that is killed, as the kernel's dirty pages do.
type ledger string

func (l ledger) page(n inode) string { return l.path(strconv.FormatUint(uint64(n), 10)) }

func (l ledger) path(name string) string { return filepath.Join(string(l), name) }

func newKeptName() string { return "kept-" + rand.Text() }

func (l ledger) read(n inode) ([]change, error) {
	data, err := os.ReadFile(l.page(n))
	var changes []change
	for line := range bytes.Lines(data) {
		var c change
		if json.Unmarshal(line, &c) == nil { // else a kill cut the line short, and its change was never made
			changes = append(changes, c)
		}
	}
	return changes, unlessMissing(err)
}

func (l ledger) add(n inode, c change) error {
	page, err := os.OpenFile(l.page(n), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = page.Write(encode(c))
	return errors.Join(err, page.Close())
}

func (l ledger) replace(n inode, changes []change) error {
	if len(changes) == 0 {
		return unlessMissing(os.Remove(l.page(n)))
	}
	if err := os.WriteFile(l.path("next"), encode(changes...), 0o600); err != nil {
		return err
	}
	return os.Rename(l.path("next"), l.page(n))
}

func encode(changes ...change) []byte {
	var lines bytes.Buffer
	for _, c := range changes {
		lines.WriteByte('\n')
		_ = json.NewEncoder(&lines).Encode(c) // which cannot fail for numbers and strings
	}
	return lines.Bytes()
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
