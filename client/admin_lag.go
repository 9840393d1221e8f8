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
)

// GroupLag says how far behind a group is, as the brokers measure it.
type GroupLag struct {
	GroupSummary
	// StateSince is when the group entered its State, as far as its present coordinator has seen.
	StateSince time.Time
	// Lag sums up the lanes.
	Lag
	// Lanes has one for each topic in which the group has an offset or owns a partition, or for each lane of it.
	// They are in order of topic, and then of rank.
	Lanes []LaneLag
}

// LaneLag is a group's lag in one lane, or in the whole of a topic that has none.
type LaneLag struct {
	Topic, Lane string
	Lag
}

// Lag is what a group has left to read in some partitions.
type Lag struct {
	// Records counts the offsets from the oldest unconsumed record of each partition to its high watermark.
	Records int64
	// Age is that of the oldest of those records by its timestamp, and 0 when the group has caught up.
	Age time.Duration
	// CommittedAt is the time of the latest commit, or zero.
	CommittedAt time.Time
	// Partitions counts those in which the group has an offset or an owner. Uncommitted counts those of them that have
	// no offset yet, and so count from their first record, and Unmeasured those for which the lag may be too low.
	Partitions, Uncommitted, Unmeasured int
	// Err says why one partition is unmeasured.
	Err error
}

func (l *Lag) add(part Lag) {
	l.Records, l.Age, l.Err = l.Records+part.Records, max(l.Age, part.Age), cmp.Or(l.Err, part.Err)
	l.Partitions, l.Uncommitted, l.Unmeasured = l.Partitions+part.Partitions, l.Uncommitted+part.Uncommitted, l.Unmeasured+part.Unmeasured
	if part.CommittedAt.After(l.CommittedAt) {
		l.CommittedAt = part.CommittedAt
	}
}

// GroupLags returns the lag of every group that the caller may see, in order of name, with one request to each broker.
// The figures may be a few seconds old; [Admin.DescribeGroup] measures one group now, partition by partition.
//
// It does not wait for a failover. While some groups have no coordinator, it returns the others together with
// [errcode.CoordinatorNotAvailable].
func (a *Admin) GroupLags(ctx context.Context) ([]GroupLag, error) {
	answers, failure := askEachBroker(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListGroupLagResponse, error) {
		return conn.Stats.ListGroupLag(ctx, &sluicev1.ListGroupLagRequest{})
	})
	if len(answers) == 0 && failure != nil {
		return nil, failure
	}
	groups, covered, total := map[string]GroupLag{}, map[int32]bool{}, 0
	for _, answer := range answers {
		total = max(total, int(answer.GetPartitionCount()))
		for _, p := range answer.GetPartitions() {
			covered[p] = true
		}
		for _, g := range answer.GetGroups() {
			groups[g.GetSummary().GetGroup()] = groupLagOf(g)
		}
	}
	lags := slices.SortedFunc(maps.Values(groups), func(a, b GroupLag) int { return cmp.Compare(a.Name, b.Name) })
	if len(covered) < total {
		return lags, errcode.New(errcode.CoordinatorNotAvailable,
			"groups may be missing: no coordinator answered for %d of the %d partitions that hold them. Check the brokers", total-len(covered), total)
	}
	return lags, nil
}

func groupLagOf(g *sluicev1.GroupLag) GroupLag {
	group := GroupLag{GroupSummary: summaryOf(g.GetSummary()), StateSince: time.UnixMilli(g.GetStateSinceMs())}
	for _, l := range g.GetLanes() {
		lag := Lag{
			Records: l.GetRecords(), Age: time.Duration(l.GetAgeMs()) * time.Millisecond, Err: cluster.ItemError(l.GetError()),
			Partitions: int(l.GetPartitions()), Uncommitted: int(l.GetUncommitted()), Unmeasured: int(l.GetUnmeasured()),
		}
		if l.GetCommittedMs() >= 0 {
			lag.CommittedAt = time.UnixMilli(l.GetCommittedMs())
		}
		group.add(lag)
		group.Lanes = append(group.Lanes, LaneLag{l.GetTopic(), l.GetLane(), lag})
	}
	return group
}
