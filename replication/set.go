// Package replication keeps a broker's replicas: each is a log and the role that the metadata gives it.
//
// The package is passive. It starts no goroutine, reads no clock and opens no connection: callers pass the
// time, carry the messages of each [Feed] and [Fetcher] (package stream does so over TCP), and take
// [Set.Requests] to the controller. A simulator can therefore drive the very same code.
//
// Its invariants:
//
//   - A replica takes roles only from an image in which this process is registered, so a restarted broker
//     never leads in an old epoch.
//   - A follower cuts its log only where the leader says that they diverge, and acknowledges nothing until
//     they agree.
//   - A log is deleted only when the image says that its topic was deleted, or that a move took the replica away.
//   - No lock on the way of a write is shared by more partitions than those of one stream. Locks are taken in this
//     order: purges.choosing, Feed.inbound, Replica.mu, then any one of the rest. Writes are answered with none held.
package replication

import (
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/storage"
)

// TickInterval is how soon [Set.Tick] should be called once [Set.Restless] has fired. It is the precision of
// time-outs, and the longest that a follower waits for a high watermark that no batch carries.
const TickInterval = 50 * time.Millisecond

// Config is what a [Set] needs.
type Config struct {
	Node    id.Node
	Process id.Process
	Store   *storage.Store
	Logger  *slog.Logger
	// Spawn runs a task that waits for the disk, some time after it returns.
	Spawn func(task func(now func() time.Time))
	// Synced, unless it is nil, is told how long each sync took that a topic's settings or a write asked for.
	Synced func(time.Duration)

	// SessionTimeout is how long the controller or another broker may be silent and still count as reached.
	SessionTimeout time.Duration
	// MaxLag is how long a follower may lack an append and stay in the ISR.
	MaxLag time.Duration
	// DiskTimeout is how long one read, write or sync that others wait for may take on a healthy disk.
	DiskTimeout time.Duration
	// CheckpointInterval is how long a log's changes may go without a checkpoint.
	CheckpointInterval time.Duration
	// CheckpointBytes is how much a log may grow before it gets one sooner. 0 means any amount.
	CheckpointBytes int64
	// TailBytes bounds the memory that holds the newest batches of all partitions.
	TailBytes int64
	// ScrubBytesPerSecond is the pace at which stored batches are checked in the background.
	ScrubBytesPerSecond int
	// ProducerExpiration is how long a partition remembers an idle producer. 0 means for ever.
	ProducerExpiration time.Duration
	// CompactionKeyBytes bounds the memory that holds keys while a log is compacted.
	CompactionKeyBytes int
}

// Set is all the replicas of one broker.
type Set struct {
	config     Config
	started    time.Time
	tailBudget *buffer.Budget
	newFetcher signal
	tickWanted signal

	view   atomic.Pointer[view]
	newest atomic.Pointer[metadata.Image]
	// controllerHeard is the stamp from which the controller has promised not to fence this broker.
	controllerHeard atomic.Int64
	subscriptions   atomic.Uint64
	guards          atomic.Uint64

	disk      disk
	requests  requests
	upkeep    upkeep
	retention retention
	compactor compactor
	purges    purges
	throttle  throttle
	tallies   tallies

	restless tickLine
	lastTick time.Time
	ticking  []*Replica

	mu       sync.Mutex
	feeds    []*Feed
	fetchers []*Fetcher
}

// view is the metadata that the replicas have acted on. It is replaced, never changed.
type view struct {
	image    *metadata.Image
	epoch    id.BrokerEpoch
	replicas map[id.Topic][]*Replica // by partition; nil where this broker has no replica
}

// NewSet returns a set with no replicas. They appear with the first image that registers this process.
func NewSet(now time.Time, config Config) *Set {
	s := &Set{
		config: config, started: now, lastTick: now, tailBudget: buffer.NewBudget(config.TailBytes),
		newFetcher: newSignal(), tickWanted: newSignal(),
	}
	s.view.Store(&view{image: metadata.Empty(), replicas: map[id.Topic][]*Replica{}})
	s.newest.Store(s.Image())
	s.disk.init(now, config)
	s.requests.init()
	return s
}

// Image returns the last image that the replicas have acted on.
func (s *Set) Image() *metadata.Image { return s.view.Load().image }

// Newest is [Set.Image], or the image that the replicas are acting on at this moment. The writes that it ends are answered
// before it becomes the Image.
func (s *Set) Newest() *metadata.Image { return s.newest.Load() }

// Replica returns this broker's replica of a partition, or nil.
func (s *Set) Replica(tp id.TopicPartition) *Replica { return s.view.Load().replica(tp) }

// Replicas yields every replica, in a fixed order.
func (s *Set) Replicas() iter.Seq[*Replica] { return s.view.Load().all }

func (v *view) replica(tp id.TopicPartition) *Replica {
	if replicas := v.replicas[tp.Topic]; tp.Partition >= 0 && int(tp.Partition) < len(replicas) {
		return replicas[tp.Partition]
	}
	return nil
}

func (v *view) all(yield func(*Replica) bool) {
	for topic := range v.image.Topics() {
		for _, r := range v.replicas[topic.ID] {
			if r != nil && !yield(r) {
				return
			}
		}
	}
}

