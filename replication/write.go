package replication

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/isr"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// Waiter is told how a write ended: with nil, or with an error whose outcome is unknown.
// Answer is called with no lock held, and must not block.
type Waiter interface {
	Answer(err error)
}

// Write is one valid batch on its way into a leader's log.
type Write struct {
	// Batch gets its offset and epoch in place. The replica may keep a reference to Owner.
	Batch record.Batch
	Owner *buffer.Buffer
	// Commit makes the write wait for the whole ISR, and not for the leader alone.
	Commit   bool
	Deadline time.Time
	Waiter   Waiter
	// Internal marks a coordinator's own batch, which has no sequence and is taken only in the leader epoch Epoch.
	Internal bool
	Epoch    record.LeaderEpoch
	// Guard lets a transactional batch be the first of its transaction here. See [Replica.TxnGuard].
	Guard Guard
	// Sync makes each replica count the batch as written only once it is synced, whatever the topic's settings.
	Sync bool
}

// Written is where a write went. For a repeated batch, that is where its first copy went.
type Written struct {
	Offset, LogStart record.Offset
	MaxTimestamp     record.Timestamp
}

// LeaderConfig returns the settings under which the replica takes writes, or the reason why it takes none.
func (r *Replica) LeaderConfig() (*metadata.TopicConfig, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.config, r.checkLeads(record.NoLeaderEpoch)
}

// Append writes a batch. An error means that nothing was written, and the waiter is not called. Otherwise
// the waiter is called exactly once, perhaps before Append returns.
func (r *Replica) Append(now time.Time, w Write) (Written, error) {
	r.mu.Lock()
	defer r.unlock()
	if !w.Internal {
		w.Epoch = record.NoLeaderEpoch
	}
	if err := r.checkWritable(now, w.Epoch); err != nil {
		return Written{}, err
	}
	first, repeated, err := r.log.CheckSequence(w.Batch)
	if err == nil && !repeated && w.Batch.Transactional() {
		err = r.checkTxn(w)
	}
	if err != nil {
		return Written{}, fmt.Errorf("%s: %w", r, err)
	}
	if repeated {
		r.leader.AwaitCommit(w.Waiter, first.Next, w.Deadline)
		r.needTick()
		return Written{first.Base, r.log.Start(), first.Timestamp}, nil
	}
	return r.write(now, w)
}

func (r *Replica) checkWritable(now time.Time, epoch record.LeaderEpoch) error {
	if err := r.checkLeads(epoch); err != nil {
		return err
	}
	if r.isolated(now) {
		return errcode.New(errcode.NotLeaderOrFollower,
			"broker %d can reach neither the controller nor a follower of %s, so it may have been replaced",
			r.set.config.Node, r)
	}
	return nil
}

// write appends a batch that its producer may write.
func (r *Replica) write(now time.Time, w Write) (Written, error) {
	if w.Commit && !r.leader.HasMinimum() {
		return Written{}, errcode.New(errcode.NotEnoughReplicas, "%s", r.shortfall(r.meta))
	}
	w.Batch.Stamp(r.log.End(), r.meta.LeaderEpoch)
	if err := r.appendToLog(now, w.Batch); err != nil {
		return Written{}, err
	}
	r.tally.appended(w.Batch)
	end := w.Batch.NextOffset()
	if w.Sync {
		r.oweSync(w.Batch.BaseOffset(), end)
	}
	r.flushIfDue(now)
	if w.Batch.Transactional() {
		delete(r.guards, w.Batch.ProducerID()) // a marker voids it, and any other batch has used it
	}
	if len(r.subscribers) > 0 || r.tail.wanted() {
		r.tail.add(r.set.tailBudget, w.Batch, w.Owner)
	}
	for _, s := range r.subscribers {
		s.offer()
	}
	r.act(r.leader.Appended(now, r.stored(), end))
	if w.Commit {
		r.leader.AwaitCommit(w.Waiter, end, w.Deadline)
	} else {
		r.leader.AwaitStore(w.Waiter, end, w.Deadline)
	}
	r.needTick()
	return Written{w.Batch.BaseOffset(), r.log.Start(), w.Batch.MaxTimestamp()}, nil
}

// appendToLog is how leaders and followers alike write.
func (r *Replica) appendToLog(now time.Time, batches []byte) error {
	op := r.set.disk.begin(r.tp)
	err := r.log.Append(now, batches)
	op.end()
	if err != nil {
		return r.failed(now, err)
	}
	r.touched = true
	return nil
}

// isolated reports whether another broker may have been elected without this one hearing of it.
func (r *Replica) isolated(now time.Time) bool {
	if len(r.meta.Replicas) == 1 || r.set.recent(now, &r.set.controllerHeard) {
		return false
	}
	return !slices.ContainsFunc(r.subscribers, func(s *subscriber) bool { return r.set.recent(now, &s.feed.heard) })
}

// explain turns the end of a wait into the write's result.
func (r *Replica) explain(outcome isr.Outcome, meta *metadata.Partition) error {
	switch outcome {
	case isr.Done:
		return nil
	case isr.TooFewReplicas:
		return errcode.New(errcode.NotEnoughReplicasAfterAppend, "%s", r.shortfall(meta))
	case isr.TimedOut:
		return errcode.New(errcode.RequestTimedOut, "the in-sync replicas of %s did not all confirm the write in time", r)
	default:
		return errcode.New(errcode.LeaderEpochEnded, "the leader epoch of %s ended while the write waited", r)
	}
}

// shortfall says how an ISR falls short of its minimum, and which brokers are missing from it.
func (r *Replica) shortfall(meta *metadata.Partition) string {
	var missing []string
	for _, node := range meta.Replicas {
		if slices.Contains(meta.ISR, node) {
			continue
		}
		why := "behind"
		if b := r.set.Image().Broker(node); b == nil || b.State != metadata.Active {
			why = "down"
		}
		missing = append(missing, fmt.Sprintf("broker %d is %s", node, why))
	}
	slices.Sort(missing)
	return fmt.Sprintf("%s has %d in sync, %d needed (%s)", r, len(meta.ISR), meta.MinISR, strings.Join(missing, ", "))
}
