package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/client/serde"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Transaction is records and offsets that count together or not at all. It sends as a [Producer] does, and a
// record's receipt says only that it is in the log.
//
// If any record fails, for whatever reason, the transaction can no longer be committed, and its other records fail
// too. It is therefore enough to check the error of Commit.
type Transaction struct {
	producer *TransactionalProducer
	sender   Producer
	ctx      context.Context // ends when it is given up or finished
	cancel   context.CancelFunc
	opened   chan struct{} // closed once it has its identity
	done     chan struct{} // closed once it is finished
	began    time.Time

	// The producer's lock guards these.
	identity   *sluicev1.ProducerIdentity
	offsets    []GroupOffsets
	next       *Transaction // the one that waits to be opened
	ending     bool         // Commit or Abort has been called
	endBegan   time.Time    // when it was
	committing bool         // the commit may have been sent, and cannot be called off
	finished   bool
	result     *TransactionError // nil if it is committed
}

func (t *Transaction) records() *produce.Transaction { return t.sender.transaction }

// Send is like [Producer.Send].
func (t *Transaction) Send(ctx context.Context, r Record) (Receipt, error) {
	return t.sender.Send(ctx, r)
}

// SendAsync is like [Producer.SendAsync].
func (t *Transaction) SendAsync(ctx context.Context, r Record) *Future {
	return t.sender.SendAsync(ctx, r)
}

// SendFunc is like [Producer.SendFunc]. A callback must not wait for Commit or Abort either.
func (t *Transaction) SendFunc(ctx context.Context, r Record, done func(Receipt, error)) error {
	return t.sender.SendFunc(ctx, r, done)
}

// Post is like [Producer.Post]. A later failure is reported by Commit.
func (t *Transaction) Post(ctx context.Context, r Record) error { return t.sender.Post(ctx, r) }

// NewTypedProducerIn is like [NewTypedProducer], for the records of one transaction.
func NewTypedProducerIn[K, V any](t *Transaction, keys serde.Serializer[K], values serde.Serializer[V], interceptors ...TypedInterceptor[K, V]) *TypedProducer[K, V] {
	return NewTypedProducer(&t.sender, keys, values, interceptors...)
}

// Flush waits until every record that was taken before the call has had its result. It fails if ctx ends first, and
// with a [*TransactionError] if any record has failed. Commit flushes by itself.
func (t *Transaction) Flush(ctx context.Context) error {
	if err := t.records().Flush(ctx); err != nil {
		return fmt.Errorf("some of the transaction's records still have no result: %w", err)
	}
	if cause := t.records().Failure(); cause != nil {
		return t.producer.doomed(cause)
	}
	return nil
}

// AddOffsets makes a group's offsets part of the transaction, so that the group moves past its input exactly if the
// output is committed. They are sent with the commit, which fails if the member has lost one of their partitions.
// [Consumer.Hold] provides them, and [Client.Process] does all of this by itself.
func (t *Transaction) AddOffsets(offsets GroupOffsets) error {
	p := t.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case t.ending:
		return ErrTransactionEnded
	case offsets.Group == "":
		err := errcode.New(errcode.InvalidGroupID, "the offsets name no group: give the consumer one with WithGroup")
		t.giveUp(err)
		return p.doomed(err)
	}
	offsets.Checkpoints = slices.Clone(offsets.Checkpoints)
	t.offsets = append(t.offsets, offsets)
	return nil
}

// Commit waits until every record is written, and then makes them all visible. When it returns nil they can be
// read, except in a partition that is unavailable or has an earlier transaction open. An error is a
// [*TransactionError], and no Abort need follow it.
//
// If a record has failed, or ctx ends while some are still on their way, the transaction is aborted instead. Once
// the commit has been sent it is repeated until it has an answer, whatever becomes of ctx. Calling Commit again
// waits for that answer, or returns it once more.
func (t *Transaction) Commit(ctx context.Context) error {
	p := t.producer
	p.mu.Lock()
	first := !t.ending
	if first && ctx.Err() != nil {
		t.giveUp(ctx.Err())
	}
	t.end()
	p.mu.Unlock()

	closes(ctx, t.done)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case t.finished && t.result == nil:
		return nil
	case t.finished:
		return t.result
	case first && !t.committing:
		t.giveUp(fmt.Errorf("the commit was still waiting for its records or offsets: %w", ctx.Err()))
	}
	if cause := t.records().Failure(); cause != nil && !t.committing {
		return p.failure(RemedyRetry, cause)
	}
	return &TransactionError{
		TransactionalID: p.id, Remedy: RemedyWait, MaybeCommitted: true, Err: fmt.Errorf("the commit has no answer yet: %w", ctx.Err()),
	}
}

// CommitAndBegin starts to commit t, and returns the next transaction without waiting for the outcome. A stream of
// transactions then runs with no pause: the next one's records are buffered meanwhile.
//
// If t is not committed, then neither is the next, so a successful Commit of the last in a chain vouches for all.
// Calling Commit on t gives t's own outcome. The call waits only for the transaction before t, and if it fails, it
// has changed nothing.
func (t *Transaction) CommitAndBegin(ctx context.Context) (next *Transaction, _ error) {
	p := t.producer
	if !closes(ctx, t.opened) {
		return nil, fmt.Errorf("the last transaction of %q is still being committed: %w", p.id, ctx.Err())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.ending {
		return nil, ErrTransactionEnded
	}
	if cause := t.records().Failure(); cause != nil {
		return nil, p.doomed(cause)
	}
	t.end()
	return p.begin(t)
}

// Abort gives the transaction up, and fails its records that have no result yet. Whatever it returns, nothing of the
// transaction becomes visible. If ctx ends first, the producer goes on telling the cluster.
//
// After Commit or CommitAndBegin it does nothing and returns [ErrTransactionEnded], so it can be deferred.
func (t *Transaction) Abort(ctx context.Context) error {
	p := t.producer
	p.mu.Lock()
	ended := t.ending
	if !ended {
		t.giveUp(errAbortCalled)
		t.end()
	}
	p.mu.Unlock()

	switch {
	case ended:
		return ErrTransactionEnded
	case !closes(ctx, t.done):
		return p.failure(RemedyRetry, fmt.Errorf("the abort has no answer yet: %w", ctx.Err()))
	case t.result.Remedy == RemedyClose:
		return t.result
	default:
		return nil
	}
}

// giveUp keeps the transaction from being committed.
func (t *Transaction) giveUp(cause error) {
	t.records().Fail(cause)
	t.cancel()
}
