package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// coordinatorPatience is how long an administrative call waits for a coordinator. It outlasts the slowest failover.
const coordinatorPatience = 10 * time.Second

// GroupSummary is a group in a few words.
type GroupSummary struct {
	Name string
	// Type is "consumer" if the coordinator assigns the partitions, and otherwise "classic".
	Type string
	// State is "Empty", "Stable" or "Reconciling"; for a classic group also "PreparingRebalance" or
	// "CompletingRebalance".
	State   string
	Members int
}

func summaryOf(g *sluicev1.GroupSummary) GroupSummary {
	return GroupSummary{Name: g.GetGroup(), Type: g.GetType(), State: g.GetState(), Members: int(g.GetMembers())}
}

// ListGroups returns every group, in order of name. It fails if some have had no coordinator for 10 s.
func (a *Admin) ListGroups(ctx context.Context) ([]GroupSummary, error) {
	answers, err := askEachCoordinator(ctx, a.client.cluster, "groups", func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListGroupsResponse, error) {
		return conn.Group.ListGroups(ctx, &sluicev1.ListGroupsRequest{})
	})
	groups := map[string]GroupSummary{}
	for _, answer := range answers {
		for _, g := range answer.GetGroups() {
			groups[g.GetGroup()] = summaryOf(g)
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b GroupSummary) int { return cmp.Compare(a.Name, b.Name) }), err
}

// DeleteGroup removes a group and its offsets. It fails with [errcode.NonEmptyGroup] while the group has members.
func (a *Admin) DeleteGroup(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	_, err := cluster.AtCoordinator(ctx, a.client.groupCoordinator(name), func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DeleteGroupResponse, error) {
		return conn.Group.DeleteGroup(ctx, &sluicev1.DeleteGroupRequest{Group: name})
	})
	return err
}

// GroupReset says which of a group's offsets to move, and where to.
type GroupReset struct {
	// Topic is the topic to move in. If it is empty, every partition that the group has an offset for is moved.
	Topic string
	// Partitions are the topic's partitions to move, or all if there are none.
	Partitions []Partition
	// To is the new position. An offset outside a partition's log means the nearer end.
	To Position
	// ValidateOnly tells what would change, and changes nothing.
	ValidateOnly bool
}

// OffsetChange is what a [GroupReset] does to one partition.
type OffsetChange struct {
	TopicPartition
	// From is [NoOffset] if the group had none.
	From, To Offset
}

// ResetGroup moves a group's offsets, and returns the changes in order. It creates the group if need be, and
// fails with [errcode.NonEmptyGroup] while the group has members, unless it only validates.
func (a *Admin) ResetGroup(ctx context.Context, name string, r GroupReset) ([]OffsetChange, error) {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience+leaderPatience)
	defer cancel()
	coordinator := a.client.groupCoordinator(name)
	stored, err := lookAt(ctx, a.client.cluster, offsetsTopic, coordinator, nil, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.FetchOffsetsResponse, error) {
		return conn.Group.FetchOffsets(ctx, &sluicev1.FetchOffsetsRequest{Group: name})
	})
	if err != nil {
		return nil, err
	}
	before, chosen := map[TopicPartition]Offset{}, map[string][]Partition{}
	for _, o := range stored.GetOffsets() {
		before[TopicPartition{o.GetTopic(), Partition(o.GetPartition())}] = Offset(o.GetOffset())
		chosen[o.GetTopic()] = append(chosen[o.GetTopic()], Partition(o.GetPartition()))
	}
	switch {
	case r.Topic != "":
		chosen = map[string][]Partition{r.Topic: slices.Compact(slices.Sorted(slices.Values(r.Partitions)))}
	case len(r.Partitions) > 0:
		return nil, errcode.New(errcode.InvalidRequest, "the reset names partitions, but not their topic")
	case len(chosen) == 0:
		return nil, errcode.New(errcode.GroupIDNotFound, "group %q has no offsets to reset: name a topic", name)
	}

	offsets := GroupOffsets{Group: name}
	for _, topic := range slices.Sorted(maps.Keys(chosen)) {
		checkpoints, err := a.checkpointsAt(ctx, topic, chosen[topic], r.To)
		if err != nil {
			return nil, err
		}
		offsets.Checkpoints = append(offsets.Checkpoints, checkpoints...)
	}
	changes := make([]OffsetChange, len(offsets.Checkpoints))
	for i, c := range offsets.Checkpoints {
		changes[i] = OffsetChange{TopicPartition: c.TopicPartition, From: NoOffset, To: c.Offset}
		if from, ok := before[c.TopicPartition]; ok {
			changes[i].From = from
		}
	}
	if !r.ValidateOnly {
		if err := a.client.commitOffsets(ctx, coordinator, offsets); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// checkpointsAt returns where a position lies in partitions, within their logs.
func (a *Admin) checkpointsAt(ctx context.Context, topic string, chosen []Partition, at Position) ([]Checkpoint, error) {
	c := a.client
	t, partitions, err := c.selection(ctx, topic, chosen)
	if err != nil {
		return nil, err
	}
	found := c.resolve(ctx, t, partitions, at.under(a.isolation), leaderPatience)
	starts, ends := found, found
	if at.kind == atOffset {
		starts, ends = c.find(ctx, t, partitions, Earliest(), leaderPatience), c.find(ctx, t, partitions, Latest().under(ReadUncommitted), leaderPatience)
	}
	if err := firstFailure(ctx, slices.Concat(found, starts, ends)); err != nil {
		return nil, err
	}
	checkpoints := make([]Checkpoint, len(partitions))
	for i, p := range partitions {
		checkpoints[i] = Checkpoint{
			TopicPartition: TopicPartition{topic, Partition(p)}, TopicID: TopicID(t.ID),
			Offset: min(max(found[i].Offset, starts[i].Offset), ends[i].Offset), LeaderEpoch: record.NoLeaderEpoch,
		}
	}
	return checkpoints, nil
}
