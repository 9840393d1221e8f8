package storage

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/record"
)

// maxPasses bounds the passes whose time a log remembers. One more takes the place of the latest, so its tombstones
// stay longer.
const maxPasses = 16

// compacted is how far compaction has come with a log. A checkpoint saves it.
type compacted struct {
	// Below end no key appears twice, and no batch belongs to a transaction.
	end record.Offset
	// Below purged, tombstones and markers may be gone; all that they cancelled went before them.
	purged record.Offset
	// Between purged and lingering there is no tombstone or marker.
	lingering record.Offset
	passes    []pass // those that end above lingering, in order; never changed in place
}

// pass says when compaction first came up to an offset.
type pass struct {
	end record.Offset
	at  record.Timestamp
}

// after returns the state once a pass has come up to end.
func (c compacted) after(now record.Timestamp, end, purged, lingering record.Offset) compacted {
	passes := slices.Clone(c.passes)
	if end > c.end {
		passes = append(passes[:min(len(passes), maxPasses-1)], pass{end, now})
	}
	passes = slices.DeleteFunc(passes, func(p pass) bool { return p.end <= lingering })
	return compacted{max(c.end, end), max(c.purged, purged), lingering, passes}
}

// before returns the state once the log is cut back to end. purged stays: the log still lacks what was cancelled.
func (c compacted) before(end record.Offset) compacted {
	passes := slices.Clone(c.passes)
	for i := range passes {
		passes[i].end = min(passes[i].end, end)
	}
	return compacted{min(c.end, end), c.purged, min(c.lingering, end), passes}
}

// purgeable returns an offset, not above limit, below which tombstones and markers have been kept for long enough.
func (c compacted) purgeable(now record.Timestamp, keep time.Duration, limit record.Offset) (below record.Offset) {
	for _, p := range c.passes {
		if p.end <= limit && int64(now-p.at) >= keep.Milliseconds() {
			below = p.end
		}
	}
	return below
}

func (c compacted) encode(e *encoder) {
	put(e, c.end)
	put(e, c.purged)
	put(e, c.lingering)
	put(e, len(c.passes))
	for _, p := range c.passes {
		put(e, p.end)
		put(e, p.at)
	}
}

func decodeCompacted(d *decoder) (c compacted) {
	get(d, &c.end)
	get(d, &c.purged)
	get(d, &c.lingering)
	for range d.count() {
		var p pass
		get(d, &p.end)
		get(d, &p.at)
		c.passes = append(c.passes, p)
	}
	return c
}

// Compacted returns the offset below which records may have given way to later ones of the same key.
func (l *Log) Compacted() record.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.compacted.end
}

// Purged returns the offset below which the log may lack tombstones and markers, and holds none of the records that
// they cancelled. A copy that ends below it can be continued only from a log for which it is the same: any other
// may bring a record whose tombstone never comes, or fail to bring the tombstone of one that is there.
// [Log.Reset] takes it over from the origin.
func (l *Log) Purged() record.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.compacted.purged
}

// AdoptEnd is called when the replica begins to lead. If an unclean election has cut its copying short, the
// offsets from End on will hold new records, from which nothing is purged.
func (l *Log) AdoptEnd() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.compacted.purged > l.marks.end {
		l.compacted.purged, l.due = l.marks.end, l.hasFolder
	}
}

// CompactionPolicy says when a log is compacted, and how much of it.
type CompactionPolicy struct {
	// MinDirtyRatio is the share of the bytes that must be new since the last pass.
	MinDirtyRatio float64
	// A segment is left alone until its latest timestamp is MinLag ago, and is due once it was begun MaxLag ago.
	MinLag, MaxLag time.Duration
	// A tombstone or marker goes once its first pass is TombstoneAge ago, if it lies below Passed: the offset that
	// every replica has reached.
	TombstoneAge time.Duration
	Passed       record.Offset
	// MergeSpan, if positive, keeps segments apart whose latest timestamps are further apart than this, so that
	// merging cannot keep old records from retention for ever.
	MergeSpan time.Duration
	// KeyBytes bounds the memory for keys. A pass that fills it stops there, and the next goes on.
	KeyBytes int
	// StepBytes is about how much one [Compaction.Step] reads.
	StepBytes int
}

// Compact begins a pass of compaction, or returns nil if none is due. It does no I/O. A log has one pass at a time,
// which the caller steps to its end or abandons.
func (l *Log) Compact(now time.Time, p CompactionPolicy) *Compaction {
	at := record.TimestampOf(now)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gone != nil || l.damage != nil || len(l.segments) < 2 {
		return nil
	}
	var end record.Offset
	var all, dirty int64
	overdue, stable := false, l.lastStable()
	for _, s := range l.segments[:len(l.segments)-1] {
		isDirty := s.end > l.compacted.end
		if s.end > stable || isDirty && p.MinLag > 0 && s.age(at) < p.MinLag.Milliseconds() {
			break
		}
		if end, all = s.end, all+s.size; isDirty {
			dirty += s.size
			overdue = overdue || s.age(at) >= p.MaxLag.Milliseconds() || s.begun > 0 && int64(at-s.begun) >= p.MaxLag.Milliseconds()
		}
	}
	c := l.compacted
	purgeable := c.purgeable(at, p.TombstoneAge, min(p.Passed, end))
	switch {
	case purgeable > c.lingering:
		c.purged = max(c.purged, purgeable)
	case dirty == 0 || !overdue && float64(dirty) < p.MinDirtyRatio*float64(all):
		return nil
	}
	return &Compaction{
		log: l, policy: p, cuts: l.cuts, config: l.config, at: min(c.end, end), end: end,
		sieve: sieve{newest: map[string]*record.Offset{}, room: p.KeyBytes, mapped: end, purged: c.purged, lingering: end},
	}
}
