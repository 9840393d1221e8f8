package replication

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/isr"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// Replica is this broker's copy of one partition. It leads, follows, or waits for a leader.
type Replica struct {
	set   *Set
	topic string
	tp    id.TopicPartition
	log   *storage.Log
	tally *tally
	// ahead is the replica before this one in line for a tick. It belongs to [tickLine].
	ahead *Replica

	mu     sync.Mutex
	config *metadata.TopicConfig
	meta   *metadata.Partition // nil before the first role and after the last

	// A leader has these.
	leader      *isr.Leader[Waiter]
	subscribers []*subscriber
	tail        tail
	guards      map[record.ProducerID]guard

	// A follower has this.
	following *subscription

	// servedEpoch is the last epoch in which this process led or followed.
	servedEpoch record.LeaderEpoch
	repaired    bool // damaged files lie aside until the replica is in sync again
	asking      bool // there may be an entry in Set.requests
	restless    bool // the replica is in line for the next tick
	touched     bool // the log was used since the last upkeep
	watches     []*Watch
	flush       flushState
	cleaning    cleaning
}

func newReplica(set *Set, topic string, tp id.TopicPartition) *Replica {
	return &Replica{
		set: set, topic: topic, tp: tp, log: set.config.Store.Log(topic, tp), tally: set.tallies.of(tp.Topic),
		servedEpoch: record.NoLeaderEpoch,
	}
}

// String returns the partition's name as users know it.
func (r *Replica) String() string { return fmt.Sprintf("%s/%d", r.topic, r.tp.Partition) }

// Topic returns the name of the replica's topic.
func (r *Replica) Topic() string { return r.topic }

// Log returns the replica's log, to be looked at and not changed.
func (r *Replica) Log() *storage.Log { return r.log }

// unlock releases the replica, and then answers the writes whose wait has ended.
func (r *Replica) unlock() { r.unlockAndAnswer(r.leader) }

func (r *Replica) unlockAndAnswer(leader *isr.Leader[Waiter]) {
	var room [16]isr.Answer[Waiter]
	answers := room[:0]
	if leader != nil {
		answers = leader.Answers(answers)
	}
	meta := r.meta
	r.mu.Unlock()
	for _, a := range answers {
		a.Write.Answer(r.explain(a.Outcome, meta))
	}
}

// assume takes the role that new metadata gives.
func (r *Replica) assume(now time.Time, config *metadata.TopicConfig, meta *metadata.Partition) {
	r.mu.Lock()
	defer r.unlockAndAnswer(r.leader)
	if r.meta != nil && meta.LeaderEpoch != r.meta.LeaderEpoch {
		r.endEpoch()
	}
	if config != r.config {
		r.log.SetConfig(storage.Config{
			SegmentBytes: config.SegmentBytes, SegmentAge: config.SegmentAge, IndexInterval: config.IndexInterval,
		})
	}
	if r.meta == nil {
		if err := r.log.CutEpochAbove(meta.LeaderEpoch); err != nil {
			_ = r.failed(now, err) // the disk or the log has said why
		}
	}
	r.config, r.meta = config, meta

	state := isr.State{Version: meta.Version, Replicas: meta.Replicas, ISR: meta.ISR, MinISR: meta.MinISR}
	switch {
	case r.leader != nil:
		r.act(r.leader.Update(now, state))
		r.notifyWatches()
	case meta.Leader == r.set.config.Node:
		r.log.AdoptEnd()
		r.repaired = false // what lies aside may be the last copy
		log := isr.Log{Committed: r.log.Committed(), Stored: r.stored(), End: r.log.End()}
		r.leader = isr.NewLeader[Waiter](now, r.set.config.Node, state, log, r.set.config.MaxLag)
		r.servedEpoch = meta.LeaderEpoch
		r.act(isr.Actions{Advanced: true})
	case meta.Leader != id.NoNode && r.following == nil:
		r.follow(now)
	}
	r.storedChanged() // the topic may have begun or ceased to sync every write
	r.flushIfDue(now)
	if r.repaired && slices.Contains(meta.ISR, r.set.config.Node) {
		r.dropDamaged()
	}
	r.ask()
}

// retire ends the replica's role for good.
func (r *Replica) retire() {
	r.mu.Lock()
	defer r.unlockAndAnswer(r.leader)
	r.endEpoch()
	r.meta = nil
	r.ask()
	r.notifyWatches()
}

// endEpoch drops whatever belonged to the present leader epoch.
func (r *Replica) endEpoch() {
	r.unfollow()
	r.cleaning.passed = 0
	if r.leader == nil {
		return
	}
	r.leader.End()
	r.leader, r.subscribers, r.guards = nil, nil, nil
	r.tail.clear()
	r.notifyWatches()
}

// act does what the leader's rules ask for.
func (r *Replica) act(do isr.Actions) {
	if do.Advanced {
		watermark := r.leader.HighWatermark()
		r.log.SetCommitted(watermark)
		r.tail.committed(watermark)
		r.notifyWatches()
		r.needTick()
	}
	if do.Propose {
		r.ask()
	}
}

// needTick puts the replica in line for the next tick.
func (r *Replica) needTick() {
	if r.restless {
		return
	}
	r.restless = true
	r.set.restless.add(r)
	r.set.tickWanted.raise()
}

func (r *Replica) tick(now time.Time, excuse bool) {
	r.mu.Lock()
	defer r.unlock()
	r.restless = false
	if r.meta == nil {
		return
	}
	r.flushIfDue(now)
	if r.leader == nil {
		return
	}
	if excuse {
		r.leader.Excuse(now)
	}
	r.act(r.leader.Tick(now))
	r.tail.age()
	r.offerWatermarks()
	if !r.leader.Idle() || !r.tail.empty() {
		r.needTick()
	}
}

// checkLeads fails unless the replica leads, and in the given epoch if one is given.
func (r *Replica) checkLeads(epoch record.LeaderEpoch) error {
	switch {
	case r.meta == nil:
		return errcode.New(errcode.NotLeaderOrFollower, "broker %d no longer serves %s", r.set.config.Node, r)
	case epoch != record.NoLeaderEpoch && epoch < r.meta.LeaderEpoch:
		return errcode.New(errcode.FencedLeaderEpoch, "%s is in leader epoch %d, not %d", r, r.meta.LeaderEpoch, epoch)
	case epoch > r.meta.LeaderEpoch:
		return errcode.New(errcode.UnknownLeaderEpoch, "broker %d knows %s only up to leader epoch %d, not %d",
			r.set.config.Node, r, r.meta.LeaderEpoch, epoch)
	case r.leader == nil:
		return errcode.New(errcode.NotLeaderOrFollower, "broker %d does not lead %s", r.set.config.Node, r)
	}
	return nil
}
