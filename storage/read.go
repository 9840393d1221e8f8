package storage

import (
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/record"
)

// Read returns whole, checked batches from one segment: from the one that holds from, or the next after a gap,
// up to the last that ends at or below below and fits in maxBytes (at most 64 MiB). With atLeastOne, the first
// is returned however large it is. The caller releases data. next is the offset to read from next.
//
// from may be below Start only within the batch that holds Start, which a follower needs after [Log.Reset].
// At damage, Read returns the good batches before it, and [errcode.DamagedLog] if there are none.
func (l *Log) Read(from, below record.Offset, maxBytes int, atLeastOne bool) (data buffer.Slice, next record.Offset, err error) {
	err = l.read(func(r reading) (err error) {
		data.Release()
		data, next, err = r.batches(from, below, maxBytes, atLeastOne)
		return err
	})
	if err != nil {
		data.Release()
		return buffer.Slice{}, from, err
	}
	return data, next, nil
}

func (r *reading) batches(from, below record.Offset, maxBytes int, atLeastOne bool) (buffer.Slice, record.Offset, error) {
	maxBytes, below = min(max(maxBytes, 0), record.MaxBatchSize), min(below, r.marks.end)
	v, ok := r.segmentAt(from)
	switch {
	case from > r.marks.end, !ok && from != r.marks.end:
		return buffer.Slice{}, from, r.outOfRange(from)
	case from >= below:
		return buffer.Slice{}, from, nil
	}
	c, err := r.cursorAt(v, from, maxBytes+r.indexInterval+record.HeaderSize)
	if err != nil {
		return buffer.Slice{}, from, err
	}
	defer c.close()
	if i := c.entries.ceiling(below); i < len(c.entries) {
		c.limit = c.entries[i].position
	}

	header, err := r.seek(&c, from)
	switch {
	case err != nil:
		return buffer.Slice{}, from, err
	case header.NextOffset() <= r.marks.start:
		return buffer.Slice{}, from, r.outOfRange(from)
	case header.Size() > maxBytes && !atLeastOne:
		return buffer.Slice{}, from, nil
	}
	return r.take(&c, from, below, max(maxBytes, header.Size()))
}

func (r *reading) outOfRange(offset record.Offset) error {
	return errcode.New(errcode.OffsetOutOfRange, "offset %d is outside %s, which starts at %d and ends at %d",
		offset, r.log, r.marks.start, r.marks.end)
}

// seek moves to the first batch that ends above offset, and returns its header. It steps over a batch with a bad
// checksum: if that one's header is wrong too, the next will not fit on.
func (r *reading) seek(c *cursor, offset record.Offset) (record.Batch, error) {
	for {
		header, err := c.peek()
		if err != nil || header.NextOffset() > offset {
			return header, err
		}
		kept := [record.HeaderSize]byte(header)
		_, err = c.next()
		if f, ok := asFlaw(err); ok {
			r.report(f)
			c.pass(kept[:])
		} else if err != nil {
			return nil, err
		}
	}
}

// take hands over the checked batches among the cursor's next n bytes, in the buffer that they were read into.
func (r *reading) take(c *cursor, from, below record.Offset, n int) (buffer.Slice, record.Offset, error) {
	first := c.position
	data, err := c.at(first, int(min(int64(n), max(c.limit, first+record.HeaderSize)-first)))
	if err != nil {
		return buffer.Slice{}, from, err
	}
	taken := buffer.Slice{Owner: c.owner}
	taken.Owner.Retain()

	next := from
	for rest := data; next < below; rest = data[len(taken.Data):] {
		// The first batch is always checked, so that a bad header cannot pass for one that does not fit.
		if len(taken.Data) > 0 && (len(rest) < record.HeaderSize || record.Batch(rest).Size() > len(rest)) {
			break
		}
		var b record.Batch
		if b, err = c.next(); err != nil || b.NextOffset() > below || len(b) > len(rest) {
			break
		}
		taken.Data, next = data[:c.position-first], b.NextOffset()
	}
	if len(taken.Data) == 0 {
		taken.Release()
		return buffer.Slice{}, from, err
	}
	if f, ok := asFlaw(err); ok {
		r.report(f)
	}
	return taken, next, nil
}

// Scrub checks about maxBytes of the log from an offset on, and returns where to go on: End when it is through.
// It rebuilds an index or snapshot that is wrong. At damage it returns [errcode.DamagedLog], and an offset past it.
func (l *Log) Scrub(from record.Offset, maxBytes int) (next record.Offset, err error) {
	next = from
	err = l.read(func(r reading) error {
		from := max(from, r.marks.start)
		v, ok := r.segmentAt(from)
		if next = r.marks.end; !ok || from >= r.marks.end {
			return nil
		}
		data, end, err := r.batches(from, r.marks.end, maxBytes, true)
		data.Release()
		if next = end; err == nil && next == v.end {
			return r.scrubSavedFiles(v)
		}
		if _, bad := asFlaw(err); bad {
			x, _ := r.indexOf(v) // without one, the rest of the segment is passed over
			if i := x.ceiling(from + 1); i < len(x) {
				next = x[i].after
			} else {
				next = v.end
			}
		}
		return err
	})
	return next, err
}

func (r *reading) scrubSavedFiles(v view) error {
	if v.index == nil {
		_, found, err := r.loadIndex(v)
		if err == nil && !found {
			_, err = r.rebuildIndex(v)
		}
		if err != nil {
			return err
		}
	}
	if v.aborts == nil && v.hasAborts {
		if _, err := r.loadAborts(v); err != nil {
			return err
		}
	}
	if _, found, err := r.snapshotOf(v); found || err != nil {
		return err
	}
	h, err := r.historyAt(v.base)
	if err == nil {
		r.restore(snapshotSuffix.name(v.base), encodeSnapshot(v.base, h))
	}
	return err
}
