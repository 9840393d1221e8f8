package storage

import (
	"slices"

	"github.com/sluicemq/sluice/record"
)

// change runs work that takes batches away. If it fails on the disk, the log may already show the change: the
// files are then brought into line by the next call that writes.
func (l *Log) change(doing string, work func() error) error {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := locked(l, func() error { return l.gone }); err != nil {
		return err
	}
	return diskError(l, doing, work())
}

// Truncate durably drops the batches that end above to. Epochs, producer state and Committed follow. If to is
// below the batch that holds Start, the log is left empty at offset 0, as if it were new.
func (l *Log) Truncate(to record.Offset) error {
	return l.change("truncate", func() error {
		if to >= l.End() {
			return l.tidy()
		}
		return l.cut(to)
	})
}

// boundary is a place between two batches.
type boundary struct {
	before extent // the part of the segment before it
	index  index  // of that part
	// holder is the base of the batch that holds the offset looked for, or that offset itself if none does.
	holder record.Offset
}

// boundaryAt finds the place before the first batch that ends above offset.
func (r *reading) boundaryAt(v view, offset record.Offset) (boundary, error) {
	at := boundary{before: emptyExtent(v.base), holder: offset}
	at.before.rewrites = v.rewrites
	if offset == v.base {
		return at, nil
	}
	x, err := r.indexOf(v)
	if err != nil {
		return at, err
	}
	c, err := r.cursorAt(v, offset, searchBytes)
	if err != nil {
		return at, err
	}
	defer c.close()
	if len(c.entries) > 0 {
		at.before.end, at.before.size, at.before.newest = c.offset, c.position, c.entries[0].newest
	}
	for c.offset < offset {
		b, err := c.next()
		if err != nil {
			return at, err
		}
		if b.NextOffset() > offset {
			at.holder = min(offset, b.BaseOffset())
			break
		}
		at.before.grow(b)
	}
	at.index = slices.Clone(x[:x.ceiling(at.before.end)])
	at.before.skips = slices.ContainsFunc(at.index, func(e indexEntry) bool { return e.base != e.after })
	return at, nil
}

// isDeleted reports whether the first batch that ends above offset lies wholly below the start. If damage hides
// the answer it says yes, which loses nothing: a cut below the start leaves no records either way.
func (r *reading) isDeleted(offset record.Offset) (bool, error) {
	if offset >= r.marks.start {
		return false, nil
	}
	v, ok := r.segmentAt(r.marks.start)
	if !ok || r.marks.start >= r.marks.end {
		return true, nil
	}
	first, err := r.boundaryAt(v, r.marks.start)
	if f, ok := asFlaw(err); ok {
		r.report(f)
		return true, nil
	}
	return offset < first.before.end, err
}

// cut drops the batches that end above to. The caller holds writing.
func (l *Log) cut(to record.Offset) error {
	r := locked(l, l.startReading)
	v, ok := r.segmentAt(to)
	if !ok && to == r.marks.end {
		return l.rewind(to, func() []*segment { return nil })
	}
	switch deleted, err := r.isDeleted(to); {
	case err != nil:
		return err
	case deleted || !ok:
		return l.restart(origin{})
	}
	at, err := r.boundaryAt(v, to)
	if err != nil {
		return r.conclude(err)
	}
	end := at.before.end
	if err := locked(l, l.failedSync); err != nil && end > l.Synced() {
		return err
	}
	h, err := r.historyAt(end)
	if err != nil {
		return r.conclude(err)
	}
	as, err := r.abortsBefore(v, end)
	if err != nil {
		return r.conclude(err)
	}
	at.before.hasAborts, at.before.stable = len(as) > 0, h.txns.firstOpen(end)
	return l.rewind(end, func() []*segment {
		i := l.segmentFor(v.base)
		old, dropped := l.segments[i], l.segments[i:]
		l.segments = append(l.segments[:i:i], &segment{
			extent: at.before, file: l.store.files.file(old.file.path), begun: old.begun,
			index: at.index, aborts: as, snapshot: old.snapshot,
		})
		l.history, l.compacted = h, l.compacted.before(end)
		l.marks = marks{start: min(l.marks.start, end), end: end, committed: min(l.marks.committed, end)}
		l.synced = min(l.synced, end)
		return dropped
	})
}

// abortsBefore reads nothing from end on, where the segment may be damaged.
func (r *reading) abortsBefore(v view, end record.Offset) (aborts, error) {
	if v.aborts == nil {
		return r.replayAborts(v, end)
	}
	return append(aborts(nil), v.aborts[:len(v.aborts)-len(v.aborts.from(end))]...), nil
}

// restart drops every segment, and begins again at an origin. The caller holds writing.
func (l *Log) restart(o origin) error {
	if err := l.makeFolder(); err != nil {
		return err
	}
	return l.rewind(0, func() []*segment {
		dropped := l.segments
		l.segments, l.history, l.synced = nil, o.history, o.end
		l.compacted = compacted{purged: o.purged}
		l.marks = marks{start: o.start, end: o.end, committed: o.end}
		if o.end > 0 {
			// The history cannot be rebuilt from batches, so a segment's snapshot keeps it besides the checkpoint.
			l.begin(l.store.files.file(l.path(segmentSuffix.name(o.end))), 0)
		}
		return dropped
	})
}

// rewind makes a change that keeps no batch from end on, and then brings the files into line. change runs under
// mu, and returns the segments that it dropped.
func (l *Log) rewind(end record.Offset, change func() []*segment) error {
	l.disk.Lock()
	defer l.disk.Unlock()
	l.store.forget(locked(l, func() []*segment {
		todo := chores{leftovers: discard, rewind: true}
		if l.damage != nil && l.damage.From >= end {
			l.damage, todo.leftovers = nil, replace
		}
		l.chores.add(todo)
		l.cuts++
		defer l.shrunk()
		return change()
	}))
	return l.doChores()
}

// shrunk follows every change that takes batches away. The caller holds mu.
func (l *Log) shrunk() {
	l.generation++
	l.size = 0
	for _, s := range l.segments {
		l.size += s.size
	}
}
