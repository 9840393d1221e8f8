package grpcapi

import (
	"context"

	"google.golang.org/grpc/peer"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/metadata"
)

// reachOf says which addresses the caller of a call can dial. Every address in an answer goes through it.
func reachOf(ctx context.Context, b *broker.Broker) metadata.Reach {
	if caller, ok := peer.FromContext(ctx); ok {
		return b.ReachOf(caller.LocalAddr)
	}
	return metadata.Internal
}
