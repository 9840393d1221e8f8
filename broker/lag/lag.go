// Package lag measures how far consumer groups are behind.
//
// A group's coordinator has its offsets, and the leaders of its partitions have the records. So the coordinator sends
// each leader one message with all of its questions, on a connection to the peer port that lasts for that exchange.
// Nothing runs, and no connection is open, while nobody asks.
package lag

import (
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// Group is how far one group is behind.
type Group struct {
	group.Summary
	// Since is as in [group.Progress].
	Since time.Time
	// Lanes is in order of topic, and then of rank.
	Lanes []Lane
}

// Lane is a group's lag in one lane, or in the whole of a topic that has none.
type Lane struct {
	Topic, Lane string
	// Records is the sum over the partitions, and Age and Committed are the highest.
	Records   int64
	Age       time.Duration
	Committed record.Timestamp
	// Uncommitted counts the partitions that have no offset, and Unmeasured those that have an error. Err is one of those.
	Uncommitted, Unmeasured int
	Err                     error
	Partitions              []Partition
}

// Measured reports whether anything is known of the lane's lag.
func (l Lane) Measured() bool { return l.Records > 0 || l.Unmeasured < len(l.Partitions) }

// Partition is a group's lag in one partition. Where the group has no offset, all that the log holds is unconsumed.
type Partition struct {
	group.Offset
	// Records counts the offsets from the oldest unconsumed record to the high watermark, and Age is that record's.
	Records int64
	Age     time.Duration
	// Err says why those may be too low.
	Err error
}

// Meter is a coordinator's way to the leaders.
type Meter struct {
	Node id.Node
	// Local answers for the partitions that the node leads itself.
	Local *Leader
	Dial  func(ctx context.Context, node id.Node, address string) (net.Conn, error)
}

// Measure asks all leaders at once, and returns the groups in order of name. A leader that has not answered within
// [Timeout] leaves its partitions unmeasured.
func (m Meter) Measure(ctx context.Context, image *metadata.Image, progress []group.Progress) []Group {
	groups, byLeader := make([]Group, len(progress)), map[id.Node][]*Partition{}
	for i, p := range progress {
		groups[i] = Group{p.Summary, p.Since, lanesOf(image, p.Offsets)}
		for _, lane := range groups[i].Lanes {
			for j := range lane.Partitions {
				at := &lane.Partitions[j]
				switch _, partition := image.Partition(at.Partition); {
				case partition.Leader == id.NoNode:
					at.Err = errcode.LeaderNotAvailable
				case len(byLeader[partition.Leader]) == maxQuestions:
					at.Err = errTooMany
				default:
					byLeader[partition.Leader] = append(byLeader[partition.Leader], at)
				}
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var asking sync.WaitGroup
	for leader, partitions := range byLeader {
		asking.Go(func() { m.measureAt(ctx, image.Broker(leader), partitions) })
	}
	asking.Wait()
	for _, g := range groups {
		for i := range g.Lanes {
			g.Lanes[i].sum()
		}
	}
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}

var errTooMany = errcode.New(errcode.PolicyViolation, "a coordinator measures at most %d offsets on one leader; delete groups that are out of use", maxQuestions)

// lanesOf sorts offsets into lanes. It leaves out partitions that the image does not have.
func lanesOf(image *metadata.Image, offsets []group.Offset) (lanes []Lane) {
	type placed struct {
		group.Offset
		topic *metadata.Topic
		rank  int
	}
	all := make([]placed, 0, len(offsets))
	for _, o := range offsets {
		if topic, partition := image.Partition(o.Partition); partition != nil {
			all = append(all, placed{o, topic, int(o.Partition.Partition) % topic.Config.Lanes.Width()})
		}
	}
	slices.SortFunc(all, func(a, b placed) int {
		return cmp.Or(cmp.Compare(a.topic.Name, b.topic.Name), cmp.Compare(a.rank, b.rank), a.Partition.Compare(b.Partition))
	})
	for i, p := range all {
		if i == 0 || p.topic != all[i-1].topic || p.rank != all[i-1].rank {
			lanes = append(lanes, Lane{Topic: p.topic.Name, Lane: p.topic.Config.Lanes.Name(p.rank), Committed: record.NoTimestamp})
		}
		last := &lanes[len(lanes)-1]
		last.Partitions = append(last.Partitions, Partition{Offset: p.Offset})
	}
	return lanes
}

func (m Meter) measureAt(ctx context.Context, leader *metadata.Broker, partitions []*Partition) {
	questions := &clusterv1.LagQuestions{Questions: make([]*clusterv1.LagQuestion, len(partitions))}
	for i, p := range partitions {
		questions.Questions[i] = &clusterv1.LagQuestion{TopicId: p.Partition.Topic.Bytes(), Partition: int32(p.Partition.Partition), Offset: int64(p.Next)}
	}
	answers, err := m.ask(ctx, leader, questions)
	if err != nil {
		err = errcode.New(errcode.BrokerNotAvailable, "its leader, broker %d, did not answer: %v", leader.ID, err)
	}
	now := time.Now()
	for i, p := range partitions {
		if p.Err = err; err != nil {
			continue
		}
		a := answers[i]
		if p.Records = a.GetRecords(); a.GetTimestampMs() >= 0 {
			p.Age = max(0, now.Sub(time.UnixMilli(a.GetTimestampMs())))
		}
		if a.GetErrorCode() != 0 {
			p.Err = errcode.Code(a.GetErrorCode())
		}
	}
}

func (l *Lane) sum() {
	for _, p := range l.Partitions {
		l.Records, l.Age, l.Committed = l.Records+p.Records, max(l.Age, p.Age), max(l.Committed, p.Committed)
		if p.Next == record.NoOffset {
			l.Uncommitted++
		}
		if p.Err != nil {
			if l.Unmeasured++; l.Err == nil {
				l.Err = errcode.New(errcode.Of(p.Err), "the lag in %s/%d is not known: %s", l.Topic, p.Partition.Partition, errcode.Message(p.Err))
			}
		}
	}
}
