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

// recovery brings one log back from its folder. Nothing else can reach the log yet, so it takes no locks.
type recovery struct {
	*Log
	entries []vfs.Entry
	files   []segmentFile
	found   bool // there is a checkpoint
	whole   bool // nothing is missing that the checkpoint lists
}

type segmentFile struct {
	base record.Offset
	size int64
}

func segmentFiles(entries []vfs.Entry) []segmentFile {
	var files []segmentFile
	for _, entry := range entries {
		if base, kind := parseName(entry.Name); kind == segmentSuffix && !entry.Dir {
			files = append(files, segmentFile{base, entry.Size})
		}
	}
	return files
}

// markedStart returns the start offset that a folder's files give.
func markedStart(entries []vfs.Entry) (start record.Offset) {
	for _, entry := range entries {
		if offset, kind := parseName(entry.Name); kind == startSuffix {
			start = max(start, offset)
		}
	}
	return start
}

// undeleted leaves out the files that lie wholly below start, which a crash may have kept from being deleted.
func undeleted(files []segmentFile, start record.Offset) []segmentFile {
	for len(files) > 1 && files[1].base <= start {
		files = files[1:]
	}
	return files
}

// recover reports whether the log has all that its checkpoint lists. It fails only if the disk cannot be read:
// whatever cannot be written now is tried again before the first append.
func (l *Log) recover() (whole bool, err error) {
	r := recovery{Log: l, whole: true}
	if r.entries, err = l.store.fs.List(l.folder()); err != nil {
		return false, err
	}
	// The last process may have ended without syncing its folders, and the machine may have run on.
	l.hasFolder, l.unsyncedFolders = true, folderDepth
	l.hasAside = slices.ContainsFunc(r.entries, func(e vfs.Entry) bool { return isAside(e.Name, damagedSuffix) })

	for _, step := range []func() error{r.loadState, r.loadDamage, r.checkFiles, r.replayTail} {
		if err := step(); err != nil {
			return false, err
		}
	}
	r.settle()
	if err := l.tidy(); err != nil {
		l.logger().Warn("The log's folder cannot be put in order yet", "error", err)
	}
	return r.whole, nil
}

// loadState sets the log up as it was at its recovery point.
func (r *recovery) loadState() error {
	c, found, err := r.loadCheckpoint()
	if err != nil {
		return err
	}
	r.found, r.saved, r.due = found, c.marks, !found
	if c.rewound != none {
		r.chores = chores{leftovers: c.rewound, rewind: true}
	} else {
		c.start = max(c.start, markedStart(r.entries))
	}
	r.files = undeleted(segmentFiles(r.entries), c.start)

	if len(r.files) > 0 && c.rewound == none && r.files[0].base > c.end {
		if err := r.skipTo(r.files[0].base, &c); err != nil {
			return err
		}
	}

	r.marks, r.synced, r.history = c.marks, c.end, c.history
	for i, x := range c.segments {
		s := &segment{extent: x, file: r.store.files.file(r.path(segmentSuffix.name(x.base)))}
		if i == len(c.segments)-1 {
			s.begun, s.index = c.begun, c.index
		}
		// The last is deleted only if a file follows it.
		if x.end > c.start || i == len(c.segments)-1 && (len(r.files) == 0 || r.files[0].base <= x.base || c.rewound != none) {
			r.segments = append(r.segments, s)
		}
	}
	r.shrunk()
	return nil
}

// skipTo moves a missing or old checkpoint on to the first segment, if those before it were deleted and not lost
// in a crash. The start offset shows that, and so does a snapshot, which is saved only after they were synced.
func (r *recovery) skipTo(base record.Offset, c *checkpoint) error {
	snapshot, err := r.load(snapshotSuffix.name(base), func(data []byte) error {
		h, err := decodeSnapshot(data, base)
		if err == nil && (base <= c.start || !r.found) {
			c.history = h
		}
		return err
	})
	if base <= c.start || snapshot && !r.found {
		c.segments, c.start, c.end = nil, max(c.start, base), base
	}
	return err
}

func (r *recovery) loadDamage() error {
	if _, noted := findEntry(r.entries, damageFile); !noted {
		return nil
	}
	_, err := r.load(damageFile, func(data []byte) error {
		d, err := decodeDamage(data)
		// A checkpoint that replaces files was written after the damage that it repairs.
		if err == nil && r.chores.leftovers != replace {
			r.damage = d
		}
		return err
	})
	return err
}

// checkFiles compares the files' sizes with the checkpoint, and reads only a file that is too short.
func (r *recovery) checkFiles() error {
	for _, s := range r.segments {
		entry, exists := findEntry(r.entries, segmentSuffix.name(s.base))
		if s == r.active() && !exists && (s.size == 0 || r.chores.leftovers == replace) {
			r.chores.add(chores{leftovers: discard})
			continue
		}
		if entry.Size >= s.size {
			continue
		}
		r.whole = false
		look := r.startReading()
		v, _ := look.segmentAt(s.base)
		err := look.eachBatch(v, s.base, s.end, func(record.Batch) (bool, error) { return true, nil })
		if f, ok := asFlaw(err); ok {
			look.report(f)
		} else if err != nil {
			return err
		}
	}
	return nil
}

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
			if file.base != r.marks.end {
				return r.cutTail(fmt.Errorf("the next segment begins at offset %d", file.base), false, r.files[i:])
			}
			r.begin(r.store.files.file(r.path(segmentSuffix.name(file.base))))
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
		b, err := c.next()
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

// cutTail gives up all that follows the log's end. A torn write leaves nothing of value there; but intact batches
// may mean that the bad spot was once good, so then the bytes are kept.
func (r *recovery) cutTail(cause error, intact bool, later []segmentFile) error {
	for i := 0; i < len(later) && !intact; i++ {
		c, err := openFile(r.store.fs, r.path(segmentSuffix.name(later[i].base)), later[i].size, later[i].base)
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

// settle makes what was loaded agree with the batches that were found.
func (r *recovery) settle() {
	if r.size > 0 || !r.found {
		r.marks.start = min(r.marks.start, r.marks.end)
	}
	r.marks.committed = min(max(r.marks.committed, r.marks.start), r.marks.end)
	if d := r.damage; d != nil {
		switch {
		case d.unsynced:
			d.From = min(d.From, r.marks.end)
			r.synced = min(max(r.synced, d.From), r.marks.end)
		case d.From >= r.marks.end || r.segmentFor(d.From) < 0:
			r.damage = nil
		}
	}
	if markedStart(r.entries) != r.marks.start || slices.ContainsFunc(r.entries, r.isStray) {
		r.chores.add(chores{leftovers: discard})
	}
}
