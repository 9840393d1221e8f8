package replication

import (
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/record"
)

// This file serves the owner of an internal partition: a coordinator, which is its only writer.

// Leading returns the epoch in which the replica leads, if it does. canCommit is false while its ISR is below the
// minimum, or it may have been replaced without hearing of it.
func (r *Replica) Leading(now time.Time) (epoch record.LeaderEpoch, canCommit, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader == nil {
		return record.NoLeaderEpoch, false, false
	}
	return r.meta.LeaderEpoch, r.leader.HasMinimum() && !r.isolated(now), true
}

// ReadToEnd reads a leader's log like [Replica.Read], but past the high watermark too. An offset below the log's
// start means the start. It returns where to go on, and where the log ends.
func (r *Replica) ReadToEnd(now time.Time, epoch record.LeaderEpoch, from record.Offset, maxBytes int) (
	batches buffer.Chain, next, end record.Offset, err error,
) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkLeads(epoch); err != nil {
		return nil, from, record.NoOffset, err
	}
	next, end = max(from, r.log.Start()), r.log.End()
	if next < end {
		batches, next, err = r.readAsLeader(now, next, end, Limit{Bytes: maxBytes, AtLeastOne: true}, nil)
	}
	return batches, next, end, err
}

// AwaitCommit waits, as a write would, until all below end is committed in epoch. After an error the waiter is
// not called. Otherwise it is called exactly once, perhaps before AwaitCommit returns.
func (r *Replica) AwaitCommit(epoch record.LeaderEpoch, end record.Offset, deadline time.Time, w Waiter) error {
	r.mu.Lock()
	defer r.unlock()
	if err := r.checkLeads(epoch); err != nil {
		return err
	}
	r.leader.AwaitCommit(w, end, deadline)
	if end > r.leader.HighWatermark() {
		r.needTick()
	}
	return nil
}
