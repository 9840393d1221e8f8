package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func (s *adminService) ElectLeader(ctx context.Context, request *sluicev1.ElectLeaderRequest) (*sluicev1.ElectLeaderResponse, error) {
	topic, err := viewOf(ctx, s.broker).TopicToPlace(request.GetTopic())
	if err != nil {
		return nil, explainMissing(request.GetTopic(), err)
	}
	tp, err := partitionIn(topic, request.GetPartition())
	if err != nil {
		return nil, err
	}
	elected, err := s.broker.ElectLeader(ctx, tp, broker.Election{Unclean: request.GetUnclean(), ValidateOnly: request.GetDryRun()})
	if err != nil {
		return nil, err
	}
	return &sluicev1.ElectLeaderResponse{Leader: int32(elected.Leader), EndOffset: int64(elected.End), Version: s.version()}, nil
}

func (s *adminService) ClusterStatus(ctx context.Context, _ *sluicev1.ClusterStatusRequest) (*sluicev1.ClusterStatusResponse, error) {
	status, err := s.broker.Status(ctx)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.ClusterStatusResponse{
		ClusterId:        status.View.Cluster().String(),
		Version:          uint64(status.View.Version()),
		AnsweredBy:       int32(s.broker.ID()),
		ActiveController: int32(status.Active),
		ControllerError:  wire.NewError(status.Err),
		Partitions:       new(sluicev1.PartitionCounts),
		RemovedBrokers:   convert[int32](status.Removed),
		RecoveryHold:     status.View.ClusterConfig().Hold,
	}
	leaders, replicas := make(map[id.Node]int32), make(map[id.Node]int32)
	for topic := range status.View.Topics() {
		response.Topics++
		for _, p := range topic.Partitions {
			count(response.GetPartitions(), p)
			leaders[p.Leader]++
			for _, node := range p.Replicas {
				replicas[node]++
			}
		}
	}
	for _, b := range status.Brokers {
		response.Brokers = append(response.Brokers, &sluicev1.BrokerStatus{
			Broker: brokerMessage(b.Broker, reachOf(ctx, s.broker)), Alive: b.Alive, Leaders: leaders[b.ID], Replicas: replicas[b.ID],
			Leaving: b.Standing == metadata.Leaving,
		})
	}
	for _, c := range status.Controllers {
		response.Controllers = append(response.Controllers, &sluicev1.ControllerStatus{
			Id: int32(c.Node), PeerAddress: c.PeerAddress, Alive: c.Alive, Voter: c.Voter,
		})
	}
	return response, nil
}

func count(counts *sluicev1.PartitionCounts, p *metadata.Partition) {
	counts.Total++
	if p.Leader == id.NoNode {
		counts.Offline++
	}
	if len(p.ISR) < len(p.Origin()) {
		counts.UnderReplicated++
	}
	if len(p.ISR) < p.MinISR {
		counts.UnderMinIsr++
	}
}
