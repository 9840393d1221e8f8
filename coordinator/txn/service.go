package txn

import (
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// Config is what a [Service] needs.
type Config struct {
	Node     id.Node
	Replicas *replication.Set
	Limits   Limits
	// NewProducerID is as in [Host].
	NewProducerID func() (record.ProducerID, bool)
	// MarkOffsets is the [coordinator.Runtime.Mark] of the groups.
	MarkOffsets func(now time.Time, p id.Partition, epoch record.LeaderEpoch, m replication.Marker, done func(error))
	// Ready says that [Courier.Next] has a message for a broker, which may be this one. It must not block.
	Ready func(id.Node)
	// Now tells the time to what follows from a commit.
	Now func() time.Time
	// Spawn is as in [coordinator.Config].
	Spawn  func(task func(now func() time.Time))
	Logger *slog.Logger
}

// Service is one broker's part in transactions. Its methods are safe for concurrent use.
type Service struct {
	// Runtime and Courier must both be ticked.
	Runtime *coordinator.Runtime[*Machine]
	Courier *Courier

	config Config
	gate   *gate

	mu      sync.Mutex
	callers map[id.Node]*caller
}

// NewService returns a service that has no work.
func NewService(config Config) *Service {
	s := &Service{
		config: config, callers: map[id.Node]*caller{}, gate: newGate(),
		Courier: newCourier(config.Node, config.Replicas.Image, config.Ready),
	}
	s.Runtime = coordinator.NewRuntime(coordinator.Config[*Machine]{
		Topic: metadata.TransactionsTopic, Replicas: coordinator.Over(config.Replicas), Spawn: config.Spawn, Logger: config.Logger,
		New: func() *Machine { return NewMachine(config.Limits, host{s}) },
	})
	return s
}

// Init is [Machine.Init] on the id's shard.
func (s *Service) Init(now time.Time, req Init, reply Reply[Producer]) {
	submit(s, now, req.ID, reply, func(m *Machine, step *coordinator.Step) { m.Init(step, req, reply) })
}

// Add adds partitions to the transaction of a [Classic] producer.
func (s *Service) Add(now time.Time, name string, producer Producer, partitions []id.TopicPartition, reply Reply[Included]) {
	image := s.config.Replicas.Image()
	req := Inclusion{ID: name, Producer: producer, Partitions: partitions, Add: true, Known: image.Version()}
	for _, tp := range partitions {
		if _, known := image.Partition(tp); known == nil {
			reply.now(errcode.New(errcode.UnknownTopicOrPartition, "broker %d knows no partition %s", s.config.Node, tp))
			return
		}
		req.Syncs = req.Syncs || syncs(image, tp)
	}
	submit(s, now, name, reply, func(m *Machine, step *coordinator.Step) { m.Include(step, req, reply) })
}

// End is [Machine.End] on the id's shard.
func (s *Service) End(now time.Time, req End, reply Reply[Ended]) {
	submit(s, now, req.ID, reply, func(m *Machine, step *coordinator.Step) { m.End(step, req, reply) })
}

// Abort is [Machine.Abort] on the id's shard.
func (s *Service) Abort(now time.Time, name string, reply Reply[Ended]) {
	submit(s, now, name, reply, func(m *Machine, step *coordinator.Step) { m.Abort(step, name, reply) })
}

// submit runs an operation that answers through reply, or else tells reply why it could not run.
func submit[T any](s *Service, now time.Time, name string, reply Reply[T], op func(*Machine, *coordinator.Step)) {
	shard, err := s.Locate(name)
	if err != nil {
		reply.now(err)
		return
	}
	ran := false
	s.Runtime.Do(now, shard, func(m *Machine, step *coordinator.Step) error {
		op(m, step)
		ran = true
		return nil
	}, func(err error) {
		if !ran {
			reply.now(err)
		}
	})
}

// Locate returns the shard of a transactional id.
func (s *Service) Locate(name string) (id.Partition, error) {
	if err := CheckID(name); err != nil {
		return 0, err
	}
	return s.Runtime.Locate(name)
}

func syncs(image *metadata.Image, tp id.TopicPartition) bool {
	topic := image.TopicByID(tp.Topic)
	return topic != nil && topic.Config.FlushMessages == 1
}

// host is a service as its machines see it.
type host struct{ *Service }

func (h host) NewProducerID() (record.ProducerID, bool) { return h.config.NewProducerID() }

func (h host) Deliver(c *Completion) {
	marker := encodeMarker(c.Marker)
	var calls []*call
	for _, tp := range c.Remaining() {
		calls = append(calls, &call{
			to: tp, known: c.Known, marker: marker, cancelled: c.Cancelled, final: outlived,
			done: func(now time.Time, _ *clusterv1.TxnAnswer, err error) {
				if code := errcode.Of(err); (err == nil || code == errcode.UnknownTopicID || outlived(code)) && c.Account(tp) {
					h.settle(now, c)
				}
			},
		})
	}
	h.Courier.send(h.config.Now(), calls...)
}

// outlived reports whether a partition has refused a marker because the producer has moved on to a later epoch there.
func outlived(code errcode.Code) bool { return code == errcode.InvalidProducerEpoch }

// settle needs no answer. If it fails, the machine finds the completion done at its next tick, or is replaced.
func (h host) settle(now time.Time, c *Completion) {
	h.Runtime.Do(now, c.Shard, func(m *Machine, step *coordinator.Step) error {
		m.Settle(step, c.ID)
		return nil
	}, func(error) {})
}
