package grpcapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

func partitionOf(topicID []byte, partition int32) id.TopicPartition {
	return id.TopicPartition{Topic: id.FromBytes[id.Topic](topicID), Partition: id.Partition(partition)}
}

func epochOf(optional *int32) record.LeaderEpoch {
	if optional == nil || *optional < 0 {
		return record.NoLeaderEpoch
	}
	return record.LeaderEpoch(*optional)
}

// viewOf returns the metadata as the caller of a call may see it.
func viewOf(ctx context.Context, b *broker.Broker) broker.View { return b.View(auth.CallerOf(ctx)) }

// findTopic says of a name that no topic can have what is wrong with it.
func findTopic(view broker.View, op auth.Operation, name string) (*metadata.Topic, error) {
	topic, err := view.Topic(op, name)
	return topic, explainMissing(name, err)
}

func explainMissing(name string, err error) error {
	if errors.Is(err, errcode.UnknownTopicOrPartition) {
		return cmp.Or(metadata.CheckTopicName(name), err)
	}
	return err
}

func findPartition(topic *metadata.Topic, partition id.Partition) (*metadata.Partition, error) {
	if partition < 0 || int(partition) >= len(topic.Partitions) {
		return nil, errcode.New(errcode.UnknownTopicOrPartition,
			"topic %q has partitions 0 to %d, and no partition %d", topic.Name, len(topic.Partitions)-1, partition)
	}
	return topic.Partitions[partition], nil
}

// partitionError returns err, which is about tp, with a hint if it means that the leader is elsewhere.
func partitionError(view broker.View, reach metadata.Reach, tp id.TopicPartition, err error) *sluicev1.Error {
	e := wire.NewError(err)
	if code := errcode.Of(err); code != errcode.NotLeaderOrFollower && code != errcode.FencedLeaderEpoch && code != errcode.LeaderEpochEnded {
		return e
	}
	if leader, epoch := view.Leader(tp); leader != nil && reach.GRPCAddress(leader) != "" {
		e.Leader = &sluicev1.LeaderHint{Broker: int32(leader.ID), LeaderEpoch: int32(epoch), Address: reach.GRPCAddress(leader)}
	}
	return e
}

// convert turns node ids into the API's numbers, or back.
func convert[To, From ~int32](from []From) []To {
	to := make([]To, len(from))
	for i, n := range from {
		to[i] = To(n)
	}
	return to
}
