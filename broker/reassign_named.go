package broker

import (
	"context"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// NamedReassignment is a [Reassignment] as clients give it, by the topic's name.
type NamedReassignment struct {
	Topic     string
	Partition id.Partition
	Replicas  []id.Node
}

// Reassigned is what came of a [NamedReassignment].
type Reassigned struct {
	// Before is the partition as this broker knew it beforehand, or nil if it knew none.
	Before *metadata.Partition
	Err    error
}

// ReassignByName is [Broker.Reassign] for partitions that may not exist.
func (b *Broker) ReassignByName(ctx context.Context, named []NamedReassignment, validateOnly bool) ([]Reassigned, error) {
	if err := metadata.CheckMoveCount(len(named)); err != nil {
		return nil, err
	}
	image, results := b.Image(), make([]Reassigned, len(named))
	var moves []Reassignment
	var places []int // of the moves in named
	for i, n := range named {
		topic := image.Topic(n.Topic)
		if topic == nil {
			results[i].Err = errcode.New(errcode.UnknownTopicOrPartition, "there is no topic %.249q", n.Topic)
			continue
		}
		tp := id.TopicPartition{Topic: topic.ID, Partition: n.Partition}
		_, results[i].Before = image.Partition(tp)
		moves, places = append(moves, Reassignment{tp, n.Replicas}), append(places, i)
	}
	errs, err := b.Reassign(ctx, moves, validateOnly)
	if err != nil {
		return nil, err
	}
	for i, err := range errs {
		results[places[i]].Err = err
	}
	return results, nil
}
