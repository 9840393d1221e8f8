package storage

import (
	"errors"
	iofs "io/fs"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// maxReadTries bounds how often a read is made again because the log was cut back meanwhile. One that
// retention or compaction has disturbed is always made again: they come to an end, and are no sign of trouble.
const maxReadTries = 3

var errChanged = errcode.New(errcode.StorageError, "the log was cut back or repaired while it was read; try again")

// reading is one look at a log's files, made with no lock held. What it finds, damage included, counts only if
// the log's generation is still the same afterwards.
type reading struct {
	log           *Log
	generation    uint64
	marks         marks
	epochs        epochs
	indexInterval int
	rewinding     bool // the checkpoint on disk may describe batches that are gone
}

// view is a segment as it was at one moment.
type view struct {
	extent
	segment  *segment
	file     *cachedFile
	index    index
	aborts   aborts
	snapshot []byte
}

// startReading is for a caller that holds mu.
func (l *Log) startReading() reading {
	return reading{l, l.generation, l.marks, l.history.epochs, l.config.IndexInterval, l.chores.rewind}
}

// read runs look until it has had an undisturbed run, and turns a flaw that it returns into damage.
func (l *Log) read(look func(r reading) error) error {
	for tries := 0; tries < maxReadTries; {
		l.mu.Lock()
		cuts := l.cuts
		r, gone, replacing := l.startReading(), l.gone, l.chores.leftovers == replace
		l.mu.Unlock()
		if gone != nil {
			return gone
		}
		if replacing {
			break
		}
		if err := look(r); r.isCurrent() {
			return r.conclude(err)
		}
		if locked(l, func() bool { return l.cuts != cuts }) {
			tries++
		}
	}
	return errChanged
}

func (r *reading) isCurrent() bool {
	return locked(r.log, func() bool { return r.log.generation == r.generation })
}

func (r *reading) conclude(err error) error {
	if err == nil {
		return nil
	}
	if f, ok := asFlaw(err); ok {
		r.report(f)
	}
	return diskError(r.log, "read", err)
}

// segmentAt returns the last segment whose base is not above offset. It may have grown since the reading began,
// so the epochs are taken anew.
func (r *reading) segmentAt(offset record.Offset) (view, bool) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	i := r.log.segmentFor(offset)
	if i < 0 {
		return view{}, false
	}
	s := r.log.segments[i]
	r.epochs = r.log.history.epochs
	return view{s.extent, s, s.file, s.index, s.aborts, s.snapshot}, true
}

// openCursor returns a cursor at the beginning of a segment, with no index.
func (r *reading) openCursor(v view, ahead int) (cursor, error) {
	c := cursor{path: v.file.path, size: v.size, offset: v.base, epoch: record.NoLeaderEpoch, known: v.extent, epochs: r.epochs}
	f, err := v.file.acquire(vfs.ReadWrite)
	if errors.Is(err, iofs.ErrNotExist) {
		return c, c.flaw(errors.New("the file is missing"))
	}
	if err != nil {
		return c, err
	}
	c.window, c.held = window{file: f, limit: v.size, ahead: ahead}, v.file
	return c, nil
}

// cursorAt returns a cursor at most one index interval before the first batch that ends above offset.
func (r *reading) cursorAt(v view, offset record.Offset, ahead int) (cursor, error) {
	x, err := r.indexOf(v)
	if err != nil {
		return cursor{}, err
	}
	c, err := r.openCursor(v, ahead)
	if len(x) > 0 {
		c.entries = x[x.floor(offset):]
		c.position, c.offset = c.entries[0].position, c.entries[0].after
	}
	return c, err
}

// restore saves a file that was rebuilt. A failure only means that it will be rebuilt again.
func (r *reading) restore(name string, data []byte) {
	l := r.log
	l.disk.Lock()
	defer l.disk.Unlock()
	if !r.isCurrent() {
		return
	}
	if err := l.save(name, data); err != nil {
		l.logger().Warn("A rebuilt file cannot be saved", "file", name, "error", err)
		return
	}
	l.logger().Info("Rebuilt a file from the log", "file", name)
}
