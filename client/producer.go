package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/errcode"
)

// Producer writes records, in batches, to any topics. It retries by itself, and by default a retry neither
// repeats nor reorders a record.
//
// Every record gets exactly one result. A record that the producer does not take, as for an unknown topic or a
// full buffer, has the error of the call as its result. The results of the others come in the order in which
// their partition took them. Every such error is a [*ProduceError].
//
// A call's context bounds only that call. A record that has been taken is delivered even if the context ends.
type Producer struct {
	*outlet
	transaction *produce.Transaction // set only in the producer that a [Transaction] sends through
}

// outlet is what all the transactions of one producer share.
type outlet struct {
	client      *Client
	pipeline    *produce.Pipeline
	partitioner Partitioner
	beforeSend  []func(context.Context, Record) (Record, error)
	onSend      []func(context.Context, Record) (Record, func(Receipt, error))
	onResult    []func(Receipt, error)
	onFailure   func(*ProduceError)
	journal     *journal // nil if there is none

	written, failed, unknown, dropped atomic.Int64
	unheard                           unheardFailures
}

// ProducerStats counts a producer's records since it was made.
type ProducerStats struct {
	// Written, Failed and Dropped count results. Unknown counts those among the failed that may have been written.
	Written, Failed, Unknown, Dropped int64
	// Retries counts the times that a batch was sent again.
	Retries int64
	// BufferedRecords and BufferedBytes measure what has no result yet.
	BufferedRecords, BufferedBytes int64
}

// NewProducer returns a producer. It fails for settings that are out of range or contradict each other, and
// for a journal that cannot be opened. It does not contact the cluster.
func (c *Client) NewProducer(options ...ProducerOption) (*Producer, error) {
	config, err := producerConfigOf(options)
	if err != nil {
		return nil, err
	}
	if config.TransactionalID != "" {
		return nil, errcode.New(errcode.InvalidConfig, "transactional.id is set, and this producer has no transactions: "+
			"remove it, or use NewTransactionalProducer")
	}
	p, err := c.newProducer(config)
	if err != nil {
		return nil, err
	}
	if err := c.adopt(p); err != nil {
		return nil, err
	}
	return p, nil
}

func (c *Client) newProducer(config producerConfig) (*Producer, error) {
	p := &Producer{outlet: &outlet{client: c, partitioner: config.partitioner, onFailure: config.onFailure}}
	for _, i := range config.interceptors {
		if i.BeforeSend != nil {
			p.beforeSend = append(p.beforeSend, i.BeforeSend)
		}
		if i.OnSend != nil {
			p.onSend = append(p.onSend, i.OnSend)
		}
		if i.OnResult != nil {
			p.onResult = append(p.onResult, i.OnResult)
		}
	}
	if config.journal != "" {
		var err error
		if p.journal, err = openJournal(config.journal); err != nil {
			return nil, err
		}
	}
	config.Logger, config.Observer, config.Report = c.logger, c.observer.ofProducer(), p.report
	p.pipeline = produce.New(c.cluster, config.Config)
	return p, nil
}

// Send writes a record at once and waits for its result. If ctx ends first, the error says that the record
// may have been written, because the producer goes on trying.
func (p *Producer) Send(ctx context.Context, r Record) (Receipt, error) {
	return p.start(ctx, &r, true).await(ctx, &r)
}

// SendAsync adds a record to its partition's batch, and returns the future of its result.
func (p *Producer) SendAsync(ctx context.Context, r Record) *Future { return p.start(ctx, &r, false) }

// SendFunc adds a record to its partition's batch. Either it returns an error, or done is called once.
//
// The callbacks of one partition run one at a time and in order; those of different partitions run
// concurrently, so a slow one holds up only its own. A callback may use Post, SendFunc and SendAsync. It must
// not wait for a result, Flush or Close, which may be waiting for it.
func (p *Producer) SendFunc(ctx context.Context, r Record, done func(Receipt, error)) error {
	if done == nil {
		return p.Post(ctx, r)
	}
	return p.submit(ctx, &r, callback(done), false, nil)
}

// Post adds a record to its partition's batch, and forgets it. A later failure goes to the handler of
// [WithFailureHandler], or else into the error of the next Flush or Close.
func (p *Producer) Post(ctx context.Context, r Record) error {
	if len(p.onResult) > 0 {
		return p.submit(ctx, &r, callback(nil), false, nil)
	}
	return p.submit(ctx, &r, nil, false, nil)
}

func (p *Producer) start(ctx context.Context, r *Record, urgent bool) *Future {
	f := p.newFuture()
	if err := p.submit(ctx, r, promise{f}, urgent, &f.place); err != nil {
		f.resolve(receiptOf(r), err)
	}
	return f
}

// place is where in the pipeline a record is.
type place struct {
	topic     *produce.Topic
	partition int32
}

