package decide

import (
	"fmt"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Verdict is the fate of an ISR proposal.
type Verdict int8

const (
	// Accepted proposals raise the partition's version.
	Accepted Verdict = iota
	// Ignored proposals get no answer, because a copy may have been accepted or may yet be.
	Ignored
	// Refused proposals name the current version, and no copy of them can ever be accepted.
	Refused
)

// PartitionOf reads a partition's name from a message.
func PartitionOf(message interface {
	GetTopicId() []byte
	GetPartition() int32
},
) id.TopicPartition {
	return id.TopicPartition{Topic: id.FromBytes[id.Topic](message.GetTopicId()), Partition: id.Partition(message.GetPartition())}
}

// current reports whether a message from a broker belongs to its present, unfenced registration.
func (d *Draft) current(node id.Node, epoch id.BrokerEpoch) bool {
	return d.live(node) && d.edit.Broker(node).Epoch == epoch
}

// Propose is a leader's compare-and-set of its ISR. A refusal holds only once the draft is committed.
func (d *Draft) Propose(from id.Node, epoch id.BrokerEpoch, proposal *clusterv1.ISRProposal) Verdict {
	tp := PartitionOf(proposal)
	_, p := d.edit.Partition(tp)
	if p == nil || !d.current(from, epoch) || p.Leader != from ||
		int32(p.LeaderEpoch) != proposal.GetLeaderEpoch() || int32(p.Version) != proposal.GetVersion() {
		return Ignored
	}
	var isr nodes
	for _, member := range proposal.GetIsr() {
		node, named := id.Node(member.GetNode()), id.BrokerEpoch(member.GetBrokerEpoch())
		if isr.has(node) || !nodes(p.Replicas).has(node) {
			return Refused
		}
		if !nodes(p.ISR).has(node) {
			switch b := d.edit.Broker(node); {
			case b == nil || named > b.Epoch:
				return Ignored // that epoch may yet come
			case named < b.Epoch || !d.active(node):
				return Refused // what it fetched, it fetched in a life that is over
			}
		}
		isr = append(isr, node)
	}
	if !isr.has(from) {
		return Refused
	}

	cause, reason := CaughtUp, "a replica caught up"
	if len(nodes(p.ISR).without(isr...)) > 0 {
		cause, reason = FellBehind, "a replica fell behind"
	}
	r := revise(tp, p)
	r.isr, r.complete = isr, append(r.complete, isr...)
	r.vouched, r.newVersion = true, true
	d.settle(r, cause, reason)
	return Accepted
}

// Lose takes a damaged replica out of the ISR and Eligible. A leader that nobody can replace stays.
func (d *Draft) Lose(from id.Node, epoch id.BrokerEpoch, loss *clusterv1.Loss) {
	tp := PartitionOf(loss)
	_, p := d.edit.Partition(tp)
	if p == nil || !d.current(from, epoch) || !nodes(p.Replicas).has(from) || int32(p.Version) != loss.GetVersion() {
		return
	}
	r := revise(tp, p)
	r.distrust(from)
	if p.Leader == from && d.successor(r) == id.NoNode {
		return
	}
	// The replica is about to cut its log. A new epoch voids all that it has told the leader of its progress,
	// and any proposal made from that.
	r.newEpoch = p.Leader != id.NoNode
	d.settle(r, ReplicaDamaged, fmt.Sprintf("the replica on broker %d is damaged", from))
}

// PruneLastKnown empties LastKnown wherever enough of the ISR has turned out to be running.
func (d *Draft) PruneLastKnown() {
	for tp, p := range d.edit.Partitions() {
		if len(p.LastKnown) > 0 && len(p.ISR) >= p.MinISR {
			d.settle(revise(tp, p), Upkeep, "the ISR has outlived its former members")
		}
	}
}

// followMinISR brings a topic's partitions in line with its settings.
func (d *Draft) followMinISR(topic id.Topic) {
	t := d.edit.TopicByID(topic)
	for i, p := range t.Partitions {
		if minISR := t.Config.MinISR(len(p.Origin())); minISR != p.MinISR {
			r := revise(id.TopicPartition{Topic: topic, Partition: id.Partition(i)}, p)
			// Under a lower minimum the leader may commit records that Eligible lacks.
			r.minISR, r.complete = minISR, r.isr
			d.settle(r, Upkeep, "min.insync.replicas changed")
		}
	}
}
