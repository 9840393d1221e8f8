package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// revision is a change to one partition. A decision states only its own part of it, and [Draft.settle]
// works out the leader and the sets that follow.
type revision struct {
	tp  id.TopicPartition
	was *metadata.Partition

	replicas nodes
	move     *metadata.Move
	departed []metadata.Departure

	leader id.Node
	isr    nodes
	// complete holds the replicas that have every committed record: the ISR and Eligible.
	complete nodes
	// recent holds the replicas that LastKnown may keep, those that were in sync most lately first.
	recent nodes
	minISR int

	// newEpoch and newVersion force a rise even if nothing else calls for one.
	newEpoch, newVersion bool
	// vouched is set if the leader itself has just named the ISR.
	vouched bool
	unclean bool
}

func revise(tp id.TopicPartition, p *metadata.Partition) *revision {
	return &revision{
		tp: tp, was: p, leader: p.Leader, isr: p.ISR, minISR: p.MinISR,
		replicas: p.Replicas, move: p.Move, departed: p.Departed,
		complete: slices.Concat(p.ISR, p.Eligible),
		recent:   slices.Concat(p.ISR, p.Eligible, p.LastKnown),
	}
}

// distrust takes out a replica that may have lost committed records.
func (r *revision) distrust(node id.Node) {
	r.isr, r.complete = r.isr.without(node), r.complete.without(node)
}

// install makes a replica the leader. One from outside the ISR starts an ISR of its own.
func (r *revision) install(leader id.Node) {
	r.leader = leader
	if !r.isr.has(leader) {
		r.isr = nodes{leader}
	}
}

// settle completes a revision, and records it if it changes anything.
func (d *Draft) settle(r *revision, cause Cause, reason string) {
	if !r.isr.has(r.leader) || !d.active(r.leader) {
		if successor := d.successor(r); successor != id.NoNode {
			r.install(successor)
		} else {
			r.leader, r.isr = id.NoNode, nil
		}
	}
	if leader := r.leader; r.move != nil {
		if d.advanceMove(r); r.leader != leader && leader == r.was.Leader {
			cause = Moved
		}
	}
	replicas := r.replicas
	isr := replicas.where(func(n id.Node) bool { return r.isr.has(n) && (n == r.leader || d.active(n)) })

	// Below the minimum nothing is committed, so whoever had every record goes on having them all.
	var eligible nodes
	if len(isr) < r.minISR {
		eligible = replicas.where(r.complete.has).without(isr...)
	}
	// A replica is forgotten only once enough others are known to have carried on without it. If they
	// crashed in the same moment, it may have the only copy of the last records.
	var lastKnown nodes
	if len(isr) < r.minISR || !r.vouched && len(isr.where(d.running)) < r.minISR {
		lastKnown = r.recent.where(replicas.has).without(isr...).without(eligible...)
	}

	next := metadata.Partition{
		Replicas: replicas, ISR: isr, Eligible: eligible, LastKnown: lastKnown, MinISR: r.minISR,
		Leader: r.leader, LeaderEpoch: r.was.LeaderEpoch, Version: r.was.Version + 1, Move: r.move,
	}
	// A removed replica deletes its log. If it is added again, nothing that it told the leader before may count.
	if r.newEpoch || next.Leader != r.was.Leader || len(r.removed()) > 0 {
		next.LeaderEpoch++
	}
	next.Departed = d.departures(r, &next)
	if !r.newVersion && sameState(r.was, &next) {
		return
	}
	d.edit.PutPartition(r.tp, next)
	t, is := d.edit.Partition(r.tp)
	if r.was.Move != nil && is.Move == nil {
		reason += fmt.Sprintf("; its move has ended on brokers %v", is.Replicas)
	}
	d.notes = append(d.notes, Note{
		Cause: cause, Reason: reason, Topic: t.Name, Partition: r.tp.Partition, Was: r.was, Is: is,
		Alarming: r.unclean || is.Leader == id.NoNode && r.was.Leader != id.NoNode && !d.shutDownBy(r.was.Leader),
	})
}

func sameState(a, b *metadata.Partition) bool {
	return a.LeaderEpoch == b.LeaderEpoch && a.MinISR == b.MinISR &&
		slices.Equal(a.Replicas, b.Replicas) && sameMove(a.Move, b.Move) && slices.Equal(a.Departed, b.Departed) &&
		slices.Equal(a.ISR, b.ISR) && slices.Equal(a.Eligible, b.Eligible) && slices.Equal(a.LastKnown, b.LastKnown)
}

// successor picks the leader of a partition whose present one is gone or draining, or returns NoNode.
func (d *Draft) successor(r *revision) id.Node {
	complete := nodes(r.was.Replicas).where(r.complete.has)
	if inSync := r.isr.where(d.active); len(inSync) > 0 {
		return d.leastBusy(inSync)
	}
	if eligible := complete.where(d.active); len(eligible) > 0 {
		return d.leastBusy(eligible)
	}
	if r.isr.has(r.leader) && d.live(r.leader) {
		return r.leader
	}
	if draining := complete.where(d.canLead); len(draining) > 0 {
		return d.leastBusy(draining)
	}
	return id.NoNode
}

// leastBusy picks the candidate that leads the fewest partitions, if possible among those known to run.
func (d *Draft) leastBusy(candidates nodes) id.Node {
	if running := candidates.where(d.running); len(running) > 0 {
		candidates = running
	}
	return slices.MinFunc(candidates, func(a, b id.Node) int {
		return cmp.Compare(d.edit.Load(a).Leading, d.edit.Load(b).Leading)
	})
}