// submit takes a record through the interceptors and the partitioner into the pipeline. It leaves r as it is sent.
func (p *Producer) submit(ctx context.Context, r *Record, to listener, urgent bool, at *place) error {
	if len(p.beforeSend) > 0 {
		if err := p.intercept(ctx, r); err != nil {
			return p.turnAway(r, to, err)
		}
	}
	if len(p.onSend) > 0 {
		return p.submitFollowed(ctx, r, to, urgent, at)
	}
	return p.enqueue(ctx, r, to, urgent, at)
}

// enqueue takes a record that has passed the interceptors into the pipeline.
func (p *Producer) enqueue(ctx context.Context, r *Record, to listener, urgent bool, at *place) error {
	if r.Time.IsZero() && !r.Untimed {
		r.Time = time.Now()
	}
	topic, err := p.locate(ctx, r)
	if err == nil {
		partition := int32(r.Partition.partition)
		if at != nil {
			*at = place{topic, partition}
		}
		err = p.pipeline.Append(ctx, topic, partition, &produce.Entry{
			Time: r.timestamp(), Key: r.Key, Value: r.Value, Headers: r.Headers, Listener: to, Urgent: urgent, Transaction: p.transaction,
		})
	}
	if err == nil {
		return nil
	}
	failure := &ProduceError{Record: *r, Err: err}
	if !errors.Is(err, ErrClosed) {
		p.keep(failure)
	}
	return p.refuse(failure)
}

// locate finds a record's topic, and fills in its partition.
func (p *Producer) locate(ctx context.Context, r *Record) (*produce.Topic, error) {
	switch err := ctx.Err(); {
	case err != nil:
		return nil, err
	case r.Topic == "":
		return nil, errcode.New(errcode.InvalidTopic, "the record names no topic")
	case r.Time.Before(unixEpoch) && !r.Time.IsZero():
		return nil, errcode.New(errcode.InvalidTimestamp, "the record's time, %s, is before 1970", r.Time.Format(time.RFC3339))
	}
	topic, err := p.pipeline.Topic(ctx, r.Topic)
	if err != nil {
		return nil, err
	}
	layout, lane := Layout{topic: topic, lanes: topic.Lanes()}, r.Priority
	builtIn, isBuiltIn := p.partitioner.(KeyPartitioner)
	if !isBuiltIn && len(layout.lanes.Levels) == 0 {
		lane = "" // what a priority means is then up to the partitioner
	}
	if r.Partition.chosen {
		return topic, layout.lanes.Check(int(r.Partition.partition), lane)
	}
	if layout.lane, err = layout.lanes.Find(lane); err != nil {
		return nil, err
	}
	if isBuiltIn {
		r.Partition = InPartition(layout.partition(builtIn.place(r.Key, layout)))
		return topic, nil
	}
	return topic, p.partition(r, layout)
}

var unixEpoch = time.Unix(0, 0)

func (p *Producer) partition(r *Record, topic Layout) (err error) {
	defer rescue("the partitioner", &err)
	partition, err := p.partitioner.Partition(*r, topic)
	if err == nil {
		r.Partition = InPartition(topic.partition(partition))
	}
	return err
}

// Flush sends all that is buffered without lingering, and waits until every record that was taken before the
// call has had its result, callbacks included. It fails if ctx ends first, or if records that were posted have
// failed since the last flush and no failure handler was told.
func (p *Producer) Flush(ctx context.Context) error {
	if err := p.pipeline.Flush(ctx); err != nil {
		return fmt.Errorf("%d records still have no result: %w", p.pipeline.Stats().BufferedRecords, err)
	}
	return p.unheard.take()
}

// Close refuses further records, and flushes. If ctx ends first, the remaining records fail with [ErrAborted].
// Either way every record has had its result when it returns. Closing again does no harm.
func (p *Producer) Close(ctx context.Context) error {
	defer p.client.disown(p)
	err := p.pipeline.Close(ctx)
	if err != nil {
		err = fmt.Errorf("the producer stopped waiting for its records: %w", err)
	}
	return errors.Join(err, p.unheard.take(), p.journal.close())
}

func (p *Producer) closeWithClient() error { return p.Close(context.Background()) }

// Stats returns the counts as they are now.
func (p *Producer) Stats() ProducerStats {
	s := p.pipeline.Stats()
	return ProducerStats{
		Written: p.written.Load(), Failed: p.failed.Load(), Unknown: p.unknown.Load(), Dropped: p.dropped.Load(),
		Retries: s.Retries, BufferedRecords: s.BufferedRecords, BufferedBytes: s.BufferedBytes,
	}
}

// unheardFailures sums up the failures that nobody was told of.
type unheardFailures struct {
	mu    sync.Mutex
	count int
	first *ProduceError
}

func (u *unheardFailures) add(e *ProduceError) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.count++; u.count == 1 {
		u.first = e
	}
}

func (u *unheardFailures) take() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	count, first := u.count, u.first
	u.count, u.first = 0, nil
	switch count {
	case 0:
		return nil
	case 1:
		return first
	default:
		return fmt.Errorf("%w That was the first of %d records that failed.", first, count) //nolint:staticcheck // it continues sentences
	}
}
