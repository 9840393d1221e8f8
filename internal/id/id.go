// Package id holds the names and counters by which nodes refer to things, each with a type of its own.
package id

import (
	"bytes"
	"cmp"
	"fmt"
)

// Node is the id of a broker or a controller. The two roles share one range, from 0 up.
type Node int32

// NoNode stands where a node could be named and none is, as for a partition without a leader.
const NoNode Node = -1

// Partition is a partition's number in its topic, from 0 up.
type Partition int32

// ImageVersion orders metadata images. It is the index of the last Raft entry that changed the image.
type ImageVersion uint64

// BrokerEpoch names one registration of a broker. Each is higher than all before it, and one that has been
// fenced or has begun to drain is never active again.
type BrokerEpoch int64

// NoBrokerEpoch is the epoch of a broker that is not registered.
const NoBrokerEpoch BrokerEpoch = 0

// PartitionVersion counts the changes to a partition's metadata. An ISR change is a compare-and-set on it.
type PartitionVersion int32

// TopicPartition names a partition for all time: a topic that is created again has another id.
type TopicPartition struct {
	Topic     Topic
	Partition Partition
}

func (tp TopicPartition) String() string { return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition) }

// Compare orders partitions by topic id, then by number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(bytes.Compare(tp.Topic[:], other.Topic[:]), cmp.Compare(tp.Partition, other.Partition))
}
