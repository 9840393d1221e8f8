package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// batchedFindCoordinator is the first version that asks for many keys.
const batchedFindCoordinator = 4

func (c *conn) findCoordinator(req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	ctx, cancel := context.WithTimeout(c.ctx, defaultTimeout)
	defer cancel()
	kind := broker.CoordinatorKind(req.CoordinatorType)
	if req.Version < batchedFindCoordinator {
		one := c.coordinatorOf(ctx, kind, req.CoordinatorKey)
		return &kmsg.FindCoordinatorResponse{
			ErrorCode: one.ErrorCode, ErrorMessage: one.ErrorMessage, NodeID: one.NodeID, Host: one.Host, Port: one.Port,
		}
	}
	resp := kmsg.NewPtrFindCoordinatorResponse()
	for key := range distinct(req.CoordinatorKeys, itself) {
		found := c.coordinatorOf(ctx, kind, key)
		resp.Coordinators = append(resp.Coordinators, found)
		if code := errcode.Code(found.ErrorCode); code != errcode.GroupAuthorizationFailed && code != errcode.TransactionalIDAuthorizationFailed {
			cancel() // only the first key that is allowed may wait for the internal topic
		}
	}
	return resp
}

func (c *conn) coordinatorOf(ctx context.Context, kind broker.CoordinatorKind, key string) kmsg.FindCoordinatorResponseCoordinator {
	found, err := c.broker.FindCoordinator(ctx, kind, key)
	if at, ok := endpointOf(found.Broker, c.reach); ok {
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: int32(at.node), Host: at.host, Port: at.port}
	}
	if err == nil {
		err = errcode.New(errcode.CoordinatorNotAvailable, "broker %d has no Kafka listener of the kind that this client came by", found.Broker.ID)
	}
	code, message := outcome(err)
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: int32(id.NoNode), Port: -1, ErrorCode: code, ErrorMessage: message}
}
