package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// The timestamps by which ListOffsets asks for something other than a time.
const (
	latestOffset        = -1
	earliestOffset      = -2
	newestTimestamp     = -3
	earliestLocalOffset = -4
	latestTieredOffset  = -5
)

// The first version of ListOffsets that has each feature.
const (
	listOffsetNotAvailable = 5
	listNewestTimestamp    = 7
	listEarliestLocal      = 8
	listLatestTiered       = 9
)

func (c *conn) listOffsets(req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	times := make(map[namedPartition]int)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			times[namedPartition{t.Topic, p.Partition}]++
		}
	}
	view, resp := c.view(), kmsg.NewPtrListOffsetsResponse()
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			out := kmsg.NewListOffsetsResponseTopicPartition()
			tp, err := partitionNamed(view, auth.Describe, t.Topic, p.Partition)
			if times[namedPartition{t.Topic, p.Partition}] > 1 {
				err = errcode.InvalidRequest
			}
			if err == nil {
				err = c.listOffset(req, tp, p, &out)
			}
			if errcode.Of(err) == errcode.OffsetNotAvailable && req.Version < listOffsetNotAvailable {
				err = errcode.LeaderNotAvailable
			}
			out.Partition, out.ErrorCode = p.Partition, codeOf(byName(err))
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *conn) listOffset(
	req *kmsg.ListOffsetsRequest, tp id.TopicPartition, p kmsg.ListOffsetsRequestTopicPartition, out *kmsg.ListOffsetsResponseTopicPartition,
) error {
	version, query := req.Version, broker.OffsetQuery{Kind: broker.Earliest, Isolation: isolationOf(req.IsolationLevel)}
	switch at := p.Timestamp; {
	case at >= 0:
		query.Kind, query.Time = broker.AtTime, record.Timestamp(at)
	case at == latestOffset:
		query.Kind = broker.Latest
	case at == newestTimestamp && version >= listNewestTimestamp:
		query.Kind = broker.NewestTimestamp
	case at == earliestOffset, at == earliestLocalOffset && version >= listEarliestLocal:
	case at == latestTieredOffset && version >= listLatestTiered: // there is none, but only the leader may say so
	default:
		return errcode.UnsupportedVersion
	}
	found, err := c.broker.Offset(c.caller, tp, record.LeaderEpoch(p.CurrentLeaderEpoch), query)
	if err == nil && found.Offset != record.NoOffset && p.Timestamp != latestTieredOffset {
		out.Offset, out.Timestamp, out.LeaderEpoch = int64(found.Offset), int64(found.Timestamp), int32(found.LeaderEpoch)
	}
	return err
}

func (c *conn) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	view, resp := c.view(), kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, t := range req.Topics {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			epoch, end := record.NoLeaderEpoch, record.NoOffset
			tp, err := partitionNamed(view, auth.Describe, t.Topic, p.Partition)
			if err == nil {
				epoch, end, err = c.broker.EndOfEpoch(c.caller, tp, record.LeaderEpoch(p.CurrentLeaderEpoch), record.LeaderEpoch(p.LeaderEpoch))
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: p.Partition, ErrorCode: codeOf(byName(err)), LeaderEpoch: int32(epoch), EndOffset: int64(end),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *conn) deleteRecords(req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	type deletion struct {
		topic  string
		before record.Offset
		out    *kmsg.DeleteRecordsResponseTopicPartition
	}
	var deletions []deletion
	resp := kmsg.NewPtrDeleteRecordsResponse()
	for _, t := range req.Topics {
		partitions := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			partitions[i].Partition = p.Partition
			deletions = append(deletions, deletion{t.Topic, record.Offset(p.Offset), &partitions[i]})
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: partitions})
	}

	view := c.view()
	ctx, cancel := context.WithTimeout(c.ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	inParallel(len(deletions), func(i int) {
		d, start := deletions[i], record.NoOffset
		tp, err := partitionNamed(view, auth.Delete, d.topic, d.out.Partition)
		if err == nil {
			start, err = c.broker.DeleteRecords(ctx, tp, d.before)
		}
		d.out.LowWatermark, d.out.ErrorCode = int64(start), codeOf(byName(err))
	})
	return resp
}
