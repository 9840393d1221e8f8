package grpcapi

import (
	"context"
	"slices"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

type reassignmentService struct {
	sluicev1.UnimplementedReassignmentServiceServer
	broker *broker.Broker
}

func (s *reassignmentService) Reassign(ctx context.Context, request *sluicev1.ReassignRequest) (*sluicev1.ReassignResponse, error) {
	named := make([]broker.NamedReassignment, len(request.GetReassignments()))
	for i, r := range request.GetReassignments() {
		// The list is never nil, so one that was left out is refused and cancels nothing.
		named[i] = broker.NamedReassignment{Topic: r.GetTopic(), Partition: id.Partition(r.GetPartition()), Replicas: convert[id.Node](r.GetReplicas())}
	}
	results, err := s.reassign(ctx, named, request.GetDryRun())
	return &sluicev1.ReassignResponse{Results: results, Version: uint64(s.broker.Version())}, err
}

func (s *reassignmentService) CancelReassignments(
	ctx context.Context, request *sluicev1.CancelReassignmentsRequest,
) (*sluicev1.CancelReassignmentsResponse, error) {
	named := make([]broker.NamedReassignment, len(request.GetPartitions()))
	for i, p := range request.GetPartitions() {
		named[i] = broker.NamedReassignment{Topic: p.GetTopic(), Partition: id.Partition(p.GetPartition())}
	}
	results, err := s.reassign(ctx, named, request.GetDryRun())
	return &sluicev1.CancelReassignmentsResponse{Results: results, Version: uint64(s.broker.Version())}, err
}

func (s *reassignmentService) reassign(ctx context.Context, named []broker.NamedReassignment, dryRun bool) ([]*sluicev1.MoveResult, error) {
	outcomes, err := s.broker.ReassignByName(ctx, named, dryRun)
	results := make([]*sluicev1.MoveResult, len(outcomes))
	for i, outcome := range outcomes {
		move := &metadata.Move{To: named[i].Replicas}
		if p := outcome.Before; p != nil {
			if move.From = p.Origin(); move.To == nil {
				move.To = p.Target()
			}
		}
		results[i] = &sluicev1.MoveResult{Move: moveMessage(named[i].Topic, named[i].Partition, move), Error: wire.NewError(outcome.Err)}
	}
	return results, err
}

func (s *reassignmentService) ListReassignments(
	ctx context.Context, request *sluicev1.ListReassignmentsRequest,
) (*sluicev1.ListReassignmentsResponse, error) {
	view, err := s.broker.ClusterView(ctx)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.ListReassignmentsResponse{Version: uint64(view.Version())}
	for _, topic := range topicsByName(view) {
		for i, p := range topic.Partitions {
			if p.Move != nil && (!request.GetLedOnly() || p.Leader == s.broker.ID()) {
				response.Moves = append(response.Moves, s.moveStatus(ctx, view, topic, id.Partition(i)))
			}
		}
	}
	return response, nil
}

func (s *reassignmentService) moveStatus(ctx context.Context, view broker.View, topic *metadata.Topic, number id.Partition) *sluicev1.MoveStatus {
	p := topic.Partitions[number]
	var copies []broker.CopyProgress
	if p.Leader == s.broker.ID() {
		copies, _ = s.broker.MoveProgress(ctx, id.TopicPartition{Topic: topic.ID, Partition: number}) // it has just ceased to lead
	}
	status := &sluicev1.MoveStatus{Move: moveMessage(topic.Name, number, p.Move), Leader: int32(p.Leader)}
	for _, node := range p.Move.To {
		target := &sluicev1.MoveTarget{Broker: int32(node), InSync: slices.Contains(p.ISR, node)}
		if b := view.Broker(node); b != nil {
			target.State = brokerStates[b.State]
		}
		switch i := slices.IndexFunc(copies, func(c broker.CopyProgress) bool { return c.Node == node }); {
		case target.GetInSync():
		case i < 0:
			target.RecordsLeft, target.BytesLeft = -1, -1
		default:
			target.RecordsLeft, target.BytesLeft = copies[i].Records, copies[i].Bytes
		}
		status.Targets = append(status.Targets, target)
	}
	return status
}

func moveMessage(topic string, partition id.Partition, move *metadata.Move) *sluicev1.Move {
	if move == nil {
		return nil
	}
	return &sluicev1.Move{Topic: topic, Partition: int32(partition), FromReplicas: convert[int32](move.From), ToReplicas: convert[int32](move.To)}
}
