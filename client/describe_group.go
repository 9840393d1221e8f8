package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// UnknownLag is the lag of a partition whose leader gave no answer.
const UnknownLag = -1

// GroupDescription is a group with its members and offsets.
type GroupDescription struct {
	Name string
	// Type and State are as in [GroupSummary].
	Type, State string
	Epoch       int32
	Assignor    string
	// Members is in order of id.
	Members []GroupMember
	// Partitions has, in order, every partition that has an offset or an owner.
	Partitions []GroupPartition
}

// GroupMember is a member of a group.
type GroupMember struct {
	ID, InstanceID, ClientID, Host string
	Epoch                          int32
	// Topics and Pattern are what it subscribes to.
	Topics  []string
	Pattern string
	// Partitions are those that it owns, and Target those that it will own once the group has settled.
	Partitions, Target []TopicPartition
}

// GroupPartition says how far a group has got in one partition.
type GroupPartition struct {
	TopicPartition
	// Lane is empty in a topic without lanes.
	Lane string
	// Member is the id of its owner, or empty.
	Member string
	// Committed is [NoOffset], and CommittedAt the zero time, if the group has no offset.
	Committed   Offset
	CommittedAt time.Time
	// StartOffset and EndOffset are [NoOffset] if the leader could not tell them.
	StartOffset, EndOffset Offset
	// Lag counts the offsets from the oldest unconsumed record to EndOffset, and LagTime is that record's age by its
	// timestamp. With no committed offset, it is the partition's first. Either may be [UnknownLag].
	Lag     int64
	LagTime time.Duration
	// Err says why something could not be told.
	Err error
}

// DescribeGroup returns a group's members, offsets and lag. A partition whose leader is missing or silent does
// not fail it. It does not see offsets that are kept in an [OffsetStore].
func (a *Admin) DescribeGroup(ctx context.Context, name string) (GroupDescription, error) {
	asking, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	coordinator := a.client.groupCoordinator(name)
	answer, err := lookAt(asking, a.client.cluster, offsetsTopic, coordinator, errcode.New(errcode.GroupIDNotFound, "there is no group %.100q", name),
		func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DescribeGroupResponse, error) {
			return conn.Group.DescribeGroup(ctx, &sluicev1.DescribeGroupRequest{Group: name})
		})
	if err != nil {
		return GroupDescription{}, err
	}
	offsets, err := fetchOffsets(asking, coordinator, &sluicev1.FetchOffsetsRequest{Group: name})
	if err != nil {
		return GroupDescription{}, err
	}
	d := GroupDescription{
		Name: name, Type: answer.GetSummary().GetType(), State: answer.GetSummary().GetState(),
		Epoch: answer.GetEpoch(), Assignor: answer.GetAssignor(),
	}
	for _, m := range answer.GetMembers() {
		d.Members = append(d.Members, GroupMember{
			ID: m.GetMemberId(), InstanceID: m.GetInstanceId(), ClientID: m.GetClientId(), Host: m.GetClientHost(), Epoch: m.GetMemberEpoch(),
			Topics: m.GetSubscription().GetTopics(), Pattern: m.GetSubscription().GetPattern(),
			Partitions: flatten(m.GetPartitions()), Target: flatten(m.GetTarget()),
		})
	}
	d.Partitions = groupPartitions(d.Members, offsets)

	var measuring sync.WaitGroup
	for rest := d.Partitions; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Topic == rest[0].Topic {
			n++
		}
		ofTopic := rest[:n]
		measuring.Go(func() { a.measureLag(ctx, ofTopic) })
		rest = rest[n:]
	}
	measuring.Wait()
	return d, ctx.Err()
}

func flatten(topics []*sluicev1.TopicPartitions) (partitions []TopicPartition) {
	for _, t := range topics {
		for _, p := range t.GetPartitions() {
			partitions = append(partitions, TopicPartition{t.GetTopic(), Partition(p)})
		}
	}
	return partitions
}

func groupPartitions(members []GroupMember, offsets []*sluicev1.GroupOffset) []GroupPartition {
	all := map[TopicPartition]GroupPartition{}
	get := func(tp TopicPartition) GroupPartition {
		if p, ok := all[tp]; ok {
			return p
		}
		return GroupPartition{TopicPartition: tp, Committed: NoOffset, StartOffset: NoOffset, EndOffset: NoOffset, Lag: UnknownLag, LagTime: UnknownLag}
	}
	for _, m := range members {
		for _, tp := range m.Partitions {
			p := get(tp)
			p.Member = m.ID
			all[tp] = p
		}
	}
	for _, o := range offsets {
		p := get(TopicPartition{o.GetTopic(), Partition(o.GetPartition())})
		if p.Err = cluster.ItemError(o.GetError()); p.Err == nil && o.GetOffset() >= 0 {
			p.Committed, p.CommittedAt = Offset(o.GetOffset()), time.UnixMilli(o.GetCommittedMs())
		}
		all[p.TopicPartition] = p
	}
	return slices.SortedFunc(maps.Values(all), func(a, b GroupPartition) int { return a.compare(b.TopicPartition) })
}
