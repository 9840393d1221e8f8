package storage

import (
	"errors"
	"io"

	"github.com/sluicemq/sluice/record"
)

// Found is the record that a search by time found.
type Found struct {
	Offset      record.Offset
	Timestamp   record.Timestamp
	LeaderEpoch record.LeaderEpoch
}

// searchBytes is how much a search by time reads at once.
const searchBytes = 64 << 10

// OffsetForTime finds the first record from Start on and below an offset whose timestamp is t or later.
func (l *Log) OffsetForTime(t record.Timestamp, below record.Offset) (found Found, ok bool, err error) {
	err = l.read(func(r reading) (err error) {
		found, ok, err = r.firstSince(t, min(below, r.marks.end))
		return err
	})
	return found, ok && err == nil, err
}

// MaxTimestamp finds the first record that has the latest timestamp from Start on and below an offset.
func (l *Log) MaxTimestamp(below record.Offset) (found Found, ok bool, err error) {
	err = l.read(func(r reading) (err error) {
		below, newest := min(below, r.marks.end), record.NoTimestamp
		ok = false
		err = r.eachSegment(below, func(v view, from, to record.Offset) (_ bool, err error) {
			newest, err = r.newestIn(v, from, to, newest)
			return true, err
		})
		if err == nil && newest != record.NoTimestamp {
			found, ok, err = r.firstSince(newest, below)
		}
		return err
	})
	return found, ok && err == nil, err
}

// eachSegment visits the segments from Start up to an offset, with the part of each that lies in that range.
func (r *reading) eachSegment(below record.Offset, visit func(v view, from, to record.Offset) (more bool, err error)) error {
	for from := r.marks.start; from < below; {
		v, ok := r.segmentAt(from)
		if !ok || from >= v.end {
			return errChanged
		}
		if more, err := visit(v, from, min(v.end, below)); !more || err != nil {
			return err
		}
		from = v.end
	}
	return nil
}

func (r *reading) firstSince(t record.Timestamp, below record.Offset) (found Found, ok bool, err error) {
	err = r.eachSegment(below, func(v view, from, to record.Offset) (bool, error) {
		if v.newest < t {
			return true, nil
		}
		x, err := r.indexOf(v)
		if err != nil {
			return false, err
		}
		if len(x) > 0 {
			from = max(from, x.olderUntil(t))
		}
		err = r.eachBatch(v, from, to, func(b record.Batch) (bool, error) {
			if b.MaxTimestamp() < t {
				return true, nil
			}
			for rec, err := range b.Records() {
				if err != nil {
					return false, err
				}
				if ok = rec.Offset >= from && rec.Offset < to && rec.Timestamp >= t; ok {
					found = Found{rec.Offset, rec.Timestamp, b.LeaderEpoch()}
					break
				}
			}
			return !ok, nil
		})
		return !ok, err
	})
	return found, ok, err
}

// newestIn returns the later of newest and the latest timestamp in a part of a segment.
func (r *reading) newestIn(v view, from, to record.Offset, newest record.Timestamp) (record.Timestamp, error) {
	if v.newest <= newest || from == v.base && to == v.end {
		return max(newest, v.newest), nil
	}
	x, err := r.indexOf(v)
	if err != nil {
		return newest, err
	}
	visit := func(b record.Batch) (bool, error) {
		if b.Count() == 0 {
			return true, nil
		}
		if b.MaxTimestamp() <= newest || b.BaseOffset() >= from && b.NextOffset() <= to {
			newest = max(newest, b.MaxTimestamp())
			return true, nil
		}
		for rec, err := range b.Records() {
			if err != nil {
				return false, err
			}
			if rec.Offset >= from && rec.Offset < to {
				newest = max(newest, rec.Timestamp)
			}
		}
		return true, nil
	}
	// If the latest timestamp rose between two entries, the second has it, and only the ends need reading.
	rest := from
	if first, last := x.ceiling(from), x.floor(to); first < last && x[last].newest > x[first].newest {
		newest, rest = max(newest, x[last].newest), x[last].after
		if err := r.eachBatch(v, from, x[first].after, visit); err != nil {
			return newest, err
		}
	}
	err = r.eachBatch(v, rest, to, visit)
	return newest, err
}

// eachBatch visits the batches of a segment that hold offsets from from up to to.
func (r *reading) eachBatch(v view, from, to record.Offset, visit func(record.Batch) (more bool, err error)) error {
	if from >= to {
		return nil
	}
	c, err := r.cursorAt(v, from, searchBytes)
	if err != nil {
		return err
	}
	defer c.close()
	for more := true; more && c.offset < to && err == nil; {
		var b record.Batch
		if b, err = c.next(); err == nil && b.NextOffset() > from && b.BaseOffset() < to {
			more, err = visit(b)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
