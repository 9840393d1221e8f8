package txn

import (
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

const (
	// MaxIDBytes bounds a transactional id.
	MaxIDBytes = 1024
	// MaxPartitions bounds the partitions of one transaction.
	MaxPartitions = 10_000
	// MaxIDs bounds the transactional ids of one shard.
	MaxIDs = 100_000
	// lastEpoch is the highest that a producer is given. The one above it is for the markers that fence it.
	lastEpoch = math.MaxInt16 - 1
)

// Producer is what a producer puts in the headers of its batches.
type Producer struct {
	ID    record.ProducerID
	Epoch record.ProducerEpoch
}

// NoProducer stands where a producer could be named and none is.
var NoProducer = Producer{record.NoProducerID, record.NoProducerEpoch}

func (p Producer) String() string { return fmt.Sprintf("producer %d in epoch %d", p.ID, p.Epoch) }

func (p Producer) bumped() Producer { return Producer{p.ID, p.Epoch + 1} }

// Protocol is the way in which a producer runs its transactions.
type Protocol int8

const (
	// Classic producers add each partition before they write to it, and keep their epoch from one transaction to
	// the next.
	Classic Protocol = iota
	// Bumping producers add a partition by writing to it, and get a new epoch with each end (KIP-890).
	Bumping
)

// State is how far an id's latest transaction has come. The numbers are stored, and the names are Kafka's.
type State int8

// The states.
const (
	Empty State = iota
	Ongoing
	PrepareCommit
	PrepareAbort
	CompleteCommit
	CompleteAbort
)

var stateNames = [...]string{"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort"}

func (s State) String() string { return stateNames[s] }

// StateNamed is the inverse of [State.String].
func StateNamed(name string) (State, bool) {
	i := slices.Index(stateNames[:], name)
	return State(i), i >= 0
}

// Unfinished reports whether partitions may still be waiting for the transaction's markers.
func (s State) Unfinished() bool { return s == Ongoing || s.prepared() }

func (s State) prepared() bool { return s == PrepareCommit || s == PrepareAbort }

func (s State) committed() bool { return s == PrepareCommit || s == CompleteCommit }

// CheckID says why a string cannot be a transactional id, if it cannot.
func CheckID(name string) error {
	if name == "" || len(name) > MaxIDBytes || !utf8.ValidString(name) {
		return errcode.New(errcode.InvalidRequest, "a transactional id is 1 to %d bytes of UTF-8, and %.40q, of %d bytes, is not",
			MaxIDBytes, name, len(name))
	}
	return nil
}

// transaction is a transactional id with its latest transaction.
type transaction struct {
	id       string
	state    State
	producer Producer
	// previous is what the same producer had before. It lets one that has missed an answer, or has timed out, be
	// told apart from one that was fenced.
	previous          Producer
	previousCommitted bool
	timeout           time.Duration
	updated           time.Time
	unfinished

	// Not stored:
	completion *Completion // while prepared
	held       []held      // in order of deadline
}

// unfinished is what is kept of a transaction until it is complete.
type unfinished struct {
	started    time.Time
	partitions []id.TopicPartition // sorted
	known      id.ImageVersion     // an image that had them all
	synced     bool
	marker     Producer // once it is decided
	bumped     bool
}

func (t *transaction) includes(tp id.TopicPartition) bool {
	_, found := slices.BinarySearchFunc(t.partitions, tp, id.TopicPartition.Compare)
	return found
}

// admit says why a producer may not act in the id's present epoch, if it may not.
func (t *transaction) admit(p Producer, protocol Protocol) error {
	switch {
	case p == t.producer:
		return nil
	case t.isPrevious(p):
		code := errcode.InvalidProducerEpoch
		if protocol == Bumping {
			code = errcode.TransactionAbortable
		}
		if t.previousCommitted {
			return errcode.New(code, "the transaction of %q by %s is committed already", t.id, p)
		}
		return errcode.New(code, "the transaction of %q by %s has been aborted: by its producer, by an operator, or after its time-out of %s",
			t.id, p, t.timeout)
	case p.ID != t.producer.ID:
		return errcode.New(errcode.InvalidProducerIDMapping, "%q belongs to producer %d, not to %d", t.id, t.producer.ID, p.ID)
	default:
		return t.errFenced(p)
	}
}

func (t *transaction) isPrevious(p Producer) bool { return p == t.previous && p != NoProducer }

func (t *transaction) errFenced(p Producer) error {
	return errcode.New(errcode.ProducerFenced, "%q now belongs to %s, which has fenced %s", t.id, t.producer, p)
}
