package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Coordinator follows the broker that coordinates one group or transactional id. That is the leader of a
// partition of an internal topic, so once the partition is known, the view tells of every move.
type Coordinator struct {
	cluster *Cluster
	request *sluicev1.FindCoordinatorRequest
	seat    atomic.Pointer[seat]
}

type seat struct {
	topic     *Topic
	partition int32
}

// Coordinator returns the coordinator of a key. It is looked for when it is first used.
func (c *Cluster) Coordinator(kind sluicev1.CoordinatorKind, key string) *Coordinator {
	return &Coordinator{cluster: c, request: &sluicev1.FindCoordinatorRequest{Kind: kind, Key: key}}
}

// Find learns which partition has the key, unless that is known. It waits for a coordinator that is not
// available, and fails at once if no broker can be reached.
func (co *Coordinator) Find(ctx context.Context) error {
	for failures := 1; ; failures++ {
		if s := co.seat.Load(); s != nil && co.cluster.View().Current(s.topic) != nil {
			return nil
		}
		err := co.find(ctx)
		if err == nil || errors.Is(err, ErrUnreachable) || !errcode.Of(err).Retriable() {
			return err
		}
		if why := co.cluster.Await(ctx, nil, Brisk.After(failures)); why != nil {
			return interrupted(err, why)
		}
	}
}

func (co *Coordinator) find(ctx context.Context) error {
	answer, err := Ask(ctx, co.cluster, func(ctx context.Context, conn *Conn) (*sluicev1.FindCoordinatorResponse, error) {
		return conn.Group.FindCoordinator(ctx, co.request)
	})
	if err != nil {
		return err
	}
	t, err := co.cluster.TopicWith(ctx, answer.GetTopic(), answer.GetPartition())
	if err != nil {
		return err
	}
	co.cluster.Follow(Hint{t, answer.GetPartition(), &sluicev1.LeaderHint{
		Broker: answer.GetBroker(), LeaderEpoch: answer.GetLeaderEpoch(), Address: answer.GetAddress(),
	}})
	co.seat.Store(&seat{t, answer.GetPartition()})
	return nil
}

// Follow is [Cluster.AtLeader] for the coordinator.
func (co *Coordinator) Follow(ctx context.Context, try func(ctx context.Context, address string) error) error {
	if err := co.Find(ctx); err != nil {
		return err
	}
	s := co.seat.Load()
	return co.cluster.AtLeader(ctx, s.topic, s.partition, try)
}

// AtCoordinator repeats a call at the coordinator until it succeeds, its error is not retriable, or ctx ends.
func AtCoordinator[T any](ctx context.Context, co *Coordinator, call Call[T]) (answer T, err error) {
	err = co.Follow(ctx, func(ctx context.Context, address string) (err error) {
		answer, err = At(ctx, co.cluster, address, call)
		return err
	})
	return answer, err
}
