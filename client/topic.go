package client

import (
	"context"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// Topic is a topic, and where its partitions are.
type Topic struct {
	Name string
	ID   TopicID
	// MaxMessageBytes is the size of the largest batch that it takes.
	MaxMessageBytes int
	Lanes           priority.Lanes
	// Partitions is in order from 0, and has every lane of every slot.
	Partitions []PartitionInfo
}

// PartitionInfo says which brokers hold a partition.
type PartitionInfo struct {
	Partition Partition
	// Leader is [NoBroker] if there is none.
	Leader      BrokerID
	LeaderEpoch record.LeaderEpoch
	// Replicas has the preferred leader first. ISR is those that are in sync. Eligible is those outside the
	// ISR that have every committed record, and may lead if the ISR is empty.
	Replicas, ISR, Eligible []BrokerID
	// MinISR is the min.insync.replicas in force.
	MinISR int
	// Move is nil unless it is being moved. Replicas then has the brokers of both sides.
	Move *Move
}

// ReplicaCount is how many copies the partition is meant to have, which leaves out those that a move is adding.
func (p PartitionInfo) ReplicaCount() int {
	if p.Move != nil {
		return len(p.Move.From)
	}
	return len(p.Replicas)
}

// UnderReplicated reports whether fewer than [PartitionInfo.ReplicaCount] replicas are in sync.
func (p PartitionInfo) UnderReplicated() bool { return len(p.ISR) < p.ReplicaCount() }

// TopicOption changes how [Client.Topic] finds a topic.
type TopicOption interface{ applyToLookUp(*lookUp) }

type lookUp struct{ fresh, create bool }

type topicOption func(*lookUp)

func (o topicOption) applyToLookUp(l *lookUp) { o(l) }

// Fresh asks a broker even about a topic that the client knows. That costs a round trip, and shows a change
// that another client made within the last moment.
func Fresh() TopicOption { return topicOption(func(l *lookUp) { l.fresh = true }) }

// CreateIfMissing creates the topic with the default settings, on a cluster that has auto.create.topics.enable.
func CreateIfMissing() TopicOption { return topicOption(func(l *lookUp) { l.create = true }) }

// Topic returns what the client knows of a topic. It asks a broker only the first time, and from then on the
// client keeps that knowledge current.
func (c *Client) Topic(ctx context.Context, name string, options ...TopicOption) (Topic, error) {
	var l lookUp
	for _, o := range options {
		o.applyToLookUp(&l)
	}
	find := c.cluster.Topic
	if l.fresh {
		find = c.cluster.LookUp
	}
	t, err := find(ctx, name, l.create)
	if err != nil {
		return Topic{}, err
	}
	topic := topicOf(t.Described)
	for i, leader := range t.Leaders[:len(topic.Partitions)] { // which may be ahead of the description
		topic.Partitions[i].Leader, topic.Partitions[i].LeaderEpoch = BrokerID(leader.Node), leader.Epoch
	}
	return topic, nil
}

func topicOf(t *sluicev1.Topic) Topic {
	topic := Topic{
		Name: t.GetName(), ID: id.FromBytes[TopicID](t.GetId()), MaxMessageBytes: int(t.GetMaxMessageBytes()),
		Lanes: cluster.LanesOf(t), Partitions: make([]PartitionInfo, len(t.GetPartitions())),
	}
	for i, p := range t.GetPartitions() {
		topic.Partitions[i] = partitionInfoOf(p)
	}
	return topic
}

func partitionInfoOf(p *sluicev1.Partition) PartitionInfo {
	info := PartitionInfo{
		Partition: Partition(p.GetPartition()), Leader: BrokerID(p.GetLeader()), LeaderEpoch: record.LeaderEpoch(p.GetLeaderEpoch()),
		Replicas: convert[BrokerID](p.GetReplicas()), ISR: convert[BrokerID](p.GetIsr()), Eligible: convert[BrokerID](p.GetEligible()),
		MinISR: int(p.GetMinIsr()),
	}
	if p.GetMove() != nil {
		info.Move = new(moveOf(p.GetMove()))
	}
	return info
}

func convert[To, From ~int32](from []From) []To {
	to := make([]To, len(from))
	for i, n := range from {
		to[i] = To(n)
	}
	return to
}
