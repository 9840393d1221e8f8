package cluster

import (
	"context"
	"sync"
	"time"

	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// pollTimeout is how long a silent broker can hold up [Poll].
const pollTimeout = 10 * time.Second

// Answer is what the broker at an address has said to [Poll].
type Answer[T any] struct {
	Address string
	Value   T
	Err     error
}

// Poll makes a call at every broker that is known, fenced or not.
// It fails only if none answers.
func Poll[T any](ctx context.Context, c *Cluster, call Call[T]) ([]Answer[T], error) {
	if _, _, err := c.metadata(ctx, &sluicev1.MetadataRequest{}); err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	addresses := c.candidates()
	answers, failures := make([]Answer[T], len(addresses)), make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() {
			value, err := At(bounded, c, address, call)
			answers[i], failures[i] = Answer[T]{address, value, err}, err
		})
	}
	calls.Wait()
	for _, err := range failures {
		if err == nil {
			return answers, nil
		}
	}
	return nil, unreachable(addresses, failures, ctx.Err())
}
