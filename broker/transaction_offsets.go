package broker

import (
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// CommitInTransaction stores offsets that count once a transaction commits, and returns for each why it was not
// stored, if it was not. This broker must coordinate the group.
func (b *Broker) CommitInTransaction(ctx context.Context, claim txn.Claim, commit group.Commit) ([]error, error) {
	if err := b.require(ctx, auth.Write, auth.TransactionalID(claim.ID)); err != nil {
		return nil, err
	}
	if err := b.require(ctx, auth.Read, auth.Group(commit.Group)); err != nil {
		return nil, err
	}
	return sift(b.viewOf(ctx), auth.Read, commit.Offsets, topicOfOffset, func(offsets []group.Offset) ([]error, error) {
		commit.Offsets = offsets
		return b.commitInTransaction(ctx, claim, commit)
	})
}

func (b *Broker) commitInTransaction(ctx context.Context, claim txn.Claim, commit group.Commit) ([]error, error) {
	shard, err := b.groups.Locate(commit.Group)
	if err != nil {
		return nil, err
	}
	r, err := ask(ctx, b.groups.View, shard, func(_ *group.Machine, step *coordinator.Step) (*replication.Replica, error) {
		return b.replica(step.Partition)
	})
	if err != nil {
		return nil, err
	}
	producer := claim.Producer
	commit.Txn = &group.Txn{Producer: producer.ID, Epoch: producer.Epoch}
	for range txn.MaxChecks {
		// The coordinator is asked even if the transaction is open here, since only it knows whether to sync.
		guard, open := r.TxnGuard(producer.ID, producer.Epoch, record.NoSequence)
		included, err := awaitReply(ctx, func(reply txn.Reply[txn.Included]) {
			b.transactions.Check(time.Now(), claim, r, time.Time{}, func(_ time.Time, result txn.Included, err error) { reply(result, err) })
		})
		if err != nil {
			return nil, err
		}
		results, err := ask(ctx, b.groups.Do, shard, func(m *group.Machine, step *coordinator.Step) ([]error, error) {
			// This partition's markers are written under the shard's lock too, so none can come before the records.
			if still, isOpen := r.TxnGuard(producer.ID, producer.Epoch, record.NoSequence); !isOpen && (open || guard == 0 || still != guard) {
				return nil, replication.ErrUnguarded
			}
			if included.Synced {
				step.Sync()
			}
			return m.Commit(step, commit)
		})
		if !errors.Is(err, replication.ErrUnguarded) {
			return results, err
		}
	}
	return nil, txn.ErrUnsettled(r)
}
