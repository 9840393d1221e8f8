package workload

import (
	"context"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
)

const (
	groupSeats     = 3
	commitInterval = 100 * time.Millisecond
	// memberSession is how long a member that died along with its coordinator keeps its partitions.
	memberSession = 4 * time.Second
	// Now and then a member dawdles over a record, so that commits and rebalances find it unfinished.
	dawdleInterval = 1500 * time.Millisecond
	dawdleTime     = 700 * time.Millisecond
)

// A group processes a topic at least once, with members that come and go.
type group struct {
	*crew
	auditor *auditor
	// index is its place in the history.
	index int
}

// newGroup returns a group and its auditor.
func (s *Stage) newGroup(name, topic string) []actor {
	g := &group{crew: s.newCrew("member", groupSeats, leaves, isKilled), auditor: s.newAuditor(name, topic)}
	s.Recorder.With(func(h *history.History) {
		g.index, h.Groups = len(h.Groups), append(h.Groups, history.Group{Name: name, Topic: topic})
	})
	g.auditor.saw = func(c history.Commit) { g.record(func(h *history.Group) { h.Commits = append(h.Commits, c) }) }
	g.begin = func(l *life) (func(context.Context) error, func()) {
		m := &member{group: g, life: l, tenures: map[history.Partition]*history.Tenure{}}
		return m.work, m.die
	}
	return []actor{g, g.auditor}
}

func (g *group) record(change func(*history.Group)) {
	g.stage.Recorder.With(func(h *history.History) { change(&h.Groups[g.index]) })
}

func (g *group) settle(ctx context.Context) error {
	err := g.finish(ctx, g.auditor.drained)
	g.record(func(h *history.Group) { h.Drained = err == nil })
	return err
}

// A member is one life in a group.
type member struct {
	*life
	group *group

	mu   sync.Mutex
	dead bool
	// tenures has the partitions that it owns, each until it last began on one of its records.
	tenures map[history.Partition]*history.Tenure
	dawdled time.Duration
}

func (m *member) work(ctx context.Context) error {
	consumer, err := m.client.NewConsumer(
		client.WithGroup(m.group.auditor.group), client.WithOffsetReset(client.Earliest()), client.WithAutoCommitInterval(commitInterval),
		client.WithSessionTimeout(memberSession), client.OnAssigned(m.assigned),
		client.OnRevoked(func(_ context.Context, partitions []client.TopicPartition) { m.giveUp(partitions, true) }),
		client.OnLost(func(_ context.Context, partitions []client.TopicPartition) { m.giveUp(partitions, false) }),
	)
	if err != nil {
		return err
	}
	defer consumer.Close() // a failed last commit only repeats records
	if err := consumer.Subscribe(ctx, m.group.auditor.topic); err != nil {
		return err
	}
	return consumer.Run(ctx, m.handle)
}

func (m *member) assigned(_ context.Context, partitions []client.TopicPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.group.stage.Recorder.Now()
	for _, tp := range partitions {
		if p := partitionOf(tp.Topic, tp.Partition); !m.dead {
			m.tenures[p] = &history.Tenure{Member: m.name, Partition: p, From: now, Until: now}
		}
	}
}

// giveUp ends tenures. A member that was not asked learns of its loss late, so then only its work counts.
func (m *member) giveUp(partitions []client.TopicPartition, asked bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, tp := range partitions {
		p := partitionOf(tp.Topic, tp.Partition)
		if t := m.tenures[p]; t != nil && asked {
			t.Until = m.group.stage.Recorder.Now()
		}
		m.endTenure(p)
	}
}

// die comes before the cluster can know of the death. What the member's goroutines do after it does not count.
func (m *member) die() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dead = true
	for _, p := range partitionsOf(m.group.auditor.topic) {
		m.endTenure(p)
	}
}

// endTenure needs mu.
func (m *member) endTenure(p history.Partition) {
	if t := m.tenures[p]; t != nil && t.Until > t.From {
		m.group.record(func(h *history.Group) { h.Tenures = append(h.Tenures, *t) })
	}
	delete(m.tenures, p)
}

func (m *member) handle(ctx context.Context, message client.Message) error {
	p, recorder := partitionOf(message.Topic, message.Partition), m.group.stage.Recorder
	m.mu.Lock()
	now := recorder.Now()
	if t := m.tenures[p]; t != nil {
		t.Until = now
	} else if !m.dead && ctx.Err() == nil {
		recorder.Trouble(history.TwoOwners, "%s was given offset %d of %s at %v, which it did not own", m.name, message.Offset, p, now)
	}
	dawdle := now-m.dawdled > dawdleInterval
	if dawdle {
		m.dawdled = now
	}
	m.mu.Unlock()
	if dawdle && !Sleep(ctx, dawdleTime) {
		return ctx.Err()
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dead {
		return client.Permanent(errPulled)
	}
	m.group.record(func(h *history.Group) {
		h.Processed = append(h.Processed, history.Processed{Partition: p, Entry: entryOf(message), At: recorder.Now()})
	})
	return nil
}
