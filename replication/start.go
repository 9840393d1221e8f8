package replication

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// DeleteBefore moves the start of a leader's log up to offset, or to the high watermark for
// [record.NoOffset]. It returns the new start, and the epoch with which to ask [Replica.StartReplicated].
func (r *Replica) DeleteBefore(now time.Time, offset record.Offset) (record.Offset, record.LeaderEpoch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	bounds, err := r.bounds(record.NoLeaderEpoch)
	if err != nil {
		return record.NoOffset, record.NoLeaderEpoch, err
	}
	if offset == record.NoOffset {
		offset = bounds.HighWatermark
	}
	switch {
	case !bounds.Settled && offset >= bounds.HighWatermark:
		err = errcode.New(errcode.LeaderNotAvailable, "the new leader of %s has not yet confirmed where its committed records end", r)
	case offset < 0 || offset > bounds.HighWatermark:
		err = errcode.New(errcode.OffsetOutOfRange, "the committed records of %s end at offset %d, not %d", r, bounds.HighWatermark, offset)
	default:
		err = r.advanceStart(now, offset)
		r.offerWatermarks()
	}
	return r.log.Start(), r.meta.LeaderEpoch, err
}

func (r *Replica) advanceStart(now time.Time, to record.Offset) error {
	if to <= r.log.Start() {
		return nil
	}
	op := r.set.disk.begin(r.tp)
	err := r.log.AdvanceStart(to)
	op.end()
	if err != nil {
		return r.failed(now, err)
	}
	r.touched = true
	return nil
}

// followStart moves a follower's start up to its leader's. That may take a checkpoint and the deletion of large
// files, which the stream does not wait for.
func (r *Replica) followStart(to record.Offset) {
	r.cleaning.leaderStart = to
	if to > r.log.Start() && !r.cleaning.deleting {
		r.cleaning.deleting = true
		r.set.config.Spawn(r.deleteToLeaderStart)
	}
}

func (r *Replica) deleteToLeaderStart(clock func() time.Time) {
	r.mu.Lock()
	to := r.cleaning.leaderStart
	r.mu.Unlock()
	var err error
	r.background(clock, func() error {
		err = r.log.AdvanceStart(to)
		return err
	})

	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleaning.deleting = false
	if err == nil && r.meta != nil && r.cleaning.leaderStart > to {
		r.followStart(r.cleaning.leaderStart)
	}
}

// StartReplicated reports whether the log of every in-sync replica begins at start or later, so that no
// failover can bring the deleted records back. A [Watch] fires when the answer may have changed.
func (r *Replica) StartReplicated(epoch record.LeaderEpoch, start record.Offset) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.checkLeads(epoch) != nil {
		return false, errcode.New(errcode.NotLeaderOrFollower, "the leader epoch of %s ended", r)
	}
	for _, node := range r.meta.ISR {
		has := func(s *subscriber) bool { return s.follower.Node == node && s.start >= start }
		if node != r.set.config.Node && !slices.ContainsFunc(r.subscribers, has) {
			return false, nil
		}
	}
	return true, nil
}
