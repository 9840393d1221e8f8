package storage

import (
	"sort"

	"github.com/sluicemq/sluice/record"
)

// maxIndexEntries bounds a segment's index at about 8 MiB of memory. A segment whose index is full is rolled.
const maxIndexEntries = 1 << 18

// index finds batches in a segment by offset and by time. It has an entry for the first batch, for one every
// so many bytes, and for each batch before which offsets skip. Between entries, then, offsets run on without a
// gap, and each can be checked exactly. Entries are never changed in place.
type index []indexEntry

type indexEntry struct {
	position int64
	after    record.Offset    // where the log ended before this batch
	base     record.Offset    // above after, if offsets skip
	newest   record.Timestamp // the latest in the segment before this batch
}

// floor returns the entry from which to look for the first batch that ends above offset, or 0 if there is none.
func (x index) floor(offset record.Offset) int {
	return max(x.ceiling(offset+1)-1, 0)
}

// ceiling returns the first entry that has all of the offsets below offset before it, or len(x).
func (x index) ceiling(offset record.Offset) int {
	return sort.Search(len(x), func(i int) bool { return x[i].after >= offset })
}

// olderUntil returns the last indexed offset below which every record is older than t. x is not empty.
func (x index) olderUntil(t record.Timestamp) record.Offset {
	return x[max(sort.Search(len(x), func(i int) bool { return x[i].newest >= t })-1, 0)].after
}

func (x index) encode(e *encoder) {
	put(e, len(x))
	var last indexEntry
	for _, entry := range x {
		put(e, entry.position-last.position)
		put(e, entry.after-last.after)
		put(e, entry.base-entry.after)
		put(e, entry.newest-last.newest)
		last = entry
	}
}

func decodeIndex(d *decoder, of extent) index {
	x := make(index, d.count())
	var last indexEntry
	for i := range x {
		var step indexEntry
		get(d, &step.position)
		get(d, &step.after)
		get(d, &step.base)
		get(d, &step.newest)
		d.check(i == 0 || step.position > 0 && step.after > 0, "its index is out of order")
		after := last.after + step.after
		last = indexEntry{last.position + step.position, after, after + step.base, last.newest + step.newest}
		x[i] = last
	}
	if len(x) == 0 {
		d.check(of.size == 0, "its index is empty")
	} else {
		d.check(x[0].position == 0 && x[0].after == of.base && last.position < of.size, "its index does not fit the segment")
	}
	return x
}

func encodeIndexFile(of extent, x index) []byte {
	e := newEncoder(indexMagic)
	of.encode(e)
	x.encode(e)
	return e.seal()
}

func decodeIndexFile(data []byte, of extent) (index, error) {
	d := newDecoder(indexMagic, data)
	d.check(decodeExtent(d) == of, "it belongs to another segment")
	x := decodeIndex(d, of)
	return x, d.finish()
}
