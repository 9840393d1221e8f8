package storage

import (
	"sort"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/record"
)

// maxAborts bounds a segment's aborted transactions at 2 MiB of memory. A segment that has as many is rolled.
const maxAborts = 1 << 16

// AbortedTxn says that a producer's transactional batches from First up to its next marker were aborted.
type AbortedTxn struct {
	Producer record.ProducerID
	First    record.Offset
}

type abort struct {
	AbortedTxn
	marker record.Offset
	stable record.Offset // every transaction that ends after the marker begins here or later
}

// aborts lists the transactions that the markers in one segment abort, in the order of those markers. Entries are
// never changed in place.
type aborts []abort

// from returns those whose markers lie at or above offset.
func (as aborts) from(offset record.Offset) aborts {
	return as[sort.Search(len(as), func(i int) bool { return as[i].marker >= offset }):]
}

func (as aborts) encode(e *encoder) {
	put(e, len(as))
	var last record.Offset
	for _, a := range as {
		put(e, a.Producer)
		put(e, a.marker-last)
		put(e, a.marker-a.First)
		put(e, a.marker-a.stable)
		last = a.marker
	}
}

func decodeAborts(d *decoder) (as aborts) {
	var last record.Offset
	for range d.count() {
		var a abort
		var step, sinceFirst, sinceStable record.Offset
		get(d, &a.Producer)
		get(d, &step)
		get(d, &sinceFirst)
		get(d, &sinceStable)
		d.check(step > 0 && sinceFirst > 0, "its transactions are out of order")
		last += step
		a.marker, a.First, a.stable = last, last-sinceFirst, last-sinceStable
		as = append(as, a)
	}
	return as
}

func encodeAbortsFile(of extent, as aborts) []byte {
	e := newEncoder(abortsMagic)
	of.encode(e)
	as.encode(e)
	return e.seal()
}

func decodeAbortsFile(data []byte, of extent) (aborts, error) {
	d := newDecoder(abortsMagic, data)
	d.check(decodeExtent(d) == of, "it belongs to another segment")
	as := decodeAborts(d)
	return as, d.finish()
}

// ReadStable is [Log.Read] for a reader that skips aborted records. below is at most LastStable. It also returns
// the aborted transactions that reach into what was read.
func (l *Log) ReadStable(from, below record.Offset, maxBytes int, atLeastOne bool) (
	data buffer.Slice, next record.Offset, aborted []AbortedTxn, err error,
) {
	err = l.read(func(r reading) (err error) {
		data.Release()
		if data, next, err = r.batches(from, below, maxBytes, atLeastOne); err == nil {
			aborted, err = r.abortedIn(from, next)
		}
		return err
	})
	if err != nil {
		data.Release()
		return buffer.Slice{}, from, nil, err
	}
	return data, next, aborted, nil
}

// RecentlyAborted returns the aborted transactions that reach into a range of offsets below LastStable, if that
// takes no I/O: if the range lies in the active segment, which compaction never changes.
func (l *Log) RecentlyAborted(from, to record.Offset) (aborted []AbortedTxn, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.active()
	if s == nil || from < s.base {
		return nil, false
	}
	aborted, _ = s.aborts.collect(nil, from, to)
	return aborted, true
}

// collect appends those that reach into a range of offsets, and reports whether later segments may have more.
func (as aborts) collect(into []AbortedTxn, from, to record.Offset) (_ []AbortedTxn, more bool) {
	for _, a := range as.from(from) {
		if a.First < to {
			into = append(into, a.AbortedTxn)
		}
		if a.stable >= to {
			return into, false
		}
	}
	return into, true
}

// abortedIn looks no further than to where every transaction that began below to has ended.
func (r *reading) abortedIn(from, to record.Offset) (found []AbortedTxn, err error) {
	for at, more := from, from < to; more; {
		v, ok := r.segmentAt(at)
		if !ok {
			return nil, errChanged
		}
		if at >= v.end {
			break
		}
		as, err := r.abortsOf(v)
		if err != nil {
			return nil, err
		}
		// The segment may have grown since it was last looked at.
		found, more = as.from(at).collect(found, from, to)
		at, more = v.end, more && v.stable < to
	}
	return found, nil
}

// abortsOf returns a segment's aborted transactions from memory, from their file, or from the segment itself.
func (r *reading) abortsOf(v view) (aborts, error) {
	if v.aborts != nil || !v.hasAborts {
		return v.aborts, nil
	}
	key := cacheKey{v.segment, abortsSuffix}
	if cached, ok := r.log.store.indexes.get(key); ok {
		return cached.aborts, nil
	}
	as, err := r.loadAborts(v)
	if err == nil {
		r.log.store.indexes.put(cachedIndex{cacheKey: key, aborts: as})
	}
	return as, err
}

// loadAborts reads a sealed segment's file of aborted transactions, and rebuilds one that is missing or wrong.
func (r *reading) loadAborts(v view) (as aborts, err error) {
	found, err := r.log.load(abortsSuffix.name(v.base), func(data []byte) (err error) {
		as, err = decodeAbortsFile(data, v.extent)
		return err
	})
	if found || err != nil {
		return as, err
	}
	if as, err = r.replayAborts(v, v.end); err == nil {
		r.restore(abortsSuffix.name(v.base), encodeAbortsFile(v.extent, as))
	}
	return as, err
}

// replayAborts works out the aborted transactions of the part of a segment below end.
func (r *reading) replayAborts(v view, end record.Offset) (as aborts, err error) {
	if !v.hasAborts {
		return nil, nil
	}
	h, err := r.historyAt(v.base)
	if err != nil {
		return nil, err
	}
	err = r.eachBatch(v, v.base, end, func(b record.Batch) (bool, error) {
		if a, aborted := h.apply(b); aborted {
			as = append(as, a)
		}
		return true, nil
	})
	return as, err
}
