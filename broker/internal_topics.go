package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

const (
	// gatherTime is how long a broker that has just started expects more brokers to turn up.
	gatherTime = 5 * time.Second
	// creationWait bounds a caller's wait for an internal topic.
	creationWait = 10 * time.Second
)

// InternalTopic is the shape that an internal topic gets when it is first needed.
type InternalTopic struct {
	// With Replicas 0, it gets three replicas, or one on each broker if there are fewer.
	Partitions, Replicas int32
}

// internalTopic returns one of Sluice's own topics, and first creates it if need be. That is the broker's own work,
// for which the caller needs no right.
func (b *Broker) internalTopic(ctx context.Context, name string, shape InternalTopic) (*metadata.Topic, error) {
	if topic := b.image().Topic(name); topic != nil {
		return topic, nil
	}
	ctx, cancel := context.WithTimeout(ctx, creationWait)
	defer cancel()
	if shape.Replicas == 0 {
		shape.Replicas = b.awaitBrokers(ctx)
	}
	err := ctx.Err()
	if err == nil {
		_, err = b.createTopic(ctx, NewTopic{Name: name, Partitions: shape.Partitions, Replicas: shape.Replicas, Settings: metadata.InternalSettings()})
	}
	if errors.Is(err, errcode.TopicAlreadyExists) {
		b.awaitImage(ctx, func(image *metadata.Image) bool { return image.Topic(name) != nil })
	}
	if topic := b.image().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, errcode.New(errcode.CoordinatorNotAvailable, "the internal topic %s could not be created yet: %s", name, errcode.Message(err))
}

// awaitBrokers returns how many replicas the cluster can hold, up to the usual number. Brokers that only gossip
// knows count too, so that the creation fails until they have registered.
func (b *Broker) awaitBrokers(ctx context.Context) int32 {
	ctx, cancel := context.WithDeadline(ctx, b.readyAt.Add(gatherTime))
	defer cancel()
	b.awaitImage(ctx, func(image *metadata.Image) bool { return len(image.Members()) >= usualReplicas })
	image := b.image()
	brokers := len(image.Members())
	for _, m := range b.config.Gossip.Members() {
		if m.Role == id.RoleBroker && m.Alive && image.Broker(m.Node) == nil {
			brokers++
		}
	}
	return int32(min(brokers, usualReplicas))
}

// internalPartitions returns how many partitions an internal topic has, or would be created with.
func (b *Broker) internalPartitions(topic id.Topic, name string) int32 {
	if t := b.link.Image().TopicByID(topic); t != nil {
		return int32(len(t.Partitions))
	} else if name == metadata.OffsetsTopic {
		return b.config.OffsetsTopic.Partitions
	}
	return b.config.TransactionsTopic.Partitions
}

// refuseInternal is the rule that keeps clients from changing Sluice's own topics, whatever their rights.
func refuseInternal(topic, action string) error {
	if !metadata.IsInternal(topic) {
		return nil
	}
	return errcode.New(errcode.InvalidTopic, "%s is one of Sluice's internal topics, and clients cannot %s it", topic, action)
}

// refuseInternalSettings lets an internal topic be tuned, but not so that retention deletes the state in it.
func refuseInternalSettings(topic string, change SettingsChange) error {
	if change.Replace || slices.ContainsFunc(change.Edits, func(e SettingEdit) bool { return e.Key == "cleanup.policy" }) {
		return refuseInternal(topic, "change cleanup.policy, or replace all settings, of")
	}
	return nil
}
