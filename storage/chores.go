package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// disposal says what becomes of bytes on disk that are no longer part of a log. A later one overrides an earlier.
type disposal int8

const (
	none    disposal = iota // there are no such bytes
	discard                 // they are deleted
	keepCut                 // they are kept in .cut files
	replace                 // their files are kept whole as .damaged files, and none is written or synced again
)

// chores is what remains to be done for the files to agree with the log in memory. Doing it is idempotent, so
// after a failure or a crash it is simply done again.
type chores struct {
	leftovers disposal
	// rewind says that recovery would take the leftovers for part of the log. A checkpoint that disowns them is
	// written first, and that is the moment at which the change happens, whole.
	rewind bool
}

func (c chores) pending() bool { return c.leftovers != none }

func (c *chores) add(more chores) {
	*c = chores{leftovers: max(c.leftovers, more.leftovers), rewind: c.rewind || more.rewind}
}

// Settle finishes a change that failed half way. Until then, Start and End may show what a restart would undo.
// It does no I/O if there is no such change.
func (l *Log) Settle() error {
	if !locked(l, func() bool { return l.chores.pending() }) {
		return nil
	}
	return l.change("finish a change to", l.tidy)
}

func (l *Log) tidy() error {
	l.disk.Lock()
	defer l.disk.Unlock()
	return l.doChores()
}

// doChores is for a caller that holds disk. While there are chores, nothing else changes the segments.
func (l *Log) doChores() error {
	todo := locked(l, func() chores { return l.chores })
	if !todo.pending() {
		return nil
	}
	if err := locked(l, l.failedSync); err != nil {
		return err
	}
	if todo.rewind {
		if err := l.checkpoint(todo.leftovers); err != nil {
			return err
		}
	}
	entries, err := l.store.fs.List(l.folder())
	if err != nil {
		return err
	}
	t := tidying{l, l.store.fs, entries, todo.leftovers}
	if err := t.markStart(l.Start()); err != nil {
		return err
	}
	for _, step := range []func() error{t.trimActive, t.clearStrays} {
		if err := step(); err != nil {
			return err
		}
	}
	if err := l.store.fs.SyncDir(l.folder()); err != nil {
		return err
	}
	if todo.rewind {
		if err := l.checkpoint(none); err != nil {
			return err
		}
	}
	l.update(func() { l.chores = chores{} })
	return nil
}

// tidying is one attempt at a log's chores.
type tidying struct {
	log       *Log
	fs        vfs.FS
	entries   []vfs.Entry // the folder as it was at the beginning
	leftovers disposal
}

func findEntry(entries []vfs.Entry, name string) (vfs.Entry, bool) {
	i, ok := slices.BinarySearchFunc(entries, name, func(e vfs.Entry, name string) int { return strings.Compare(e.Name, name) })
	if !ok {
		return vfs.Entry{}, false
	}
	return entries[i], true
}

// markStart keeps the start offset in the name of a file, which can be changed even on a full disk. It
// must last before any segment below it is deleted.
func (t tidying) markStart(start record.Offset) error {
	if start == 0 {
		return nil
	}
	name := startSuffix.name(start)
	var err error
	if _, marked := findEntry(t.entries, name); !marked {
		err = t.makeStartMark(name)
	}
	if err != nil {
		return err
	}
	return t.fs.SyncDir(t.log.folder())
}

// makeStartMark renames the old mark. If there is none and the disk refuses even an empty file, it takes the
// first index instead, which can be rebuilt.
func (t tidying) makeStartMark(name string) error {
	old, found := t.firstOf(startSuffix)
	if !found {
		err := t.create(name)
		if old, found = t.firstOf(indexSuffix); !found || !vfs.IsFull(err) {
			return err
		}
	}
	return t.fs.Rename(t.log.path(old), t.log.path(name))
}

func (t tidying) firstOf(kind suffix) (name string, found bool) {
	for _, entry := range t.entries {
		if _, k := parseName(entry.Name); k == kind {
			return entry.Name, true
		}
	}
	return "", false
}

func (t tidying) create(name string) error {
	f, err := t.fs.Open(t.log.path(name), vfs.Create)
	if err != nil {
		return err
	}
	return f.Close()
}

