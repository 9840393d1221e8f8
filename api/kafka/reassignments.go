package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
)

func (c *conn) alterPartitionReassignments(req *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	var named []broker.NamedReassignment
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			move := broker.NamedReassignment{Topic: t.Topic, Partition: id.Partition(p.Partition)}
			if p.Replicas != nil { // null cancels
				move.Replicas = convert[id.Node](p.Replicas)
			}
			named = append(named, move)
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	results, err := c.broker.ReassignByName(ctx, named, false)
	if resp.ErrorCode, resp.ErrorMessage = outcome(err); err != nil {
		return resp
	}
	for _, t := range req.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			out := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			out.ErrorCode, out.ErrorMessage = outcome(byName(results[i].Err))
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics, results = append(resp.Topics, topic), results[len(t.Partitions):]
	}
	return resp
}

// listPartitionReassignments leaves out a partition that does not exist, like one that is not moving.
func (c *conn) listPartitionReassignments(req *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	asked := make(map[namedPartition]bool)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[namedPartition{t.Topic, p}] = true
		}
	}
	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	view, err := c.broker.ClusterView(c.ctx)
	if resp.ErrorCode, resp.ErrorMessage = outcome(err); err != nil {
		return resp
	}
	for t := range view.Topics() {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for i, p := range t.Partitions {
			if p.Move != nil && (req.Topics == nil || asked[namedPartition{t.Name, int32(i)}]) {
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: convert[int32](p.Replicas),
					AddingReplicas: convert[int32](p.Move.Adding()), RemovingReplicas: convert[int32](p.Move.Removing()),
				})
			}
		}
		if len(topic.Partitions) > 0 {
			resp.Topics = append(resp.Topics, topic)
		}
	}
	return resp
}
