// Package coordinator runs state machines whose state is kept in a compacted internal topic. Groups and
// transactions are two such machines.
//
// Each partition that the broker leads is a shard, with a machine of its own for each leader epoch. An operation
// changes the machine and writes records that say the same, in one [Step]. The package is passive: it starts no
// goroutine and reads no clock, so a simulator can drive it.
//
// Its invariants:
//
//   - A machine has replayed its log to the end, past the high watermark, before it takes an operation.
//   - A machine's state is that of the leader's log, so nothing is ever rolled back. A machine whose records could
//     not be written, or whose epoch has ended, is thrown away.
//   - An answer, even to a read, is released only once all that the shard had logged by then is committed.
//   - A shard's answers are released in order, with no lock held.
package coordinator

import (
	"hash/crc32"
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// CommitTimeout is the longest that an answer waits for its records to be committed.
const CommitTimeout = 5 * time.Second

// Machine is the state of one shard. Its methods are never called at the same time. Given the same steps it must
// do the same, so it reads no clock and does not depend on the order of a map.
type Machine interface {
	// Replay applies one stored record. Compaction may have removed any record that a later one with the same key
	// replaces, so records of different keys can come in an order in which they were never true together.
	Replay(Entry) error
	// Start is the first step, once the whole log is replayed.
	Start(*Step)
	// Refresh is a step that says that the image has changed.
	Refresh(*Step)
	// Due returns when the machine next needs a Tick, or the zero time.
	Due() time.Time
	// Tick is a step that lets time pass.
	Tick(*Step)
	// Stop is the last step of a machine that was started. It writes nothing, and gives [Step.Then] every caller
	// that still waits. They get the reason as their error.
	Stop(*Step)
}

// Log is the part of a [replication.Replica] that a shard uses.
type Log interface {
	Leading(now time.Time) (epoch record.LeaderEpoch, canCommit, ok bool)
	ReadToEnd(now time.Time, epoch record.LeaderEpoch, from record.Offset, maxBytes int) (batches buffer.Chain, next, end record.Offset, err error)
	Append(now time.Time, w replication.Write) (replication.Written, error)
	AppendMarker(now time.Time, epoch record.LeaderEpoch, m replication.Marker, deadline time.Time, w replication.Waiter) error
	AwaitCommit(epoch record.LeaderEpoch, end record.Offset, deadline time.Time, w replication.Waiter) error
}

// Replicas is the part of a broker's replicas that a runtime uses. [Over] makes one.
type Replicas interface {
	Image() *metadata.Image
	// Log returns nil if the broker has no replica of the partition, and the same value for as long as it has one.
	Log(id.TopicPartition) Log
}

// Over returns a broker's replicas as a runtime needs them.
func Over(set *replication.Set) Replicas { return replicaSet{set} }

type replicaSet struct{ *replication.Set }

func (s replicaSet) Log(tp id.TopicPartition) Log {
	if r := s.Replica(tp); r != nil {
		return r
	}
	return nil
}

// Config is what a [Runtime] needs.
type Config[M Machine] struct {
	// Topic names the internal topic, which need not exist yet.
	Topic    string
	Replicas Replicas
	// New returns an empty machine.
	New func() M
	// Spawn runs a task that waits for the disk, some time after it returns.
	Spawn  func(task func(now func() time.Time))
	Logger *slog.Logger
}

// Operation is a step that a caller asks for. Its error is its answer, and undoes nothing.
type Operation[M Machine] func(M, *Step) error

// Runtime is one broker's shards of one internal topic. Its methods are safe for concurrent use.
type Runtime[M Machine] struct {
	config Config[M]
	wake   chan struct{}

	mu     sync.Mutex
	shards map[id.Partition]*shard[M]
}

// NewRuntime returns a runtime with no shards. They appear as the broker comes to lead partitions of the topic.
func NewRuntime[M Machine](config Config[M]) *Runtime[M] {
	return &Runtime[M]{config: config, wake: make(chan struct{}, 1), shards: map[id.Partition]*shard[M]{}}
}

// PartitionOf returns the partition of an internal topic that holds a key. Stored data depends on it.
func PartitionOf(topic *metadata.Topic, key string) id.Partition {
	return id.Partition(crc32.ChecksumIEEE([]byte(key)) % uint32(len(topic.Partitions)))
}

// Locate returns the partition that holds a key.
func (r *Runtime[M]) Locate(key string) (id.Partition, error) {
	topic := r.config.Replicas.Image().Topic(r.config.Topic)
	if topic == nil {
		return 0, r.errNoTopic()
	}
	return PartitionOf(topic, key), nil
}

// Do runs an operation on a partition's machine: at once, or in order as soon as the machine is loaded.
//
// done is called exactly once, perhaps before Do returns, on any goroutine and with no lock held; it must not
// block. It gets the operation's own result, or one of [errcode.NotCoordinator], [errcode.CoordinatorNotAvailable]
// and [errcode.CoordinatorLoadInProgress]. After the first two, the operation may yet take effect.
func (r *Runtime[M]) Do(now time.Time, p id.Partition, op Operation[M], done func(error)) {
	r.submit(now, p, request[M]{op: op, done: done, writes: true})
}

// View is [Runtime.Do] for an operation that writes nothing. It works while too few replicas are in sync, too.
func (r *Runtime[M]) View(now time.Time, p id.Partition, op Operation[M], done func(error)) {
	r.submit(now, p, request[M]{op: op, done: done})
}

func (r *Runtime[M]) submit(now time.Time, p id.Partition, req request[M]) {
	s, err := r.shard(now, p)
	if err != nil {
		req.done(err)
		return
	}
	s.submit(now, req)
}

// Led returns the partitions that the broker leads, and how many the topic has.
func (r *Runtime[M]) Led(now time.Time) (led []id.Partition, total int) {
	topic := r.config.Replicas.Image().Topic(r.config.Topic)
	if topic == nil {
		return nil, 0
	}
	for p := range id.Partition(len(topic.Partitions)) {
		if s, err := r.shard(now, p); err == nil {
			if _, _, ok := s.log.Leading(now); ok {
				led = append(led, p)
			}
		}
	}
	return led, len(topic.Partitions)
}

// Tick loads and drops machines as the replicas' roles ask, and lets time pass for them. It returns when it is
// next due, or the zero time. Call it then, after each new image, and when [Runtime.Wake] receives.
func (r *Runtime[M]) Tick(now time.Time) (due time.Time) {
	topic := r.config.Replicas.Image().Topic(r.config.Topic)
	if topic == nil {
		return due
	}
	for p := range id.Partition(len(topic.Partitions)) {
		if s, err := r.shard(now, p); err == nil {
			due = Earlier(due, s.tick(now))
		}
	}
	return due
}

// Wake receives when a tick is due sooner than the last one said.
func (r *Runtime[M]) Wake() <-chan struct{} { return r.wake }

func (r *Runtime[M]) shard(now time.Time, p id.Partition) (*shard[M], error) {
	s, outlived, err := r.presentShard(p)
	if outlived != nil {
		outlived.tick(now) // its replica leads no more, so this ends its machine and answers all who wait
	}
	return s, err
}

// presentShard returns the shard of the broker's present replica of a partition. If a move has taken an earlier
// replica away, it also returns that one's shard, once.
func (r *Runtime[M]) presentShard(p id.Partition) (present, outlived *shard[M], err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.shards[p]; s != nil && s.log == r.config.Replicas.Log(s.partition) {
		return s, nil, nil
	}
	outlived = r.shards[p]
	delete(r.shards, p)
	topic := r.config.Replicas.Image().Topic(r.config.Topic)
	if topic == nil {
		return nil, outlived, r.errNoTopic()
	}
	tp := id.TopicPartition{Topic: topic.ID, Partition: p}
	log := r.config.Replicas.Log(tp)
	if log == nil {
		return nil, outlived, errcode.New(errcode.NotCoordinator, "this broker has no replica of %s/%d; find the coordinator again", topic.Name, p)
	}
	r.shards[p] = &shard[M]{config: &r.config, wake: r.wake, partition: tp, log: log, epoch: record.NoLeaderEpoch}
	return r.shards[p], outlived, nil
}

func (r *Runtime[M]) errNoTopic() error {
	return errcode.New(errcode.NotCoordinator, "this broker knows no topic %s yet; find the coordinator first", r.config.Topic)
}
