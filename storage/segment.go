package storage

import "github.com/sluicemq/sluice/record"

// extent is what a checkpoint records of a segment.
type extent struct {
	base, end record.Offset // where the log ended before the segment, and after it
	size      int64
	newest    record.Timestamp
	skips     bool // some offsets between base and end belong to no batch
	hasAborts bool
	rewrites  int // by compaction
	// stable is where the oldest transaction began that was still open after the segment, or end.
	stable record.Offset
}

func emptyExtent(base record.Offset) extent {
	return extent{base: base, end: base, newest: record.NoTimestamp, stable: base}
}

// name returns that of the segment's file.
func (x extent) name() string { return segmentName(x.base, x.rewrites) }

func (x *extent) grow(b record.Batch) {
	x.skips = x.skips || b.BaseOffset() != x.end
	x.end = b.NextOffset()
	x.size += int64(b.Size())
	if b.Count() > 0 {
		x.newest = max(x.newest, b.MaxTimestamp())
	}
}

func (x extent) encode(e *encoder) {
	put(e, x.base)
	put(e, x.end)
	put(e, x.size)
	put(e, x.newest)
	e.flag(x.skips)
	e.flag(x.hasAborts)
	put(e, x.rewrites)
	put(e, x.stable)
}

func decodeExtent(d *decoder) (x extent) {
	get(d, &x.base)
	get(d, &x.end)
	get(d, &x.size)
	get(d, &x.newest)
	x.skips = d.flag()
	x.hasAborts = d.flag()
	get(d, &x.rewrites)
	get(d, &x.stable)
	d.check(x.base >= 0 && x.end >= x.base && x.size >= 0 && (x.size == 0) == (x.end == x.base), "a segment's bounds make no sense")
	return x
}

// segment is one file of a log. The last is the active one, and only it grows; the others are sealed. A segment
// that is cut back becomes a new value, so a pointer to a sealed one always stands for the same batches.
// The log's mutex guards the fields.
type segment struct {
	extent
	file    *cachedFile
	begun   record.Timestamp // by the broker's clock, at the first append that this log knows of
	noticed record.Timestamp // likewise, when its age was first asked since the last; or 0

	// These stay in memory until a checkpoint has saved them. The active segment always has the first two.
	index    index
	aborts   aborts
	snapshot []byte
}

func (s *segment) add(b record.Batch, indexInterval int) {
	if s.size == 0 || b.BaseOffset() != s.end || s.size-s.index[len(s.index)-1].position >= int64(indexInterval) {
		s.index = append(s.index, indexEntry{position: s.size, after: s.end, base: b.BaseOffset(), newest: s.newest})
	}
	s.grow(b)
	s.noticed = 0
}
