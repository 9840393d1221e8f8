package sim

import (
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// addMoves makes an operator reassign partitions amid the faults.
func (p *plan) addMoves(d dice) {
	p.brokers = max(p.brokers, pick(d, 3, 4, 5))
	for _, t := range p.topics {
		if d.chance(0.5) {
			delete(t.settings, metadata.MinISRSetting) // the minimum then follows the replica count
		}
	}
	for range 1 + len(p.faults)/pick(d, 3, 8) {
		p.faults = append(p.faults, (*world).move, (*world).move, pick[fault](d, (*world).cancelMove, (*world).moveBack, (*world).throttleMoves))
	}
}

// move asks for the replica's partition to be put on any brokers, in any order.
func (w *world) move(r *replica) {
	count := pick(w.dice, len(r.meta.Target()), len(r.meta.Target()), 1+w.IntN(len(w.brokers)))
	var to []id.Node
	for _, i := range w.Perm(len(w.brokers))[:count] {
		to = append(to, w.brokers[i].node)
	}
	r.moveTo(to)
}

// moveBack gives a replica back to a broker that may not have heard of its removal yet.
func (w *world) moveBack(r *replica) {
	if departed := r.meta.Departed; len(departed) > 0 {
		r.moveTo(append(slices.Clone(r.meta.Target()[1:]), pick(w.dice, departed...).Node))
	}
}

func (p *partition) moveTo(to []id.Node) {
	copies, lost := min(p.promise.copies, p.config.MinISR(len(to))), 0
	for _, r := range p.everHeld {
		if r.lost && (r.assigned() || slices.Contains(to, r.broker.node)) {
			lost++
		}
	}
	if lost >= copies {
		return // the new replica count would not cover what has been lost already
	}
	list := &clusterv1.ReplicaList{}
	for _, node := range to {
		list.Nodes = append(list.Nodes, int32(node))
	}
	if p.reassign(list) {
		p.promise.copies = copies
	}
}

func (w *world) cancelMove(r *replica) {
	if r.meta.Move != nil && r.reassign(nil) {
		w.counts[cancelledMoves]++
	}
}

func (p *partition) reassign(to *clusterv1.ReplicaList) bool {
	return p.w.request(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_Reassign{Reassign: &clusterv1.Reassign{
		Targets: []*clusterv1.PartitionTarget{{TopicId: p.tp.Topic.Bytes(), Partition: int32(p.tp.Partition), Replicas: to}},
	}}})
}

// throttleMoves sets a rate at which a copy takes seconds, or none to speak of.
func (w *world) throttleMoves(*replica) {
	w.request(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_ConfigureCluster{ConfigureCluster: &clusterv1.ConfigureCluster{
		Edits: []*clusterv1.SettingEdit{{Op: clusterv1.SettingEdit_OP_SET, Key: metadata.MoveRateSetting, Value: pick(w.dice, "5000", "20000", "100000000")}},
	}}})
}

// copyTime is how long the throttle makes the moves under way take, if one broker has to send them all.
func (w *world) copyTime() time.Duration {
	var bytes int64
	for _, p := range w.partitions {
		for _, r := range p.replicas {
			if r.log != nil && r.broker.node == p.meta.Leader {
				bytes += r.log.Size() * int64(len(p.meta.Move.Adding()))
			}
		}
	}
	return time.Duration(bytes) * time.Second / time.Duration(w.quorum.image.ClusterConfig().MoveBytesPerSecond)
}

func (r *replica) assigned() bool { return slices.Contains(r.meta.Replicas, r.broker.node) }

// followReplicas brings the partition's replicas in line with its metadata.
func (p *partition) followReplicas() {
	p.replicas = nil
	for _, node := range p.meta.Replicas {
		if !slices.ContainsFunc(p.everHeld, func(r *replica) bool { return r.broker.node == node }) {
			r := &replica{partition: p, broker: p.w.broker(node), leads: record.NoLeaderEpoch}
			p.everHeld, r.broker.replicas = append(p.everHeld, r), append(r.broker.replicas, r)
		}
		p.replicas = append(p.replicas, p.replicaOn(node))
	}
}

// checkMove fails if an entry has removed a replica that the partition could not spare.
func (p *partition) checkMove(was *metadata.Partition) {
	w, is := p.w, p.meta
	for _, node := range was.Replicas {
		if slices.Contains(is.Replicas, node) {
			continue
		}
		w.counts[removedReplicas]++
		if node == was.Leader {
			w.counts[removedLeaders]++
		}
		// If the version has risen further, a later decision of the same entry may have shrunk the ISR.
		counted := slices.Contains(slices.Concat(was.ISR, was.Eligible, was.LastKnown), node)
		if counted && len(is.ISR) < is.MinISR && is.Version == was.Version+1 {
			w.failf("a move takes broker %d from %s, and leaves the ISR %v below its minimum of %d", node, p, is.ISR, is.MinISR)
		}
		if is.LeaderEpoch == was.LeaderEpoch {
			w.failf("a move takes broker %d from %s, and what it has fetched still counts", node, p)
		}
	}
	for _, departure := range was.Departed {
		if slices.Contains(is.Replicas, departure.Node) {
			w.counts[returnedReplicas]++
		}
	}
	if was.Move != nil && is.Move == nil && slices.Equal(is.Replicas, was.Move.To) && is.Version == was.Version+1 {
		for _, node := range was.Move.Adding() {
			if !slices.Contains(is.ISR, node) {
				w.failf("the move of %s ends before broker %d is in sync", p, node)
			}
		}
	}
	if is.Move.Cancelled() && !was.Move.Cancelled() {
		w.counts[heldCancels]++
	}
}

// unsettledMove returns what is left to do of the partition's moves, or "".
func (p *partition) unsettledMove() string {
	if p.meta.Move != nil || len(p.meta.Departed) > 0 {
		return fmt.Sprintf("%s has the move %v and the departures %v", p, p.meta.Move, p.meta.Departed)
	}
	for _, r := range p.everHeld {
		entries, _ := r.broker.disk.List(path.Dir(r.folder())) // the topic's folder may be gone too
		if !r.assigned() && slices.ContainsFunc(entries, func(e vfs.Entry) bool { return e.Name == path.Base(r.folder()) || path.Ext(e.Name) == ".removed" }) {
			return fmt.Sprintf("%s still has files, although it has moved away", r)
		}
	}
	return ""
}
