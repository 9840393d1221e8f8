package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// TransactionalProducer writes records, and a group's offsets, in transactions: a reader with [ReadCommitted] sees
// all of one or nothing. It has one open at a time.
//
// A transactional id has one producer. When a newer one takes the id, this one gets [errcode.ProducerFenced] and
// can only be closed.
type TransactionalProducer struct {
	id          string
	outlet      *outlet
	coordinator *cluster.Coordinator
	patience    time.Duration   // the delivery time-out
	ctx         context.Context // ends when Close stops waiting
	cancel      context.CancelFunc
	endings     sync.WaitGroup

	mu       sync.Mutex
	identity *sluicev1.ProducerIdentity // of the oldest undecided transaction, or else of the next; nil once lost
	newest   *Transaction               // nil before the first
	stopped  error                      // why no transaction can begin
	// unaborted is the identity of a transaction that the producer had no right to abort. It is stopped until it has.
	unaborted *sluicev1.ProducerIdentity

	// The group of the latest offsets. Only the transaction that is being decided uses these.
	group            string
	groupCoordinator *cluster.Coordinator
}

// NewTransactionalProducer takes a transactional id over: it fences the id's last producer, and settles the
// transaction that this left unfinished. An empty id stands for the setting transactional.id.
//
// Give each running instance of a program its own id, and the same again after a restart. The options are those of
// a [Producer], but idempotence cannot be turned off, and there is no failure journal.
func (c *Client) NewTransactionalProducer(ctx context.Context, id string, options ...ProducerOption) (*TransactionalProducer, error) {
	config, err := producerConfigOf(options)
	if err != nil {
		return nil, err
	}
	return c.newTransactionalProducer(ctx, id, config)
}

func (c *Client) newTransactionalProducer(ctx context.Context, id string, config producerConfig) (*TransactionalProducer, error) {
	config.TransactionalID = cmp.Or(id, config.TransactionalID)
	if err := config.checkTransactional(); err != nil {
		return nil, err
	}
	p := &TransactionalProducer{
		id: config.TransactionalID, coordinator: c.transactionCoordinator(config.TransactionalID), patience: config.DeliveryTimeout,
	}
	if err := p.takeOver(ctx, config.transactionTimeout); err != nil {
		return nil, err
	}
	config.Fallout = p.doomed
	if config.onFailure == nil {
		config.onFailure = func(*ProduceError) {} // the commit reports it
	}
	plain, err := c.newProducer(config)
	if err != nil {
		return nil, err
	}
	p.outlet = plain.outlet
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if err := c.adopt(p); err != nil {
		return nil, err
	}
	return p, nil
}

func (c *producerConfig) checkTransactional() error {
	switch {
	case c.TransactionalID == "":
		return errcode.New(errcode.InvalidConfig, "the transactional id is empty: give the producer a name that it keeps across restarts")
	case !c.Idempotent:
		reason := cmp.Or(c.againstIdempotence(), errors.New("enable.idempotence is false"))
		return errcode.New(errcode.InvalidConfig, "transactions need idempotence, and %s", errcode.Message(reason))
	case c.journal != "":
		return errcode.New(errcode.InvalidConfig, "a failure journal would hold only part of a transaction that fails: "+
			"remove failure.journal or the transactional id")
	}
	return nil
}

func (c *Client) transactionCoordinator(id string) *cluster.Coordinator {
	return c.cluster.Coordinator(sluicev1.CoordinatorKind_COORDINATOR_KIND_TRANSACTION, id)
}

func (p *TransactionalProducer) takeOver(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	request := &sluicev1.InitTransactionsRequest{TransactionalId: p.id, TimeoutMs: int32(timeout.Milliseconds())}
	answer, err := cluster.AtCoordinator(ctx, p.coordinator, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.InitTransactionsResponse, error) {
		return conn.Transactions.InitTransactions(ctx, request)
	})
	p.identity = answer.GetProducer()
	return err
}

// Begin returns a new transaction, which the caller must commit or abort. It first waits until the last one has
// been decided, so goroutines that share a producer take turns.
func (p *TransactionalProducer) Begin(ctx context.Context) (*Transaction, error) {
	for {
		if err := p.abortLate(ctx); err != nil {
			return nil, err
		}
		p.mu.Lock()
		last := p.newest
		if p.stopped != nil || last == nil || last.finished {
			defer p.mu.Unlock()
			return p.begin(nil)
		}
		p.mu.Unlock()
		select {
		case <-last.done:
		case <-ctx.Done():
			return nil, fmt.Errorf("the last transaction of %q is still open or being ended: %w", p.id, ctx.Err())
		}
	}
}

