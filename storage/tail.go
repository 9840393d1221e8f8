package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// maxReplayEntries bounds the index entries that a long replay gathers before it saves them with a checkpoint.
const maxReplayEntries = 4 * maxIndexEntries

// replayTail takes in the batches past the recovery point, up to the first hole.
func (r *recovery) replayTail() error {
	if r.chores.rewind {
		return nil
	}
	first := r.marks.end
	if s := r.active(); s != nil {
		first = s.base
	}
	gathered := 0
	for i, file := range r.files {
		if file.base < first {
			continue
		}
		if s := r.active(); s == nil || file.base != s.base {
			if file.base < r.marks.end && s != nil && s.rewrites > 0 {
				continue // compaction has merged it into the segment before
			}
			if file.base != r.marks.end {
				return r.cutTail(fmt.Errorf("the next segment begins at offset %d", file.base), false, r.files[i:])
			}
			r.begin(r.store.files.file(r.path(file.name())), file.rewrites)
		}
		torn, intact, err := r.replayFile(file.size)
		if err != nil {
			return err
		}
		if torn != nil {
			return r.cutTail(torn, intact, r.files[i+1:])
		}
		if gathered += len(r.active().index); gathered > maxReplayEntries {
			gathered = 0
			if err := r.checkpoint(none); err != nil {
				r.logger().Warn("A checkpoint during recovery failed", "error", err)
			}
		}
	}
	return nil
}

// replayFile takes in the rest of the active segment's file. If it meets a flaw, it says whether an intact batch
// lies there or beyond.
func (r *recovery) replayFile(size int64) (torn *flaw, intact bool, err error) {
	s := r.active()
	if size <= s.size {
		return nil, false, nil
	}
	c, err := openFile(r.store.fs, s.file.path, size, s.base)
	if err != nil {
		return nil, false, err
	}
	defer c.close()
	c.position, c.offset, c.epoch, c.known = s.size, s.end, r.history.epochs.last(), s.extent
	for {
		b, err := r.next(&c)
		if f, ok := asFlaw(err); ok {
			intact, err := c.resync(c.position)
			return f, intact, err
		}
		if errors.Is(err, io.EOF) {
			return nil, false, nil
		}
		if err != nil {
			return nil, false, err
		}
		r.add(b)
	}
}

// next is [cursor.next], but in a log that has never skipped offsets it takes a gap for a flaw, unless a batch or a
// segment goes on from there.
func (r *recovery) next(c *cursor) (record.Batch, error) {
	header, err := c.peek()
	if err != nil {
		return nil, err
	}
	base, end := header.BaseOffset(), header.NextOffset()
	if base == c.offset || r.hasGaps || r.active().rewrites > 0 ||
		slices.ContainsFunc(r.files, func(f segmentFile) bool { return f.base == end }) {
		return c.next()
	}
	switch _, followed, err := c.intactAt(c.position + int64(header.Size())); {
	case err != nil:
		return nil, err
	case !followed:
		return nil, c.flaw(fmt.Errorf("the batch gives its offset as %d, and should have %d", base, c.offset))
	}
	return c.next()
}

// CutEpochAbove is for a log that has just been recovered, given an epoch that no leader has passed. If the log ends
// in a later epoch that no checkpoint vouches for, a flipped bit has raised it: that part is cut, and kept aside.
func (l *Log) CutEpochAbove(epoch record.LeaderEpoch) error {
	if l.LastEpoch() <= epoch {
		return nil
	}
	return l.change("cut", func() error {
		l.mu.Lock()
		_, from := l.history.epochs.endOf(epoch, l.marks.end)
		vouched := from < l.saved.end
		if !vouched {
			l.chores.add(chores{leftovers: keepCut})
		}
		l.mu.Unlock()
		if vouched {
			return nil
		}
		l.logger().Warn("Cutting a tail off the log whose leader epoch has not begun", "end", from, "epoch", l.LastEpoch())
		return l.cut(from)
	})
}

// cutTail gives up all that follows the log's end. A torn write leaves nothing of value there; but intact batches
// may mean that the bad spot was once good, so then the bytes are kept.
func (r *recovery) cutTail(cause error, intact bool, later []segmentFile) error {
	for i := 0; i < len(later) && !intact; i++ {
		c, err := openFile(r.store.fs, r.path(later[i].name()), later[i].size, later[i].base)
		if err != nil {
			return err
		}
		intact, err = c.resync(0)
		c.close()
		if err != nil {
			return err
		}
	}
	r.chores.add(chores{leftovers: discard})
	if intact {
		r.chores.add(chores{leftovers: keepCut})
	}
	r.logger().Warn("Cutting a torn tail off the log", "end", r.marks.end, "cause", cause, "kept_aside", intact)
	return nil
}

// outliveFailedSync lets a log go on whose sync failed in an earlier process, for it may be the last copy. The
// tail reads well now, but perhaps only from the system's cache, which a second sync would not write out. So it
// is copied to new files, and checked again there.
func (r *recovery) outliveFailedSync() error {
	if r.failedSync() == nil {
		return nil
	}
	suspects := r.segmentsFrom(r.damage.From)
	if err := r.copyToNewFiles(r.segmentsFrom(max(r.damage.From, r.synced))); err != nil {
		r.logger().Warn("The log stays damaged: its unsynced part cannot be copied to new files", "error", err)
		return nil
	}
	r.logger().Warn("Going on after a failed sync, with the batches that are intact", "end", r.marks.end)
	r.damage = nil
	for _, s := range suspects {
		if err := r.findDamage(s); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) copyToNewFiles(segments []*segment) error {
	t := tidying{log: r.Log, fs: r.store.fs}
	for _, s := range segments {
		name := s.name()
		entry, exists := findEntry(r.entries, name)
		if !exists {
			continue
		}
		if err := t.copyOut(name, 0, entry.Size, name+vfs.TempSuffix); err != nil {
			return err
		}
		s.file.closeIfIdle()
		if err := t.fs.Rename(s.file.path+vfs.TempSuffix, s.file.path); err != nil {
			return err
		}
	}
	return t.fs.SyncDir(r.folder())
}
