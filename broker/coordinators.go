package broker

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// CoordinatorKind says what a coordinator is wanted for.
type CoordinatorKind int8

// The values are Kafka's.
const (
	GroupCoordinator       CoordinatorKind = 0
	TransactionCoordinator CoordinatorKind = 1
)

// Coordinator is the leader of the partition of an internal topic that holds a key.
type Coordinator struct {
	Broker    *metadata.Broker
	Topic     *metadata.Topic
	Partition id.Partition
	Epoch     record.LeaderEpoch
}

// FindCoordinator returns the coordinator of a group or a transactional id. The first call for a kind creates
// its internal topic.
func (b *Broker) FindCoordinator(ctx context.Context, kind CoordinatorKind, key string) (Coordinator, error) {
	var topic *metadata.Topic
	var err error
	switch kind {
	case GroupCoordinator:
		if err = b.require(ctx, auth.Describe, auth.Group(key)); err == nil {
			topic, err = b.internalTopic(ctx, metadata.OffsetsTopic, b.config.OffsetsTopic)
		}
	case TransactionCoordinator:
		if err = b.require(ctx, auth.Describe, auth.TransactionalID(key)); err == nil {
			topic, err = b.internalTopic(ctx, metadata.TransactionsTopic, b.config.TransactionsTopic)
		}
	default:
		err = errcode.New(errcode.InvalidRequest, "there are coordinators of groups (0) and transactions (1), and none of kind %d", kind)
	}
	if err != nil {
		return Coordinator{}, err
	}
	number := coordinator.PartitionOf(topic, key)
	partition := topic.Partitions[number]
	leader := b.image().Broker(partition.Leader)
	if leader == nil {
		return Coordinator{}, errcode.New(errcode.CoordinatorNotAvailable,
			"%s/%d has no leader; its replicas are on brokers %v", topic.Name, number, partition.Replicas)
	}
	return Coordinator{leader, topic, number, partition.LeaderEpoch}, nil
}

// newRuntime returns the runtime of an internal topic. [Broker.drive] must run it.
func newRuntime[M coordinator.Machine](b *Broker, topic string, machine func() M) *coordinator.Runtime[M] {
	return coordinator.NewRuntime(coordinator.Config[M]{
		Topic: topic, Replicas: coordinator.Over(b.replicas), New: machine, Spawn: b.tasks.spawn, Logger: b.config.Logger,
	})
}

// ticked is a coordinator runtime, whatever its machine.
type ticked interface {
	Tick(now time.Time) (due time.Time)
	Wake() <-chan struct{}
}

// drive ticks a runtime until ctx ends. It sleeps while no machine has a deadline.
func (b *Broker) drive(ctx context.Context, runtime ticked) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		changed := b.ImageChanged()
		if due := runtime.Tick(time.Now()); due.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(due))
		}
		select {
		case <-timer.C:
		case <-changed:
		case <-runtime.Wake():
		case <-ctx.Done():
			return
		}
	}
}

// submit is the Do or the View of a runtime.
type submit[M coordinator.Machine] func(time.Time, id.Partition, coordinator.Operation[M], func(error))

// ask runs an operation on a shard, and waits until its answer is committed. If ctx ends first, it may still run.
func ask[M coordinator.Machine, T any](
	ctx context.Context, do submit[M], p id.Partition, op func(M, *coordinator.Step) (T, error),
) (T, error) {
	var result, none T
	done := make(chan error, 1)
	do(time.Now(), p, func(machine M, step *coordinator.Step) (err error) {
		result, err = op(machine, step)
		return err
	}, func(err error) { done <- err })
	if err := await(ctx, done); err != nil {
		return none, err
	}
	return result, nil
}

// await prefers an answer that is already there to the end of ctx.
func await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	default:
		return errcode.New(errcode.CoordinatorNotAvailable, "the request ended before the coordinator had answered: %v", context.Cause(ctx))
	}
}
