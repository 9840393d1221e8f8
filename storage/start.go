package storage

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// AdvanceStart durably deletes the records below to, or below Committed if that is lower, and frees the segments
// that hold no others. Epochs and producer state stay. If it fails, or the power does, Start may have moved a
// part of the way. Appends do not wait for it.
func (l *Log) AdvanceStart(to record.Offset) error {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	return diskError(l, "delete records from", l.advanceStart(min(to, l.Committed())))
}

// advanceStart deletes no batch before a checkpoint has saved what it says of epochs and producers. What is
// saved already goes first, which on a full disk makes room for the checkpoint and the file that the rest needs.
// The caller holds reshaping.
func (l *Log) advanceStart(to record.Offset) error {
	sealed := min(to, locked(l, l.activeBase))
	if err := l.advanceWithin(sealed); errcode.Of(err) == errcode.DiskFull {
		return errors.Join(err, l.makeRoom(sealed))
	} else if err != nil {
		return err
	}
	// The last segment can go only once there is another, whose name keeps the log's end.
	if err := l.rollIf(func(active *segment) bool { return to == active.end }); err != nil {
		return err
	}
	return l.advanceWithin(to)
}

// makeRoom deletes sealed segments that a checkpoint covers without doing the chores first, for those may be
// waiting for this very room.
func (l *Log) makeRoom(to record.Offset) error {
	l.disk.Lock()
	defer l.disk.Unlock()
	var possible bool
	l.update(func() {
		to = min(to, l.saved.end)
		possible = l.gone == nil && to > l.marks.start
	})
	if !possible {
		return nil
	}
	return l.deleteBelow(to)
}

// activeBase is for a caller that holds mu.
func (l *Log) activeBase() record.Offset {
	if s := l.active(); s != nil {
		return s.base
	}
	return l.marks.end
}

