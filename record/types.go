package record

import "time"

// Offset is a record's position in its partition.
type Offset int64

// LeaderEpoch counts a partition's changes of leader. A batch carries the epoch in which it was written.
type LeaderEpoch int32

// ProducerID names an idempotent producer. A cluster never gives out the same id twice.
type ProducerID int64

// ProducerEpoch tells the runs of one producer id apart. A higher epoch fences every lower one.
type ProducerEpoch int16

// Sequence numbers one producer's records in one partition. It wraps from 2^31-1 to 0.
type Sequence int32

// Timestamp is a time in milliseconds since the Unix epoch.
type Timestamp int64

// The values that stand for "none".
const (
	NoOffset        Offset        = -1
	NoLeaderEpoch   LeaderEpoch   = -1
	NoProducerID    ProducerID    = -1
	NoProducerEpoch ProducerEpoch = -1
	NoSequence      Sequence      = -1
	NoTimestamp     Timestamp     = -1
)

// Add returns the sequence that comes n records after s.
func (s Sequence) Add(n int32) Sequence { return (s + Sequence(n)) & (1<<31 - 1) }

// TimestampOf returns t, cut to the millisecond.
func TimestampOf(t time.Time) Timestamp { return Timestamp(t.UnixMilli()) }

// Time returns the timestamp as a time, and the zero time for [NoTimestamp].
func (t Timestamp) Time() time.Time {
	if t == NoTimestamp {
		return time.Time{}
	}
	return time.UnixMilli(int64(t))
}

// TimestampType says whose clock a timestamp comes from.
type TimestampType int8

const (
	// CreateTime is the time that the producer gave the record.
	CreateTime TimestampType = iota
	// LogAppendTime is the time at which the leader appended it.
	LogAppendTime
)

// String returns the type as the setting message.timestamp.type spells it.
func (t TimestampType) String() string {
	if t == LogAppendTime {
		return "LogAppendTime"
	}
	return "CreateTime"
}
