package grpcapi

import (
	"context"
	"strings"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// maxGroupOffsets bounds the partitions that one call about a group's offsets names.
const maxGroupOffsets = 65536

type groupService struct {
	sluicev1.UnimplementedGroupServiceServer
	*Server
	groups broker.Groups
}

var coordinatorKinds = map[sluicev1.CoordinatorKind]broker.CoordinatorKind{
	sluicev1.CoordinatorKind_COORDINATOR_KIND_GROUP:       broker.GroupCoordinator,
	sluicev1.CoordinatorKind_COORDINATOR_KIND_TRANSACTION: broker.TransactionCoordinator,
}

func (s *groupService) FindCoordinator(ctx context.Context, request *sluicev1.FindCoordinatorRequest) (*sluicev1.FindCoordinatorResponse, error) {
	kind, ok := coordinatorKinds[request.GetKind()]
	if !ok {
		return nil, errcode.New(errcode.InvalidRequest, "the kind is %v; use COORDINATOR_KIND_GROUP or COORDINATOR_KIND_TRANSACTION", request.GetKind())
	}
	found, err := s.broker.FindCoordinator(ctx, kind, request.GetKey())
	if err != nil {
		return nil, err
	}
	address := reachOf(ctx, s.broker).GRPCAddress(found.Broker)
	if address == "" {
		return nil, errcode.New(errcode.CoordinatorNotAvailable,
			"the coordinator is broker %d, which has no EXTERNAL_GRPC listener; give every broker one", found.Broker.ID)
	}
	return &sluicev1.FindCoordinatorResponse{
		Broker: int32(found.Broker.ID), Address: address,
		Topic: found.Topic.Name, Partition: int32(found.Partition), LeaderEpoch: int32(found.Epoch),
	}, nil
}

func (s *groupService) CommitOffsets(ctx context.Context, request *sluicev1.CommitOffsetsRequest) (*sluicev1.CommitOffsetsResponse, error) {
	commit, err := commitOf(request.GetGroup(), request.GetMemberId(), request.GetMemberEpoch(), request.GetOffsets())
	if err != nil {
		return nil, err
	}
	results, err := s.groups.Commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	return &sluicev1.CommitOffsetsResponse{Results: offsetOutcomes(results)}, nil
}

func commitOf(name, member string, epoch int32, offsets []*sluicev1.OffsetCommit) (group.Commit, error) {
	commit := group.Commit{Identity: group.Identity{Group: name, Member: member}, Epoch: group.Epoch(max(epoch, 0))}
	if member == "" {
		commit.Epoch = group.NoEpoch
	}
	if len(offsets) > maxGroupOffsets {
		return commit, errTooManyOffsets()
	}
	for _, o := range offsets {
		commit.Offsets = append(commit.Offsets, group.Offset{
			Partition: partitionOf(o.GetTopicId(), o.GetPartition()), Next: record.Offset(o.GetOffset()),
			LeaderEpoch: record.LeaderEpoch(o.GetLeaderEpoch()), Metadata: o.GetMetadata(),
		})
	}
	return commit, nil
}

func errTooManyOffsets() error {
	return errcode.New(errcode.InvalidRequest, "the request names over %d partitions; split it", maxGroupOffsets)
}

func offsetOutcomes(results []error) []*sluicev1.OffsetOutcome {
	outcomes := make([]*sluicev1.OffsetOutcome, len(results))
	for i, err := range results {
		outcomes[i] = &sluicev1.OffsetOutcome{Error: wire.NewError(err)}
	}
	return outcomes
}

func partitionsOf(topics []*sluicev1.TopicPartitions) (partitions []id.TopicPartition, err error) {
	for _, t := range topics {
		if len(partitions)+len(t.GetPartitions()) > maxGroupOffsets {
			return nil, errTooManyOffsets()
		}
		for _, p := range t.GetPartitions() {
			partitions = append(partitions, partitionOf(t.GetTopicId(), p))
		}
	}
	return partitions, nil
}

func topicPartitions(topics []group.TopicPartitions) (lists []*sluicev1.TopicPartitions) {
	for _, t := range topics {
		lists = append(lists, &sluicev1.TopicPartitions{Topic: t.Topic, TopicId: t.ID.Bytes(), Partitions: t.Partitions})
	}
	return lists
}

func (s *groupService) FetchOffsets(ctx context.Context, request *sluicev1.FetchOffsetsRequest) (*sluicev1.FetchOffsetsResponse, error) {
	partitions, err := partitionsOf(request.GetPartitions())
	if err != nil {
		return nil, err
	}
	found, err := s.groups.Fetch(ctx, group.Fetch{
		Group: request.GetGroup(), All: len(request.GetPartitions()) == 0, Partitions: partitions, Stable: request.GetStable(),
	})
	if err != nil {
		return nil, err
	}
	offsets := make([]*sluicev1.GroupOffset, len(found))
	for i, o := range found {
		offsets[i] = &sluicev1.GroupOffset{
			Topic: o.Topic, TopicId: o.Partition.Topic.Bytes(), Partition: int32(o.Partition.Partition), Offset: int64(o.Next),
			LeaderEpoch: int32(o.LeaderEpoch), Metadata: o.Metadata, CommittedMs: int64(o.Committed), Error: wire.NewError(o.Err),
		}
	}
	return &sluicev1.FetchOffsetsResponse{Offsets: offsets}, nil
}

func (s *groupService) DeleteOffsets(ctx context.Context, request *sluicev1.DeleteOffsetsRequest) (*sluicev1.DeleteOffsetsResponse, error) {
	partitions, err := partitionsOf(request.GetPartitions())
	if err != nil {
		return nil, err
	}
	results, err := s.groups.DeleteOffsets(ctx, request.GetGroup(), partitions)
	if err != nil {
		return nil, err
	}
	return &sluicev1.DeleteOffsetsResponse{Results: offsetOutcomes(results)}, nil
}

func (s *groupService) ListGroups(ctx context.Context, _ *sluicev1.ListGroupsRequest) (*sluicev1.ListGroupsResponse, error) {
	list, err := s.groups.List(ctx)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.ListGroupsResponse{Partitions: convert[int32](list.Covered), PartitionCount: int32(list.Total)}
	for _, summary := range list.Groups {
		response.Groups = append(response.Groups, groupSummary(summary))
	}
	return response, nil
}

func groupSummary(s group.Summary) *sluicev1.GroupSummary {
	return &sluicev1.GroupSummary{Group: s.Name, Type: string(s.Kind), State: string(s.State), Members: int32(s.Size)}
}

func (s *groupService) DescribeGroup(ctx context.Context, request *sluicev1.DescribeGroupRequest) (*sluicev1.DescribeGroupResponse, error) {
	d, err := s.groups.Describe(ctx, request.GetGroup())
	if err != nil {
		return nil, err
	}
	response := &sluicev1.DescribeGroupResponse{Summary: groupSummary(d.Summary), Epoch: int32(d.Epoch), Assignor: d.Protocol}
	for _, m := range d.Members {
		subscription := &sluicev1.Subscription{Pattern: m.Subscription.Pattern, Assignor: m.Subscription.Assignor, Options: m.Subscription.Options}
		for _, topic := range m.Subscription.Topics {
			subscription.Topics = append(subscription.Topics, strings.ToValidUTF8(topic, "?")) // a classic member's are unchecked
		}
		response.Members = append(response.Members, &sluicev1.GroupMember{
			MemberId: m.Member, InstanceId: m.Instance, ClientId: m.ClientID, ClientHost: m.ClientHost, MemberEpoch: int32(m.Epoch),
			Subscription: subscription, Partitions: topicPartitions(m.Owned), Target: topicPartitions(m.Target),
		})
	}
	return response, nil
}

func (s *groupService) DeleteGroup(ctx context.Context, request *sluicev1.DeleteGroupRequest) (*sluicev1.DeleteGroupResponse, error) {
	return &sluicev1.DeleteGroupResponse{}, s.groups.Delete(ctx, request.GetGroup())
}
