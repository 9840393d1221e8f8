package produce

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/record"
)

// Listener stands for whoever waits for a record's result. The pipeline only keeps it for [Config.Report].
type Listener interface {
	// Slow reports whether telling it runs the application's code.
	Slow() bool
}

// Waiter is a record of a batch that has a listener.
type Waiter struct {
	Index    int32
	Time     record.Timestamp
	Listener Listener
}

// Outcome is what became of a batch.
type Outcome struct {
	Topic     string
	Partition int32
	Batch     record.Batch
	Waiters   []Waiter // by index
	// Transaction is nil for a batch outside one.
	Transaction *Transaction

	// Base is the offset of the first record, or NoOffset if it is not known.
	Base record.Offset
	// AppendTime is the broker's timestamp, or NoTimestamp if the records keep their own.
	AppendTime record.Timestamp

	Err          error
	MaybeWritten bool
	TimedOut     bool
	RetriedFor   time.Duration
}

// Records returns the batch's records, in memory that outlives the outcome.
func (o *Outcome) Records() []record.Record { return decode(slices.Clone(o.Batch)) }

// report passes on a settled batch. Whatever may take time runs on a goroutine of the partition's own.
func (part *partition) report(now time.Time, b *batch) {
	p := part.pipeline
	b.outcome.Topic, b.outcome.Partition, b.outcome.Batch = part.topic.layout.Load().Name, part.index, b.data
	b.outcome.Transaction = b.transaction
	if b.waiters != nil {
		b.outcome.Waiters = *b.waiters
	}
	if tell := p.config.Observer.Settled; tell != nil {
		tell(b.summary(now))
	}
	if !part.reporting && !b.slow && b.outcome.Err == nil {
		p.discharge(b)
		p.config.Report(&b.outcome)
		p.count(b, -1)
		b.release()
		return
	}
	part.reports = append(part.reports, b)
	if !part.reporting {
		part.reporting = true
		p.tasks.Go(part.reportAll)
	}
}

func (part *partition) reportAll() {
	p := part.pipeline
	p.mu.Lock()
	for len(part.reports) > 0 {
		b := shift(&part.reports)
		p.discharge(b) // first, so that a callback finds room to send
		p.mu.Unlock()
		p.config.Report(&b.outcome)
		b.release()
		p.mu.Lock()
		p.count(b, -1)
	}
	part.reporting = false
	p.mu.Unlock()
}

func (p *Pipeline) discharge(b *batch) {
	p.memory.give(b.part, b.charge)
	p.records -= int64(b.count)
}

// count changes the number of pending batches that have b's serial, and ends the flushes that have none left.
func (p *Pipeline) count(b *batch, change int) {
	p.pending += change
	if b.transaction != nil {
		b.transaction.pending += change
	}
	p.flushes = slices.DeleteFunc(p.flushes, func(f *flush) bool {
		if b.serial <= f.upTo && (f.only == nil || f.only == b.transaction) {
			f.pending += change
		}
		if f.pending == 0 {
			close(f.done)
		}
		return f.pending == 0
	})
}