// Apply gives every replica the role that image names. Calls must not overlap. Images may be skipped, and
// one that does not register this process is ignored.
func (s *Set) Apply(now time.Time, image *metadata.Image) {
	self, old := image.Broker(s.config.Node), s.view.Load()
	if self == nil || self.Process != s.config.Process || image.Version() <= old.image.Version() {
		return
	}
	s.newest.Store(image)
	delta := metadata.Diff(old.image, image)
	next := &view{image: image, epoch: self.Epoch, replicas: maps.Clone(old.replicas)}
	for _, topic := range delta.Removed {
		for _, r := range next.replicas[topic] {
			if r != nil {
				r.retire()
			}
		}
		delete(next.replicas, topic)
		s.tallies.forget(topic)
	}
	if image.Recovery() != old.image.Recovery() {
		next.retireUnknown()
	}
	if slices.ContainsFunc(delta.Changed, func(tp id.TopicPartition) bool { return s.gains(next, tp) }) {
		s.purges.choosing.Lock()
		defer s.purges.choosing.Unlock()
	}
	departed := s.assign(now, next, delta.Changed)
	if old.epoch == id.NoBrokerEpoch || len(delta.Removed) > 0 || departed {
		s.publishAndPurge(next)
	} else {
		s.view.Store(next)
	}

	if next.epoch != old.epoch {
		s.requests.repeatAll()
	}
	feeds, fetchers := s.streams()
	for _, f := range feeds {
		f.reconsider(now)
	}
	for _, f := range fetchers {
		f.wakeUp()
	}
}

// gains reports whether next.image gives this broker a replica that it does not have yet.
func (s *Set) gains(next *view, tp id.TopicPartition) bool {
	_, partition := next.image.Partition(tp)
	return next.replica(tp) == nil && slices.Contains(partition.Replicas, s.config.Node)
}

// assign brings the replicas of the changed partitions into line with next.image. It reports whether any of them
// has departed from this broker.
func (s *Set) assign(now time.Time, next *view, changed []id.TopicPartition) (departed bool) {
	copied := map[id.Topic]bool{}
	put := func(topic *metadata.Topic, partition id.Partition, r *Replica) {
		if !copied[topic.ID] {
			replicas := make([]*Replica, len(topic.Partitions))
			copy(replicas, next.replicas[topic.ID])
			next.replicas[topic.ID], copied[topic.ID] = replicas, true
		}
		next.replicas[topic.ID][partition] = r
	}
	for _, tp := range changed {
		topic, partition := next.image.Partition(tp)
		if s.gains(next, tp) {
			put(topic, tp.Partition, newReplica(s, topic.Name, tp))
		}
		switch r := next.replica(tp); {
		case slices.Contains(partition.Replicas, s.config.Node):
			r.assume(now, topic.Config, partition)
		case r != nil:
			r.retire()
			put(topic, tp.Partition, nil)
			if recovery := next.image.Recovery(); recovery != 0 && recovery == s.Image().Recovery() {
				s.purges.witness(tp)
			}
		}
		if _, found := partition.DepartureOf(s.config.Node); found {
			departed = true
		}
	}
	return departed
}

// retireUnknown ends the replicas of partitions that restored metadata lacks. Their logs stay.
func (v *view) retireUnknown() {
	for topic, replicas := range v.replicas {
		known := min(len(v.image.TopicByID(topic).Partitions), len(replicas))
		for _, r := range replicas[known:] {
			if r != nil {
				r.retire()
			}
		}
		v.replicas[topic] = replicas[:known]
	}
}

// Restless receives when a replica needs the next tick.
func (s *Set) Restless() <-chan struct{} { return s.tickWanted }

// IdleTickInterval is how often [Set.Tick] must be called while no replica needs it.
func (s *Set) IdleTickInterval() time.Duration { return s.config.SessionTimeout / pingsPerTimeout }

// Tick lets time pass for the replicas that have something pending; idle ones cost nothing.
// Calls must not overlap.
func (s *Set) Tick(now time.Time) {
	// A leader that was not running, or not able to read its log, is itself the cause of any lag.
	excuse := now.Sub(s.lastTick) > s.config.SessionTimeout/2 || s.disk.ailing.Load()
	s.lastTick = now

	s.ticking = s.restless.take(s.ticking)
	for _, r := range s.ticking {
		r.tick(now, excuse)
	}
	clear(s.ticking)

	feeds, _ := s.streams()
	for _, f := range feeds {
		f.tick(now)
	}
}

// ControllerHeard records that the controller has acknowledged a heartbeat that was sent at sent.
func (s *Set) ControllerHeard(sent time.Time) { s.controllerHeard.Store(int64(s.stamp(sent))) }

// Retire ends every role, and fails the writes that still wait. Apply must not be called afterwards.
func (s *Set) Retire() {
	for r := range s.Replicas() {
		r.retire()
	}
}

// streams returns the present feeds and fetchers. The slices are replaced, never changed.
func (s *Set) streams() ([]*Feed, []*Fetcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.feeds, s.fetchers
}

// stamp is a time on this process's own clock, in a form that fits an atomic or a message. Zero is never.
type stamp int64

func (s *Set) stamp(t time.Time) stamp { return stamp(t.Sub(s.started)) + 1 }

// recent reports whether at lies within a session timeout of now.
func (s *Set) recent(now time.Time, at *atomic.Int64) bool {
	then := stamp(at.Load())
	return then != 0 && time.Duration(s.stamp(now)-then) < s.config.SessionTimeout
}

// signal is a level-triggered wake-up call for one goroutine.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
