package grpcapi

import (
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

func findTopic(image *metadata.Image, name string) (*metadata.Topic, error) {
	if topic := image.Topic(name); topic != nil {
		return topic, nil
	}
	if err := metadata.CheckTopicName(name); err != nil {
		return nil, err
	}
	return nil, errcode.New(errcode.UnknownTopicOrPartition, "there is no topic %q", name)
}

func findTopicByID(image *metadata.Image, topicID id.Topic) (*metadata.Topic, error) {
	if topic := image.TopicByID(topicID); topic != nil {
		return topic, nil
	}
	return nil, errcode.New(errcode.UnknownTopicID, "there is no topic with id %s", topicID)
}

func findPartition(topic *metadata.Topic, partition id.Partition) (*metadata.Partition, error) {
	if partition < 0 || int(partition) >= len(topic.Partitions) {
		return nil, errcode.New(errcode.UnknownTopicOrPartition,
			"topic %q has partitions 0 to %d, and no partition %d", topic.Name, len(topic.Partitions)-1, partition)
	}
	return topic.Partitions[partition], nil
}

// partitionError returns err, which is about tp, with a hint if it means that the leader is elsewhere.
func partitionError(image *metadata.Image, reach metadata.Reach, tp id.TopicPartition, err error) *sluicev1.Error {
	e := wire.NewError(err)
	if code := errcode.Of(err); code != errcode.NotLeaderOrFollower && code != errcode.FencedLeaderEpoch && code != errcode.LeaderEpochEnded {
		return e
	}
	if _, p := image.Partition(tp); p != nil {
		if leader := image.Broker(p.Leader); leader != nil && reach.GRPCAddress(leader) != "" {
			e.Leader = &sluicev1.LeaderHint{Broker: int32(leader.ID), LeaderEpoch: int32(p.LeaderEpoch), Address: reach.GRPCAddress(leader)}
		}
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
