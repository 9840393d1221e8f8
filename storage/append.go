package storage

import (
	"errors"
	iofs "io/fs"
	"path/filepath"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// Append adds batches that are stamped and whose checksums the caller has verified. Their offsets may skip
// forward. It makes one write and no sync, and adds all of the batches or none.
func (l *Log) Append(now time.Time, batches []byte) error {
	if len(batches) == 0 {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.append(record.TimestampOf(now), batches); err != nil {
		return diskError(l, "append to", err)
	}
	return nil
}

func (l *Log) append(now record.Timestamp, batches []byte) error {
	l.mu.Lock()
	err := l.checkAppend(batches)
	untidy, s := l.chores.pending(), l.active()
	full := s == nil || l.isFull(s, now, len(batches))
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if untidy {
		if err := l.tidy(); err != nil {
			return err
		}
		return l.append(now, batches)
	}
	if full {
		if s, err = l.roll(); err != nil {
			return err
		}
	}
	if err := l.noteGaps(s.end, batches); err != nil {
		return err
	}
	if err := l.write(s, batches); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if s.begun == record.NoTimestamp {
		s.begun = now
	}
	for len(batches) > 0 {
		b := record.Batch(batches)
		l.add(b)
		batches = batches[b.Size():]
	}
	return nil
}

// checkAppend refuses whatever recovery would take for a torn write. The caller holds mu.
func (l *Log) checkAppend(batches []byte) error {
	if l.gone != nil {
		return l.gone
	}
	if err := l.failedSync(); err != nil {
		return err
	}
	end, epoch := l.marks.end, l.history.epochs.last()
	for len(batches) > 0 {
		b, rest, err := record.Next(batches)
		if err != nil {
			return err
		}
		if !follows(b, end, epoch) {
			return errcode.New(errcode.InvalidRecord,
				"a batch of offsets %d to %d in leader epoch %d cannot follow the end of %s at offset %d in epoch %d",
				b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), l, end, epoch)
		}
		end, epoch, batches = b.NextOffset(), b.LeaderEpoch(), rest
	}
	return nil
}

// isFull reports whether n more bytes must go to a new segment, as they must after damage: a file that has lost
// its end cannot be written at the size that it should have. The caller holds mu.
func (l *Log) isFull(s *segment, now record.Timestamp, n int) bool {
	return s.size > 0 && (s.size+int64(n) > l.config.SegmentBytes ||
		len(s.index) >= maxIndexEntries || len(s.aborts) >= maxAborts ||
		s.begun != record.NoTimestamp && int64(now-s.begun) >= l.config.SegmentAge.Milliseconds() ||
		l.damage != nil && l.damage.latest >= s.base)
}

// add takes in a batch that is in the active segment's file. The caller holds mu.
func (l *Log) add(b record.Batch) {
	s := l.active()
	s.add(b, l.config.IndexInterval)
	if a, aborted := l.history.apply(b); aborted {
		s.aborts, s.hasAborts = append(s.aborts, a), true
	}
	s.stable = l.history.txns.firstOpen(s.end)
	l.marks.end = b.NextOffset()
	l.size += int64(b.Size())
	l.unsaved += int64(b.Size())
}

// noteGaps leaves an empty file before the first batch that skips offsets, so that recovery can tell such a batch
// from one whose offset a flipped bit has raised. The file lasts once the batch does. The caller holds writing.
func (l *Log) noteGaps(end record.Offset, batches record.Batch) error {
	for len(batches) > 0 && batches.BaseOffset() == end {
		end, batches = batches.NextOffset(), batches[batches.Size():]
	}
	if len(batches) == 0 || l.hasGaps {
		return nil
	}
	if err := (tidying{log: l, fs: l.store.fs}).create(gapsFile); err != nil {
		return err
	}
	l.update(func() { l.hasGaps, l.unsyncedFolders = true, max(l.unsyncedFolders, 1) })
	return nil
}

func (l *Log) write(s *segment, batches []byte) error {
	f, err := s.file.acquire(vfs.ReadWrite)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(batches, s.size)
	s.file.release()
	if err != nil {
		if entry, statErr := l.store.fs.Stat(s.file.path); statErr != nil || entry.Size != s.size {
			l.undo()
		}
	}
	return err
}

// undo takes away whatever a failed append left on disk. If that fails too, it is tried again before the next.
func (l *Log) undo() {
	l.update(func() { l.chores.add(chores{leftovers: discard}) })
	if err := l.tidy(); err != nil {
		l.logger().Warn("The remains of a failed append cannot be removed yet", "error", err)
	}
}

// roll begins a new segment. It syncs nothing. The caller holds writing.
func (l *Log) roll() (*segment, error) {
	if err := l.makeFolder(); err != nil {
		return nil, err
	}
	file := l.store.files.file(l.path(segmentSuffix.name(l.End())))
	if _, err := file.acquire(vfs.Create); err != nil {
		if _, statErr := l.store.fs.Stat(file.path); !errors.Is(statErr, iofs.ErrNotExist) {
			l.undo()
		}
		return nil, err
	}
	file.release()
	return locked(l, func() *segment { return l.begin(file, 0) }), nil
}

// begin makes a file the active segment. The caller holds mu.
func (l *Log) begin(file *cachedFile, rewrites int) *segment {
	s := &segment{extent: emptyExtent(l.marks.end), file: file, begun: record.NoTimestamp}
	s.rewrites = rewrites
	if s.base > 0 {
		s.snapshot = encodeSnapshot(s.base, l.history)
	}
	l.segments = append(l.segments, s)
	l.unsyncedFolders = max(l.unsyncedFolders, 1)
	l.due = true
	return s
}

// makeFolder makes the log's folder if it has none. The caller holds writing.
func (l *Log) makeFolder() error {
	if l.hasFolder {
		return nil
	}
	l.store.topicFolders.RLock()
	defer l.store.topicFolders.RUnlock()
	for _, folder := range []string{filepath.Dir(l.folder()), l.folder()} {
		if err := l.store.fs.Mkdir(folder); err != nil && !errors.Is(err, iofs.ErrExist) {
			return err
		}
	}
	l.update(func() { l.hasFolder, l.unsyncedFolders = true, folderDepth })
	return nil
}
