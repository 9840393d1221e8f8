package client

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// PartitionEvent is a change of a partition's leader, of its in-sync replicas, or of both.
type PartitionEvent struct {
	TopicPartition
	// Time is by the controller's clock.
	Time time.Time
	// OldLeader and Leader are [NoBroker] for none.
	OldLeader, Leader BrokerID
	LeaderEpoch       record.LeaderEpoch
	OldISR, ISR       []BrokerID
	// Cause is for programs, and Reason for people.
	Cause  EventCause
	Reason string
}

// IsElection reports whether the partition got another leader, or was left without one.
func (e PartitionEvent) IsElection() bool { return e.Leader != e.OldLeader }

// EventCause is the kind of reason for a [PartitionEvent]. A later cluster may name others than those below.
type EventCause string

// The causes of events, which docs/monitoring.md explains.
const (
	CauseBrokerFenced     EventCause = "broker_fenced"
	CauseBrokerStopping   EventCause = "broker_stopping"
	CauseBrokerRegistered EventCause = "broker_registered"
	CauseDiskUnfit        EventCause = "disk_unfit"
	CauseFellBehind       EventCause = "fell_behind"
	CauseCaughtUp         EventCause = "caught_up"
	CauseReplicaDamaged   EventCause = "replica_damaged"
	CauseLeaderCutOff     EventCause = "leader_cut_off"
	CausePreferred        EventCause = "preferred"
	CauseBestLog          EventCause = "best_log"
	CauseUnclean          EventCause = "unclean"
	CauseMove             EventCause = "move"
	CauseUpkeep           EventCause = "upkeep"
)

// EventFilter narrows what [Admin.Events] returns. Its zero value takes all.
type EventFilter struct {
	// Topic may be one that has been deleted.
	Topic string
	// Limit keeps only so many of the newest.
	Limit int
}

// Events returns recent elections and ISR changes in the topics that the caller may describe, the newest first.
//
// Each broker keeps in memory the last 10,000 that it has heard of, and this joins the histories of all that answer. It
// works without a quorum of controllers. The controllers' logs are the lasting record.
func (a *Admin) Events(ctx context.Context, filter EventFilter) ([]PartitionEvent, error) {
	request := &sluicev1.ListEventsRequest{Topic: filter.Topic, Limit: int32(min(max(filter.Limit, math.MinInt32), math.MaxInt32))}
	answers, failure := askEachBroker(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListEventsResponse, error) {
		return conn.Stats.ListEvents(ctx, request)
	})
	if len(answers) == 0 {
		return nil, failure
	}
	var all []*sluicev1.PartitionEvent
	for _, answer := range answers {
		all = append(all, answer.GetEvents()...)
	}
	newestFirst := func(a, b *sluicev1.PartitionEvent) int {
		return cmp.Or(cmp.Compare(b.GetVersion(), a.GetVersion()), cmp.Compare(b.GetIndex(), a.GetIndex()))
	}
	slices.SortFunc(all, newestFirst)
	all = slices.CompactFunc(all, func(a, b *sluicev1.PartitionEvent) bool { return newestFirst(a, b) == 0 })
	if filter.Limit > 0 {
		all = all[:min(len(all), filter.Limit)]
	}
	events := make([]PartitionEvent, len(all))
	for i, e := range all {
		events[i] = PartitionEvent{
			TopicPartition: TopicPartition{e.GetTopic(), Partition(e.GetPartition())}, Time: time.UnixMilli(e.GetTimeMs()),
			OldLeader: BrokerID(e.GetOldLeader()), Leader: BrokerID(e.GetLeader()), LeaderEpoch: record.LeaderEpoch(e.GetLeaderEpoch()),
			OldISR: convert[BrokerID](e.GetOldIsr()), ISR: convert[BrokerID](e.GetIsr()), Cause: EventCause(e.GetCause()), Reason: e.GetReason(),
		}
	}
	return events, nil
}
