// Package history holds what happened in a chaos run, and judges it.
//
// A [History] is plain data, and [Check] is a pure function of it. Times count from the start of the run, on
// one clock. Only the order of events bears on the verdict, never how long something took.
package history

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// History is all that the clients of a run saw, and what the cluster held at its end.
type History struct {
	Writes   []Write
	Readings []Reading
	// Logs has each partition's committed records, read after the faults had ended. A partition that could not
	// be read then is absent, and among the Troubles.
	Logs map[Partition][]Entry
	// Compacted names the topics in which a record may give way to a later one with its key.
	Compacted map[string]bool
	// Brokers are the cluster's, Placement says which of them had each partition in the end, and Replicas is what
	// those held.
	Brokers   []id.Node
	Placement map[Partition][]id.Node
	Replicas  []Replica

	// Transactions has the outcome of each one whose producer learned it.
	Transactions map[Transaction]Outcome
	Pipelines    []Pipeline
	Groups       []Group

	// Troubles are the anomalies that need no proof, such as a wait that ran out or a node that crashed.
	Troubles []Anomaly

	Faults []Fault
	Views  []View
}

// Partition names a partition.
type Partition struct {
	Topic  string
	Number id.Partition
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Number) }

// Compare orders partitions by topic and number.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Number, q.Number))
}

// RecordID names a record. No two writes share one. The zero value stands for content that no writer made.
type RecordID struct {
	// Writer counts from 1, and Sequence is the order in which it sent its records.
	Writer, Sequence int32
}

func (r RecordID) String() string { return fmt.Sprintf("w%d#%d", r.Writer, r.Sequence) }

// Outcome is what a producer was told about a record or a transaction.
type Outcome uint8

// The outcomes. For a transaction, acknowledged means committed and refused means aborted.
const (
	Unknown Outcome = iota
	Acknowledged
	Refused
)

// Transaction numbers a transaction, from 1. Zero is none.
type Transaction int32

// Write is one record that a producer was given.
type Write struct {
	ID        RecordID
	Partition Partition
	// Key is set in a compacted topic, and Delete makes the record a tombstone.
	Key    string
	Delete bool
	// Transaction is the one that the record is part of, and Input the record that it was made from.
	Transaction Transaction
	Input       RecordID

	Outcome Outcome
	// Offset is where it was acknowledged, or [record.NoOffset] if the producer was not told.
	Offset record.Offset
	// Done is zero if the producer never gave a result.
	Sent, Done time.Duration
}

// Entry is a record at its place in a partition.
type Entry struct {
	Offset record.Offset
	ID     RecordID
}

// Reading is what one reader got from one partition, in order, having begun at its start.
type Reading struct {
	Reader    string
	Partition Partition
	Entries   []Entry
}

// Replica is the committed part of a partition as one broker's files hold it.
type Replica struct {
	Partition Partition
	Broker    id.Node
	Records   []Stored
}

// Stored is a record on disk, or a transaction's marker.
type Stored struct {
	Entry
	Epoch record.LeaderEpoch
}

// Pipeline says that each record of one topic must give exactly one record in each of some others.
type Pipeline struct {
	Input   string
	Outputs []string
}

// Group is what the members of a consumer group did with one topic.
type Group struct {
	Name, Topic string
	Tenures     []Tenure
	Processed   []Processed
	// Commits are the group's offsets, as one observer read them, one look after the other.
	Commits []Commit
	// Drained says that the group's offsets passed every acknowledged record.
	Drained bool
}

// Tenure is a time in which a member acted as a partition's owner.
type Tenure struct {
	Member      string
	Partition   Partition
	From, Until time.Duration
}

// Processed is a record that a member has finished with.
type Processed struct {
	Partition Partition
	Entry
	At time.Duration
}

// Commit is a group's offset in a partition. At is when the answer had arrived.
type Commit struct {
	Partition Partition
	Offset    record.Offset
	At        time.Duration
}

// Fault is one that was injected.
type Fault struct {
	// Kind is its word in --faults, Label a word or two for its form, and Text says what was done to whom.
	Kind, Label, Text string
	Nodes             []id.Node
	// It was undone at End. If it cost data, that was whole again at Whole, which otherwise equals End.
	Start, End, Whole time.Duration
}

// View is who led what, from a moment until the next view.
type View struct {
	At time.Duration
	// Controller is the active one, or [id.NoNode].
	Controller id.Node
	Partitions []Leadership
}

// Leadership is a partition's leader, which may be [id.NoNode], and its in-sync replicas.
type Leadership struct {
	Partition     Partition
	Leader        id.Node
	Replicas, ISR []id.Node
	MinISR        int
	Moving        bool
}
