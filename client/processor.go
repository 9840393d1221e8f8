package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
)

const (
	defaultCommitInterval = 100 * time.Millisecond
	// batchOverrun is the age at which a transaction is committed in the middle of a Poll's messages. The rest must
	// then be fetched again, so that is only for slow handlers.
	batchOverrun = time.Second
	// stopGrace is how long a processor that is told to stop may take to commit what it has done.
	stopGrace = 3 * time.Second
)

// Processor describes a loop that reads topics in a group, and writes what it makes of each message exactly once.
type Processor struct {
	Group  string
	Topics []string
	// TransactionalID must differ between the instances that run at a time. One that restarts with the same id
	// settles its last transaction at once; otherwise the group waits for that transaction's time-out.
	TransactionalID string
	// Handle writes the results of a message to t, which it must not end. It is called for one message at a time,
	// each partition's in order, and again for the messages of a transaction that was aborted. So only what it
	// writes to t happens exactly once.
	Handle func(ctx context.Context, t *Transaction, m Message) error
	// AfterTransaction, if set, is told the outcome of each transaction: nil, or why it may not be committed. State
	// that Handle keeps in memory must then be put back.
	AfterTransaction func(error)
	// CommitInterval is how long a transaction takes messages, and so about how long results wait to become visible.
	// The default is 100 ms.
	CommitInterval time.Duration

	// ConsumerOptions cannot turn on automatic commits or an offset store. A partition that has no offset is read
	// from [Earliest], unless they say otherwise.
	ConsumerOptions []ConsumerOption
	ProducerOptions []ProducerOption

	buffer *sortBuffer // of a resequencer
}

// Process runs a processor. Results and the group's offsets are committed together, so each message counts exactly
// once through rebalances, failovers and crashes. A transaction that fails for a passing cause is done again.
//
// It returns nil when ctx ends, or at the end of a consumer with [UntilEnd], and first commits what is done. It
// aborts and returns an error if Handle does, if a record can never be written, if a partition gives a [*ReadError],
// or if the producer is fenced. Running it again then goes on from the last commit.
func (c *Client) Process(ctx context.Context, p Processor) error {
	producing, err := producerConfigOf(p.ProducerOptions)
	if err != nil {
		return err
	}
	p.CommitInterval = cmp.Or(p.CommitInterval, defaultCommitInterval)
	if err := p.check(producing.transactionTimeout); err != nil {
		return err
	}
	consumer, err := c.NewConsumer(slices.Concat(
		[]ConsumerOption{WithOffsetReset(Earliest())}, p.ConsumerOptions,
		[]ConsumerOption{WithGroup(p.Group), consumerOption(func(c *consumerConfig) { c.autoCommit = false })})...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	if consumer.config.store != nil {
		return errcode.New(errcode.InvalidConfig, "a processor commits its offsets in its transactions, and cannot use an offset store")
	}

	working, stop := outlast(ctx, stopGrace)
	defer stop()
	producer, err := c.newTransactionalProducer(ctx, p.TransactionalID, producing)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer func() { _ = producer.Close(working) }() // the cluster settles what it cannot
	if err := consumer.Subscribe(ctx, p.Topics...); err != nil {
		return unlessStopped(ctx, err)
	}
	loop := processing{
		Processor: p, client: c, consumer: consumer, producer: producer,
		overrun: max(p.CommitInterval, min(batchOverrun, producing.transactionTimeout/2)),
	}
	return loop.run(ctx, working)
}

func (p *Processor) check(transactionTimeout time.Duration) error {
	switch {
	case p.Group == "" || len(p.Topics) == 0 || p.Handle == nil:
		return errcode.New(errcode.InvalidConfig, "a processor needs a Group, Topics and a Handle function")
	case p.CommitInterval < 0 || p.CommitInterval >= transactionTimeout:
		return errcode.New(errcode.InvalidConfig, "the commit interval is %v, and must be above 0 and below transaction.timeout.ms (%v)",
			p.CommitInterval, transactionTimeout)
	}
	return nil
}

// outlast returns a context that ends a while after ctx.
func outlast(ctx context.Context, grace time.Duration) (_ context.Context, stop func()) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() {
		timer := time.AfterFunc(grace, cancel)
		context.AfterFunc(later, func() { timer.Stop() })
	})
	return later, func() { unwatch(); cancel() }
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// processing is a running [Processor].
type processing struct {
	Processor
	client   *Client
	consumer *Consumer
	producer *TransactionalProducer
	overrun  time.Duration
	atEnd    bool // of a consumer with UntilEnd
}

