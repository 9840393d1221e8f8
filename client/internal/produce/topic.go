package produce

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/priority"
)

// routes is the pipeline's topics, in step with one view of the cluster. It is never changed.
type routes struct {
	view   *cluster.View
	topics map[string]*Topic
}

// Topic is one life of a topic that the pipeline writes to. Its exported methods take no lock.
type Topic struct {
	layout atomic.Pointer[layout]
	sticky [priority.MaxLevels]atomic.Int32
	turn   [priority.MaxLevels]atomic.Uint64

	partitions []*partition
	deleted    error
	spent      [priority.MaxLevels]int // bytes that each lane's sticky partition has had in its turn
}

type layout struct {
	*cluster.Topic
	available [][]int32 // by lane: the partitions that have a leader, or all if none has; ascending
}

// Count returns the number of partitions.
func (t *Topic) Count() int { return len(t.layout.Load().Leaders) }

// Available reports whether a partition has a leader.
func (t *Topic) Available(partition int32) bool {
	leaders := t.layout.Load().Leaders
	return partition >= 0 && int(partition) < len(leaders) && leaders[partition].Address != ""
}

// Lanes returns the topic's lanes. One that has none counts as having a lane 0.
func (t *Topic) Lanes() priority.Lanes { return t.layout.Load().Lanes }

// Sticky returns one available partition of a lane until its turn is spent, and then another.
func (t *Topic) Sticky(lane int) int32 { return t.sticky[lane].Load() }

// Next returns each available partition of a lane in turn.
func (t *Topic) Next(lane int) int32 {
	available := t.layout.Load().available[lane]
	return available[t.turn[lane].Add(1)%uint64(len(available))]
}

// spendTurn counts a batch that has been closed, and ends the partition's turn as the sticky one if that is due.
// While other batches await their results, a turn lasts for a full batch's worth of records, however many batches
// those are sent in. Concurrent senders then share one partition's writes and syncs, and do not scatter over all.
func (part *partition) spendTurn(b *batch) {
	p, t := part.pipeline, part.topic
	lane := int(part.index) % t.Lanes().Width()
	if t.Sticky(lane) != part.index {
		return
	}
	t.spent[lane] += len(b.data)
	noRoom := t.spent[lane]+len(b.data)/int(b.count) > min(p.config.BatchSize, t.layout.Load().MaxBatch)
	if noRoom || p.pending == 1 || part.trouble != nil {
		t.moveOn(lane)
	}
}

// moveOn gives a lane's sticky role to its next available partition, passing over those whose writes are failing.
func (t *Topic) moveOn(lane int) {
	t.spent[lane] = 0
	available := t.layout.Load().available[lane]
	at, _ := slices.BinarySearch(available, t.Sticky(lane)+1)
	for i := range available {
		if next := available[(at+i)%len(available)]; t.partitions[next].trouble == nil {
			t.sticky[lane].Store(next)
			return
		}
	}
	t.sticky[lane].Store(available[at%len(available)])
}

// Topic returns the topic of that name, and looks it up if it is new to the pipeline.
func (p *Pipeline) Topic(ctx context.Context, name string) (*Topic, error) {
	if r := p.routes.Load(); r.view == p.cluster.View() {
		if t := r.topics[name]; t != nil {
			return t, nil
		}
	}
	found, err := p.cluster.Topic(ctx, name, p.config.AutoCreate)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.reroute(now)
	r := p.routes.Load()
	if t := r.topics[name]; t != nil {
		return t, nil
	}
	current := r.view.Topics[name]
	if current == nil {
		return nil, r.view.Deleted(found)
	}
	t := new(Topic)
	p.update(now, t, current)
	for lane := range current.Lanes.Width() {
		t.turn[lane].Store(uint64(rand.Uint32()))
		t.sticky[lane].Store(t.Next(lane))
	}
	topics := map[string]*Topic{name: t}
	maps.Copy(topics, r.topics)
	p.routes.Store(&routes{r.view, topics})
	return t, nil
}

func (p *Pipeline) followCluster() {
	reroute := p.locked(p.reroute)
	for {
		changed := p.cluster.Changed()
		reroute()
		select {
		case <-changed:
		case <-p.ctx.Done():
			return
		}
	}
}

// reroute brings every topic into step with the cluster's view.
func (p *Pipeline) reroute(now time.Time) {
	old, view := p.routes.Load(), p.cluster.View()
	if old.view == view {
		return
	}
	if old.view.ClusterID != view.ClusterID {
		p.identity.forget() // another cluster may give the same id to somebody else
	}
	topics := make(map[string]*Topic, len(old.topics))
	for name, t := range old.topics {
		known := t.layout.Load().Topic
		current := view.Current(known)
		if current == nil {
			t.deleted = view.Deleted(known)
			p.partitions -= len(t.partitions)
			for _, part := range t.partitions {
				part.failAll(now, t.deleted)
				part.alarm.Stop()
			}
			continue
		}
		if topics[name] = t; current != known {
			p.update(now, t, current)
		}
	}
	p.routes.Store(&routes{view, topics})
}

func (p *Pipeline) update(now time.Time, t *Topic, current *cluster.Topic) {
	width := current.Lanes.Width()
	next := &layout{Topic: current, available: make([][]int32, width)}
	var led [priority.MaxLevels]bool
	for i, leader := range current.Leaders {
		led[i%width] = led[i%width] || leader.Address != ""
	}
	for i, leader := range current.Leaders {
		if i == len(t.partitions) {
			t.partitions = append(t.partitions, newPartition(p, t, int32(i)))
			p.partitions++
		}
		if lane := i % width; leader.Address != "" || !led[lane] {
			next.available[lane] = append(next.available[lane], int32(i))
		}
	}
	t.layout.Store(next)
	for lane := range width {
		if !t.Available(t.Sticky(lane)) {
			t.moveOn(lane)
		}
	}
	for i, part := range t.partitions {
		part.route(now, current.Leaders[i].Address)
	}
}

// Trouble returns why the last try to write to a partition failed, or nil if it did not.
func (p *Pipeline) Trouble(t *Topic, partition int32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return t.partitions[partition].obstacle()
}
