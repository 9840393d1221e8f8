package grpcapi

import (
	"context"

	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func (s *statsService) ListEvents(ctx context.Context, request *sluicev1.ListEventsRequest) (*sluicev1.ListEventsResponse, error) {
	events, err := s.broker.Events(ctx, request.GetTopic(), int(request.GetLimit()))
	if err != nil {
		return nil, err
	}
	response := &sluicev1.ListEventsResponse{Events: make([]*sluicev1.PartitionEvent, len(events))}
	for i, e := range events {
		response.Events[i] = &sluicev1.PartitionEvent{
			Version: uint64(e.Version), Index: int32(e.Index), TimeMs: e.Time.UnixMilli(), Topic: e.Topic, Partition: int32(e.Partition),
			OldLeader: int32(e.OldLeader), Leader: int32(e.Leader), LeaderEpoch: int32(e.LeaderEpoch),
			OldIsr: convert[int32](e.OldISR), Isr: convert[int32](e.ISR), Cause: e.Cause, Reason: e.Reason,
		}
	}
	return response, nil
}
