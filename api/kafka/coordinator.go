package kafkaapi

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// findCoordinator says that there is none. The request is served all the same, because librdkafka does not
// compress with lz4 for a broker that lacks it.
func (c *conn) findCoordinator(req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	code, message := outcome(errcode.New(errcode.CoordinatorNotAvailable, "this broker has no consumer groups or transactions"))
	resp := &kmsg.FindCoordinatorResponse{ErrorCode: code, ErrorMessage: message, NodeID: int32(id.NoNode), Port: -1}
	for key := range distinct(req.CoordinatorKeys, itself) {
		resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, ErrorCode: code, ErrorMessage: message, NodeID: resp.NodeID, Port: resp.Port,
		})
	}
	return resp
}
