package storage

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// recovery brings one log back from its folder. Nothing else can reach the log yet, so it takes no locks.
type recovery struct {
	*Log
	entries []vfs.Entry
	files   []segmentFile
	found   bool // there is a checkpoint
	whole   bool // nothing is missing that the checkpoint lists
}

type segmentFile struct {
	base     record.Offset
	rewrites int
	size     int64
}

func (f segmentFile) name() string { return segmentName(f.base, f.rewrites) }

// segmentFiles returns one file for each segment, in order. A crash during compaction leaves the old files beside
// the new. Up to its end the checkpoint says which count, and beyond it the latest do, as each was whole when it got
// its name.
func segmentFiles(entries []vfs.Entry, c checkpoint) []segmentFile {
	var files []segmentFile
	for _, entry := range entries {
		base, rewrites, ok := parseSegmentName(entry.Name)
		i, listed := slices.BinarySearchFunc(c.segments, base, func(x extent, base record.Offset) int { return cmp.Compare(x.base, base) })
		switch last := len(files) - 1; {
		case !ok || entry.Dir:
		case listed && rewrites != c.segments[i].rewrites, !listed && base < c.end:
		case last < 0 || files[last].base != base:
			files = append(files, segmentFile{base, rewrites, entry.Size})
		case rewrites > files[last].rewrites:
			files[last] = segmentFile{base, rewrites, entry.Size}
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
	_, l.hasGaps = findEntry(r.entries, gapsFile)
	l.hasAside = slices.ContainsFunc(r.entries, func(e vfs.Entry) bool { return isAside(e.Name, damagedSuffix) })

	for _, step := range []func() error{r.loadState, r.loadDamage, r.checkFiles, r.replayTail, r.outliveFailedSync} {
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
	}
	// A mark past the end of a log that was cut back is from before the cut.
	if marked := markedStart(r.entries); c.rewound == none || marked <= c.end {
		c.start = max(c.start, marked)
	}
	r.files = undeleted(segmentFiles(r.entries, c), c.start)

	if len(r.files) > 0 && c.rewound == none && r.files[0].base > c.end {
		if err := r.skipTo(r.files[0].base, &c); err != nil {
			return err
		}
	}

	r.marks, r.synced, r.history, r.compacted = c.marks, c.end, c.history, c.compacted
	for i, x := range c.segments {
		s := &segment{extent: x, file: r.store.files.file(r.path(x.name()))}
		if i == len(c.segments)-1 {
			s.begun, s.index, s.aborts = c.begun, c.index, c.aborts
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
// in a crash. The start offset shows that, and so does a snapshot, which is saved only once they are synced or due to go.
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
		entry, exists := findEntry(r.entries, s.name())
		if s == r.active() && !exists && (s.size == 0 || r.chores.leftovers == replace) {
			r.chores.add(chores{leftovers: discard})
			continue
		}
		if entry.Size >= s.size {
			continue
		}
		r.whole = false
		if err := r.findDamage(s); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) findDamage(s *segment) error {
	look := r.startReading()
	v, _ := look.segmentAt(s.base)
	err := look.eachBatch(v, s.base, s.end, func(record.Batch) (bool, error) { return true, nil })
	if f, ok := asFlaw(err); ok {
		look.report(f)
		return nil
	}
	return err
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
