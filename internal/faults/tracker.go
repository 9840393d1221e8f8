package faults

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/sluicemq/sluice/internal/vfs"
)

// tracker is the machine's file system, with each change noted in a ledger until a sync covers it.
type tracker struct {
	vfs.OS
	ledger ledger

	mu    sync.Mutex // held from a note to its change, and never during a sync
	dirty map[inode]*dirt
}

// dirt is the unsynced changes of one inode.
type dirt struct {
	changes []change
	settled int  // how many earlier ones have been synced
	sized   bool // the file's size has been noted since the last sync began, so appends need no note
}

func track(dir string) (*tracker, error) {
	return &tracker{ledger: ledger(dir), dirty: map[inode]*dirt{}}, os.MkdirAll(dir, 0o700)
}

// dirtOf includes what earlier processes left unsynced.
func (t *tracker) dirtOf(n inode) (*dirt, error) {
	if t.dirty[n] == nil {
		changes, err := t.ledger.read(n)
		if err != nil {
			return nil, err
		}
		t.dirty[n] = &dirt{changes: changes}
	}
	return t.dirty[n], nil
}

func (t *tracker) note(n inode, c change) error {
	d, err := t.dirtOf(n)
	if err == nil {
		err = t.ledger.add(n, c)
	}
	if err == nil {
		d.changes = append(d.changes, c)
	}
	return err
}

// noteName notes a change to the name at path.
func (t *tracker) noteName(path string, c change) error {
	folder, err := inodeAt(filepath.Dir(path))
	if err != nil {
		return err
	}
	c.Name = filepath.Base(path)
	return t.note(folder, c)
}

// sync settles the changes that were made before it began.
func (t *tracker) sync(n inode, sync func() error) error {
	t.mu.Lock()
	d, err := t.dirtOf(n)
	if err != nil {
		t.mu.Unlock()
		return err
	}
	covered := d.settled + len(d.changes)
	d.sized = false
	t.mu.Unlock()

	if err := sync(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dirty[n] != d || covered < d.settled { // a later sync was quicker
		return nil
	}
	return t.settle(n, d, covered-d.settled)
}

// settle makes an inode's first changes last, and deletes what was kept to undo them.
func (t *tracker) settle(n inode, d *dirt, count int) error {
	if err := t.ledger.replace(n, d.changes[count:]); err != nil {
		return err
	}
	settled := d.changes[:count]
	if d.changes, d.settled = d.changes[count:], d.settled+count; len(d.changes) == 0 {
		delete(t.dirty, n)
	}
	var errs []error
	for _, c := range settled {
		if c.Kept == "" {
			continue
		}
		kept := t.ledger.path(c.Kept)
		if info, err := os.Stat(kept); err == nil && (info.IsDir() || info.Sys().(*syscall.Stat_t).Nlink == 1) {
			errs = append(errs, t.forget(inodeOf(info)))
		}
		errs = append(errs, os.RemoveAll(kept))
	}
	return errors.Join(errs...)
}

// forget is for an inode whose life ends or begins, since its number is used again.
func (t *tracker) forget(n inode) error {
	d, err := t.dirtOf(n)
	if err != nil {
		return err
	}
	return t.settle(n, d, len(d.changes))
}

// create notes a name that is free, and has bring make something there.
func (t *tracker) create(path string, bring func() error) error {
	if err := t.noteName(path, change{}); err != nil {
		return err
	}
	if err := bring(); err != nil {
		return err
	}
	n, err := inodeAt(path)
	if err != nil {
		return err
	}
	return t.forget(n)
}

func (t *tracker) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if mode != vfs.Create {
		return t.open(path, mode)
	}
	t.mu.Lock()
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = t.create(path, func() error { return os.WriteFile(path, nil, 0o640) })
	}
	t.mu.Unlock()
	if err != nil {
		return nil, err
	}
	f, err := t.open(path, vfs.ReadWrite)
	if err != nil {
		return nil, err
	}
	if err := f.Truncate(0); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (t *tracker) open(path string, mode vfs.Mode) (vfs.File, error) {
	opened, err := t.OS.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return trackedFile{opened.(*os.File), t}, nil
}

func (t *tracker) Mkdir(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, err := os.Lstat(path); err == nil {
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.EEXIST}
	}
	return t.create(path, func() error { return t.OS.Mkdir(path) })
}

func (t *tracker) Rename(from, to string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	moved, err := inodeAt(from)
	if err != nil {
		return err
	}
	c := change{From: filepath.Base(from), Moved: moved}
	if info, err := os.Lstat(to); err == nil && !info.IsDir() {
		c.Kept = newKeptName()
		if err := os.Link(to, t.ledger.path(c.Kept)); err != nil {
			return err
		}
	}
	if err := t.noteName(to, c); err != nil {
		return err
	}
	return os.Rename(from, to)
}

func (t *tracker) Remove(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, err := os.Lstat(path); err != nil {
		return err
	}
	if names, _ := os.ReadDir(path); len(names) > 0 {
		return &fs.PathError{Op: "remove", Path: path, Err: syscall.ENOTEMPTY}
	}
	c := change{Kept: newKeptName()}
	if err := t.noteName(path, c); err != nil {
		return err
	}
	return os.Rename(path, t.ledger.path(c.Kept))
}

func (t *tracker) SyncDir(path string) error {
	n, err := inodeAt(path)
	if err != nil {
		return err
	}
	return t.sync(n, func() error { return t.OS.SyncDir(path) })
}

type trackedFile struct {
	*os.File
	tracker *tracker
}

func (f trackedFile) WriteAt(p []byte, at int64) (int, error) {
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	if err := f.noteLoss(at, int64(len(p))); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, at)
}

func (f trackedFile) Truncate(size int64) error {
	const toTheEnd = 1 << 62
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	if err := f.noteLoss(size, toTheEnd); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

// noteLoss notes the file's size, and keeps what it has of a range that is about to change.
func (f trackedFile) noteLoss(at, length int64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	t, n, c := f.tracker, inodeOf(info), change{Size: info.Size()}
	d, err := t.dirtOf(n)
	if err != nil || at >= c.Size && d.sized {
		return err
	}
	if at < c.Size {
		c.At, c.Kept = at, newKeptName()
		kept, err := os.Create(t.ledger.path(c.Kept))
		if err != nil {
			return err
		}
		_, err = io.Copy(kept, io.NewSectionReader(f.File, at, length))
		if err = errors.Join(err, kept.Close()); err != nil {
			return err
		}
	}
	err = t.note(n, c)
	d.sized = err == nil
	return err
}

func (f trackedFile) Sync() error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return f.tracker.sync(inodeOf(info), f.File.Sync)
}
