// Package fake is a cluster of brokers in memory, for the SDK's tests. It speaks the real gRPC API and keeps
// the real rules of sequences, and a test decides what becomes of each write. It works inside a synctest bubble.
package fake

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	brokerCount = 3
	pipeSize    = 256 << 10
)

// Cluster has brokers 1, 2 and 3, which share one copy of every log.
type Cluster struct {
	mu         sync.Mutex
	changed    chan struct{} // closed whenever anything here changes
	version    uint64
	brokers    map[int32]*broker
	topics     map[string]*topic
	nextID     record.ProducerID
	noIDs      error
	script     func(Try) Verdict
	tries      []Try
	lastStream *produceStream
	held       []func()
	fetched    int
	group      group
}

type topic struct {
	name       string
	id         id.Topic
	maxBatch   int
	advertised int // the max.message.bytes that metadata gives
	partitions []*partition
	lanes      []*sluicev1.Lane
}

// Start starts a cluster without topics.
func Start() *Cluster {
	c := &Cluster{changed: make(chan struct{}), version: 1, brokers: map[int32]*broker{}, topics: map[string]*topic{}}
	for n := int32(1); n <= brokerCount; n++ {
		c.Restart(n)
	}
	return c
}

// Stop kills every broker.
func (c *Cluster) Stop() {
	for n := int32(1); n <= brokerCount; n++ {
		c.Kill(n)
	}
}

// Address returns the address of a broker.
func Address(broker int32) string { return fmt.Sprintf("broker-%d.invalid:7071", broker) }

// Dial connects to a broker in memory.
func (c *Cluster) Dial(ctx context.Context, address string) (net.Conn, error) {
	c.mu.Lock()
	var listener *bufconn.Listener
	for _, b := range c.brokers {
		if Address(b.id) == address && !b.dead {
			listener = b.listener
		}
	}
	c.mu.Unlock()
	if listener == nil {
		return nil, syscall.ECONNREFUSED
	}
	return listener.DialContext(ctx)
}

// change runs edit under the lock, and wakes whoever waits.
func (c *Cluster) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	close(c.changed)
	c.changed = make(chan struct{})
}

// await waits until holds, which runs under the lock, is true.
func (c *Cluster) await(ctx context.Context, holds func() bool) error {
	for {
		c.mu.Lock()
		changed, ok := c.changed, holds()
		c.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Restart starts a broker that is not running.
func (c *Cluster) Restart(n int32) {
	b := &broker{cluster: c, id: n, listener: bufconn.Listen(pipeSize)}
	b.server = grpc.NewServer(append(wire.ServerOptions(), grpc.WaitForHandlers(true), grpc.UnaryInterceptor(b.thawed))...)
	sluicev1.RegisterLogServiceServer(b.server, b)
	sluicev1.RegisterGroupServiceServer(b.server, &coordinator{broker: b})
	c.change(func() { c.brokers[n] = b })
	go func() { _ = b.server.Serve(b.listener) }() // ends at Kill
}

// Kill breaks a broker's connections and refuses new ones. It elects nobody.
func (c *Cluster) Kill(n int32) {
	var b *broker
	c.change(func() { b = c.brokers[n]; b.dead = true })
	b.server.Stop()
	_ = b.listener.Close() // never fails
}

// Freeze makes a broker neither read nor answer, or lets it go on. It elects nobody.
func (c *Cluster) Freeze(n int32, frozen bool) { c.change(func() { c.brokers[n].frozen = frozen }) }

// Isolate makes a broker answer Metadata for ever with what it knows now.
func (c *Cluster) Isolate(n int32) { c.change(func() { c.brokers[n].stale = c.describe() }) }

// RefuseIDs makes NewProducerID fail with err, or work again for nil.
func (c *Cluster) RefuseIDs(err error) { c.change(func() { c.noIDs = err }) }

// CreateTopic makes a topic, in place of any of that name, with a partition for each leader. -1 is no leader.
func (c *Cluster) CreateTopic(name string, leaders ...int32) {
	const maxBatch = 1 << 20
	c.change(func() {
		c.topics[name] = &topic{name: name, id: id.New[id.Topic](), maxBatch: maxBatch, advertised: maxBatch}
	})
	c.AddPartitions(name, leaders...)
}

// AddPartitions adds a partition for each leader.
func (c *Cluster) AddPartitions(name string, leaders ...int32) {
	c.change(func() {
		for _, leader := range leaders {
			t := c.topics[name]
			t.partitions = append(t.partitions, &partition{leader: leader, producers: map[record.ProducerID][]record.Batch{}})
		}
		c.version++
	})
}

// SetLanes gives a topic lanes, of which the middle one is the default.
func (c *Cluster) SetLanes(name string, levels priority.Levels) {
	c.change(func() {
		t := c.topics[name]
		for i, level := range levels {
			t.lanes = append(t.lanes, &sluicev1.Lane{Name: level.Name, Weight: int32(level.Weight), IsDefault: i == len(levels)/2})
		}
		c.version++
	})
}

// DeleteTopic removes a topic.
func (c *Cluster) DeleteTopic(name string) { c.change(func() { delete(c.topics, name); c.version++ }) }

// Limit sets the largest batch that a topic takes, and the limit that its metadata gives.
func (c *Cluster) Limit(name string, enforced, advertised int) {
	c.change(func() { c.topics[name].maxBatch, c.topics[name].advertised = enforced, advertised; c.version++ })
}

// Elect gives a partition a leader in a new epoch.
func (c *Cluster) Elect(name string, partition, leader int32) {
	c.change(func() {
		p := c.topics[name].partitions[partition]
		p.leader = leader
		p.epoch++
		c.version++
	})
}

// Append adds a batch to a log, after leaving out gap offsets.
func (c *Cluster) Append(name string, partition int32, gap int, b record.Batch) {
	c.change(func() {
		p := c.topics[name].partitions[partition]
		p.end += record.Offset(gap)
		p.append(b)
	})
}

// Trim moves a log's start.
func (c *Cluster) Trim(name string, partition int32, start record.Offset) {
	c.change(func() { c.topics[name].partitions[partition].start = start })
}

// Truncate drops the batches from an offset on, and what is known of producers, as an unclean election may.
func (c *Cluster) Truncate(name string, partition int32, end record.Offset) {
	c.change(func() { c.topics[name].partitions[partition].truncate(end) })
}

// Batches returns a partition's batches.
func (c *Cluster) Batches(name string, partition int32) []record.Batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.topics[name].partitions[partition].batches)
}

// Fetched returns the bytes of batches that have been sent to readers.
func (c *Cluster) Fetched() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fetched
}

func (c *Cluster) find(topicID []byte, index int32) (*topic, *partition) {
	for _, t := range c.topics {
		if t.id == id.FromBytes[id.Topic](topicID) && int(index) < len(t.partitions) {
			return t, t.partitions[index]
		}
	}
	return nil, nil
}
