package produce

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/record"
)

// minRoom is the least memory that a batch begins with, unless batch.size is less.
const minRoom = 16 << 10

type stage uint8

const (
	filling stage = iota // takes records
	packing              // is being compressed, outside the lock
	waiting              // for its turn to be sent, or sent again
	flying               // has been sent, and has no answer
	settled              // has its outcome, which waits for those before it
)

type batch struct {
	part    *partition
	serial  uint64
	stage   stage
	created time.Time
	due     time.Time // when lingering ends
	count   int32
	charge  int // of the pipeline's memory

	transaction *Transaction // nil outside one

	builder record.Builder
	data    record.Batch   // once it is no longer filling
	owner   *buffer.Buffer // of data; nil if that has outgrown its buffer
	waiters *[]Waiter
	slow    bool // some listener is

	numbered bool // data names a producer and a sequence, and may have been lent to gRPC
	run      run
	request  *request // while flying
	slot     int      // in request
	first    bool     // no earlier batch was unsettled when it was last sent
	failures int      // tries that count against the limit of retries
	doubt    error    // the first error that left its outcome unknown

	plainSize int // of data, before compression
	tries     int
	firstSent time.Time

	outcome Outcome
}

var waiterLists = sync.Pool{New: func() any { return new([]Waiter) }}

func newBatch(part *partition, room int) *batch {
	b := &batch{part: part, charge: room, owner: buffer.Get(room)}
	b.builder.Reset(b.owner.Bytes())
	return b
}

func (b *batch) addWaiter(w Waiter) {
	if b.waiters == nil {
		b.waiters, _ = waiterLists.Get().(*[]Waiter)
	}
	*b.waiters = append(*b.waiters, w)
	b.slow = b.slow || w.Listener.Slow()
}

func (b *batch) finish() {
	b.data, b.stage = b.builder.Finish(), waiting
	b.plainSize = len(b.data)
	if len(b.data) > cap(b.owner.Bytes()) {
		b.owner.Release()
		b.owner = nil
	}
}

// compress replaces the batch's bytes, which nobody else has seen yet, if the codec makes them fewer.
func (b *batch) compress(codec record.Compression, level int) {
	const slack = 1 << 10 // codecs want room for their worst case before they begin
	scratch := buffer.Get(len(b.data) + len(b.data)/4 + slack)
	defer scratch.Release()
	if packed, err := b.data.Recompress(scratch.Bytes(), codec, level); err == nil && len(packed) < len(b.data) {
		b.data = b.data[:copy(b.data, packed)]
	}
}

// number names the batch's producer and first sequence.
func (b *batch) number(r run, base record.Sequence) {
	if b.numbered { // gRPC may still be reading the old bytes
		owner := buffer.Get(len(b.data))
		copy(owner.Bytes(), b.data)
		b.owner.Release()
		b.data, b.owner = owner.Bytes(), owner
	}
	b.data.SetProducer(r.id, r.epoch, base, b.transaction != nil)
	b.numbered, b.run = true, r
}

// halve returns two batches that share b's records, waiters and charge. In a transaction they share its sequences
// too, and otherwise they have none.
func (b *batch) halve() (halves [2]*batch) {
	cut := b.count / 2
	for i := range halves {
		halves[i] = newBatch(b.part, len(b.data))
		halves[i].serial, halves[i].created, halves[i].failures = b.serial, b.created, b.failures
		halves[i].transaction, halves[i].tries, halves[i].firstSent = b.transaction, b.tries, b.firstSent
	}
	halves[0].charge, halves[1].charge = b.charge/2, b.charge-b.charge/2
	for _, r := range decode(b.data) {
		half := halves[0]
		if half.count == cut {
			half = halves[1]
		}
		half.builder.Append(r.Timestamp, r.Key, r.Value, r.Headers)
		half.count++
	}
	if b.waiters != nil {
		for _, w := range *b.waiters {
			half := halves[0]
			if w.Index >= cut {
				half, w.Index = halves[1], w.Index-cut
			}
			half.addWaiter(w)
		}
	}
	for _, half := range halves {
		half.finish()
	}
	if b.transaction != nil {
		halves[0].number(b.run, b.data.BaseSequence())
		halves[1].number(b.run, b.data.BaseSequence().Add(cut))
	}
	b.release()
	return halves
}

// decode returns the records of a batch that was built here.
func decode(b record.Batch) []record.Record {
	records := make([]record.Record, 0, b.Count())
	for r, err := range b.Records() {
		if err != nil {
			panic("produce: a batch was changed after it was built: " + err.Error())
		}
		records = append(records, r)
	}
	return records
}

func (b *batch) release() {
	b.owner.Release()
	if b.waiters != nil {
		clear(*b.waiters)
		*b.waiters = (*b.waiters)[:0]
		waiterLists.Put(b.waiters)
	}
	b.owner, b.data, b.waiters = nil, nil, nil
}
