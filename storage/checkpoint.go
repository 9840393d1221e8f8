package storage

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"path/filepath"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// checkpoint is all that Open needs to know of a log up to its recovery point, which is end.
type checkpoint struct {
	partition id.TopicPartition
	marks
	// rewound is not none while files may hold batches past end that are no longer part of the log.
	rewound   disposal
	segments  []extent
	history   history
	compacted compacted
	begun     record.Timestamp // of the active segment
	index     index            // likewise
	aborts    aborts           // likewise
}

// encode leaves out the index and the aborts, which can be long and so are added without the log's mutex.
func (c checkpoint) encode() *encoder {
	e := newEncoder(checkpointMagic)
	e.bytes(c.partition.Topic[:])
	put(e, c.partition.Partition)
	put(e, c.start)
	put(e, c.end)
	put(e, c.committed)
	put(e, c.rewound)
	put(e, len(c.segments))
	for _, x := range c.segments {
		x.encode(e)
	}
	c.history.encode(e)
	c.compacted.encode(e)
	put(e, c.begun)
	return e
}

func decodeCheckpoint(data []byte) (c checkpoint, err error) {
	d := newDecoder(checkpointMagic, data)
	c.partition.Topic = id.FromBytes[id.Topic](d.bytes())
	get(d, &c.partition.Partition)
	get(d, &c.start)
	get(d, &c.end)
	get(d, &c.committed)
	get(d, &c.rewound)
	active := emptyExtent(c.end)
	for i := range d.count() {
		x := decodeExtent(d)
		d.check(i == 0 || x.base == active.end, "its segments do not join up")
		c.segments, active = append(c.segments, x), x
	}
	d.check(active.end == c.end && c.rewound >= none && c.rewound <= replace, "it contradicts itself")
	c.history, c.compacted = decodeHistory(d), decodeCompacted(d)
	get(d, &c.begun)
	c.index, c.aborts = decodeIndex(d, active), decodeAborts(d)
	return c, d.finish()
}

// loadCheckpoint refuses one from a newer release: rebuilding it would throw away what that release knew.
func (l *Log) loadCheckpoint() (c checkpoint, found bool, err error) {
	var decodeErr error
	found, err = l.load(checkpointFile, func(data []byte) error {
		if c, decodeErr = decodeCheckpoint(data); decodeErr == nil && c.partition != l.partition {
			return fmt.Errorf("%w: it belongs to partition %s", errMalformed, c.partition)
		}
		return decodeErr
	})
	if errors.Is(decodeErr, errNewerFormat) {
		err = fmt.Errorf("%q was %w; run that release", l.path(checkpointFile), decodeErr)
	}
	if !found {
		c = checkpoint{}
	}
	return c, found, err
}

// load reads one of the log's small files. One that is missing or wrong is not found.
func (l *Log) load(name string, decode func([]byte) error) (found bool, err error) {
	data, err := vfs.ReadFile(l.store.fs, l.path(name))
	if errors.Is(err, iofs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := decode(data); err != nil {
		l.logger().Warn("Ignoring a file that is wrong", "file", name, "error", err)
		return false, nil
	}
	return true, nil
}

// save replaces one of the log's small files whole. Which version a crash leaves is open until the folder is
// synced. The caller holds disk.
func (l *Log) save(name string, data []byte) error {
	fs, path := l.store.fs, l.path(name)
	err := vfs.WriteFile(fs, path+vfs.TempSuffix, data)
	if err == nil {
		return fs.Rename(path+vfs.TempSuffix, path)
	}
	_ = fs.Remove(path + vfs.TempSuffix) // only to free its room: Open removes it otherwise
	return err
}

// Sync makes all that was appended before it survive a loss of power. If a segment fails to sync, nothing can be
// known of what the disk kept: the log is damaged from Synced on, and takes no appends until [Log.Repair],
// or until the next Open has copied what is left of it to new files.
func (l *Log) Sync() error {
	return l.maintain("sync", func() error { return l.sync(locked(l, l.unsynced)) })
}

// NeedsCheckpoint reports whether a checkpoint would save anything.
func (l *Log) NeedsCheckpoint() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gone == nil && l.failedSync() == nil && l.isDirty()
}

// UnsavedBytes returns how much was appended since the last checkpoint, and so the most that Open would have to read.
func (l *Log) UnsavedBytes() int64 { return locked(l, func() int64 { return l.unsaved }) }

// isDirty is for a caller that holds mu.
func (l *Log) isDirty() bool {
	return l.due || l.marks != l.saved || l.chores.pending() || l.damage != nil && !l.damage.saved
}

// Checkpoint syncs the log and saves what is known of it, so that Open need not read what lies before this
// point, and the indexes of sealed segments can leave memory.
func (l *Log) Checkpoint() error { return l.maintain("checkpoint", l.checkpointIfDirty) }