func (l *Log) advanceWithin(to record.Offset) error {
	return l.maintain("delete records from", func() error {
		for to > l.Start() {
			var err error
			if covered := locked(l, func() record.Offset { return min(to, l.saved.end) }); covered > l.Start() {
				err = l.deleteBelow(covered)
			} else {
				err = l.deleteUnsaved(to)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// deleteUnsaved moves the start past the last checkpoint, without writing out the segments that it is about to
// delete. Its own checkpoint disowns them, and ends where the next segment begins: that one's snapshot is the history
// there. Where it cannot, it makes an ordinary checkpoint and deletes nothing. The caller holds disk and reshaping.
func (l *Log) deleteUnsaved(start record.Offset) error {
	l.mu.Lock()
	first := l.segmentFor(start)
	next := l.segmentFor(start-1) + 1
	// A checkpoint that failed may have taken the snapshot or the index out of memory.
	if first < 0 || next >= len(l.segments) || l.segments[next].snapshot == nil || next > first && l.segments[first].index == nil ||
		l.damage != nil || len(l.replaced) > 0 {
		l.mu.Unlock()
		return l.checkpoint(none)
	}
	s, end, snapshot := l.segments[first], l.segments[next].base, l.segments[next].snapshot
	c := checkpoint{partition: l.partition, marks: marks{start, end, min(l.marks.committed, end)}, compacted: l.compacted}
	opening, backlog := view{extent: s.extent, segment: s, snapshot: s.snapshot}, backlog{end: l.synced, folders: l.unsyncedFolders}
	if next > first {
		c.segments, c.begun, c.index, c.aborts = []extent{s.extent}, s.begun, s.index, s.aborts
		backlog.files = []*cachedFile{s.file}
	}
	l.unsyncedFolders = 0
	l.mu.Unlock()

	err := l.sync(backlog)
	if err == nil {
		c.history, err = decodeSnapshot(snapshot, end)
	}
	if err == nil {
		err = l.saveSegment(opening)
	}
	// Nothing can rebuild that snapshot once the checkpoint lasts, unless the checkpoint ends there.
	if err == nil && next > first {
		err = l.store.fs.SyncDir(l.folder())
	}
	if err == nil {
		err = l.saveCheckpoint(c, c.encode())
	}
	if err != nil {
		return err
	}
	dropped := locked(l, func() []*segment {
		l.saved, l.synced, l.unsaved = c.marks, max(l.synced, end), 0
		for _, later := range l.segmentsFrom(end) {
			l.unsaved += later.size
		}
		return l.dropBelow(start)
	})
	l.store.forget(dropped)
	// Start has moved, so no call will come back for these. They go before its mark, which may need their room.
	for _, old := range dropped {
		err = errors.Join(err, l.remove(old.name()))
	}
	return errors.Join(err, l.deleteBelow(start))
}

// deleteBelow writes no bytes, and leaves alone the files that an append may be using. The caller holds disk.
func (l *Log) deleteBelow(start record.Offset) error {
	entries, err := l.store.fs.List(l.folder())
	if err != nil {
		return err
	}
	t := tidying{l, l.store.fs, entries, discard}
	if err := t.markStart(start); err != nil {
		return err
	}
	l.store.forget(locked(l, func() []*segment { return l.dropBelow(start) }))
	repairing := locked(l, func() bool { return l.chores.leftovers == replace }) // the damage is still on disk
	t.entries = slices.DeleteFunc(entries, func(entry vfs.Entry) bool {
		offset, _ := parseName(entry.Name)
		return offset >= start || repairing && entry.Name == damageFile
	})
	return t.clearStrays()
}

// dropBelow moves the start, and returns the segments that lie wholly below it. The caller holds mu.
func (l *Log) dropBelow(start record.Offset) []*segment {
	l.marks.start = start
	first := l.segmentFor(start)
	if first <= 0 {
		return nil
	}
	dropped := l.segments[:first]
	l.segments = slices.Clone(l.segments[first:])
	base := l.segments[0].base
	l.history.epochs = l.history.epochs.trim(base)
	if l.damage != nil && l.damage.From < base {
		old := l.damage
		if l.damage = nil; old.latest >= base {
			l.addDamage(Damage{From: old.latest, Cause: old.Cause}, false)
		}
	}
	l.shrunk()
	return dropped
}

// origin is where a log begins.
type origin struct {
	start, end record.Offset // end is the base of the batch that holds start, or start if none does
	history    history       // up to end
	purged     record.Offset
}

// Origin describes where the log begins, for a follower that has fallen behind Start to give to [Log.Reset].
func (l *Log) Origin() (encoded []byte, err error) {
	err = l.read(func(r reading) error {
		o := origin{start: r.marks.start, end: min(r.marks.start, r.marks.end)}
		if v, ok := r.segmentAt(o.start); ok && o.start < r.marks.end {
			at, err := r.boundaryAt(v, o.start)
			if err != nil {
				return err
			}
			o.end = at.holder
		}
		if o.history, err = r.historyAt(o.end); err != nil {
			return err
		}
		// These have ended and left no transactional batch. The replica that the copy goes on from may lack their markers.
		o.purged = l.Purged()
		for _, p := range o.history.producers {
			if p.txnFirst < o.purged {
				p.txnFirst, p.txnBegan = record.NoOffset, record.NoTimestamp
			}
		}
		e := newEncoder(originMagic)
		put(e, o.start)
		put(e, o.end)
		put(e, o.purged)
		o.history.encode(e)
		encoded = e.seal()
		return nil
	})
	return encoded, err
}

// Reset durably drops all of the log and begins again at another replica's [Log.Origin], with that replica's
// epochs and producer state. End is then the base offset of the batch that holds Start.
func (l *Log) Reset(encoded []byte) error {
	var o origin
	d := newDecoder(originMagic, encoded)
	get(d, &o.start)
	get(d, &o.end)
	get(d, &o.purged)
	o.history = decodeHistory(d)
	d.check(o.end >= 0 && o.end <= o.start && len(o.history.epochs.before(o.end)) == len(o.history.epochs), "it contradicts itself")
	if err := d.finish(); err != nil {
		return errcode.New(errcode.InvalidRequest, "cannot begin %s again at the origin that its leader sent: %w", l, err)
	}
	return l.change("reset", func() error { return l.restart(o) })
}
