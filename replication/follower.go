package replication

import (
	"fmt"
	"time"

	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// follow begins to fetch from the partition's leader, unless the log is damaged and cannot be cut yet.
func (r *Replica) follow(now time.Time) {
	if _, damaged := r.log.Damage(); damaged && !r.repair(now) {
		return
	}
	// The leader takes our end as an acknowledgement, so it must be the end that the disk has.
	op := r.set.disk.begin(r.tp)
	err := r.log.Settle()
	op.end()
	if err != nil {
		_ = r.failed(now, err) // the replica follows again once the disk is fit, or the log repaired
		return
	}
	r.resumeCopy(now)
	fresh := r.servedEpoch != r.meta.LeaderEpoch
	r.servedEpoch = r.meta.LeaderEpoch
	fetcher := r.set.fetcher(r.meta.Leader)
	r.following = fetcher.add(now, r, &clusterv1.Subscribe{
		Subscription: r.set.subscriptions.Add(1),
		TopicId:      r.tp.Topic.Bytes(), Partition: int32(r.tp.Partition), LeaderEpoch: int32(r.meta.LeaderEpoch),
		EndOffset: int64(r.log.End()), LastEpoch: int32(r.log.LastEpoch()), PurgedOffset: int64(r.log.Purged()),
	}, fresh)
	r.reportProgress()
}

func (r *Replica) unfollow() {
	if r.following != nil {
		r.following.cancel()
		r.following = nil
	}
}

// resubscribe names the log's present end to the leader, if s is still the replica's subscription.
func (r *Replica) resubscribe(now time.Time, s *subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.following == s {
		r.unfollow()
		r.follow(now)
	}
}

func (r *Replica) reportProgress() { r.following.report(r.stored(), r.log.Start()) }

// replicate appends a leader's batches as they are, and takes over its watermarks.
func (r *Replica) replicate(now time.Time, s *subscription, d *clusterv1.Delivery, batches []byte) error {
	for rest := batches; len(rest) > 0; {
		b, after, err := record.Next(rest)
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			return fmt.Errorf("a batch of %s arrived damaged: %w", r, err)
		}
		rest = after
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.following != s {
		return nil
	}
	if end := r.log.End(); record.Offset(d.GetAfterOffset()) != end {
		return fmt.Errorf("%s ends at offset %d, but the leader sent what follows %d", r, end, d.GetAfterOffset())
	}
	if len(batches) > 0 {
		if err := r.appendToLog(now, batches); err != nil {
			return err
		}
		r.tally.copied(len(batches))
		if after, owed := record.Offset(d.GetAfterOffset()), record.Offset(d.GetSyncOffset()); owed > after {
			r.oweSync(after, min(owed, r.log.End()))
		}
		r.secureCopy(record.Offset(d.GetAfterOffset()), record.Offset(d.GetHighWatermark()))
		r.flushIfDue(now)
	}
	committed := max(r.log.Committed(), min(record.Offset(d.GetHighWatermark()), r.log.End()))
	r.log.SetCommitted(committed)
	r.cleaning.passed = record.Offset(d.GetPassedOffset())
	r.followStart(min(record.Offset(d.GetStartOffset()), committed))
	r.reportProgress()
	return nil
}

// correct cuts the log as the leader says, and subscribes again. That repeats until the two logs agree.
func (r *Replica) correct(now time.Time, s *subscription, redirect *clusterv1.Redirect) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.following != s {
		return nil
	}
	before := r.log.End()
	r.cleaning.leaderStart = 0
	op := r.set.disk.begin(r.tp)
	defer op.end()

	var err error
	switch c := redirect.GetCorrection().(type) {
	case *clusterv1.Redirect_Divergence:
		// The logs can agree only up to where the leader's epoch ends on both sides.
		to := record.Offset(0)
		if epoch, end := r.log.EndOfEpoch(record.LeaderEpoch(c.Divergence.GetEpoch())); epoch != record.NoLeaderEpoch {
			to = min(end, record.Offset(c.Divergence.GetEndOffset()))
		}
		// After an unclean election, the records that go may be all that compaction has left of their keys,
		// be it here or on the replica that this one has copied.
		if to < r.log.Compacted() || r.config.Compact && to < r.log.Committed() {
			to = 0
		}
		err = r.log.Truncate(to)
	case *clusterv1.Redirect_Origin:
		err = r.log.Reset(c.Origin)
	default:
		return fmt.Errorf("the leader of %s could not read where its log begins", r)
	}
	if err != nil {
		return r.failed(now, err)
	}
	r.set.config.Logger.Info("moved the end of a log to agree with its leader",
		"partition", r.String(), "leader", r.meta.Leader, "from", before, "to", r.log.End())
	r.touched, r.flush.owedTo = true, min(r.flush.owedTo, r.log.End())
	r.unfollow()
	r.follow(now)
	return nil
}
