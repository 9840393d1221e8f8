package kafkaapi

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/internal/id"
)

// clientNamesMember is the first version of ConsumerGroupHeartbeat in which the client must choose its member id.
const clientNamesMember = 1

func (c *conn) consumerGroupHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	poll := group.Poll{
		Identity: identity(req.Group, req.MemberID, req.InstanceID), Epoch: group.Epoch(req.MemberEpoch),
		ClientID: c.caller.ClientID, ClientHost: c.clientHost(),
		Topics: req.SubscribedTopicNames, Pattern: req.SubscribedTopicRegex, Assignor: req.ServerAssignor, Rack: req.RackID,
	}
	if poll.Member == "" && poll.Epoch == group.JoinEpoch && req.Version < clientNamesMember {
		poll.Member = broker.NewMemberID()
	}
	if req.RebalanceTimeoutMillis != -1 {
		poll.Rebalance = new(millis(req.RebalanceTimeoutMillis))
	}
	if req.Topics != nil {
		poll.Owned = []id.TopicPartition{}
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			poll.Owned = append(poll.Owned, id.TopicPartition{Topic: t.TopicID, Partition: id.Partition(p)})
		}
	}
	polled, err := c.broker.Groups().Poll(c.ctx, poll)
	if err != nil {
		code, message := outcome(err)
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: code, ErrorMessage: message}
	}
	resp := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: &poll.Member, MemberEpoch: int32(polled.Epoch), HeartbeatIntervalMillis: int32(polled.Interval.Milliseconds()),
	}
	if polled.Assigned {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range polled.Partitions {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.ID, Partitions: t.Partitions})
		}
	}
	return resp
}
