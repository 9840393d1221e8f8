package replication

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// maxGuards bounds the producers that are about to open a transaction in one partition. One more voids them all.
const maxGuards = storage.MaxProducers

// ErrUnguarded is in the error of a transactional batch that has neither an open transaction nor a valid guard.
var ErrUnguarded = errors.New("has no open transaction that includes this partition")

// Guard shows that no marker for a producer has been written, and no leader epoch begun, since it was given out.
// What the coordinator has said in between is then still true when the batch is appended (KIP-890).
// The zero value is never valid.
type Guard uint64

type guard struct {
	id    Guard
	epoch record.ProducerEpoch
	// lowest keeps a later batch from overtaking one that is still being checked, or was refused for now.
	lowest record.Sequence
}

// TxnGuard reports whether a producer has a transaction open here in an epoch. If not, the caller asks the
// coordinator whether the transaction includes this partition, and then passes the guard with the write. sequence
// is that of the batch, or [record.NoSequence].
func (r *Replica) TxnGuard(producer record.ProducerID, epoch record.ProducerEpoch, sequence record.Sequence) (_ Guard, open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader == nil {
		return 0, false
	}
	if r.hasOpenTxn(producer, epoch) {
		return 0, true
	}
	g, known := r.guards[producer]
	switch {
	case known && epoch < g.epoch:
		return 0, false
	case !known || epoch > g.epoch:
		g = guard{Guard(r.set.guards.Add(1)), epoch, sequence}
	}
	if r.guards == nil || !known && len(r.guards) >= maxGuards {
		r.guards = map[record.ProducerID]guard{}
	}
	g.lowest = min(g.lowest, sequence)
	r.guards[producer] = g
	return g.id, false
}

func (r *Replica) hasOpenTxn(producer record.ProducerID, epoch record.ProducerEpoch) bool {
	p, known := r.log.Producer(producer)
	return known && p.TxnFirst != record.NoOffset && p.Epoch == epoch
}

// checkTxn refuses a transactional batch that could open a transaction which no marker will end.
func (r *Replica) checkTxn(w Write) error {
	producer, epoch := w.Batch.ProducerID(), w.Batch.ProducerEpoch()
	if r.hasOpenTxn(producer, epoch) {
		return nil
	}
	if r.log.OpenTransactions() >= storage.MaxOpenTransactions {
		return errcode.New(errcode.ConcurrentTransactions, "%d transactions are open here, which is the limit; nothing was written",
			storage.MaxOpenTransactions)
	}
	if w.Internal && w.Guard == 0 {
		return nil
	}
	g, guarded := r.guards[producer]
	if !guarded || g.id != w.Guard || g.epoch != epoch {
		return errcode.New(errcode.InvalidTxnState, "producer %d in epoch %d %w; nothing was written", producer, epoch, ErrUnguarded)
	}
	// Where the log knows the producer, it has checked the sequence itself.
	if _, known := r.log.Producer(producer); !known && w.Batch.BaseSequence() > g.lowest {
		return errcode.New(errcode.OutOfOrderSequenceNumber, "producer %d sent sequence %d, and %d is not written yet; nothing was written",
			producer, w.Batch.BaseSequence(), g.lowest)
	}
	return nil
}

// Marker is a coordinator's order to end a transaction.
type Marker struct {
	record.Marker
	// Bumped says that the marker's epoch is above that of the transaction that it ends (KIP-890). A producer that
	// is already in that epoch has then had the marker, and a late copy must not end its next transaction.
	Bumped bool
	// Sync is as in [Write].
	Sync bool
}

// AppendMarker writes a marker, whether or not a transaction is open, and waits for the whole ISR. It does so only
// in the given leader epoch, unless that is [record.NoLeaderEpoch]. An error means that nothing was written, and the
// waiter is not called. Otherwise the waiter is called exactly once, perhaps before AppendMarker returns.
func (r *Replica) AppendMarker(now time.Time, epoch record.LeaderEpoch, m Marker, deadline time.Time, waiter Waiter) error {
	r.mu.Lock()
	defer r.unlock()
	if err := r.checkWritable(now, epoch); err != nil {
		return err
	}
	switch p, known := r.log.Producer(m.Producer); {
	case m.Producer < 0 || m.Epoch < 0:
		return errcode.New(errcode.InvalidRequest, "a marker names producer %d in epoch %d, and neither may be negative", m.Producer, m.Epoch)
	case !known:
	case m.CoordinatorEpoch < p.CoordinatorEpoch:
		return errcode.New(errcode.TransactionCoordinatorFenced, "%s has a marker for producer %d from coordinator epoch %d, which is after %d",
			r, m.Producer, p.CoordinatorEpoch, m.CoordinatorEpoch)
	case m.Epoch < p.Epoch:
		return errcode.New(errcode.InvalidProducerEpoch, "producer %d is in epoch %d on %s, and the marker names %d", m.Producer, p.Epoch, r, m.Epoch)
	case m.Epoch == p.Epoch && m.Bumped:
		r.leader.AwaitCommit(waiter, p.LastOffset+1, deadline)
		r.needTick()
		return nil
	}
	batch := m.Batch(record.TimestampOf(now))
	owner := buffer.Get(len(batch))
	defer owner.Release()
	copy(owner.Bytes(), batch)
	_, err := r.write(now, Write{Batch: owner.Bytes(), Owner: owner, Commit: true, Sync: m.Sync, Deadline: deadline, Waiter: waiter})
	return err
}
