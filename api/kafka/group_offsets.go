package kafkaapi

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// The first versions of OffsetCommit and OffsetFetch with these features.
const (
	commitKnowsMemberEpochs = 9
	offsetFetchHasOwnError  = 2
	offsetFetchIsBatched    = 8
)

// offsetTopics resolves the partitions of a request about offsets, and keeps for each whether its name was refused.
type offsetTopics struct {
	view     broker.View
	op       auth.Operation
	refusals []error
}

// partition gives a topic that is refused or does not exist the zero id, for which the broker then answers.
func (o *offsetTopics) partition(topic string, partition int32) id.TopicPartition {
	tp, err := partitionNamed(o.view, o.op, topic, partition)
	if errors.Is(err, errcode.UnknownTopicOrPartition) {
		err = nil
	}
	tp.Partition, o.refusals = id.Partition(partition), append(o.refusals, err)
	return tp
}

// codes returns a function that gives the code of each partition in turn.
func (o *offsetTopics) codes(results []error, err error) func() int16 {
	i := -1
	return func() int16 {
		i++
		switch {
		case errors.Is(err, errcode.GroupAuthorizationFailed), errors.Is(err, errcode.TransactionalIDAuthorizationFailed):
			return codeOf(err)
		case err != nil:
			return codeOf(cmp.Or(o.refusals[i], err))
		default:
			return codeOf(cmp.Or(o.refusals[i], byName(results[i])))
		}
	}
}

func (c *conn) offsetCommit(req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	topics := offsetTopics{view: c.view(), op: auth.Read}
	commit := group.Commit{Identity: identity(req.Group, req.MemberID, req.InstanceID), Epoch: group.Epoch(req.Generation)}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, group.Offset{
				Partition: topics.partition(t.Topic, p.Partition), Next: record.Offset(p.Offset),
				LeaderEpoch: record.LeaderEpoch(p.LeaderEpoch), Metadata: orEmpty(p.Metadata),
			})
		}
	}
	results, err := c.broker.Groups().Commit(c.ctx, commit)
	switch {
	case errors.Is(err, errcode.NonEmptyGroup):
		err = errcode.UnknownMemberID
	case errors.Is(err, errcode.StaleMemberEpoch) && req.Version < commitKnowsMemberEpochs:
		err = errcode.IllegalGeneration
	}
	code, resp := topics.codes(results, err), kmsg.NewPtrOffsetCommitResponse()
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code()})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *conn) offsetFetch(req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	resp := kmsg.NewPtrOffsetFetchResponse()
	if req.Version >= offsetFetchIsBatched {
		for asked := range distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
			answer := c.offsetsOf(asked, asked.Topics == nil, req.RequireStable)
			if answer.ErrorCode != 0 {
				answer.Topics = nil
			}
			resp.Groups = append(resp.Groups, answer)
		}
		return resp
	}
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	for _, t := range req.Topics {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	answer := c.offsetsOf(asked, req.Topics == nil && req.Version >= offsetFetchHasOwnError, req.RequireStable)
	if resp.ErrorCode = answer.ErrorCode; resp.ErrorCode != 0 && req.Version >= offsetFetchHasOwnError {
		return resp
	}
	for _, t := range answer.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// offsetsOf answers for one group. If that fails, each partition that was asked for has the error too.
func (c *conn) offsetsOf(asked kmsg.OffsetFetchRequestGroup, all, stable bool) kmsg.OffsetFetchResponseGroup {
	topics := offsetTopics{view: c.view(), op: auth.Describe}
	fetch := group.Fetch{Group: asked.Group, Member: orEmpty(asked.MemberID), All: all, Stable: stable}
	var named []namedPartition
	for _, t := range asked.Topics {
		for _, p := range t.Partitions {
			named = append(named, namedPartition{t.Topic, p})
		}
	}
	var unanswered []group.Fetched
	for p := range distinct(named, itself) {
		tp := topics.partition(p.topic, p.partition)
		fetch.Partitions = append(fetch.Partitions, tp)
		unanswered = append(unanswered,
			group.Fetched{Topic: p.topic, Offset: group.Offset{Partition: tp, Next: record.NoOffset, LeaderEpoch: record.NoLeaderEpoch}})
	}
	found, err := c.broker.Groups().Fetch(c.ctx, fetch)
	if err != nil {
		found = unanswered
	}
	answer := kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: codeOf(err)}
	for i, o := range found {
		if !all {
			o.Topic, o.Err = unanswered[i].Topic, cmp.Or(topics.refusals[i], o.Err)
		}
		if i == 0 || answer.Topics[len(answer.Topics)-1].Topic != o.Topic {
			answer.Topics = append(answer.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: o.Topic})
		}
		topic := &answer.Topics[len(answer.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: int32(o.Partition.Partition), Offset: int64(o.Next), LeaderEpoch: int32(o.LeaderEpoch),
			Metadata: &o.Metadata, ErrorCode: codeOf(cmp.Or(err, o.Err)),
		})
	}
	return answer
}

func (c *conn) offsetDelete(req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	topics := offsetTopics{view: c.view(), op: auth.Read}
	var partitions []id.TopicPartition
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			partitions = append(partitions, topics.partition(t.Topic, p.Partition))
		}
	}
	results, err := c.broker.Groups().DeleteOffsets(c.ctx, req.Group, partitions)
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: codeOf(err)}
	}
	code, resp := topics.codes(results, nil), kmsg.NewPtrOffsetDeleteResponse()
	for _, t := range req.Topics {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code()})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
