package broker

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/broker/lag"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/isr"
)

// registerGauges makes a source of each thing that can be slow, so that none takes the others' series with it.
func (b *Broker) registerGauges() {
	for _, source := range []metrics.Source{b.putPartitions, b.putReplicas, b.putGroups, b.putTransactions} {
		b.config.Metrics.Register(func(ctx context.Context, s *metrics.Scrape) {
			if !b.image().Cluster().IsZero() { // before that, a 0 would say that all is well
				source(ctx, s)
			}
		})
	}
}

// putPartitions waits for nothing. Only a partition's leader counts it, so the sum over brokers is the cluster's.
func (b *Broker) putPartitions(_ context.Context, s *metrics.Scrape) {
	image := b.image()
	underReplicated, underMinimum := 0, 0
	for _, p := range image.Partitions() {
		if p.Leader != b.ID() {
			continue
		}
		if slices.ContainsFunc(p.Origin(), func(node id.Node) bool { return !slices.Contains(p.ISR, node) }) {
			underReplicated++
		}
		if len(p.ISR) < p.MinISR {
			underMinimum++
		}
	}
	load := image.Load(b.ID())
	s.Put(metrics.Replicas, float64(load.Replicas))
	s.Put(metrics.LedPartitions, float64(load.Leading))
	s.Put(metrics.UnderReplicatedPartitions, float64(underReplicated))
	s.Put(metrics.UnderMinISRPartitions, float64(underMinimum))
	s.Put(metrics.MetadataVersion, float64(image.Version()))
	s.PutFlag(metrics.DiskFit, b.replicas.DiskFit())
}

func (b *Broker) putReplicas(ctx context.Context, s *metrics.Scrape) {
	found, _ := b.stats.replicas.get(ctx)
	sizes, followers := map[string]int64{}, map[id.Node]isr.Lag{}
	for _, r := range found.replicas {
		sizes[r.topic] += r.size
		for _, f := range r.Followers {
			if sum := followers[f.Node]; !r.Partition.Copying(f.Node) {
				followers[f.Node] = isr.Lag{Records: sum.Records + f.Records, Time: max(sum.Time, f.Time)}
			}
		}
		if s.ByPartition() {
			r.put(s)
		}
	}
	for topic, size := range sizes {
		s.Put(metrics.LogSize, float64(size), topic)
	}
	for node, sum := range followers {
		s.Put(metrics.FollowerLagRecords, float64(sum.Records), label(node))
		s.Put(metrics.FollowerLagSeconds, sum.Time.Seconds(), label(node))
	}
}

func (r surveyed) put(s *metrics.Scrape) {
	partition := label(r.tp.Partition)
	s.Put(metrics.PartitionSize, float64(r.size), r.topic, partition)
	if r.Partition == nil {
		return
	}
	s.Put(metrics.PartitionStartOffset, float64(r.LogStart), r.topic, partition)
	s.Put(metrics.PartitionHighWatermark, float64(r.HighWatermark), r.topic, partition)
	s.Put(metrics.PartitionInSyncReplicas, float64(len(r.Partition.ISR)), r.topic, partition)
	for _, f := range r.Followers {
		s.Put(metrics.PartitionFollowerLagRecords, float64(f.Records), r.topic, partition, label(f.Node))
	}
}

func (b *Broker) putGroups(ctx context.Context, s *metrics.Scrape) {
	list, _ := b.stats.groups.get(ctx)
	for _, g := range list.Groups {
		unmeasured, rebalancing := 0, time.Duration(0)
		if g.State != group.Stable && g.State != group.Empty {
			rebalancing = time.Since(g.Since)
		}
		for _, lane := range g.Lanes {
			unmeasured += lane.Unmeasured
			putLane(s, g.Name, lane)
		}
		s.Put(metrics.GroupMembers, float64(g.Size), g.Name)
		s.Put(metrics.GroupRebalancing, rebalancing.Seconds(), g.Name)
		s.Put(metrics.GroupUnmeasured, float64(unmeasured), g.Name)
	}
}

// putLane leaves out what is not known, as a 0 would say that the group has caught up.
func putLane(s *metrics.Scrape, name string, lane lag.Lane) {
	if lane.Measured() {
		s.Put(metrics.GroupLagRecords, float64(lane.Records), name, lane.Topic, lane.Lane)
		s.Put(metrics.GroupLagSeconds, lane.Age.Seconds(), name, lane.Topic, lane.Lane)
	}
	if !s.ByPartition() {
		return
	}
	for _, p := range lane.Partitions {
		if p.Err == nil {
			s.Put(metrics.PartitionGroupLagRecords, float64(p.Records), name, lane.Topic, label(p.Partition.Partition))
			s.Put(metrics.PartitionGroupLagSeconds, p.Age.Seconds(), name, lane.Topic, label(p.Partition.Partition))
		}
	}
}

func (b *Broker) putTransactions(ctx context.Context, s *metrics.Scrape) {
	type unfinished struct {
		count  int
		oldest time.Time
	}
	shards, _, _ := surveyShards(ctx, b.transactions.Runtime, func(m *txn.Machine, _ *coordinator.Step) (u unfinished) {
		u.count, u.oldest = m.Unfinished()
		return u
	})
	count, age := 0, time.Duration(0)
	for _, u := range shards {
		if count += u.count; u.count > 0 {
			age = max(age, time.Since(u.oldest))
		}
	}
	s.Put(metrics.OpenTransactions, float64(count))
	s.Put(metrics.OldestTransactionAge, age.Seconds())
}

func label[N id.Node | id.Partition](n N) string { return strconv.Itoa(int(n)) }
