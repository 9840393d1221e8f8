package client

import (
	"cmp"
	"context"
	"sync"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// coordinatorAnswer is a broker's list of what it coordinates, in some partitions of an internal topic.
type coordinatorAnswer interface {
	GetPartitions() []int32
	GetPartitionCount() int32
}

// askEachCoordinator asks every broker until the answers, oldest first, cover all of an internal topic.
func askEachCoordinator[T coordinatorAnswer](ctx context.Context, c *cluster.Cluster, subjects string, call cluster.Call[T]) (all []T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	covered, total := map[int32]bool{}, int32(-1)
	for failures := 1; ; failures++ {
		answers, err := askEachBroker(ctx, c, call)
		if err != nil && len(answers) == 0 && total < 0 {
			return nil, err
		}
		for _, answer := range answers {
			before := len(covered)
			total = max(total, answer.GetPartitionCount())
			for _, p := range answer.GetPartitions() {
				covered[p] = true
			}
			if len(covered) > before {
				all = append(all, answer)
			}
		}
		if int32(len(covered)) == total {
			return all, nil
		}
		if err := c.Await(ctx, nil, cluster.Brisk.After(failures)); err != nil {
			return nil, errcode.New(errcode.CoordinatorNotAvailable,
				"some %s have no coordinator, so the list would not be whole. Check the brokers: %w", subjects, err)
		}
	}
}

// askEachBroker returns the answers of the brokers that are not fenced, and the error of one that gave none.
func askEachBroker[T any](ctx context.Context, c *cluster.Cluster, call cluster.Call[T]) (answers []T, failure error) {
	metadata, err := c.Metadata(ctx, &sluicev1.MetadataRequest{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, b := range metadata.GetBrokers() {
		if b.GetState() == sluicev1.BrokerState_BROKER_STATE_FENCED {
			continue
		}
		asking.Go(func() {
			answer, err := cluster.At(ctx, c, b.GetAddress(), call)
			mu.Lock()
			defer mu.Unlock()
			if failure = cmp.Or(failure, err); err == nil {
				answers = append(answers, answer)
			}
		})
	}
	asking.Wait()
	return answers, failure
}
