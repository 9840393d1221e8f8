package storage

import (
	"bytes"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// draftSyncBytes bounds what a draft leaves unsynced, so that no writer's sync has to wait for much of it.
const draftSyncBytes = 8 << 20

// draft is a segment that compaction is writing, to take the place of one or more others.
//
// Its file has a name that no segment of the log has, so the old files and the new can lie side by side, and the
// checkpoint alone says which count.
type draft struct {
	segment
	log           *Log
	temp          string
	handle        vfs.File
	indexInterval int
	sources       []*segment
	differs       bool

	unwritten []byte
	unsynced  int
	dropped   record.Batch // what is left of the last batch, if that was not needed
}

func (l *Log) newDraft(first extent, indexInterval int) (*draft, error) {
	d := &draft{segment: segment{extent: emptyExtent(first.base), begun: record.NoTimestamp}, log: l, indexInterval: indexInterval}
	d.rewrites = first.rewrites + 1
	d.temp = d.name() + vfs.TempSuffix
	err := l.maintain("compact", func() (err error) {
		if d.handle, err = l.store.fs.Open(l.path(d.temp), vfs.Create); err == nil {
			l.update(func() { l.drafting = d.temp })
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// take adds what is left of a batch. Each gap costs an index entry, so a full index keeps even what is not needed.
func (d *draft) take(original, left record.Batch, needed bool) {
	d.differs = d.differs || !bytes.Equal(original, left)
	if d.dropped = d.dropped[:0]; !needed && len(d.index) < maxIndexEntries {
		d.dropped = append(d.dropped, left...)
		return
	}
	d.add(left, d.indexInterval)
	d.unwritten = append(d.unwritten, left...)
}

// write leaves the last of the disk's room to appends.
func (d *draft) write() error {
	if len(d.unwritten) == 0 {
		return nil
	}
	_, free, err := d.log.store.Usage()
	if err != nil {
		return err
	}
	if free-int64(len(d.unwritten)) < probeHeadroom {
		return errcode.New(errcode.DiskFull, "cannot compact %s with only %d bytes free; free some space on the broker's disk", d.log, free)
	}
	if _, err := d.handle.WriteAt(d.unwritten, d.size-int64(len(d.unwritten))); err != nil {
		return err
	}
	d.unsynced, d.unwritten = d.unsynced+len(d.unwritten), d.unwritten[:0]
	if d.unsynced < draftSyncBytes {
		return nil
	}
	d.unsynced = 0
	return d.handle.Sync()
}

// discard lets go of the draft's file, unless that has become a segment.
func (d *draft) discard() {
	_ = d.handle.Close()     // it is synced, or not wanted
	_ = d.log.remove(d.temp) // only to free its room: Open removes it otherwise
	d.log.update(func() { d.log.drafting = "" })
}

// install puts the draft in the place of its sources, if it differs from them.
func (d *draft) install(c *Compaction) error {
	// A segment ends with its last batch, where the next begins.
	if last := d.dropped; len(last) > 0 {
		d.add(last, d.indexInterval)
		d.unwritten = append(d.unwritten, last...)
	}
	if len(d.sources) == 1 && !d.differs && d.size == locked(d.log, func() int64 { return d.sources[0].size }) {
		return nil
	}
	if err := d.write(); err != nil {
		return err
	}
	if err := d.handle.Sync(); err != nil {
		return err
	}
	l := d.log
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	return l.maintain("compact", func() error {
		var stands, kept bool
		l.update(func() { stands, kept = c.stands() && l.damage == nil, l.firstBase() <= d.base })
		switch {
		case !stands:
			return errOvertaken
		case !kept:
			c.at = locked(l, l.firstBase)
			return nil
		}
		if err := l.store.fs.Rename(l.path(d.temp), l.path(d.name())); err != nil {
			return err
		}
		l.store.forget(locked(l, func() []*segment { return d.swap(c.sieve.purged) }))
		return l.checkpoint(none)
	})
}

// swap changes the log in memory, and returns the old segments. The caller holds mu.
func (d *draft) swap(purged record.Offset) []*segment {
	l, made := d.log, d.segment
	made.file = l.store.files.file(l.path(d.name()))
	made.snapshot, made.stable = d.sources[0].snapshot, d.sources[len(d.sources)-1].stable
	first := l.segmentFor(d.base)
	l.segments = slices.Concat(l.segments[:first], []*segment{&made}, l.segments[first+len(d.sources):])
	for _, old := range d.sources {
		l.replaced = append(l.replaced, old.name(), abortsSuffix.name(old.base))
		if old.base != d.base {
			l.replaced = append(l.replaced, indexSuffix.name(old.base), snapshotSuffix.name(old.base))
		}
	}
	l.compacted.purged = max(l.compacted.purged, purged)
	l.unsyncedFolders, l.due = max(l.unsyncedFolders, 1), true // the name must last before a checkpoint gives it
	l.shrunk()
	return d.sources
}

// removeReplaced deletes the files that a checkpoint has just ceased to list. The caller holds disk.
func (l *Log) removeReplaced() {
	var names []string
	l.update(func() { names, l.replaced = l.replaced, nil })
	for _, name := range names {
		if err := l.remove(name); err != nil {
			l.logger().Warn("A file that compaction has replaced cannot be deleted yet", "file", name, "error", err)
		}
	}
}
