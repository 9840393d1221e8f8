package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

type statsService struct {
	sluicev1.UnimplementedStatsServiceServer
	broker *broker.Broker
}

func (s *statsService) BrokerStats(ctx context.Context, _ *sluicev1.BrokerStatsRequest) (*sluicev1.BrokerStatsResponse, error) {
	stats, err := s.broker.Stats(ctx)
	if err != nil {
		return nil, err
	}
	disk := stats.Disk
	response := &sluicev1.BrokerStatsResponse{
		Broker: int32(s.broker.ID()), TimeMs: stats.Time.UnixMilli(), StartedMs: stats.Started.UnixMilli(),
		Disk: &sluicev1.DiskStats{
			TotalBytes: disk.Total, FreeBytes: disk.Free, LogBytes: disk.Logs, GrowthBytes: disk.Growth, GrowthPeriodMs: disk.GrowthPeriod.Milliseconds(),
		},
	}
	if disk.Trouble != nil {
		response.Disk.Trouble = disk.Trouble.Error()
	}
	for _, t := range stats.Topics {
		response.Topics = append(response.Topics, &sluicev1.TopicStats{
			Topic: t.Topic, BytesIn: t.BytesIn, BytesOut: t.BytesOut, RecordsIn: t.RecordsIn, RecordsOut: t.RecordsOut, LogBytes: t.LogBytes,
		})
	}
	for _, f := range stats.Followers {
		response.Followers = append(response.Followers, &sluicev1.FollowerLag{
			Topic: f.Topic, Partition: int32(f.Partition), Follower: int32(f.Node), InSync: f.InISR, Moving: f.Moving,
			Records: f.Records, LagMs: f.Time.Milliseconds(),
		})
	}
	return response, nil
}

func (s *statsService) ListGroupLag(ctx context.Context, _ *sluicev1.ListGroupLagRequest) (*sluicev1.ListGroupLagResponse, error) {
	list, err := s.broker.Groups().Lag(ctx)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.ListGroupLagResponse{Partitions: convert[int32](list.Covered), PartitionCount: int32(list.Total)}
	for _, g := range list.Groups {
		message := &sluicev1.GroupLag{Summary: groupSummary(g.Summary), StateSinceMs: g.Since.UnixMilli()}
		for _, l := range g.Lanes {
			message.Lanes = append(message.Lanes, &sluicev1.LaneLag{
				Topic: l.Topic, Lane: l.Lane, Records: l.Records, AgeMs: l.Age.Milliseconds(), CommittedMs: int64(l.Committed),
				Partitions: int32(len(l.Partitions)), Uncommitted: int32(l.Uncommitted), Unmeasured: int32(l.Unmeasured), Error: wire.NewError(l.Err),
			})
		}
		response.Groups = append(response.Groups, message)
	}
	return response, nil
}
