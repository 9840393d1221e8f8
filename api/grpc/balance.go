package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

type balanceService struct {
	sluicev1.UnimplementedBalanceServiceServer
	broker *broker.Broker
}

func (s *balanceService) Rebalance(ctx context.Context, request *sluicev1.RebalanceRequest) (*sluicev1.RebalanceResponse, error) {
	plan, err := s.broker.Rebalance(ctx, broker.RebalanceOptions{LeadersOnly: request.GetLeadersOnly()}, request.GetDryRun())
	if err != nil {
		return nil, err
	}
	return &sluicev1.RebalanceResponse{Plan: s.planMessage(ctx, plan), Version: s.version()}, nil
}

func (s *balanceService) RestoreLeaders(ctx context.Context, request *sluicev1.RestoreLeadersRequest) (*sluicev1.RestoreLeadersResponse, error) {
	done, err := s.broker.RestoreLeaders(ctx, request.GetDryRun())
	if err != nil {
		return nil, err
	}
	return &sluicev1.RestoreLeadersResponse{
		Elected: int32(done.Elected), NotInSync: int32(done.NotInSync), Remaining: int32(done.Remaining), Version: s.version(),
	}, nil
}

func (s *balanceService) DecommissionBroker(ctx context.Context, request *sluicev1.DecommissionBrokerRequest) (*sluicev1.DecommissionBrokerResponse, error) {
	plan, err := s.broker.Decommission(ctx, id.Node(request.GetBroker()), request.GetDryRun())
	if err != nil {
		return nil, err
	}
	return &sluicev1.DecommissionBrokerResponse{Plan: s.planMessage(ctx, plan), Version: s.version()}, nil
}

func (s *balanceService) RecommissionBroker(ctx context.Context, request *sluicev1.RecommissionBrokerRequest) (*sluicev1.RecommissionBrokerResponse, error) {
	cancelled, err := s.broker.Recommission(ctx, id.Node(request.GetBroker()), request.GetDryRun())
	if err != nil {
		return nil, err
	}
	return &sluicev1.RecommissionBrokerResponse{Cancelled: s.moveMessages(ctx, cancelled), Version: s.version()}, nil
}

func (s *balanceService) SetReplicaCount(ctx context.Context, request *sluicev1.SetReplicaCountRequest) (*sluicev1.SetReplicaCountResponse, error) {
	topic, err := viewOf(ctx, s.broker).TopicToPlace(request.GetTopic())
	if err != nil {
		return nil, explainMissing(request.GetTopic(), err)
	}
	replicas := int(request.GetReplicas())
	plan, err := s.broker.SetReplicaCount(ctx, topic.ID, replicas, request.GetDryRun())
	if err != nil {
		return nil, err
	}
	return &sluicev1.SetReplicaCountResponse{
		Plan: s.planMessage(ctx, plan), Version: s.version(),
		MinInsyncReplicasBefore: int32(topic.Partitions[0].MinISR), MinInsyncReplicasAfter: int32(topic.Config.MinISR(replicas)),
	}, nil
}

func (s *balanceService) version() uint64 { return uint64(s.broker.Version()) }

func (s *balanceService) planMessage(ctx context.Context, plan broker.Plan) *sluicev1.Plan {
	message := &sluicev1.Plan{Moves: s.moveMessages(ctx, plan.Moves)}
	for _, b := range plan.Brokers {
		message.Brokers = append(message.Brokers, &sluicev1.BrokerShift{
			Broker:         int32(b.Node),
			ReplicasBefore: int32(b.Before.Replicas), ReplicasAfter: int32(b.After.Replicas),
			LeadersBefore: int32(b.Before.Leaders), LeadersAfter: int32(b.After.Leaders),
		})
	}
	return message
}

// moveMessages leaves out the moves of topics that have been deleted since, or that the caller may not see.
func (s *balanceService) moveMessages(ctx context.Context, moves []broker.PlannedMove) (messages []*sluicev1.Move) {
	view := viewOf(ctx, s.broker)
	for _, move := range moves {
		if topic, _ := view.Partition(move.Partition); topic != nil {
			messages = append(messages, &sluicev1.Move{
				Topic: topic.Name, Partition: int32(move.Partition.Partition), FromReplicas: convert[int32](move.From), ToReplicas: convert[int32](move.To),
			})
		}
	}
	return messages
}
