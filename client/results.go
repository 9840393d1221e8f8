package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/record"
)

// Future is the result of a record, once it has one.
type Future struct {
	done     chan struct{}
	receipt  Receipt
	err      error
	producer *Producer
	place    place
}

func (p *Producer) newFuture() *Future { return &Future{done: make(chan struct{}), producer: p} }

// Done is closed when the result is there.
func (f *Future) Done() <-chan struct{} { return f.done }

// Wait returns the result. If ctx ends first, it returns an error that says that the record may have been
// written, and can be called again.
func (f *Future) Wait(ctx context.Context) (Receipt, error) { return f.await(ctx, &Record{}) }

func (f *Future) await(ctx context.Context, r *Record) (Receipt, error) {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return f.receipt, f.err
	default:
	}
	err := fmt.Errorf("the record has no result yet: %w", ctx.Err())
	if trouble := f.producer.pipeline.Trouble(f.place.topic, f.place.partition); trouble != nil {
		err = fmt.Errorf("%w, while it was being retried after %s", err, trouble.Error())
	}
	return receiptOf(r), &ProduceError{Record: *r, MaybeWritten: true, Err: err}
}

func (f *Future) resolve(receipt Receipt, err error) {
	f.receipt, f.err = receipt, err
	close(f.done)
}

// listener is told a record's result. Each kind is one word, so that it becomes an interface without allocation.
type listener interface {
	produce.Listener
	resolve(Receipt, error)
}

// callback is nil for a posted record that only the interceptors wait for.
type callback func(Receipt, error)

func (callback) Slow() bool { return true }

func (c callback) resolve(receipt Receipt, err error) {
	if c != nil {
		c(receipt, err)
	}
}

// promise resolves a future.
type promise struct{ *Future }

func (p promise) Slow() bool { return len(p.producer.onResult) > 0 }

func receiptOf(r *Record) Receipt {
	partition, _ := r.Partition.Get()
	return Receipt{Topic: r.Topic, Partition: partition, Offset: NoOffset, Time: r.Time}
}

// turnAway gives its result to a record that has been dropped or failed before it was ready to be sent.
func (p *Producer) turnAway(r *Record, to listener, cause error) error {
	if !errors.Is(cause, SkipRecord) {
		return p.refuse(&ProduceError{Record: *r, Err: cause})
	}
	receipt := receiptOf(r)
	receipt.Dropped = true
	if panicked := p.observe(receipt, nil); panicked != nil {
		p.failed.Add(1)
		doom(p.transaction, panicked)
		return &ProduceError{Record: *r, Err: panicked}
	}
	p.dropped.Add(1)
	if to != nil {
		to.resolve(receipt, nil)
	}
	return nil
}

// refuse returns the result of a record that the pipeline has not taken.
func (p *Producer) refuse(failure *ProduceError) error {
	p.failed.Add(1)
	if !errors.Is(failure, produce.ErrSealed) {
		doom(p.transaction, failure.Err)
	}
	_ = p.observe(receiptOf(&failure.Record), failure) // a panic cannot fail it further
	return failure
}

// doom keeps a transaction, if there is one, from being committed.
func doom(t *produce.Transaction, cause error) {
	if t != nil {
		t.Fail(cause)
	}
}

// report gives the records of a batch their results.
func (p *Producer) report(o *produce.Outcome) {
	if o.Err != nil {
		p.reportFailure(o)
		return
	}
	p.written.Add(int64(o.Batch.Count()))
	receipt := Receipt{Topic: o.Topic, Partition: Partition(o.Partition), Offset: NoOffset, Time: o.AppendTime.Time()}
	var records []Record
	for _, w := range o.Waiters {
		if o.Base != NoOffset {
			receipt.Offset = o.Base + Offset(w.Index)
		}
		if o.AppendTime == record.NoTimestamp {
			receipt.Time = w.Time.Time()
		}
		to, _ := w.Listener.(listener)
		panicked := p.observe(receipt, nil)
		if panicked == nil {
			to.resolve(receipt, nil)
			continue
		}
		if records == nil {
			records = recordsOf(o)
		}
		p.written.Add(-1)
		doom(o.Transaction, panicked)
		p.fail(to, receipt, &ProduceError{Record: records[w.Index], MaybeWritten: true, Err: panicked})
	}
}

func (p *Producer) reportFailure(o *produce.Outcome) {
	records := recordsOf(o)
	failures := make([]*ProduceError, len(records))
	for i, r := range records {
		failures[i] = &ProduceError{Record: r, MaybeWritten: o.MaybeWritten, Err: o.Err, timedOut: o.TimedOut, retriedFor: o.RetriedFor}
	}
	p.keep(failures...)
	waiters := o.Waiters
	for i, failure := range failures {
		var to listener
		if len(waiters) > 0 && int(waiters[0].Index) == i {
			to, _ = waiters[0].Listener.(listener)
			waiters = waiters[1:]
		}
		receipt := receiptOf(&failure.Record)
		_ = p.observe(receipt, failure) // a panic cannot fail it further
		p.fail(to, receipt, failure)
	}
}

// fail tells whoever should know that a record which the pipeline took has failed.
func (p *Producer) fail(to listener, receipt Receipt, failure *ProduceError) {
	p.failed.Add(1)
	if failure.MaybeWritten {
		p.unknown.Add(1)
	}
	if f, ok := to.(*followed); ok {
		f.end(receipt, failure)
		to = f.next
	}
	switch done, isCallback := to.(callback); {
	case to != nil && (!isCallback || done != nil):
		to.resolve(receipt, failure)
	case p.onFailure != nil:
		p.onFailure(failure)
	default:
		p.unheard.add(failure)
	}
}

// keep writes failed records to the journal. If that fails too, their errors say so.
func (p *Producer) keep(failures ...*ProduceError) {
	if err := p.journal.append(failures); err != nil {
		for _, f := range failures {
			f.Err = fmt.Errorf("%w (and %w)", f.Err, err)
		}
	}
}

func recordsOf(o *produce.Outcome) []Record {
	records := make([]Record, 0, o.Batch.Count())
	for _, r := range o.Records() {
		records = append(records, Record{
			Topic: o.Topic, Partition: InPartition(Partition(o.Partition)),
			Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Timestamp.Time(), Untimed: r.Timestamp == record.NoTimestamp,
		})
	}
	return records
}
