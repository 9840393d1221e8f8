package client

import (
	"context"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// statsPatience is how long a broker has for its report.
const statsPatience = 5 * time.Second

// BrokerStats is a broker's own report.
type BrokerStats struct {
	Broker BrokerID
	// Err says why the broker gave no report. All that follows is then zero.
	Err error
	// Time is the broker's clock when it read the totals, and Started when they were 0.
	Time, Started time.Time
	Disk          DiskStats
	// Topics has, in order of name, those of which it has a replica or has had traffic.
	Topics []TopicStats
	// Followers has at most 10,000 that lag on partitions that it leads, those that have lagged longest first.
	Followers []FollowerLag
}

// DiskStats describes the disk that holds a broker's logs. Sizes are in bytes.
type DiskStats struct {
	// Total is 0 if the size could not be told. Free is what the broker may still use, and Logs what its record
	// batches take.
	Total, Free, Logs int64
	// Trouble says why the disk is unfit to hold replicas. It is empty if the disk is fit.
	Trouble string
	// Growth is by how much Free has shrunk in the last GrowthPeriod, which is about an hour at most.
	Growth       int64
	GrowthPeriod time.Duration
}

// Used returns the share of the disk that is taken, from 0 to 1. It is 0 if the size is unknown.
func (d DiskStats) Used() float64 {
	if d.Total <= 0 {
		return 0
	}
	return float64(d.Total-d.Free) / float64(d.Total)
}

// TopicStats is one broker's part of a topic.
type TopicStats struct {
	Topic string
	// These are running totals of clients' traffic. Replication does not count.
	BytesIn, BytesOut, RecordsIn, RecordsOut int64
	// LogBytes is what the topic's replicas take on the broker's disk.
	LogBytes int64
}

// FollowerLag is a follower that lacks records or is outside the ISR.
type FollowerLag struct {
	TopicPartition
	Follower BrokerID
	// InSync says that it is in the ISR all the same, and Moving that a move is adding it.
	InSync, Moving bool
	// Records counts the offsets that it lacks: for one that has not fetched from this leader, those since the election.
	Records int64
	// Time is how long it has lacked a record or, outside the ISR, how long this leader has been without it.
	Time time.Duration
}

// BrokerStats returns the report of each broker that is not fenced, in order of id. One that gives none within 5 s,
// or before ctx ends, has an Err and does not fail the call. Topics that the caller may not describe are left out.
func (a *Admin) BrokerStats(ctx context.Context) ([]BrokerStats, error) {
	metadata, err := a.client.cluster.Metadata(ctx, &sluicev1.MetadataRequest{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, statsPatience)
	defer cancel()
	reports := make([]BrokerStats, 0, len(metadata.GetBrokers()))
	var asking sync.WaitGroup
	for _, b := range metadata.GetBrokers() {
		if b.GetState() == sluicev1.BrokerState_BROKER_STATE_FENCED {
			continue
		}
		reports = append(reports, BrokerStats{Broker: BrokerID(b.GetId())})
		report := &reports[len(reports)-1]
		asking.Go(func() {
			answer, err := cluster.At(ctx, a.client.cluster, b.GetAddress(), func(ctx context.Context, conn *cluster.Conn) (*sluicev1.BrokerStatsResponse, error) {
				return conn.Stats.BrokerStats(ctx, &sluicev1.BrokerStatsRequest{})
			})
			if report.Err = err; err == nil {
				report.fill(answer)
			}
		})
	}
	asking.Wait()
	return reports, nil
}

func (s *BrokerStats) fill(answer *sluicev1.BrokerStatsResponse) {
	disk := answer.GetDisk()
	s.Time, s.Started = time.UnixMilli(answer.GetTimeMs()), time.UnixMilli(answer.GetStartedMs())
	s.Disk = DiskStats{
		Total: disk.GetTotalBytes(), Free: disk.GetFreeBytes(), Logs: disk.GetLogBytes(), Trouble: disk.GetTrouble(),
		Growth: disk.GetGrowthBytes(), GrowthPeriod: time.Duration(disk.GetGrowthPeriodMs()) * time.Millisecond,
	}
	for _, t := range answer.GetTopics() {
		s.Topics = append(s.Topics, TopicStats{
			Topic: t.GetTopic(), BytesIn: t.GetBytesIn(), BytesOut: t.GetBytesOut(), RecordsIn: t.GetRecordsIn(), RecordsOut: t.GetRecordsOut(),
			LogBytes: t.GetLogBytes(),
		})
	}
	for _, f := range answer.GetFollowers() {
		s.Followers = append(s.Followers, FollowerLag{
			TopicPartition: TopicPartition{f.GetTopic(), Partition(f.GetPartition())}, Follower: BrokerID(f.GetFollower()),
			InSync: f.GetInSync(), Moving: f.GetMoving(), Records: f.GetRecords(), Time: time.Duration(f.GetLagMs()) * time.Millisecond,
		})
	}
}
