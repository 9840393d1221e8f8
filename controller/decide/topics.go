package decide

import (
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// CreateTopic makes a topic. A repeat of a request that succeeded succeeds again, and changes nothing.
func (d *Draft) CreateTopic(request *clusterv1.CreateTopic) error {
	topic, name := id.FromBytes[id.Topic](request.GetTopicId()), request.GetName()
	if err := metadata.CheckTopicName(name); err != nil {
		return err
	}
	switch existing := d.edit.Topic(name); {
	case existing != nil && existing.ID == topic:
		return nil
	case existing != nil:
		return errcode.New(errcode.TopicAlreadyExists, "topic %q already exists", name)
	case topic.IsZero() || d.edit.TopicByID(topic) != nil || d.edit.Deleted(topic):
		return errcode.New(errcode.InvalidRequest, "topic %q needs an id that has never been used, and %s is not one", name, topic)
	}
	if err := d.checkNotAwaited(name); err != nil && metadata.IsInternal(name) {
		return err
	}

	partitions, replicas, given := int(request.GetPartitions()), int(request.GetReplicas()), request.GetPlacement()
	if len(given) > 0 {
		partitions, replicas = len(given), len(given[0].GetNodes())
	}
	if partitions < 1 {
		return errcode.New(errcode.InvalidPartitions, "a topic needs at least 1 partition, not %d", partitions)
	}
	lanes, err := metadata.LanesOf(request.GetSettings())
	if err != nil {
		return err
	}
	placement, err := d.place(nil, lanes, partitions, replicas, given)
	if err != nil {
		return err
	}
	if err := checkSettings(request.GetSettings(), replicas); err != nil {
		return err
	}
	d.edit.PutTopic(topic, name, request.GetSettings())
	d.addPartitions(topic, placement)
	d.notef("created topic %s (partitions: %d, replicas: %d)", name, partitions, replicas)
	return nil
}

// GrowTopic adds partitions to a topic.
func (d *Draft) GrowTopic(request *clusterv1.GrowTopic) error {
	t, err := d.topic(id.FromBytes[id.Topic](request.GetTopicId()))
	if err != nil {
		return err
	}
	if err := d.checkNotAwaited(t.Name); err != nil {
		return err
	}
	had, total, given := len(t.Partitions), int(request.GetPartitions()), request.GetPlacement()
	if width := t.Config.Lanes.Width(); total <= had && width > 1 {
		return errcode.New(errcode.InvalidPartitions, "topic %q has %d slots of %d lanes, which are %d partitions, and can only grow", t.Name, had/width, width, had)
	}
	if total <= had {
		return errcode.New(errcode.InvalidPartitions, "topic %q has %d partitions and can only grow, so it cannot be set to %d", t.Name, had, total)
	}
	if len(given) > 0 && len(given) != total-had {
		return errcode.New(errcode.InvalidReplicaAssignment, "%d partitions are added, but the placement lists %d", total-had, len(given))
	}
	placement, err := d.place(t.Partitions, t.Config.Lanes, total-had, len(t.Partitions[0].Target()), given)
	if err != nil {
		return err
	}
	d.addPartitions(t.ID, placement)
	d.notef("grew topic %s from %d to %d partitions", t.Name, had, total)
	return nil
}

// addPartitions starts partitions with their active replicas in sync. The others join as any follower does.
func (d *Draft) addPartitions(topic id.Topic, placement []nodes) {
	t := d.edit.TopicByID(topic)
	first := len(t.Partitions)
	for i, replicas := range placement {
		isr := replicas.where(d.active)
		d.edit.PutPartition(id.TopicPartition{Topic: topic, Partition: id.Partition(first + i)},
			metadata.Partition{Replicas: replicas, ISR: isr, Leader: isr[0], LeaderEpoch: d.edit.EpochFloor(), MinISR: t.Config.MinISR(len(replicas))})
	}
}

// DeleteTopic removes a topic, and leaves a tombstone for the brokers that hold its data. It succeeds
// again for as long as the tombstone lasts.
func (d *Draft) DeleteTopic(topic id.Topic) error {
	if d.edit.Deleted(topic) {
		return nil
	}
	t, err := d.topic(topic)
	if err != nil {
		return err
	}
	var holders []id.Node
	for _, p := range t.Partitions {
		holders = append(holders, p.Replicas...)
		for _, departure := range p.Departed {
			holders = append(holders, departure.Node)
		}
	}
	slices.Sort(holders)
	d.edit.PutTombstone(metadata.Tombstone{Topic: topic, After: d.base.Version(), Holders: slices.Compact(holders)})
	d.notef("deleted topic %s", t.Name)
	return nil
}

// DropTombstones forgets the deletions that all holders have acted on. applied gives the version of the last
// image that a broker has acted on in full.
func (d *Draft) DropTombstones(applied func(id.Node) id.ImageVersion) {
	for stone := range d.base.Tombstones() {
		if !slices.ContainsFunc(stone.Holders, func(n id.Node) bool { return applied(n) <= stone.After }) {
			d.edit.PutTombstone(metadata.Tombstone{Topic: stone.Topic})
		}
	}
}

func (d *Draft) topic(topic id.Topic) (*metadata.Topic, error) {
	if t := d.edit.TopicByID(topic); t != nil {
		return t, nil
	}
	return nil, errcode.New(errcode.UnknownTopicID, "no topic has the id %s; it may have been deleted", topic)
}
