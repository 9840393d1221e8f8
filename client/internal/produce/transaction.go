package produce

import (
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/record"
)

// ErrSealed is the cause for a record that comes after its transaction has begun to end.
var ErrSealed = errors.New("the transaction has been ended, and takes nothing more")

// Transaction is the batches of one transaction. They are buffered from the start, and sent once it is opened.
//
// Its epoch is the coordinator's to raise, so a gap in a partition's sequences cannot be mended: when one batch
// fails, the transaction does, and with it all its batches that have no outcome yet.
type Transaction struct {
	pipeline *Pipeline
	run      run
	pending  int // its batches whose outcome has not been reported
	sealed   bool
	failure  error // the first
	fallout  error // of the batches that fail because of it
}

// Begin returns a transaction whose records may be appended, once the one before it is sealed.
func (p *Pipeline) Begin() *Transaction { return &Transaction{pipeline: p} }

// Open lets the batches be sent under the given identity. The transaction before must have been decided.
func (t *Transaction) Open(id record.ProducerID, epoch record.ProducerEpoch) {
	p := t.pipeline
	p.locked(func(now time.Time) {
		t.run, p.transaction = run{id, epoch}, t
		p.eachPartition(func(part *partition) { part.advance(now) })
	})()
}

// Seal refuses further records, and sends those that linger.
func (t *Transaction) Seal() {
	p := t.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	t.sealed = true
	p.memory.wake()
	p.hurry(time.Now())
}

// Flush is like [Pipeline.Flush], for the transaction's own batches.
func (t *Transaction) Flush(ctx context.Context) error {
	p := t.pipeline
	p.mu.Lock()
	f := p.newFlush(t, t.pending)
	if !t.sealed {
		p.hurry(time.Now())
	}
	p.mu.Unlock()
	return f.wait(ctx)
}

// Fail gives the transaction up. Its records that have no outcome, and any that follow, fail with what
// [Config.Fallout] makes of the cause.
func (t *Transaction) Fail(cause error) {
	t.pipeline.mu.Lock()
	defer t.pipeline.mu.Unlock()
	t.fail(cause)
}

// Failure returns why the transaction was given up, or nil.
func (t *Transaction) Failure() error {
	t.pipeline.mu.Lock()
	defer t.pipeline.mu.Unlock()
	return t.failure
}

func (t *Transaction) fail(cause error) {
	p := t.pipeline
	if t.failure != nil {
		return
	}
	t.failure, t.fallout = cause, p.config.Fallout(cause)
	p.memory.wake()
	if t.pending > 0 {
		p.tasks.Go(p.locked(t.drop)) // not here, where a caller may be going through a queue
	}
}

func (t *Transaction) drop(now time.Time) {
	t.pipeline.eachPartition(func(part *partition) {
		for _, b := range part.queue {
			if b.transaction == t && b.stage != settled && b.outcome.Err == nil {
				part.fail(now, b, t.fallout)
			}
		}
		part.advance(now)
	})
}

// refusal returns why the transaction takes no record, or nil.
func (t *Transaction) refusal() error {
	if t.sealed {
		return ErrSealed
	}
	return t.fallout
}

// held reports whether a batch may not be sent, or not yet, because of its transaction.
func (b *batch) held() bool {
	t := b.transaction
	return t != nil && (t != t.pipeline.transaction || t.failure != nil)
}

// joinTransaction reports whether a transaction is open, and begins the partition's sequences for it.
func (part *partition) joinTransaction() bool {
	t := part.pipeline.transaction
	if t != nil && part.numbers.run != t.run {
		if part.numbers.run.id != t.run.id {
			part.steadyUntil = time.Time{} // a broker insists on sequence 0 only for a producer that it knows
		}
		part.numbers.run, part.numbers.next = t.run, 0
	}
	return t != nil
}
