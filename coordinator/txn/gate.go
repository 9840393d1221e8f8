package txn

import (
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// maxHeldBytes bounds the batches that wait at one broker's gate. Each counts as at least minHeldBytes.
const (
	maxHeldBytes = 256 << 20
	minHeldBytes = 1 << 10
)

// Write is a transactional batch for a partition's leader.
type Write struct {
	replication.Write
	ID       string
	Protocol Protocol
	Outcome  Outcome
}

// Outcome is told what [replication.Replica.Append] would have returned. Appended is called once, perhaps later than
// the write's waiter, with no lock held. It must not block.
type Outcome interface {
	Appended(replication.Written, error)
}

func (w *Write) producer() Producer { return Producer{w.Batch.ProducerID(), w.Batch.ProducerEpoch()} }

func (w *Write) cost() int64 { return int64(max(len(w.Batch), minHeldBytes)) }

// gate holds the writes that wait for a check, and those behind them.
type gate struct {
	seed    maphash.Seed
	stripes [gateStripes]gateStripe
	bytes   atomic.Int64
}

// gateStripes is how many locks the queues are spread over, as every transactional write looks for its own.
const gateStripes = 256

type gateStripe struct {
	mu     sync.Mutex
	queues map[queueKey]*queue
	_      [48]byte // a cache line each
}

type queueKey struct {
	replica  *replication.Replica
	producer Producer
}

// queue is one producer's writes to one partition. Whoever made it, and then whoever has its check's answer, works
// it off; others only add to it.
type queue struct {
	queueKey
	writes []Write // under its stripe's lock

	guard  replication.Guard
	checks int // for the first write
}

// Append writes a batch at once if its transaction is open in the partition, and else once the coordinator has
// vouched for it. It never waits, and calls in a row keep their order.
func (s *Service) Append(now time.Time, r *replication.Replica, w Write) {
	key := queueKey{r, w.producer()}
	if !s.gate.busy(key) {
		if written, err := r.Append(now, w.Write); !errors.Is(err, replication.ErrUnguarded) {
			w.Outcome.Appended(written, err)
			return
		}
	}
	if made, err := s.gate.push(key, w); err != nil {
		w.Outcome.Appended(replication.Written{}, err)
	} else if made != nil {
		s.workOff(now, made)
	}
}

// workOff appends a queue's writes until it is empty, or one needs a check.
func (s *Service) workOff(now time.Time, q *queue) {
	for w, more := s.gate.first(q); more; w, more = s.gate.next(q) {
		w.Guard = q.guard
		written, err := q.replica.Append(now, w.Write)
		if errors.Is(err, replication.ErrUnguarded) {
			if q.checks++; q.checks <= MaxChecks {
				s.checkFirst(now, q, w)
				return
			}
			err = ErrUnsettled(q.replica)
		}
		q.checks = 0
		w.Outcome.Appended(written, err)
	}
}

func (s *Service) checkFirst(now time.Time, q *queue, w Write) {
	var first record.Sequence // each epoch begins at 0, also where the partition does not know the producer
	if w.Protocol == Classic {
		first = w.Batch.BaseSequence()
	}
	q.guard, _ = q.replica.TxnGuard(q.producer.ID, q.producer.Epoch, first)
	s.Check(now, Claim{w.ID, q.producer, w.Protocol}, q.replica, w.Deadline, func(now time.Time, _ Included, err error) {
		if err == nil {
			s.workOff(now, q)
			return
		}
		for w, more := s.gate.first(q); more; w, more = s.gate.next(q) {
			w.Outcome.Appended(replication.Written{}, err)
		}
	})
}

func newGate() *gate {
	g := &gate{seed: maphash.MakeSeed()}
	for i := range g.stripes {
		g.stripes[i].queues = map[queueKey]*queue{}
	}
	return g
}

// lock returns the stripe of a queue, locked.
func (g *gate) lock(key queueKey) *gateStripe {
	s := &g.stripes[maphash.Comparable(g.seed, key)%gateStripes]
	s.mu.Lock()
	return s
}

func (g *gate) busy(key queueKey) bool {
	s := g.lock(key)
	defer s.mu.Unlock()
	return s.queues[key] != nil
}

// push adds a write to its queue, and returns the queue if it is new.
func (g *gate) push(key queueKey, w Write) (made *queue, err error) {
	s := g.lock(key)
	defer s.mu.Unlock()
	if g.bytes.Add(w.cost()) > maxHeldBytes {
		held := g.bytes.Add(-w.cost())
		return nil, errcode.New(errcode.ConcurrentTransactions,
			"%d bytes of writes are waiting for their coordinators, which is the limit; nothing was written", held)
	}
	if s.queues[key] == nil {
		made = &queue{queueKey: key}
		s.queues[key] = made
	}
	w.Owner.Retain()
	s.queues[key].writes = append(s.queues[key].writes, w)
	return made, nil
}

func (g *gate) first(q *queue) (Write, bool) {
	s := g.lock(q.queueKey)
	defer s.mu.Unlock()
	return q.writes[0], true
}

// next drops a queue's first write and returns the one behind it. If there is none, the queue is gone.
func (g *gate) next(q *queue) (Write, bool) {
	s := g.lock(q.queueKey)
	defer s.mu.Unlock()
	g.bytes.Add(-q.writes[0].cost())
	q.writes[0].Owner.Release()
	q.writes[0] = Write{}
	if q.writes = q.writes[1:]; len(q.writes) == 0 {
		delete(s.queues, q.queueKey)
		return Write{}, false
	}
	return q.writes[0], true
}
