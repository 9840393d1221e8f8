package broker

import (
	"context"
	"fmt"

	"github.com/sluicemq/sluice/auth"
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

func (n NamedReassignment) action() string {
	if n.Replicas == nil {
		return fmt.Sprintf("cancel the move of partition %d", n.Partition)
	}
	return fmt.Sprintf("move partition %d to brokers %.200s", n.Partition, fmt.Sprint(n.Replicas))
}

// Reassigned is what came of a [NamedReassignment].
type Reassigned struct {
	// Before is the partition as this broker knew it beforehand, or nil if it knew none.
	Before *metadata.Partition
	Err    error
}

// ReassignByName starts, redirects or cancels up to [metadata.MaxMovesInRequest] moves in one decision. It does not
// wait for them to end.
func (b *Broker) ReassignByName(ctx context.Context, named []NamedReassignment, validateOnly bool) ([]Reassigned, error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return nil, err
	}
	if err := metadata.CheckMoveCount(len(named)); err != nil {
		return nil, err
	}
	image, results := b.image(), make([]Reassigned, len(named))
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
	errs, err := b.reassign(ctx, moves, validateOnly)
	if err != nil {
		b.audit(ctx, fmt.Sprintf("reassign %d partitions", len(moves)), auth.Cluster(), validateOnly, &err)
		return nil, err
	}
	for i, err := range errs {
		results[places[i]].Err = err
		n := named[places[i]]
		b.audit(ctx, n.action(), auth.Topic(n.Topic), validateOnly, &err)
	}
	return results, nil
}
