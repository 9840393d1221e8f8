package client

import (
	"context"
	"errors"
	"slices"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// The internal topics, which a cluster creates when a coordinator is first looked for.
const offsetsTopic, transactionsTopic = "__consumer_offsets", "__transaction_state"

// lookAt makes a read-only call at a coordinator. If the coordinators' topic does not exist, it leaves it so, and
// returns the error absent, which may be nil.
func lookAt[T any](ctx context.Context, c *cluster.Cluster, topic string, at *cluster.Coordinator, absent error, call cluster.Call[T]) (none T, _ error) {
	exists, err := anyBrokerHas(ctx, c, topic)
	if err != nil {
		return none, err
	}
	if !exists {
		// Any broker checks the caller's right and the name before it says that it is not the coordinator.
		switch answer, err := cluster.Ask(ctx, c, call); {
		case errors.Is(err, errcode.NotCoordinator):
			return none, absent
		case !errors.Is(err, errcode.CoordinatorLoadInProgress): // which means that the topic has just been created
			return answer, err
		}
	}
	return cluster.AtCoordinator(ctx, at, call)
}

// anyBrokerHas does not take one broker's word that a topic is missing, since that one may be behind.
func anyBrokerHas(ctx context.Context, c *cluster.Cluster, topic string) (bool, error) {
	if c.View().Topics[topic] != nil {
		return true, nil
	}
	has := func(ctx context.Context, conn *cluster.Conn) (bool, error) {
		answer, err := conn.Log.Metadata(ctx, &sluicev1.MetadataRequest{Topics: []string{topic}})
		return slices.ContainsFunc(answer.GetTopics(), func(t *sluicev1.Topic) bool { return t.GetError() == nil }), err
	}
	if found, err := cluster.Ask(ctx, c, has); found || err != nil {
		return found, err
	}
	answers, _ := askEachBroker(ctx, c, has) // one has answered, and a silent one must not fail the call
	return slices.Contains(answers, true), ctx.Err()
}
