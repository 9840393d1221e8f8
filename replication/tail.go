package replication

import (
	"slices"
	"sort"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/record"
)

// tailTicks is how many ticks a batch stays in the tail at most, and how long a reader is remembered.
const tailTicks = 4

// readerTailBytes bounds the committed batches that one partition keeps for its readers.
const readerTailBytes = 2 << 20

// tail holds a leader's newest batches in the buffers that they arrived in, so that followers and readers
// who keep up never touch the disk. It is only a cache, and may have gaps.
type tail struct {
	batches []tailBatch
	bytes   int
	ticks   int
	// wantedUntil is the tick up to which committed batches are kept for a reader.
	wantedUntil int
}

type tailBatch struct {
	base, next record.Offset
	tick       int
	buffer.Slice
}

func (t *tail) empty() bool { return len(t.batches) == 0 }

func (t *tail) wanted() bool { return t.ticks < t.wantedUntil }

// want notes that a reader keeps up with the log.
func (t *tail) want() { t.wantedUntil = t.ticks + tailTicks }

func (t *tail) add(budget *buffer.Budget, b record.Batch, owner *buffer.Buffer) {
	if !budget.Admit(owner) {
		return
	}
	owner.Retain()
	t.batches = append(t.batches, tailBatch{b.BaseOffset(), b.NextOffset(), t.ticks, buffer.Slice{Data: b, Owner: owner}})
	t.bytes += len(b)
}

// read appends to into the batches that follow one another from the one that holds from. It returns from
// itself as next if the tail lacks that offset, and found false.
func (t *tail) read(from, below record.Offset, limit Limit, into buffer.Chain) (_ buffer.Chain, next record.Offset, found bool) {
	i := sort.Search(len(t.batches), func(i int) bool { return t.batches[i].next > from })
	if i == len(t.batches) || t.batches[i].base > from {
		return into, from, false
	}
	next, size := from, 0
	for _, b := range t.batches[i:] {
		if b.base > next || b.next > below || size+len(b.Data) > limit.Bytes && (size > 0 || !limit.AtLeastOne) {
			break
		}
		b.Owner.Retain()
		into, next, size = append(into, b.Slice), b.next, size+len(b.Data)
	}
	return into, next, true
}

// committed lets go of what the in-sync followers no longer need, while those buffers are still in the
// processor's cache for their next use.
func (t *tail) committed(watermark record.Offset) {
	t.dropWhile(func(b tailBatch) bool { return b.next <= watermark && (!t.wanted() || t.bytes > readerTailBytes) })
}

// age is called once for each tick.
func (t *tail) age() {
	t.ticks++
	t.dropWhile(func(b tailBatch) bool { return t.ticks-b.tick > tailTicks })
	if t.empty() {
		t.batches = nil
	}
}

func (t *tail) clear() {
	t.dropWhile(func(tailBatch) bool { return true })
	*t = tail{}
}

func (t *tail) dropWhile(drop func(tailBatch) bool) {
	n := 0
	for ; n < len(t.batches) && drop(t.batches[n]); n++ {
		t.bytes -= len(t.batches[n].Data)
		t.batches[n].Release()
	}
	if n >= len(t.batches)-n {
		t.batches = slices.Delete(t.batches, 0, n) // cheap, and keeps the array for the next batches
		return
	}
	clear(t.batches[:n])
	t.batches = t.batches[n:]
}
