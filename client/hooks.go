package client

import (
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
)

// Hooks are told what a client and its producers, consumers and readers do, for an application's own metrics. Any
// may be nil, which costs nothing. Hooks and events gain fields over time.
//
// They run one at a time, in the order of the events, on a goroutine of the client's, so one that is slow or panics
// holds up no record. A panic is logged. [Client.Close] waits for them, so they must not call it.
type Hooks struct {
	// OnConnect is called when a connection to a broker has been made, or could not be.
	OnConnect func(ConnectEvent)
	// OnDisconnect is called when a connection that was made has ended.
	OnDisconnect func(DisconnectEvent)
	// OnBatch is called once for each batch of a producer, when it is written or has failed for good.
	OnBatch func(BatchEvent)
	// OnBufferWait is called when a send has waited for room in its producer's buffer.
	OnBufferWait func(BufferWaitEvent)
	// OnThrottle is called when a broker says that it holds the client back for a quota.
	OnThrottle func(ThrottleEvent)
	// OnFetch is called for each answer about a partition that a consumer or reader gets, and each failure to get one.
	OnFetch func(FetchEvent)
	// OnRebalance is called when a consumer has gained, given up or lost partitions.
	OnRebalance func(RebalanceEvent)
	// OnCommit is called after each commit of a consumer that had something to store.
	OnCommit func(CommitEvent)
	// OnTransaction is called once for each transaction, when it has ended.
	OnTransaction func(TransactionEvent)
	// OnOverflow is told how many events were left out because 65,536 were already waiting for the hooks.
	OnOverflow func(OverflowEvent)
}

// WithHooks adds hooks to those that the client has, which by default are none.
func WithHooks(h Hooks) Option { return hooksOption{&h} }

type hooksOption struct{ *Hooks }

func (hooksOption) applyToClient(*cluster.Config) error { return nil } // [newObserver] takes them

// ConnectEvent is an attempt to connect, up to the end of the TLS handshake. Logging in comes later.
type ConnectEvent struct {
	Address  string
	Duration time.Duration
	Err      error
}

// DisconnectEvent is the end of a connection, by either side.
type DisconnectEvent struct {
	Address string
	// Age is how long it lasted.
	Age time.Duration
}

// BatchEvent is the outcome of a producer's batch.
type BatchEvent struct {
	Topic     string
	Partition Partition
	Records   int
	// Bytes is the batch's size before compression, and CompressedBytes as it is sent.
	Bytes, CompressedBytes int
	// QueueTime runs from its first record to its first try, and Latency from there to the outcome, over all tries.
	// A batch that was never tried has only the former.
	QueueTime, Latency time.Duration
	// Retries counts the tries after the first.
	Retries int
	// BufferedBytes is how much of the producer's BufferMemory is in use, without this batch.
	BufferedBytes, BufferMemory int
	// Err is nil if it is written. Otherwise MaybeWritten is as in a [ProduceError].
	Err          error
	MaybeWritten bool
}

// BufferWaitEvent is a send that found its producer's buffer full.
type BufferWaitEvent struct {
	Topic     string
	Partition Partition
	Duration  time.Duration
	// Err is nil if the record got its room.
	Err error
}

// ThrottleEvent is a broker's notice of a pause. A long pause is announced again while it lasts.
type ThrottleEvent struct {
	Address string
	// Fetching is true for the quota on fetched bytes, and false for that on produced bytes.
	Fetching bool
	Pause    time.Duration
}

// FetchEvent is what has arrived for one partition.
type FetchEvent struct {
	Topic     string
	Partition Partition
	// Group is empty for a reader, and for a consumer without one.
	Group string
	// Records and Bytes measure the batches that were added to the buffer, the latter as they are stored.
	Records, Bytes int
	// Lag counts the offsets from the next to be handed out to the end of what may be read. It is -1 if that is not known.
	Lag int64
	// BufferedBytes is how much the consumer or reader has fetched ahead, over all its partitions.
	BufferedBytes int
	// Err is why nothing more could be fetched. Most are retried, and never reach the application.
	Err error
}

// RebalanceEvent is one change to a consumer's partitions. At most one of its lists has any.
type RebalanceEvent struct {
	Group                   string
	Assigned, Revoked, Lost []TopicPartition
	// Err is why the consumer is out of its group, or what failed in a partition callback or a last commit.
	Err error
}

// CommitEvent is a consumer's commit. Offsets that are committed in a transaction have none.
type CommitEvent struct {
	Group      string
	Partitions int
	Duration   time.Duration
	Err        error
}

// TransactionEvent is the end of a transaction.
type TransactionEvent struct {
	TransactionalID string
	// Duration runs from its beginning, and EndDuration from the call that committed or aborted it.
	Duration, EndDuration time.Duration
	// Err is nil if it is committed, and otherwise a [*TransactionError].
	Err error
}

// OverflowEvent says that the hooks have not kept up.
type OverflowEvent struct {
	// Events counts those that were left out since the last such event.
	Events int
}
