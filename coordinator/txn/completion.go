package txn

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// Completion is the markers of one decision on their way. Its methods are safe for concurrent use.
type Completion struct {
	ID     string
	Shard  id.Partition
	Marker replication.Marker
	// Known is an image that had all of the partitions.
	Known id.ImageVersion

	delivering, cancelled atomic.Bool

	mu        sync.Mutex
	remaining []id.TopicPartition // sorted
}

// Remaining returns the partitions that are not accounted for.
func (c *Completion) Remaining() []id.TopicPartition {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.remaining)
}

// Account notes that a partition has committed the marker or is deleted, and reports whether it was the last.
func (c *Completion) Account(tp id.TopicPartition) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, found := slices.BinarySearchFunc(c.remaining, tp, id.TopicPartition.Compare); found {
		c.remaining = slices.Delete(c.remaining, i, i+1)
	}
	return len(c.remaining) == 0
}

// Cancelled reports whether the machine has stopped. No marker may be sent after that.
func (c *Completion) Cancelled() bool { return c.cancelled.Load() }

// decide logs how a transaction ends, and gives the id to next. If that is a new identity, the markers fence the old.
func (m *Machine) decide(step *coordinator.Step, t *transaction, decision State, next Producer) {
	t.state, t.marker, t.bumped = decision, t.producer, next != t.producer
	if t.bumped {
		t.marker = t.producer.bumped()
	}
	t.producer = next
	if len(t.partitions) == 0 {
		m.complete(step, t)
	} else {
		m.prepare(step, t)
	}
}

func (m *Machine) prepare(step *coordinator.Step, t *transaction) {
	t.completion = &Completion{
		ID: t.id, Shard: step.Partition.Partition, Known: t.known, remaining: slices.Clone(t.partitions),
		Marker: replication.Marker{
			Marker: record.Marker{Producer: t.marker.ID, Epoch: t.marker.Epoch, Commit: t.state.committed(), CoordinatorEpoch: step.Epoch},
			Bumped: t.bumped, Sync: t.synced,
		},
	}
	m.store(step, t)
	m.deliverOnceCommitted(step, t.completion)
}

func (m *Machine) deliverOnceCommitted(step *coordinator.Step, c *Completion) {
	step.Then(func(err error) {
		if err == nil && !c.delivering.Swap(true) {
			m.host.Deliver(c)
		}
	})
}

// Settle completes an id's transaction if all of its partitions are accounted for.
func (m *Machine) Settle(step *coordinator.Step, name string) {
	if t := m.ids[name]; t != nil && t.completion != nil && len(t.completion.Remaining()) == 0 {
		m.complete(step, t)
	}
}

func (m *Machine) complete(step *coordinator.Step, t *transaction) {
	if t.state.committed() {
		t.state = CompleteCommit
	} else {
		t.state = CompleteAbort
	}
	waiting := t.held
	t.unfinished, t.completion, t.held = unfinished{}, nil, nil
	m.store(step, t)
	for _, h := range waiting {
		h.resume(step)
		step.Break()
	}
}

// recheck looks after a transaction that is slow to complete.
func (m *Machine) recheck(step *coordinator.Step, t *transaction) {
	for len(t.held) > 0 && !step.Now.Before(t.held[0].deadline) {
		t.held[0].giveUp(step)
		t.held = t.held[1:]
	}
	if !t.completion.delivering.Load() {
		m.deliverOnceCommitted(step, t.completion)
	}
	m.schedule(step, t)
	m.Settle(step, t.id)
}
