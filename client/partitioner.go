package client

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/priority"
)

// Partitioner chooses the partition of each record that names none. It is called on the goroutine that sends,
// so it must be safe for concurrent use. An error, a panic or a partition that does not exist fails the record.
type Partitioner interface {
	Partition(r Record, topic Layout) (Partition, error)
}

// PartitionerFunc makes a [Partitioner] of a function.
type PartitionerFunc func(r Record, topic Layout) (Partition, error)

// Partition calls f.
func (f PartitionerFunc) Partition(r Record, topic Layout) (Partition, error) { return f(r, topic) }

// Layout is what a [Partitioner] is told about a record's topic. Only a [Producer] can make one.
//
// Of a topic with lanes it shows only the record's lane, so that the partitioner chooses a slot.
type Layout struct {
	topic *produce.Topic
	lanes priority.Lanes
	lane  int
}

// partition returns the topic's own number for one of the layout's partitions.
func (l Layout) partition(p Partition) Partition { return Partition(l.lanes.Partition(int(p), l.lane)) }

// Count returns the number of partitions.
func (l Layout) Count() int { return l.topic.Count() / l.lanes.Width() }

// Available reports whether p has a leader now.
func (l Layout) Available(p Partition) bool { return l.topic.Available(int32(l.partition(p))) }

// Sticky returns the same available partition until it has had a full batch's worth of records, and then another.
// It moves on sooner when a batch is sent while no other awaits its result.
func (l Layout) Sticky() Partition { return Partition(int(l.topic.Sticky(l.lane)) / l.lanes.Width()) }

// Next returns each available partition in turn, from a random start.
func (l Layout) Next() Partition { return Partition(int(l.topic.Next(l.lane)) / l.lanes.Width()) }

// KeyHash is a way to map keys to partitions.
type KeyHash int8

const (
	// HashMurmur2 is that of Kafka's Java client and franz-go.
	HashMurmur2 KeyHash = iota
	// HashCRC32 is librdkafka's default. As there, an empty key counts as no key.
	HashCRC32
)

// KeyPartitioner places a record by the hash of its key, whether or not that partition is available, so that
// a key's records stay in order. Records without a key go only to available partitions.
type KeyPartitioner struct {
	Hash KeyHash
	// RoundRobin spreads records without a key one by one. Otherwise they fill a batch for one partition at
	// a time, which makes fewer and larger batches.
	RoundRobin bool
}

// Partition implements [Partitioner].
func (k KeyPartitioner) Partition(r Record, topic Layout) (Partition, error) {
	return k.place(r.Key, topic), nil
}

func (k KeyPartitioner) place(key []byte, topic Layout) Partition {
	switch {
	case k.Hash == HashCRC32 && len(key) > 0:
		return CRC32(key, topic.Count())
	case k.Hash != HashCRC32 && key != nil:
		return Murmur2(key, topic.Count())
	case k.RoundRobin:
		return topic.Next()
	default:
		return topic.Sticky()
	}
}

// CRC32 returns the partition, of at least one, to which librdkafka sends a key by default.
func CRC32(key []byte, partitions int) Partition {
	return Partition(crc32.ChecksumIEEE(key) % uint32(partitions))
}

// Murmur2 returns the partition, of at least one, to which Kafka's Java client sends a key.
func Murmur2(key []byte, partitions int) Partition {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	hash ^= hash >> 15
	return Partition(hash & (1<<31 - 1) % uint32(partitions))
}
