package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const maxOffsetQueries = 65536

var offsetKinds = map[sluicev1.OffsetKind]broker.OffsetKind{
	sluicev1.OffsetKind_OFFSET_KIND_EARLIEST:         broker.Earliest,
	sluicev1.OffsetKind_OFFSET_KIND_LATEST:           broker.Latest,
	sluicev1.OffsetKind_OFFSET_KIND_AT_TIME:          broker.AtTime,
	sluicev1.OffsetKind_OFFSET_KIND_NEWEST_TIMESTAMP: broker.NewestTimestamp,
}

func (s *logService) ListOffsets(ctx context.Context, request *sluicev1.ListOffsetsRequest) (*sluicev1.ListOffsetsResponse, error) {
	queries := request.GetQueries()
	if len(queries) > maxOffsetQueries {
		return nil, errcode.New(errcode.InvalidRequest, "the request has %d queries, and the limit is %d; split it", len(queries), maxOffsetQueries)
	}
	results := make([]*sluicev1.OffsetResult, len(queries))
	for i, query := range queries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		tp := partitionOf(query.GetTopicId(), query.GetPartition())
		if found, err := s.offset(auth.CallerOf(ctx), tp, query); err != nil {
			results[i] = &sluicev1.OffsetResult{Error: partitionError(viewOf(ctx, s.broker), reachOf(ctx, s.broker), tp, err)}
		} else {
			results[i] = &sluicev1.OffsetResult{
				Offset: int64(found.Offset), TimestampMs: int64(found.Timestamp), LeaderEpoch: int32(found.LeaderEpoch),
			}
		}
	}
	return &sluicev1.ListOffsetsResponse{Results: results}, nil
}

func (s *logService) offset(caller *auth.Caller, tp id.TopicPartition, query *sluicev1.OffsetQuery) (broker.OffsetResult, error) {
	kind, ok := offsetKinds[query.GetKind()]
	if !ok {
		return broker.OffsetResult{}, errcode.New(errcode.InvalidRequest,
			"the query's kind is %v; use one such as OFFSET_KIND_EARLIEST or OFFSET_KIND_LATEST", query.GetKind())
	}
	isolation, err := isolationOf(query.GetIsolation())
	if err != nil {
		return broker.OffsetResult{}, err
	}
	return s.broker.Offset(caller, tp, epochOf(query.LeaderEpoch),
		broker.OffsetQuery{Kind: kind, Time: record.Timestamp(query.GetTimestampMs()), Isolation: isolation})
}
