package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// end starts to end the transaction, once: by a commit, unless it has failed. The caller holds the producer's lock.
func (t *Transaction) end() {
	if t.ending {
		return
	}
	t.ending, t.endBegan = true, time.Now()
	t.records().Seal()
	t.producer.endings.Go(func() {
		<-t.opened
		t.finish(t.decide(t.prepare()))
	})
}

// prepare gets all records and offsets stored. It returns why there can be no commit, if there cannot.
//
// The records go first. A transaction syncs only from when it includes a topic that does, and a power cut could
// otherwise take its offsets and leave its records.
func (t *Transaction) prepare() error {
	_ = t.records().Flush(context.Background()) // each record has a time-out, and fails with the transaction
	if t.records().Failure() == nil {
		for _, offsets := range t.offsets {
			if err := t.store(offsets); err != nil {
				t.giveUp(err)
				break
			}
		}
	}

	t.producer.mu.Lock()
	defer t.producer.mu.Unlock()
	cause := t.records().Failure()
	t.committing = cause == nil
	return cause
}

// store gives a group's offsets to its coordinator, which keeps them aside until the transaction is decided.
func (t *Transaction) store(offsets GroupOffsets) error {
	p, c := t.producer, t.producer.outlet.client
	ctx, cancel := context.WithTimeout(t.ctx, p.patience)
	defer cancel()
	for i := range offsets.Checkpoints {
		if checkpoint := &offsets.Checkpoints[i]; checkpoint.TopicID == (TopicID{}) {
			topic, err := c.cluster.Topic(ctx, checkpoint.Topic, false)
			if err != nil {
				return err
			}
			checkpoint.TopicID = TopicID(topic.ID)
		}
	}
	if p.group != offsets.Group {
		p.group, p.groupCoordinator = offsets.Group, c.groupCoordinator(offsets.Group)
	}
	for checkpoints := range slices.Chunk(offsets.Checkpoints, maxOffsetsPerCall) {
		request := &sluicev1.CommitTransactionOffsetsRequest{TransactionalId: p.id, Producer: t.identity, Commit: &sluicev1.CommitOffsetsRequest{
			Group: offsets.Group, MemberId: offsets.MemberID, MemberEpoch: offsets.MemberEpoch, Offsets: offsetCommits(checkpoints),
		}}
		answer, err := cluster.AtCoordinator(ctx, p.groupCoordinator, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.CommitTransactionOffsetsResponse, error) {
			return conn.Transactions.CommitTransactionOffsets(ctx, request)
		})
		for _, result := range answer.GetResults() {
			err = cmp.Or(err, cluster.ItemError(result.GetError()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decide has the coordinator commit the transaction, or abort it if there is a cause. It returns the identity of
// the next transaction if there can be one, and no failure if this one is committed.
func (t *Transaction) decide(cause error) (*sluicev1.ProducerIdentity, *TransactionError) {
	p, doubt := t.producer, false
	if t.identity == nil { // the transaction before it has lost the id, or may yet be committed under it
		return nil, p.failure(RemedyClose, cause)
	}
	if cause == nil {
		next, tries, err := t.tell(true)
		if err == nil {
			return next, nil
		}
		// An earlier try may have been taken, and only its answer lost.
		doubt = tries > 1 || tries == 1 && !displaced(err) && !lapsed(err) && !forbidden(err)
		if cause = err; !lapsed(err) && (doubt || !forbidden(err)) {
			return nil, &TransactionError{TransactionalID: p.id, Remedy: RemedyClose, MaybeCommitted: doubt, Err: err}
		}
	}
	next, _, err := t.tell(false)
	if forbidden(err) && !doubt && !errors.Is(cause, ErrClosed) {
		return nil, p.failure(RemedyRetry, err) // only this producer could commit it, and Begin aborts it first
	}
	if err != nil {
		return nil, &TransactionError{TransactionalID: p.id, Remedy: RemedyClose, MaybeCommitted: doubt, Err: err}
	}
	if errors.Is(cause, ErrClosed) {
		return next, p.failure(RemedyClose, cause)
	}
	return next, p.failure(RemedyRetry, cause)
}

// tell repeats a decision until the coordinator answers or the producer is closed.
func (t *Transaction) tell(commit bool) (next *sluicev1.ProducerIdentity, tries int, _ error) {
	p := t.producer
	p.mu.Lock()
	request := &sluicev1.EndTransactionRequest{TransactionalId: p.id, Producer: t.identity, Commit: commit, AwaitMarkers: t.next == nil}
	p.mu.Unlock()
	answer, err := cluster.AtCoordinator(p.ctx, p.coordinator, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.EndTransactionResponse, error) {
		tries++
		return conn.Transactions.EndTransaction(ctx, request)
	})
	if err != nil && p.ctx.Err() != nil {
		err = fmt.Errorf("the producer is %w, and its coordinator had not answered", ErrClosed)
	}
	return answer.GetNext(), tries, err
}

// finish makes the outcome known, and opens the transaction that waits behind this one.
func (t *Transaction) finish(next *sluicev1.ProducerIdentity, result *TransactionError) {
	p := t.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.finished, t.result = true, result; next != nil {
		p.identity = next
	} else {
		if p.stopped == nil && result.Remedy == RemedyRetry {
			p.unaborted = t.identity
		}
		p.identity, p.stopped = nil, cmp.Or(p.stopped, result.Err)
	}
	p.outlet.client.observer.finished(t)
	if t.next != nil {
		t.next.open(t)
	}
	t.next, t.offsets = nil, nil
	t.cancel()
	close(t.done)
}

// abortLate aborts the transaction whose abort was refused, if there is one, so that the producer works again once
// it has the right to its id back.
func (p *TransactionalProducer) abortLate(ctx context.Context) error {
	p.mu.Lock()
	identity, last := p.unaborted, p.newest
	p.mu.Unlock()
	if identity == nil || !closes(ctx, last.done) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	request := &sluicev1.EndTransactionRequest{TransactionalId: p.id, Producer: identity, AwaitMarkers: true}
	answer, err := cluster.AtCoordinator(ctx, p.coordinator, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.EndTransactionResponse, error) {
		return conn.Transactions.EndTransaction(ctx, request)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.unaborted != identity: // another Begin was quicker, or the producer is closed
	case err == nil:
		p.unaborted, p.stopped, p.identity = nil, nil, answer.GetNext()
	case displaced(err):
		p.unaborted, p.stopped = nil, err
	default:
		return p.failure(RemedyRetry, err)
	}
	return nil
}
