package decide

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/priority"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// place returns the replicas of the partitions that a topic is to gain: those given, or else an even spread.
// Every list has an active broker.
func (d *Draft) place(existing []*metadata.Partition, lanes priority.Lanes, partitions, replicas int, given []*clusterv1.ReplicaList) ([]nodes, error) {
	if total := len(existing) + partitions; total > metadata.MaxTopicPartitions {
		return nil, errcode.New(errcode.InvalidPartitions, "a topic can have at most %d partitions, not %d", metadata.MaxTopicPartitions, total)
	}
	if has := d.edit.PartitionCount(); has+partitions > metadata.MaxPartitions {
		return nil, errcode.New(errcode.PolicyViolation, "the cluster has %d partitions, and %d more would pass its limit of %d; delete a topic first",
			has, partitions, metadata.MaxPartitions)
	}
	if err := checkSlots(lanes, len(existing)+partitions); err != nil {
		return nil, err
	}
	if len(given) > 0 {
		return d.checkPlacement(given, replicas)
	}
	if err := d.edit.CheckReplicaCount(replicas); err != nil {
		return nil, err
	}
	if brokers := d.edit.Members(); !slices.ContainsFunc(brokers, func(b *metadata.Broker) bool { return b.State == metadata.Active }) {
		return nil, errcode.New(errcode.InvalidReplicationFactor, "none of the cluster's %d brokers is active", len(brokers))
	}
	return byLane(d.spread(existing, partitions, replicas), lanes, len(existing)), nil
}

func (d *Draft) checkPlacement(given []*clusterv1.ReplicaList, replicas int) ([]nodes, error) {
	placement := make([]nodes, len(given))
	for i := range given {
		list := nodesOf(given[i].GetNodes())
		unknown := list.where(func(n id.Node) bool { return d.edit.Broker(n) == nil })
		switch {
		case len(list) < 1 || len(list) > metadata.MaxReplicas:
			return nil, errcode.New(errcode.InvalidReplicaAssignment, "a partition can have from 1 to %d replicas, not %d", metadata.MaxReplicas, len(list))
		case len(list) != replicas:
			return nil, errcode.New(errcode.InvalidReplicaAssignment, "the placement %v has %d replicas, and the topic's other partitions %d", list, len(list), replicas)
		case !list.distinct():
			return nil, errcode.New(errcode.InvalidReplicaAssignment, "the placement %v names a broker twice", list)
		case len(unknown) > 0:
			return nil, errcode.New(errcode.InvalidReplicaAssignment, "the placement %v names broker %d, which has never registered", list, unknown[0])
		case len(list.where(d.active)) == 0:
			return nil, errcode.New(errcode.InvalidReplicaAssignment, "the placement %v has no active broker to lead it", list)
		}
		if err := d.checkTakeReplicas(list); err != nil {
			return nil, err
		}
		placement[i] = list
	}
	return placement, nil
}

// site is a broker as a place for the replicas of one topic.
type site struct {
	node   id.Node
	index  int
	rack   string
	active bool
	// topic and cluster count what it holds, with the replicas placed so far.
	topic, cluster metadata.Load
	// follows counts its new replicas by their preferred leader.
	follows map[*site]int
}

func (s *site) take(preferred bool) {
	s.topic.Replicas++
	s.cluster.Replicas++
	if preferred {
		s.topic.Preferred++
		s.cluster.Preferred++
	}
}

// spread evens out the topic first, and gives what is left over to the brokers that have least in all.
// Leaders are placed before any follower, so that followers can fill the gaps that they leave.
func (d *Draft) spread(existing []*metadata.Partition, partitions, replicas int) []nodes {
	var sites []*site
	byNode := map[id.Node]*site{}
	for _, b := range d.edit.Brokers() {
		byNode[b.ID] = &site{
			node: b.ID, index: len(sites), rack: b.Rack, active: b.State == metadata.Active,
			cluster: d.edit.Load(b.ID), follows: map[*site]int{},
		}
		if b.Standing == metadata.Member {
			sites = append(sites, byNode[b.ID])
		}
	}
	for _, p := range existing {
		byNode[p.Replicas[0]].topic.Preferred++
		for _, node := range p.Replicas {
			byNode[node].topic.Replicas++
		}
	}

	leaders := make([]*site, partitions)
	for i := range leaders {
		leaders[i] = slices.MinFunc(sites, betterLeader)
		leaders[i].take(true)
	}
	placement := make([]nodes, partitions)
	for i, leader := range leaders {
		chosen := []*site{leader}
		placement[i] = nodes{leader.node}
		for len(chosen) < replicas {
			follower := slices.MinFunc(sites, betterFollower(chosen, len(sites)))
			follower.take(false)
			follower.follows[leader]++
			chosen, placement[i] = append(chosen, follower), append(placement[i], follower.node)
		}
	}
	return placement
}

func betterLeader(a, b *site) int {
	return cmp.Or(
		trueFirst(a.active, b.active),
		cmp.Compare(a.topic.Preferred, b.topic.Preferred),
		cmp.Compare(a.cluster.Preferred, b.cluster.Preferred),
		cmp.Compare(a.cluster.Replicas, b.cluster.Replicas),
	)
}

// betterFollower orders sites as the next replica of a partition. Its last two rules vary who follows
// whom, so that the work of a broker that fails falls on many others.
func betterFollower(chosen []*site, siteCount int) func(a, b *site) int {
	leader := chosen[0]
	inRack := func(s *site) (n int) {
		for _, other := range chosen {
			if s.rack != "" && other.rack == s.rack {
				n++
			}
		}
		return n
	}
	distance := func(s *site) int { return (s.index - leader.index + siteCount) % siteCount }
	return func(a, b *site) int {
		return cmp.Or(
			trueFirst(!slices.Contains(chosen, a), !slices.Contains(chosen, b)),
			trueFirst(a.active, b.active),
			cmp.Compare(inRack(a), inRack(b)),
			cmp.Compare(a.topic.Replicas, b.topic.Replicas),
			cmp.Compare(a.cluster.Replicas, b.cluster.Replicas),
			cmp.Compare(a.follows[leader], b.follows[leader]),
			cmp.Compare(distance(a), distance(b)),
		)
	}
}
