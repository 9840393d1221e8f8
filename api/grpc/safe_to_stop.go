package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func (s *adminService) SafeToStop(ctx context.Context, request *sluicev1.SafeToStopRequest) (*sluicev1.SafeToStopResponse, error) {
	check, err := s.broker.SafeToStop(ctx, id.Node(request.GetBroker()))
	if err != nil {
		return nil, err
	}
	response := &sluicev1.SafeToStopResponse{State: brokerStates[check.State]}
	for _, p := range check.AtRisk {
		response.Partitions = append(response.Partitions, &sluicev1.PartitionAtRisk{
			Topic: p.Topic.Name, Partition: partitionMessage(p.Topic, p.Partition), Remaining: convert[int32](p.Remaining), Unavoidable: p.Unavoidable,
		})
	}
	return response, nil
}
