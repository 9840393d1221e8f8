package decide

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Reassign starts, redirects or cancels moves. It returns an error or nil for each target, or one error if it has
// looked at none. A repeat of a target that was accepted is accepted again, and changes nothing.
func (d *Draft) Reassign(request *clusterv1.Reassign) ([]error, error) {
	targets := request.GetTargets()
	if err := metadata.CheckMoveCount(len(targets)); err != nil {
		return nil, err
	}
	named := map[id.TopicPartition]int{}
	for _, target := range targets {
		named[PartitionOf(target)]++
	}
	errs := make([]error, len(targets))
	for i, target := range targets {
		tp := PartitionOf(target)
		switch name, p, err := d.partition(tp); {
		case err != nil:
			errs[i] = err
		case named[tp] > 1:
			errs[i] = errcode.New(errcode.InvalidRequest, "%s is named %d times in one request; name it once", name, named[tp])
		case target.GetReplicas() != nil:
			errs[i] = d.move(tp, name, nodesOf(target.GetReplicas().GetNodes()))
		case p.Move == nil:
			errs[i] = errcode.New(errcode.NoReassignmentInProgress, "%s is not moving; its replicas are on brokers %v", name, p.Replicas)
		default:
			d.aim(tp, p, p.Move.From, "an operator cancelled its move")
		}
	}
	return errs, nil
}

func (d *Draft) move(tp id.TopicPartition, name string, to nodes) error {
	t, p := d.edit.Partition(tp)
	if err := d.checkTarget(t, p, name, to); err != nil {
		return err
	}
	d.aim(tp, p, to, fmt.Sprintf("an operator moves it from brokers %v to %v", p.Origin(), to))
	return nil
}

func (d *Draft) checkTarget(t *metadata.Topic, p *metadata.Partition, name string, to nodes) error {
	if len(to) < 1 || len(to) > metadata.MaxReplicas {
		return errcode.New(errcode.InvalidReplicaAssignment, "%s can have from 1 to %d replicas, not %d", name, metadata.MaxReplicas, len(to))
	}
	added := to.without(p.Replicas...)
	unknown := added.where(func(n id.Node) bool { return d.edit.Broker(n) == nil })
	switch minISR := ownMinISR(t.Settings); {
	case !to.distinct():
		return errcode.New(errcode.InvalidReplicaAssignment, "the replicas %v of %s name a broker twice", to, name)
	case len(unknown) > 0:
		return errcode.New(errcode.InvalidReplicaAssignment, "%s cannot move to broker %d, which is not registered", name, unknown[0])
	case len(to) < minISR && len(to) < len(p.Origin()):
		return errcode.New(errcode.InvalidReplicaAssignment, "the topic's %s is %d, so %s needs as many replicas, not %d; lower the setting first",
			metadata.MinISRSetting, minISR, name, len(to))
	case len(p.Replicas)+len(added) > metadata.MaxMovingReplicas:
		return errcode.New(errcode.ReassignmentInProgress, "%s would have %d replicas while it moves, and the limit is %d; let its move end first",
			name, len(p.Replicas)+len(added), metadata.MaxMovingReplicas)
	}
	return d.checkTakeReplicas(to.without(p.Origin()...).without(p.Target()...))
}

// aim gives a partition a target. That only adds replicas: [Draft.advanceMove] takes away what can be spared.
func (d *Draft) aim(tp id.TopicPartition, p *metadata.Partition, to nodes, reason string) {
	r := revise(tp, p)
	r.steer(&metadata.Move{From: p.Origin(), To: to, Abandoned: nodes(p.Replicas).without(p.Origin()...).without(to...)})
	d.settle(r, Moved, reason)
}

func (r *revision) steer(move *metadata.Move) {
	r.move, r.replicas = move, slices.Concat(move.To, move.Removing())
}

// advanceMove takes a move as far as is safe, once the revision's leader and ISR are settled.
func (d *Draft) advanceMove(r *revision) {
	// A partition without a leader gives up no replica, since any of them may turn out to have the best log.
	if r.leader != id.NoNode {
		r.steer(&metadata.Move{From: r.move.From, To: r.move.To, Abandoned: nodes(r.move.Abandoned).where(r.recentOrInSync)})
	}
	to := nodes(r.move.To)
	if len(r.move.Adding())+len(r.move.Removing()) == 0 {
		r.move = nil
		return
	}
	// A member of the ISR that nobody has heard from may have crashed together with the replicas that are to go.
	staying := to.where(r.isr.has).where(d.active).where(d.running)
	minISR := d.edit.TopicByID(r.tp.Topic).Config.MinISR(len(to))
	// The old minimum holds to the end, as far as the new replicas can meet it.
	if len(staying) < max(minISR, min(r.minISR, len(to))) || len(nodes(r.move.Adding()).without(staying...)) > 0 {
		return
	}
	r.move, r.replicas, r.minISR, r.isr = nil, to, minISR, to.where(r.isr.has)
	if !to.has(r.leader) {
		r.leader = staying[0]
	}
}

func (r *revision) recentOrInSync(node id.Node) bool { return r.isr.has(node) || r.recent.has(node) }

// departures returns the partition's departures after a revision that leaves it in the given epoch.
func (d *Draft) departures(r *revision, next *metadata.Partition) []metadata.Departure {
	var departed []metadata.Departure
	for _, departure := range r.departed {
		if !r.replicas.has(departure.Node) {
			departed = append(departed, departure)
		}
	}
	for _, node := range r.removed() {
		departed = append(departed, metadata.Departure{Node: node, LeaderEpoch: next.LeaderEpoch, After: d.base.Version()})
	}
	return departed
}

func (r *revision) removed() nodes { return nodes(r.was.Replicas).without(r.replicas...) }

// TidyMoves ends the moves that waited only to hear from a broker, and forgets the departures that brokers have acted
// on. applied is as for [Draft.DropTombstones].
func (d *Draft) TidyMoves(applied func(id.Node) id.ImageVersion) {
	for tp, p := range d.edit.Partitions() {
		if p.Move == nil && len(p.Departed) == 0 {
			continue
		}
		r := revise(tp, p)
		r.departed = slices.DeleteFunc(slices.Clone(p.Departed), func(departure metadata.Departure) bool {
			return d.goneForGood(departure.Node) || applied(departure.Node) > departure.After
		})
		reason := "the replicas that stay are running"
		if len(r.departed) < len(p.Departed) {
			reason = "a replica that moved away is gone"
		}
		d.settle(r, Moved, reason)
	}
}

// goneForGood reports whether a broker has been removed from the cluster and no longer runs.
func (d *Draft) goneForGood(node id.Node) bool {
	b := d.edit.Broker(node)
	return b == nil || b.Standing == metadata.Removed && b.State == metadata.Fenced
}

func sameMove(a, b *metadata.Move) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.From, b.From) && slices.Equal(a.To, b.To)
}
