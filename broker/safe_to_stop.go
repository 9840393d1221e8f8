package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// hiddenTopic stands for the name of a topic that the caller may not see. No topic can have it.
const hiddenTopic = "(hidden)"

// StopCheck says what would happen if a broker stopped.
type StopCheck struct {
	State metadata.BrokerState
	// AtRisk is in order of topic name and partition.
	AtRisk []PartitionAtRisk
}

// PartitionAtRisk is a partition that would have fewer in-sync replicas than its minimum.
type PartitionAtRisk struct {
	Topic     *metadata.Topic
	Partition id.Partition
	Remaining []id.Node
	// Unavoidable says that waiting does not help: all its replicas are in sync, and it needs every one.
	Unavoidable bool
}

// SafeToStop finds the partitions that cannot do without a broker, in an image that is no older than the call.
// It fails without an active controller: nothing can be handed over then, and the image may be out of date.
func (b *Broker) SafeToStop(ctx context.Context, node id.Node) (StopCheck, error) {
	if err := b.require(ctx, auth.Describe, auth.Cluster()); err != nil {
		return StopCheck{}, err
	}
	quorum, err := b.link.Quorum(ctx)
	if err != nil {
		return StopCheck{}, errcode.New(errcode.NoController,
			"broker %d reaches no active controller, and without one no broker can hand its partitions over", b.ID())
	}
	ctx, cancel := context.WithTimeout(ctx, b.config.SessionTimeout)
	defer cancel()
	current := id.ImageVersion(quorum.GetImageVersion())
	if !b.awaitImage(ctx, func(image *metadata.Image) bool { return image.Version() >= current }) {
		return StopCheck{}, errcode.New(errcode.RequestTimedOut, "the metadata of broker %d is behind the controller's, so it cannot tell", b.ID())
	}
	view := b.viewOf(ctx)
	check, err := checkStop(view.image, node)
	for i, p := range check.AtRisk {
		// To leave it out would call the stop safe.
		if !view.sees(p.Topic.Name) {
			check.AtRisk[i].Topic = &metadata.Topic{Name: hiddenTopic, Partitions: p.Topic.Partitions}
		}
	}
	return check, err
}

// checkStop counts only partitions that have the broker in their ISR. One that it has yet to catch up with loses
// nothing by the stop, and a broker that is stuck there must be allowed to restart.
func checkStop(image *metadata.Image, node id.Node) (StopCheck, error) {
	stopping := image.Broker(node)
	if stopping == nil {
		return StopCheck{}, errcode.New(errcode.BrokerIDNotRegistered, "there is no broker %d", node)
	}
	leaving := func(n id.Node) bool { return n == node || image.Broker(n).State != metadata.Active }
	check := StopCheck{State: stopping.State}
	for tp, p := range image.Partitions() {
		if !slices.Contains(p.ISR, node) {
			continue
		}
		if remaining := slices.DeleteFunc(slices.Clone(p.ISR), leaving); len(remaining) < p.MinISR {
			unavoidable := len(remaining) == len(p.Replicas)-1
			check.AtRisk = append(check.AtRisk, PartitionAtRisk{image.TopicByID(tp.Topic), tp.Partition, remaining, unavoidable})
		}
	}
	slices.SortStableFunc(check.AtRisk, func(a, b PartitionAtRisk) int { return cmp.Compare(a.Topic.Name, b.Topic.Name) })
	return check, nil
}
