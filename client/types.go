package client

import (
	"fmt"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// Partition is a partition's number in its topic, from 0 up.
type Partition int32

// NoPartition stands for the partition of a record that never got one.
const NoPartition Partition = -1

// BrokerID is a broker's node id.
type BrokerID int32

// NoBroker is the leader of a partition that has none.
const NoBroker BrokerID = -1

// Offset is a record's position in its partition.
type Offset = record.Offset

// NoOffset stands for an offset that is not known.
const NoOffset = record.NoOffset

// Header is a named value that travels with a record. Names may repeat, and their order is kept.
type Header = record.Header

// TopicID names one life of a topic: a topic that is deleted and created again has another.
type TopicID [16]byte

// String returns the id as Kafka's tools print it, in 22 characters of URL-safe base64.
func (t TopicID) String() string { return id.Topic(t).String() }

// MarshalText implements [encoding.TextMarshaler].
func (t TopicID) MarshalText() ([]byte, error) { return id.Topic(t).MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *TopicID) UnmarshalText(text []byte) error { return (*id.Topic)(t).UnmarshalText(text) }

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition Partition
}

// String returns "topic/partition".
func (tp TopicPartition) String() string { return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition) }

// Record is what a [Producer] sends. The producer copies it, so its slices may be reused as soon as the call
// that sends it returns.
type Record struct {
	Topic string
	// Key picks the partition: records with equal keys keep their order. A nil key is no key, and differs
	// from an empty one.
	Key []byte
	// Value is the record's content. A nil value differs from an empty one.
	Value   []byte
	Headers []Header
	// Time is kept to the millisecond. The zero time means the moment of sending.
	Time time.Time
	// Untimed makes a zero Time mean no timestamp at all, which Kafka writes as -1.
	Untimed bool
	// Priority names the lane, in a topic with priority.lanes, and the key then picks the slot. If it is empty, the
	// lane is the topic's priority.default. An unknown lane fails the record. See also [BucketPartitioner].
	Priority string
	// Partition overrides the partitioner when it is set with [InPartition].
	Partition PartitionChoice
}

// PartitionChoice says which partition a record must go to. The zero value leaves that to the partitioner.
type PartitionChoice struct {
	partition Partition
	chosen    bool
}

// InPartition sends a record to partition p, whatever its key.
func InPartition(p Partition) PartitionChoice { return PartitionChoice{partition: p, chosen: true} }

// Get returns the chosen partition, if there is one.
func (c PartitionChoice) Get() (p Partition, ok bool) {
	if !c.chosen {
		return NoPartition, false
	}
	return c.partition, true
}

func (r *Record) timestamp() record.Timestamp {
	if r.Time.IsZero() {
		return record.NoTimestamp
	}
	return record.TimestampOf(r.Time)
}

// Receipt says where a record went.
type Receipt struct {
	Topic     string
	Partition Partition
	// Offset is [NoOffset] for a record that failed or was dropped, and with [AcksNone].
	Offset Offset
	// Time is the record's timestamp: its own, or the broker's where the topic uses log-append time.
	Time time.Time
	// Dropped is true if an [Interceptor] kept the record from being sent.
	Dropped bool
}

// Message is a record as it is read from a partition. Its slices are the caller's to keep, but they
// share memory with the other messages of their batch: copy a small part that is to live for long.
type Message struct {
	Topic     string
	Partition Partition
	Offset    Offset
	// LeaderEpoch is the epoch in which the record was written.
	LeaderEpoch record.LeaderEpoch
	// Time is zero for a record that has no timestamp.
	Time       time.Time
	Key, Value []byte
	Headers    []Header
	// Priority is the name of its lane, or empty in a topic without lanes.
	Priority string
}

// Acks says how far a write must have got before it counts as done.
type Acks int8

const (
	// AcksAll waits for every in-sync replica. The record survives the loss of its leader.
	AcksAll Acks = -1
	// AcksNone waits for nothing. A record counts as done once it is handed to the connection.
	AcksNone Acks = 0
	// AcksLeader waits for the leader alone. The record is lost if the leader dies before it is copied.
	AcksLeader Acks = 1
)

// ParseAcks reads "0", "1", "all" or "-1".
func ParseAcks(text string) (Acks, error) {
	switch text {
	case "all", "-1":
		return AcksAll, nil
	case "0":
		return AcksNone, nil
	case "1":
		return AcksLeader, nil
	}
	return AcksAll, fmt.Errorf("%q is not a value of acks: use 0, 1 or all", text)
}

// String returns "0", "1" or "all".
func (a Acks) String() string {
	if a == AcksAll {
		return "all"
	}
	return fmt.Sprint(int8(a))
}
