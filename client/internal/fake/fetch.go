package fake

import (
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

type cursor struct {
	*sluicev1.OpenCursor
	answered bool
}

func (b *broker) Fetch(stream sluicev1.LogService_FetchServer) error {
	c, cursors := b.cluster, map[uint64]*cursor{}
	go func() {
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			c.change(func() {
				for _, id := range request.GetClose() {
					delete(cursors, id)
				}
				for _, open := range request.GetOpen() {
					cursors[open.GetCursor()] = &cursor{OpenCursor: open}
				}
				for _, credit := range request.GetCredit() {
					if cur := cursors[credit.GetCursor()]; cur != nil {
						cur.CreditBytes += credit.GetBytes()
					}
				}
			})
		}
	}()
	for {
		var result *sluicev1.FetchResult
		err := c.await(stream.Context(), func() bool {
			for id, cur := range cursors {
				if b.frozen {
					break
				}
				if result = b.read(cur); result != nil {
					if result.Cursor = id; result.GetError() != nil {
						delete(cursors, id)
					}
					return true
				}
			}
			return false
		})
		if err == nil {
			err = stream.Send(&sluicev1.FetchResponse{Results: []*sluicev1.FetchResult{result}})
		}
		if err != nil {
			return err
		}
	}
}

// read returns a cursor's next batch or its error, or nil if there is nothing to say.
func (b *broker) read(cur *cursor) *sluicev1.FetchResult {
	_, p, refusal := b.lead(cur.GetTopicId(), cur.GetPartition())
	offset, first := record.Offset(cur.GetOffset()), !cur.answered
	cur.answered = true
	switch {
	case refusal != nil:
		return &sluicev1.FetchResult{Error: refusal}
	case cur.GetLeaderEpoch() != int32(p.epoch):
		return &sluicev1.FetchResult{Error: wire.NewError(errcode.FencedLeaderEpoch)}
	case first && cur.LastReadEpoch != nil && p.endOfEpoch(record.LeaderEpoch(cur.GetLastReadEpoch())) < offset:
		end := p.endOfEpoch(record.LeaderEpoch(cur.GetLastReadEpoch()))
		return &sluicev1.FetchResult{Error: wire.NewError(errcode.OffsetOutOfRange), Truncation: &sluicev1.Truncation{EndOffset: int64(end)}}
	case offset < p.start || offset > p.end:
		return &sluicev1.FetchResult{Error: wire.NewError(errcode.New(errcode.OffsetOutOfRange, "the log has offsets %d to %d", p.start, p.end))}
	}
	for _, batch := range p.batches {
		if batch.NextOffset() > offset && cur.GetCreditBytes() > 0 {
			cur.Offset, cur.CreditBytes = int64(batch.NextOffset()), cur.GetCreditBytes()-int64(len(batch))
			b.cluster.fetched += len(batch)
			return &sluicev1.FetchResult{Batches: batch, NextOffset: cur.GetOffset(), HighWatermark: int64(p.end), LastStableOffset: int64(p.end)}
		}
	}
	if first {
		return &sluicev1.FetchResult{NextOffset: cur.GetOffset(), HighWatermark: int64(p.end), LastStableOffset: int64(p.end)}
	}
	return nil
}