// run takes messages until asking ends. The work on them may last until working does.
func (p *processing) run(asking, working context.Context) error {
	pause := cluster.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	for failures := 0; asking.Err() == nil && !p.atEnd; {
		err := p.transact(asking, working)
		switch {
		case err == nil:
			failures = 0
		case !passing(err):
			return unlessStopped(working, err)
		default:
			failures, p.atEnd = failures+1, false
			p.client.logger.Warn("A transaction was aborted, and its messages will be processed again", "group", p.Group, "error", err)
			_ = p.client.cluster.Await(asking, nil, pause.After(failures)) // the loop sees for itself what has ended
		}
	}
	return nil
}

// transact runs one transaction, from its first message on. The hold keeps the partitions that it has read from
// until it is decided.
func (p *processing) transact(asking, working context.Context) error {
	hold, err := p.consumer.Hold()
	if err != nil {
		return err
	}
	defer hold.Rewind()
	err = p.producer.Transact(working, func(ctx context.Context, t *Transaction) error {
		if err := p.fill(asking, ctx, t, hold.Wanted()); err != nil {
			return err
		}
		if err := p.buffer.write(ctx, t); err != nil {
			return err
		}
		offsets, err := hold.Offsets()
		if err != nil {
			t.giveUp(err)
			return err
		}
		return t.AddOffsets(offsets)
	})
	if err == nil {
		hold.Release()
	}
	if p.AfterTransaction != nil {
		p.AfterTransaction(err)
	}
	return err
}

// fill handles messages until it is time to commit, or the group wants a partition back.
func (p *processing) fill(asking, working context.Context, t *Transaction, wanted <-chan struct{}) error {
	asking, enough := context.WithCancel(asking)
	watched := make(chan struct{})
	defer func() { enough(); <-watched }()
	go func() {
		defer close(watched)
		closes(asking, wanted)
		enough()
	}()

	var began time.Time
	for p.buffer.room() > 0 {
		batch, err := p.consumer.PollUpTo(asking, p.buffer.room())
		switch _, unreadable := errors.AsType[*ReadError](err); {
		case unreadable:
			return err
		case errors.Is(err, io.EOF):
			p.atEnd = true
			return nil
		case err != nil:
			return unlessStopped(asking, err)
		case began.IsZero():
			began = time.Now()
			defer time.AfterFunc(p.CommitInterval, enough).Stop()
		}
		for m := range batch.All() {
			if err := p.handle(working, t, m); err != nil {
				return err
			}
			if asking.Err() != nil && time.Since(began) >= p.overrun {
				p.consumer.Done(m)
				return nil
			}
		}
	}
	return nil
}

func (p *processing) handle(ctx context.Context, t *Transaction, m Message) error {
	return p.consumer.handle(ctx, m, "the processor's Handle", func(ctx context.Context, m Message) error { return p.Handle(ctx, t, m) })
}

// passing reports whether a transaction was aborted for a cause that the next one need not meet.
func passing(err error) bool {
	failure, ok := errors.AsType[*TransactionError](err)
	if !ok || failure.Remedy != RemedyRetry {
		return false
	}
	causes := []error{
		ErrNotAssigned, ErrBufferFull, errcode.UnknownMemberID, errcode.StaleMemberEpoch, errcode.FencedMemberEpoch,
		errcode.OutOfOrderSequenceNumber, errcode.UnknownProducerID,
	}
	transient := errcode.Of(err).Retriable() && !errors.Is(err, errcode.UnknownTopicOrPartition)
	return transient || lapsed(err) || slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}