// maintain runs work under the disk mutex, once the files agree with the log.
func (l *Log) maintain(doing string, work func() error) error {
	l.disk.Lock()
	defer l.disk.Unlock()
	err := locked(l, func() error { return l.gone })
	if err == nil {
		err = l.doChores()
	}
	if err == nil {
		err = work()
	}
	return diskError(l, doing, err)
}

func (l *Log) checkpointIfDirty() error {
	if !locked(l, l.isDirty) {
		return locked(l, l.failedSync)
	}
	if err := l.saveDamage(); err != nil {
		return err
	}
	return l.checkpoint(none)
}

// backlog is what must be synced for the log to last up to end.
type backlog struct {
	end     record.Offset
	files   []*cachedFile
	folders int
	err     error
}

// unsynced hands the backlog to a caller that holds disk and mu, and will sync it.
func (l *Log) unsynced() backlog {
	b := backlog{end: l.marks.end, folders: l.unsyncedFolders, err: l.failedSync()}
	for _, s := range l.segmentsFrom(l.synced) {
		if s.end > l.synced && s.size > 0 {
			b.files = append(b.files, s.file)
		}
	}
	l.unsyncedFolders = 0
	return b
}

func (l *Log) sync(b backlog) error {
	err := b.err
	for i := 0; i < len(b.files) && err == nil; i++ {
		err = l.syncFile(b.files[i])
	}
	if b.folders > 0 {
		for i, folder := 0, l.folder(); i < b.folders && err == nil; i, folder = i+1, filepath.Dir(folder) {
			err = l.store.fs.SyncDir(folder)
		}
	}
	l.update(func() {
		if err == nil {
			l.synced = b.end
		} else {
			l.unsyncedFolders = max(l.unsyncedFolders, b.folders)
		}
	})
	return err
}

// syncFile is for a caller that holds disk, because the system reports a lost write to only one sync.
func (l *Log) syncFile(file *cachedFile) error {
	f, err := file.acquire(vfs.ReadWrite)
	if errors.Is(err, iofs.ErrNotExist) {
		return l.failSync(err)
	}
	if err != nil {
		return err
	}
	defer file.release()
	if err := f.Sync(); err != nil {
		return l.failSync(err)
	}
	return nil
}

// checkpoint is for a caller that holds disk.
func (l *Log) checkpoint(rewound disposal) error {
	l.mu.Lock()
	c := checkpoint{partition: l.partition, marks: l.marks, rewound: rewound, history: l.history, compacted: l.compacted}
	var unsaved []view
	for _, s := range l.segments {
		c.segments, c.begun, c.index, c.aborts = append(c.segments, s.extent), s.begun, s.index, s.aborts
		v := view{extent: s.extent, segment: s, snapshot: s.snapshot}
		if s != l.active() {
			v.index, v.aborts = s.index, s.aborts
		}
		if v.index != nil || v.aborts != nil || v.snapshot != nil {
			unsaved = append(unsaved, v)
		}
	}
	e, backlog, covered := c.encode(), l.unsynced(), l.unsaved
	l.due = false
	l.mu.Unlock()

	err := l.sync(backlog)
	for i := 0; i < len(unsaved) && err == nil; i++ {
		err = l.saveSegment(unsaved[i])
	}
	// Recovery makes a lost snapshot anew only past the checkpoint, so they must last first.
	if err == nil && len(unsaved) > 0 {
		err = l.store.fs.SyncDir(l.folder())
	}
	if err == nil {
		err = l.saveCheckpoint(c, e)
	}
	l.update(func() {
		if err == nil {
			l.saved, l.unsaved = c.marks, l.unsaved-covered
		} else {
			l.due = true
		}
	})
	if err == nil {
		l.removeReplaced()
	}
	return err
}

// saveCheckpoint completes what c.encode began, and makes it last. The caller holds disk.
func (l *Log) saveCheckpoint(c checkpoint, e *encoder) error {
	c.index.encode(e)
	c.aborts.encode(e)
	if err := l.save(checkpointFile, e.seal()); err != nil {
		return err
	}
	return l.store.fs.SyncDir(l.folder())
}

// saveSegment moves a segment's snapshot, and its index and aborts if it is sealed, from memory to files.
func (l *Log) saveSegment(v view) error {
	if v.snapshot != nil {
		if err := l.save(snapshotSuffix.name(v.base), v.snapshot); err != nil {
			return err
		}
		l.update(func() { v.segment.snapshot = nil })
	}
	if v.index != nil {
		if err := l.save(indexSuffix.name(v.base), encodeIndexFile(v.extent, v.index)); err != nil {
			return err
		}
		l.update(func() { v.segment.index = nil })
	}
	if v.aborts != nil {
		if err := l.save(abortsSuffix.name(v.base), encodeAbortsFile(v.extent, v.aborts)); err != nil {
			return err
		}
		l.update(func() { v.segment.aborts = nil })
	}
	return nil
}
