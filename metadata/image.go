// Package metadata holds what a cluster has agreed on: its brokers, topics and partitions.
//
// An [Image] is the state after some entry of the metadata log. It never changes, so any goroutine may read
// it, and nobody may write to anything reached through it. [Image.Apply] makes the next image, which shares
// all that the entry left alone, and [Diff] tells two images apart at about the cost of their difference.
// The same entries give the same image on every node. The package does no I/O and reads no clock.
package metadata

import (
	"cmp"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/quota"
	"github.com/sluicemq/sluice/record"
)

// Image is the cluster's metadata at one version.
type Image struct {
	version        id.ImageVersion
	level          Level
	reader         Support // of the node that holds the image; no part of the metadata
	cluster        id.Cluster
	brokers        []*Broker // by id
	present        []*Broker // the same, without those that were removed
	defaults       *defaults // the cluster's settings, and what follows from them and from brokers
	topics         table[Topic]
	names          table[id.Topic]
	tombstones     table[Tombstone]
	partitionCount int
	loads          map[id.Node]Load
	nextProducerID record.ProducerID
	recovery       id.Recovery
	acls           *ACLs // nil for none

	users           table[User]
	userCount       int
	adminGeneration int
	decoyKey        string

	quotas *quota.Set
}

// Empty returns the image before the first entry.
func Empty() *Image { return EmptyFor(Supported("")) }

// EmptyFor is [Empty] for a node with the given support. No entry takes the image above what that allows.
func EmptyFor(reader Support) *Image {
	return &Image{level: FirstLevel, reader: reader, defaults: defaultsOf(nil, nil)}
}

// Version is 0 for the empty image, and rises with every entry.
func (im *Image) Version() id.ImageVersion { return im.version }

// Cluster returns the cluster's id, which is zero before the first entry.
func (im *Image) Cluster() id.Cluster { return im.cluster }

// Broker returns the latest registration of a broker, even a removed one, or nil if it has never had one.
func (im *Image) Broker(node id.Node) *Broker {
	if i, ok := im.findBroker(node); ok {
		return im.brokers[i]
	}
	return nil
}

func (im *Image) findBroker(node id.Node) (int, bool) {
	return slices.BinarySearchFunc(im.brokers, node, func(b *Broker, n id.Node) int { return cmp.Compare(b.ID, n) })
}

// Brokers returns every broker that has registered and has not been removed, fenced or not, in order of id.
func (im *Image) Brokers() []*Broker { return im.present }

// Topic returns the topic with that name, or nil.
func (im *Image) Topic(name string) *Topic {
	if topic := im.names.get(name); topic != nil {
		return im.TopicByID(*topic)
	}
	return nil
}

// TopicByID returns the topic with that id, or nil.
func (im *Image) TopicByID(topic id.Topic) *Topic { return im.topics.get(string(topic[:])) }

// Topics yields every topic. The order depends only on the topics' ids.
func (im *Image) Topics() iter.Seq[*Topic] { return im.topics.all() }

// Partition returns a partition and its topic. The partition is nil if it does not exist, and so is the
// topic if that does not either.
func (im *Image) Partition(tp id.TopicPartition) (*Topic, *Partition) {
	t := im.TopicByID(tp.Topic)
	if t == nil || tp.Partition < 0 || int(tp.Partition) >= len(t.Partitions) {
		return t, nil
	}
	return t, t.Partitions[tp.Partition]
}

// Partitions yields every partition, topic by topic.
func (im *Image) Partitions() iter.Seq2[id.TopicPartition, *Partition] {
	return func(yield func(id.TopicPartition, *Partition) bool) {
		for t := range im.Topics() {
			for i, p := range t.Partitions {
				if !yield(id.TopicPartition{Topic: t.ID, Partition: id.Partition(i)}, p) {
					return
				}
			}
		}
	}
}

// PartitionCount is the number of partitions in all topics.
func (im *Image) PartitionCount() int { return im.partitionCount }

// Load returns what a broker carries.
func (im *Image) Load(node id.Node) Load { return im.loads[node] }

// Deleted reports whether a committed record deleted the topic. It stays true until every broker that held
// the topic has acted on that. Nothing else permits a broker to remove a topic's data.
func (im *Image) Deleted(topic id.Topic) bool { return im.tombstones.get(string(topic[:])) != nil }

// Tombstones yields the deletions that some broker may not have acted on.
func (im *Image) Tombstones() iter.Seq[*Tombstone] { return im.tombstones.all() }

// NextProducerID is the lowest producer id that has not been given out.
func (im *Image) NextProducerID() record.ProducerID { return im.nextProducerID }