// begin starts a transaction behind one that is being committed, or behind none. The caller holds the lock.
func (p *TransactionalProducer) begin(before *Transaction) (*Transaction, error) {
	if p.stopped != nil {
		return nil, p.failure(RemedyClose, p.stopped)
	}
	t := &Transaction{
		producer: p, sender: Producer{p.outlet, p.outlet.pipeline.Begin()},
		opened: make(chan struct{}), done: make(chan struct{}), began: time.Now(),
	}
	t.ctx, t.cancel = context.WithCancel(p.ctx)
	p.newest = t
	if before != nil && !before.finished {
		before.next = t
	} else {
		t.open(before)
	}
	return t, nil
}

// open lets a transaction write, now that the one before it has been decided. The caller holds the producer's lock.
func (t *Transaction) open(before *Transaction) {
	p := t.producer
	switch {
	case p.stopped != nil:
		t.giveUp(p.stopped)
	case before != nil && before.result != nil:
		t.giveUp(before.result.Err)
	}
	t.identity = p.identity
	t.sender.transaction.Open(record.ProducerID(t.identity.GetId()), record.ProducerEpoch(t.identity.GetEpoch()))
	close(t.opened)
}

// Transact runs work in a new transaction, and commits that if work returns nil. If it returns an error or panics,
// the transaction is aborted.
//
// Work is run once. Its error comes back as it is, or inside a [*TransactionError] if the transaction had failed too.
// After [RemedyWait], call Commit on the transaction that work was given.
func (p *TransactionalProducer) Transact(ctx context.Context, work func(context.Context, *Transaction) error) (err error) {
	t, err := p.Begin(ctx)
	if err != nil {
		return err
	}
	committing := false
	defer func() {
		if !committing {
			err = t.abortAfter(ctx, err)
		}
	}()
	if err := work(ctx, t); err != nil {
		return err
	}
	committing = true
	return t.Commit(ctx)
}

// abortAfter aborts the transaction of work that has failed, and returns the error to report.
func (t *Transaction) abortAfter(ctx context.Context, err error) error {
	hadFailed, aborting := t.records().Failure() != nil, t.Abort(ctx)
	failure, _ := errors.AsType[*TransactionError](aborting)
	switch {
	case errors.Is(aborting, ErrTransactionEnded):
		return err
	case failure != nil && failure.Remedy == RemedyClose:
		return errors.Join(failure, err)
	case hadFailed:
		return t.producer.failure(RemedyRetry, err)
	default:
		return err
	}
}

// Close aborts the transaction that is open, and waits for one that is being committed. If ctx ends first, the
// cluster settles either by itself: at the id's next producer, or at the transaction's time-out. Closing again does
// no harm.
func (p *TransactionalProducer) Close(ctx context.Context) error {
	defer p.outlet.client.disown(p)
	p.mu.Lock()
	p.stopped, p.unaborted = cmp.Or(p.stopped, fmt.Errorf("the producer is %w", ErrClosed)), nil
	last := p.newest
	if last != nil && !last.ending {
		last.giveUp(p.stopped)
		last.end()
	}
	p.mu.Unlock()

	var err error
	if last != nil && !closes(ctx, last.done) {
		err = fmt.Errorf("the producer stopped waiting for the end of its transaction: %w", ctx.Err())
	}
	p.cancel()
	_ = p.outlet.pipeline.Close(p.ctx) // what it has to give up belongs to that transaction
	p.endings.Wait()
	return err
}

func (p *TransactionalProducer) closeWithClient() error {
	ctx, cancel := context.WithTimeout(context.Background(), p.patience)
	defer cancel()
	return p.Close(ctx)
}

// Stats counts the records of all transactions so far, aborted ones too.
func (p *TransactionalProducer) Stats() ProducerStats { return (&Producer{outlet: p.outlet}).Stats() }

func (p *TransactionalProducer) failure(remedy Remedy, cause error) *TransactionError {
	return &TransactionError{TransactionalID: p.id, Remedy: remedy, Err: cause}
}

// doomed returns the error for the use of a transaction that has failed.
func (p *TransactionalProducer) doomed(cause error) error {
	switch {
	case displaced(cause) || errors.Is(cause, ErrClosed):
		return p.failure(RemedyClose, cause)
	case errors.Is(cause, errAbortCalled):
		return p.failure(RemedyRetry, cause)
	default:
		return p.failure(RemedyAbort, cause)
	}
}

// closes reports whether done is closed, once it is or ctx has ended.
func closes(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}
