package decide

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// Restored metadata may be older than the brokers' disks: partitions have since moved, and topics have grown. So
// each broker says what it holds when it first registers, and no leader is elected until all have.

// ErrHoldingsWanted is in the refusal of a registration that must come again with the broker's holdings.
var ErrHoldingsWanted = errors.New("the metadata has been restored, so the broker must say which logs it holds")

// checkLineage keeps a broker from every quorum but the one that continues what the broker has acted on.
// The broker tries again, for the right one may yet appear.
func checkLineage(image *metadata.Image, r *clusterv1.Register) error {
	ours, theirs := image.Recovery(), id.Recovery(r.GetRecovery())
	switch {
	case !ours.Follows(theirs):
		return errcode.New(errcode.NotController,
			"broker %d has taken part in recovery %d of the metadata, and these controllers have not; stop them, or if they are "+
				"all that is left, run sluice controller recover --number %d", r.GetNode(), theirs.Number(), theirs.Number()+1)
	case ours != theirs && r.GetHoldings() == nil:
		return errcode.New(errcode.NotController, "%w", ErrHoldingsWanted)
	}
	return nil
}

// Adopt makes a broker that has just registered a replica of each restored partition that it has a log of.
func (d *Draft) Adopt(node id.Node, holdings *clusterv1.Holdings) {
	for _, other := range nodesOf(holdings.GetBrokers()) {
		d.edit.Await(other)
	}
	for _, held := range holdings.GetTopics() {
		topic := id.FromBytes[id.Topic](held.GetTopicId())
		d.reinstate(node, topic, held)
		var unused []int32
		for _, number := range held.GetPartitions() {
			if !d.adopt(node, id.TopicPartition{Topic: topic, Partition: id.Partition(number)}) {
				unused = append(unused, number)
			}
		}
		if len(unused) > 0 && !d.edit.Deleted(topic) {
			d.notes = append(d.notes, Note{Alarming: true, Reason: fmt.Sprintf(
				"broker %d has %d logs of topic %s that the restored metadata has no place for; they are kept on its disk, and not served",
				node, len(unused), topic)})
		}
	}
}

// reinstatedReplicas is the fewest replicas that a reinstated topic gets, if there are as many brokers.
const reinstatedReplicas = 3

// reinstate brings back an internal topic that is younger than the restored metadata. With a new one in its place,
// groups would lose their offsets, and nobody would ever end the transactions that were open.
func (d *Draft) reinstate(holder id.Node, topic id.Topic, held *clusterv1.HeldTopic) {
	name, count := held.GetInternalName(), held.GetInternalPartitions()
	if !metadata.IsInternal(name) || d.edit.Topic(name) != nil || d.edit.TopicByID(topic) != nil || count < 1 || count > metadata.MaxTopicPartitions {
		return
	}
	replicas := nodes{holder}
	for _, b := range d.edit.Members() {
		if b.ID != holder && d.expected(b.ID) && len(replicas) < reinstatedReplicas {
			replicas = append(replicas, b.ID)
		}
	}
	d.edit.PutTopic(topic, name, metadata.InternalSettings())
	minISR := d.edit.TopicByID(topic).Config.MinISR(len(replicas))
	for i := range int(count) {
		turned := slices.Concat(replicas[i%len(replicas):], replicas[:i%len(replicas)])
		d.edit.PutPartition(id.TopicPartition{Topic: topic, Partition: id.Partition(i)}, d.edit.RestoredPartition(turned, turned, minISR))
	}
	d.notef("broker %d has logs of %s, which the restored metadata lacked; it is back with %d partitions", holder, name, count)
}

// checkNotAwaited refuses to make anew what a broker that has not reported its logs may hold. A new partition would
// have a leader at once, and the broker would cut its log to match.
func (d *Draft) checkNotAwaited(name string) error {
	if awaited := d.edit.Awaited(); len(awaited) > 0 {
		return errcode.New(errcode.LeaderNotAvailable,
			"the metadata has been restored, and brokers %v may hold partitions of %q that it lacks; start them first", awaited, name)
	}
	return nil
}

// adopt reports whether the broker is a replica of the partition afterwards.
func (d *Draft) adopt(node id.Node, tp id.TopicPartition) bool {
	if d.edit.TopicByID(tp.Topic) == nil || tp.Partition < 0 || tp.Partition >= metadata.MaxTopicPartitions {
		return false
	}
	d.regrow(tp)
	t, p := d.edit.Partition(tp)
	if nodes(p.Replicas).has(node) || !d.edit.Restored(p) {
		return nodes(p.Replicas).has(node)
	}
	next := *p
	next.Replicas, next.LastKnown = append(slices.Clone(p.Replicas), node), append(slices.Clone(p.LastKnown), node)
	if p.Move != nil { // a replica that the move does not name would be dropped before it is copied
		next.Move = &metadata.Move{From: append(slices.Clone(p.Move.From), node), To: p.Move.To, Abandoned: p.Move.Abandoned}
		next.Replicas = slices.Concat(next.Move.To, next.Move.Removing())
	}
	next.MinISR, next.Version = t.Config.MinISR(len(next.Origin())), p.Version+1
	d.edit.PutPartition(tp, next)
	if d.edit.Broker(node).Standing == metadata.Removed { // clients are not told of a removed broker, so it must not lead
		d.setStanding(node, metadata.Leaving, "was removed, but has replicas again")
	}
	d.notef("broker %d has a log of %s/%d, and is one of its replicas again", node, t.Name, tp.Partition)
	return true
}

// regrow adds partitions to a topic until it has tp. Each starts with the replicas of an earlier one, so that it
// has enough of them whoever else turns out to hold it.
func (d *Draft) regrow(tp id.TopicPartition) {
	t := d.edit.TopicByID(tp.Topic)
	had, width := len(t.Partitions), t.Config.Lanes.Width()
	if int(tp.Partition) < had {
		return
	}
	total := (int(tp.Partition)/width + 1) * width
	for i := had; i < total; i++ {
		like := t.Partitions[i%had]
		d.edit.PutPartition(id.TopicPartition{Topic: t.ID, Partition: id.Partition(i)},
			d.edit.RestoredPartition(like.Replicas, nodes(like.Replicas).where(d.expected), like.MinISR))
	}
	d.notef("topic %q had grown since the restored metadata was made, and has %d partitions again", t.Name, total)
}

// expected reports whether a broker runs, or is still awaited.
func (d *Draft) expected(node id.Node) bool {
	return d.live(node) || nodes(d.edit.Awaited()).has(node)
}

// bestRestored is [bestLog] where nothing is known of who was in sync. The highest epoch wins, unless that log
// lacks records which another replica knows to be committed: it may be the uncommitted tail of a deposed leader.
func bestRestored(ranked []Report) Report {
	for _, r := range ranked {
		lacks := func(other Report) bool { return !r.holds(other.committed()) && other.holds(r.committed()) }
		if !slices.ContainsFunc(ranked, lacks) {
			return r
		}
	}
	return ranked[0]
}

// committed returns the log as it was at its high watermark, as far as [Report.holds] needs it.
func (r Report) committed() Report {
	prefix := Report{LastEpoch: r.LastEpoch, End: min(r.Committed, r.End)}
	if prefix.End <= 0 {
		return Report{LastEpoch: record.NoLeaderEpoch}
	}
	for _, e := range r.Earlier {
		if e.End >= prefix.End {
			prefix.LastEpoch = e.Epoch
		}
	}
	return prefix
}