// trimActive makes the active segment's file end where the log does.
func (t tidying) trimActive() error {
	s := locked(t.log, t.log.active)
	if s == nil {
		return nil
	}
	name := s.name()
	entry, exists := findEntry(t.entries, name)
	switch {
	case !exists && s.size == 0:
		return t.create(name)
	case t.leftovers == replace:
		return t.replaceActive(s, exists)
	case !exists || entry.Size < s.size:
		return nil // damage, which is not ours to hide
	case t.leftovers == keepCut && entry.Size > s.size:
		if err := t.copyOut(name, s.size, entry.Size, t.asideName(name, cutSuffix)); err != nil {
			return err
		}
	}
	f, err := s.file.acquire(vfs.ReadWrite)
	if err != nil {
		return err
	}
	defer s.file.release()
	if err := f.Truncate(s.size); err != nil {
		return err
	}
	return t.log.syncFile(s.file)
}

// replaceActive gives the active segment a new file with a copy of its good part. If its file is missing, an
// earlier attempt got as far as putting it aside.
func (t tidying) replaceActive(s *segment, exists bool) error {
	name := s.name()
	temp := name + vfs.TempSuffix
	if exists {
		if err := t.copyOut(name, 0, s.size, temp); err != nil {
			return err
		}
		if err := t.putAside(name, damagedSuffix); err != nil {
			return err
		}
		if err := t.fs.SyncDir(t.log.folder()); err != nil {
			return err
		}
	}
	locked(t.log, func() *cachedFile {
		old := s.file
		s.file = t.log.store.files.file(old.path)
		return old
	}).retire()
	return t.fs.Rename(t.log.path(temp), t.log.path(name))
}

// copyOut makes a lasting copy of a part of a file.
func (t tidying) copyOut(name string, from, to int64, copyName string) error {
	source, err := t.fs.Open(t.log.path(name), vfs.ReadOnly)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := t.fs.Open(t.log.path(copyName), vfs.Create)
	if err != nil {
		return err
	}
	chunk := buffer.Get(scanBytes)
	defer chunk.Release()
	if _, err = io.CopyBuffer(io.NewOffsetWriter(target, 0), io.NewSectionReader(source, from, to-from), chunk.Bytes()); err == nil {
		err = target.Sync()
	}
	if err = errors.Join(err, target.Close()); err != nil {
		return errors.Join(err, t.log.remove(copyName))
	}
	return t.fs.SyncDir(t.log.folder())
}

func (t tidying) asideName(name, ending string) string {
	for n := 1; ; n++ {
		aside := fmt.Sprintf("%s.%d%s", name, n, ending)
		if _, taken := findEntry(t.entries, aside); !taken {
			return aside
		}
	}
}

func (t tidying) putAside(name, ending string) error {
	aside := t.asideName(name, ending)
	t.log.update(func() { t.log.hasAside = t.log.hasAside || ending == damagedSuffix })
	t.log.logger().Warn("Keeping a segment aside", "file", t.log.path(aside))
	return t.fs.Rename(t.log.path(name), t.log.path(aside))
}

func (t tidying) clearStrays() error {
	for _, entry := range t.entries {
		if !locked(t.log, func() bool { return t.log.isStray(entry) }) {
			continue
		}
		var err error
		switch _, kind := parseName(entry.Name); {
		case kind != segmentSuffix || entry.Size == 0 || t.leftovers == discard:
			err = t.log.remove(entry.Name)
		case t.leftovers == keepCut:
			err = t.putAside(entry.Name, cutSuffix)
		default:
			err = t.putAside(entry.Name, damagedSuffix)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isStray reports whether a file is one of the log's own kinds and has no place in it. The caller holds mu.
func (l *Log) isStray(entry vfs.Entry) bool {
	name, temporary := strings.CutSuffix(entry.Name, vfs.TempSuffix)
	offset, kind := parseName(name)
	i := l.segmentFor(offset)
	listed := i >= 0 && l.segments[i].base == offset
	switch {
	case entry.Dir, entry.Name == l.drafting, slices.Contains(l.replaced, entry.Name):
		return false
	case name == checkpointFile:
		return temporary
	case name == damageFile:
		return temporary || l.damage == nil
	case kind == segmentSuffix:
		return temporary || !listed || name != l.segments[i].name()
	case kind == snapshotSuffix:
		return temporary || !listed
	case kind == indexSuffix, kind == abortsSuffix:
		return temporary || !listed || l.segments[i] == l.active()
	default:
		return kind == startSuffix && offset != l.marks.start
	}
}
