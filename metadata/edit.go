package metadata

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// Edit is a private copy of an image that can be changed. It reads as an [Image] that shows the changes so
// far. It keeps what it is given, and checks nothing: that is left to [Image.Apply].
type Edit struct {
	*Image
	base *Image
	// own holds the topics that this edit has copied, and may therefore write to.
	own      map[id.Topic]*Topic
	ownLoads bool
}

// Edit starts a change. The image itself stays as it is.
func (im *Image) Edit() *Edit {
	working := *im
	return &Edit{Image: &working, base: im, own: map[id.Topic]*Topic{}}
}

// Entry returns the entry that makes the changes, or nil if there are none.
func (e *Edit) Entry() *clusterv1.Entry {
	records := recordsBetween(e.base, e.Image)
	if len(records) == 0 && e.level == e.base.level {
		return nil
	}
	return &clusterv1.Entry{Format: uint32(e.level), BaseVersion: uint64(e.base.version), Records: records}
}

// SetCluster names the cluster.
func (e *Edit) SetCluster(cluster id.Cluster) { e.cluster = cluster }

// SetNextProducerID marks every lower id as given out.
func (e *Edit) SetNextProducerID(next record.ProducerID) { e.nextProducerID = next }

// PutBroker adds or replaces a registration. Every topic's Config follows the defaults that result.
func (e *Edit) PutBroker(b Broker) {
	e.brokers = slices.Clone(e.brokers)
	if i, found := e.findBroker(b.ID); found {
		e.brokers[i] = &b
	} else {
		e.brokers = slices.Insert(e.brokers, i, &b)
	}
	e.present = withoutRemoved(e.brokers)
	if next := defaultsOf(e.present, e.defaults.cluster); !maps.Equal(next.values, e.defaults.values) {
		e.setDefaults(next)
	}
}

func (e *Edit) setDefaults(next *defaults) {
	e.defaults = next
	for _, t := range slices.Collect(e.Topics()) {
		e.writable(t).Config = next.resolve(t.Settings)
	}
}

// PutTopic adds a topic with no partitions, or replaces the settings of one that exists.
func (e *Edit) PutTopic(topic id.Topic, name string, settings map[string]string) {
	t := e.TopicByID(topic)
	if t == nil {
		t = &Topic{ID: topic, Name: name}
		e.names.set(name, &topic)
	}
	t = e.writable(t)
	t.Settings, t.Config = settings, e.defaults.resolve(settings)
}

// PutPartition replaces a partition of an existing topic, or adds the next one.
func (e *Edit) PutPartition(tp id.TopicPartition, p Partition) {
	t := e.writable(e.TopicByID(tp.Topic))
	e.count(&p, 1)
	if int(tp.Partition) == len(t.Partitions) {
		t.Partitions = append(t.Partitions, &p)
		return
	}
	e.count(t.Partitions[tp.Partition], -1)
	t.Partitions[tp.Partition] = &p
}

// PutTombstone deletes a topic if it exists, and keeps the tombstone if it has holders.
func (e *Edit) PutTombstone(stone Tombstone) {
	key := string(stone.Topic[:])
	if t := e.topics.get(key); t != nil {
		e.topics.set(key, nil)
		e.names.set(t.Name, nil)
		for _, p := range t.Partitions {
			e.count(p, -1)
		}
		delete(e.own, t.ID)
	}
	if len(stone.Holders) == 0 {
		e.tombstones.set(key, nil)
		return
	}
	e.tombstones.set(key, &stone)
}

func (e *Edit) writable(t *Topic) *Topic {
	if own := e.own[t.ID]; own != nil {
		return own
	}
	own := *t
	own.Partitions = slices.Clone(t.Partitions)
	e.own[t.ID] = &own
	e.topics.set(string(t.ID[:]), &own)
	return &own
}

// count adds a partition to the totals, or with a sign of -1 takes it out.
func (e *Edit) count(p *Partition, sign int) {
	if !e.ownLoads {
		e.loads, e.ownLoads = make(map[id.Node]Load, len(e.brokers)), true
		maps.Copy(e.loads, e.base.loads)
	}
	e.partitionCount += sign
	for i, node := range p.Replicas {
		load := e.loads[node]
		load.Replicas += sign
		if i == 0 {
			load.Preferred += sign
		}
		if node == p.Leader {
			load.Leading += sign
		}
		e.loads[node] = load
	}
}
