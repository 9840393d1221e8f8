// Package metadatatest builds metadata for other packages' tests, with no controller.
//
//	c := metadatatest.New(1, 2, 3)
//	orders := c.CreateTopic("orders", 4, 3, "flush.messages=1")
//	tp := id.TopicPartition{Topic: orders.ID}
//	c.SetISR(tp, 1, 2)
//	c.Elect(tp, 2)
//	use(c.Image())
//
// It is deterministic, follows none of the controller's rules, and panics on a change that makes no sense.
package metadatatest

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Cluster is a metadata log and its latest image. Each change is one entry. It is for one goroutine.
type Cluster struct {
	image *metadata.Image
	log   []*clusterv1.Committed
}

// ID returns the id that stands for a word, such as ID[id.Disk]("a").
func ID[U ~[16]byte](word string) U {
	sum := sha256.Sum256([]byte(word))
	sum[0] &= 0x7f
	return U(sum[:16])
}

// New returns a cluster with the given brokers, all active.
func New(brokers ...id.Node) *Cluster {
	c := &Cluster{image: metadata.Empty()}
	c.Change(func(e *metadata.Edit) { e.SetCluster(ID[id.Cluster]("cluster")) })
	for _, node := range brokers {
		c.Register(node, func(*metadata.Broker) {})
	}
	return c
}

// Image returns the latest image.
func (c *Cluster) Image() *metadata.Image { return c.image }

// Log returns every entry so far. The one at index i makes version i+1.
func (c *Cluster) Log() []*clusterv1.Committed { return c.log }

// Change commits any edit, and returns the new image.
func (c *Cluster) Change(change func(*metadata.Edit)) *metadata.Image {
	edit := c.image.Edit()
	change(edit)
	entry, version := edit.Entry(), c.image.Version()+1
	if entry == nil {
		return c.image
	}
	next, err := c.image.Apply(version, entry)
	if err != nil {
		panic(err)
	}
	c.image, c.log = next, append(c.log, &clusterv1.Committed{Version: uint64(version), Entry: entry})
	return next
}

// Register makes a broker active under a new epoch. adjust may set its addresses or anything else.
func (c *Cluster) Register(node id.Node, adjust func(*metadata.Broker)) *metadata.Broker {
	epoch := id.BrokerEpoch(c.image.Version())
	b := metadata.Broker{
		ID: node, Epoch: epoch, FirstEpoch: epoch, State: metadata.Active, SessionTimeout: 3 * time.Second,
		Disk:         ID[id.Disk](fmt.Sprint(node)),
		Process:      ID[id.Process](fmt.Sprint(node, epoch)),
		PeerAddress:  fmt.Sprintf("broker-%d.invalid:7000", node),
		GRPCAddress:  fmt.Sprintf("broker-%d.invalid:7071", node),
		KafkaAddress: fmt.Sprintf("broker-%d.invalid:9092", node),
		HTTPAddress:  fmt.Sprintf("broker-%d.invalid:7081", node),
	}
	adjust(&b)
	return c.Change(func(e *metadata.Edit) { e.PutBroker(b) }).Broker(node)
}

// SetState drains or fences a broker, and leaves its partitions as they are.
func (c *Cluster) SetState(node id.Node, state metadata.BrokerState) *metadata.Image {
	b := *c.image.Broker(node)
	b.State = state
	return c.Change(func(e *metadata.Edit) { e.PutBroker(b) })
}

// CreateTopic makes a topic with settings given as KEY=VALUE. Partition i has its replicas on the brokers
// from the i-th on. All are in sync, and the first leads in epoch 0.
func (c *Cluster) CreateTopic(name string, partitions, replicas int, settings ...string) *metadata.Topic {
	topic, brokers := ID[id.Topic](fmt.Sprint(name, c.image.Version())), c.image.Brokers()
	return c.Change(func(e *metadata.Edit) {
		e.PutTopic(topic, name, parse(settings))
		for i := range partitions {
			nodes := make([]id.Node, replicas)
			for r := range nodes {
				nodes[r] = brokers[(i+r)%len(brokers)].ID
			}
			e.PutPartition(id.TopicPartition{Topic: topic, Partition: id.Partition(i)}, metadata.Partition{
				Replicas: nodes, ISR: nodes, Leader: nodes[0], MinISR: e.TopicByID(topic).Config.MinISR(replicas),
			})
		}
	}).TopicByID(topic)
}

// Configure replaces a topic's own settings, given as KEY=VALUE.
func (c *Cluster) Configure(name string, settings ...string) *metadata.Image {
	t := c.image.Topic(name)
	return c.Change(func(e *metadata.Edit) {
		e.PutTopic(t.ID, name, parse(settings))
		for i, p := range t.Partitions {
			if minISR := e.Topic(name).Config.MinISR(len(p.Origin())); minISR != p.MinISR {
				next := *p
				next.MinISR, next.Eligible, next.Version = minISR, nil, p.Version+1
				e.PutPartition(id.TopicPartition{Topic: t.ID, Partition: id.Partition(i)}, next)
			}
		}
	})
}

// DeleteTopic deletes a topic and leaves its tombstone.
func (c *Cluster) DeleteTopic(name string) *metadata.Image {
	stone := metadata.Tombstone{Topic: c.image.Topic(name).ID, After: c.image.Version()}
	for _, b := range c.image.Brokers() {
		stone.Holders = append(stone.Holders, b.ID)
	}
	return c.Change(func(e *metadata.Edit) { e.PutTombstone(stone) })
}

// Update changes a partition and raises its version. change must replace slices, not write to them.
func (c *Cluster) Update(tp id.TopicPartition, change func(*metadata.Partition)) *metadata.Image {
	_, was := c.image.Partition(tp)
	p := *was
	p.Version++
	change(&p)
	return c.Change(func(e *metadata.Edit) { e.PutPartition(tp, p) })
}

// SetISR replaces a partition's ISR.
func (c *Cluster) SetISR(tp id.TopicPartition, isr ...id.Node) *metadata.Image {
	return c.Update(tp, func(p *metadata.Partition) { p.ISR = slices.Clone(isr) })
}

// Elect starts a new leader epoch. The leader may be [id.NoNode], which also empties the ISR.
func (c *Cluster) Elect(tp id.TopicPartition, leader id.Node) *metadata.Image {
	return c.Update(tp, func(p *metadata.Partition) {
		p.Leader = leader
		p.LeaderEpoch++
		if leader == id.NoNode {
			p.ISR = nil
		} else if !slices.Contains(p.ISR, leader) {
			p.ISR = []id.Node{leader}
		}
	})
}

func parse(pairs []string) map[string]string {
	settings := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	if err := metadata.CheckTopicSettings(settings); err != nil {
		panic(err)
	}
	return settings
}
