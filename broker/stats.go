package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/broker/lag"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/isr"
	"github.com/sluicemq/sluice/replication"
)

const (
	// surveyFreshness is how long one look at the replicas and the disk serves all who ask.
	surveyFreshness = 500 * time.Millisecond
	// maxFollowerLags bounds the followers in a report.
	maxFollowerLags = 10_000
)

// Stats is a broker's report on itself.
type Stats struct {
	// Time is when the totals were read, and Started when they were 0.
	Time, Started time.Time
	Disk          DiskStats
	// Topics is in order of name.
	Topics []TopicStats
	// Followers has those that lack records or are outside the ISR, the longest lag first.
	Followers []FollowerLag
}

// DiskStats describes the broker's disk, in bytes.
type DiskStats struct {
	// Total is 0 if the size could not be told.
	Total, Free, Logs int64
	// Growth is by how much Free has shrunk in the last GrowthPeriod.
	Growth       int64
	GrowthPeriod time.Duration
	// Trouble is as from [Broker.DiskTrouble].
	Trouble error
}

// TopicStats is the broker's part of a topic.
type TopicStats struct {
	replication.Traffic
	LogBytes int64
}

// FollowerLag is a follower of a partition that the broker leads.
type FollowerLag struct {
	Topic     string
	Partition id.Partition
	isr.Lag
	// Moving says that a move is adding it.
	Moving bool
}

// stats is what the broker keeps in order to report on itself.
type stats struct {
	started  time.Time
	replicas *onDemand[survey]
	groups   *onDemand[LagList]
	leader   *lag.Leader
	growth   diskGrowth
}

// survey is all that it takes a replica's lock or the disk to find out.
type survey struct {
	disk     DiskStats
	replicas []surveyed
}

type surveyed struct {
	topic string
	tp    id.TopicPartition
	size  int64
	// Progress is zero unless the replica leads.
	replication.Progress
}

func (b *Broker) openStats() {
	b.stats.started, b.stats.leader = time.Now(), &lag.Leader{Log: b.lagLog}
	b.stats.replicas, b.stats.groups = newOnDemand(surveyFreshness, b.survey), newOnDemand(lagFreshness, b.measureGroups)
	b.registerGauges()
}

func (b *Broker) runStats(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { b.stats.replicas.run(ctx) })
	loops.Go(func() { b.stats.groups.run(ctx) })
	b.stats.leader.Serve(ctx, b.config.Network.Listener(peer.Lag))
	loops.Wait()
}

// Stats reports on the broker, less the topics that the caller may not see. While the disk is stalled, all but the
// totals and the disk's trouble may be up to a minute old, and are then left out.
func (b *Broker) Stats(ctx context.Context) (Stats, error) {
	view, err := b.ClusterView(ctx)
	if err != nil {
		return Stats{}, err
	}
	found, _ := b.stats.replicas.get(ctx)
	s := Stats{Time: time.Now(), Started: b.stats.started, Disk: found.disk}
	s.Disk.Trouble = b.DiskTrouble()
	topics := map[id.Topic]*TopicStats{}
	for _, t := range b.replicas.Traffic() {
		if view.sees(t.Topic) {
			topics[t.ID] = &TopicStats{Traffic: t}
		}
	}
	for _, r := range found.replicas {
		t := topics[r.tp.Topic]
		if t == nil {
			continue
		}
		t.LogBytes += r.size
		for _, f := range r.Followers {
			if f.Records > 0 || !f.InISR {
				s.Followers = append(s.Followers, FollowerLag{r.topic, r.tp.Partition, f, r.Partition.Copying(f.Node)})
			}
		}
	}
	for t := range maps.Values(topics) {
		s.Topics = append(s.Topics, *t)
	}
	slices.SortFunc(s.Topics, func(a, b TopicStats) int { return cmp.Compare(a.Topic, b.Topic) })
	slices.SortStableFunc(s.Followers, func(a, b FollowerLag) int { return cmp.Compare(b.Time, a.Time) })
	s.Followers = s.Followers[:min(len(s.Followers), maxFollowerLags)]
	return s, nil
}

func (b *Broker) survey(context.Context) survey {
	s, now := survey{disk: b.measureDisk()}, time.Now()
	for r := range b.replicas.Replicas() {
		progress, _ := r.Progress(now)
		size := r.Log().Size()
		s.replicas, s.disk.Logs = append(s.replicas, surveyed{r.Topic(), r.Log().Partition(), size, progress}), s.disk.Logs+size
	}
	return s
}

func (b *Broker) measureDisk() (disk DiskStats) {
	if total, free, err := b.store.Usage(); err == nil {
		disk.Total, disk.Free = total, free
		disk.Growth, disk.GrowthPeriod = b.stats.growth.note(time.Now(), free)
	}
	return disk
}

// noteFreeSpace rides on the upkeep, so that the first who asks already learns how fast the disk fills.
func (b *Broker) noteFreeSpace() {
	if b.stats.growth.due(time.Now()) {
		b.measureDisk()
	}
}
