package sim

import (
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/storage"
)

// partition is all that is known of one partition, by an observer who sees every node at once.
type partition struct {
	w     *world
	tp    id.TopicPartition
	topic string
	// meta and config are what the controllers have committed last. They stay once the topic is deleted.
	meta    *metadata.Partition
	config  *metadata.TopicConfig
	deleted bool

	// replicas are those of meta, and everHeld has those that moves have removed too.
	replicas, everHeld []*replica

	ledger  ledger
	promise promise
	// alwaysSynced is set while the topic has had flush.messages=1 from its start.
	alwaysSynced bool
	// leaders has the one process that has led in each epoch.
	leaders map[record.LeaderEpoch]id.Process

	producers []*producer
	reader    *reader
	// quietUntil is when the producers go on after a lull.
	quietUntil time.Duration
}

// replica is one broker's copy of a partition.
type replica struct {
	*partition
	broker *broker

	// These are of the broker's present process, and nil where it has none yet.
	log  *storage.Log
	live *replication.Replica
	// leads is the epoch in which that process takes itself to lead, or NoLeaderEpoch.
	leads   record.LeaderEpoch
	damaged bool
	// proposed is its last proposal, unless it has heard of a refusal since.
	proposed *clusterv1.ISRProposal

	// lost is set while the replica counts against the promise.
	lost bool
	flip *flip
}

func (p *partition) String() string { return fmt.Sprintf("%s/%d", p.topic, p.tp.Partition) }

func (r *replica) String() string { return fmt.Sprintf("%s on broker %d", r.partition, r.broker.node) }

func (r *replica) folder() string {
	return path.Join(dataFolder, "logs", hex.EncodeToString(r.tp.Topic[:]), fmt.Sprintf("%s-%d", r.topic, r.tp.Partition))
}

func (p *partition) replicaOn(node id.Node) *replica {
	return p.everHeld[slices.IndexFunc(p.everHeld, func(r *replica) bool { return r.broker.node == node })]
}

// followImage takes note of a newly committed image.
func (w *world) followImage(image *metadata.Image) {
	for tp, meta := range image.Partitions() {
		if !slices.ContainsFunc(w.partitions, func(p *partition) bool { return p.tp == tp }) {
			w.addPartition(image.TopicByID(tp.Topic), tp, meta)
		}
	}
	for _, p := range w.partitions {
		topic, meta := image.Partition(p.tp)
		if meta != nil {
			p.config, p.alwaysSynced = topic.Config, p.alwaysSynced && topic.Config.FlushMessages == 1
			p.change(meta)
		} else if !p.deleted {
			p.deleted = true
			w.counts[topicsDeleted]++
		}
	}
}

func (w *world) addPartition(topic *metadata.Topic, tp id.TopicPartition, meta *metadata.Partition) {
	p := &partition{
		w: w, tp: tp, topic: topic.Name, meta: meta, config: topic.Config, ledger: newLedger(),
		promise: promise{copies: meta.MinISR, synced: topic.Config.FlushMessages == 1},
		leaders: map[record.LeaderEpoch]id.Process{}, alwaysSynced: topic.Config.FlushMessages == 1,
	}
	p.followReplicas()
	w.partitions = append(w.partitions, p)
	p.noteState()
	p.startClients()
}

func (p *partition) change(meta *metadata.Partition) {
	w, was := p.w, p.meta
	if p.meta = meta; meta.Version != was.Version {
		p.followReplicas()
		p.noteState()
		p.checkMove(was)
		p.checkKeepsFollowers(was)
		w.ambush(p)
	}
	switch {
	case meta.Leader == was.Leader || meta.Leader == id.NoNode:
	case slices.Contains(was.ISR, meta.Leader):
		w.counts[electionsFromISR]++
	case slices.Contains(was.Eligible, meta.Leader):
		w.counts[electionsFromEligible]++
	default:
		w.counts[electionsByLogs]++
	}
	p.reviewPromise()
	p.checkElectable()
}

func (p *partition) noteState() {
	m := p.meta
	p.w.notef("%s version %d: leader %d in epoch %d, ISR %v of at least %d, eligible %v, last known %v, replicas %v, move %v",
		p, m.Version, m.Leader, m.LeaderEpoch, m.ISR, m.MinISR, m.Eligible, m.LastKnown, m.Replicas, m.Move)
}

// reopen finds the replica's log in the store of a new process.
func (r *replica) reopen(store *storage.Store) {
	r.log, r.live, r.leads, r.damaged = nil, nil, record.NoLeaderEpoch, false
	for _, log := range store.Logs() {
		if log.Partition() == r.tp {
			r.log = log
			r.w.notef("%s is recovered: %s", r, r.extent())
		}
	}
}

// takeRole finds out what the replica has made of a new image.
func (r *replica) takeRole(set *replication.Set) {
	led := r.leads
	r.live, r.leads = set.Replica(r.tp), record.NoLeaderEpoch
	if r.live == nil {
		return
	}
	r.log = r.live.Log()
	if _, err := r.live.Bounds(record.NoLeaderEpoch); err != nil {
		return
	}
	_, meta := set.Image().Partition(r.tp)
	if r.leads = meta.LeaderEpoch; r.leads == led {
		return
	}
	r.w.notef("%s leads in epoch %d: %s", r, r.leads, r.extent())
	if first, known := r.leaders[r.leads]; known && first != r.broker.process.id {
		r.w.failf("%s is the second process to lead in epoch %d", r, r.leads)
	}
	r.leaders[r.leads] = r.broker.process.id
}

func (r *replica) extent() string {
	if r.log == nil {
		return "it has no log"
	}
	return fmt.Sprintf("its log runs from %d to %d, last epoch %d", r.log.Start(), r.log.End(), r.log.LastEpoch())
}
