package txn

import (
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

const (
	// MaxHold is the longest that a request waits for the markers of a transaction.
	MaxHold = 3 * time.Second
	// maxHeld bounds the requests that wait for one transaction.
	maxHeld = MaxPartitions
	// recheckInterval is how soon a machine takes up again what it could not finish: a decision that was not
	// committed in time, or an abort for which it had no producer id.
	recheckInterval = time.Second
)

// Limits are the settings of transactions.
type Limits struct {
	// MaxTimeout is the longest time-out that a producer may ask for.
	MaxTimeout time.Duration
	// IDExpiry is how long an id without an unfinished transaction is kept after its last use.
	IDExpiry time.Duration
}

// Host is what a machine needs of its broker.
type Host interface {
	// NewProducerID returns an id that was never given out, if one is at hand. It must not block.
	NewProducerID() (record.ProducerID, bool)
	// Deliver sees to it that the markers of a committed decision are written, and then calls [Machine.Settle]. It is
	// called once for each completion, with no lock held.
	Deliver(*Completion)
}

// Reply takes an operation's answer. It is called once, as by [coordinator.Step.Then].
type Reply[T any] func(T, error)

func (r Reply[T]) give(step *coordinator.Step, result T) {
	step.Then(func(err error) {
		if err != nil {
			r.now(err)
		} else {
			r(result, nil)
		}
	})
}

func (r Reply[T]) refuse(step *coordinator.Step, refusal error) {
	step.Then(func(err error) {
		if err == nil {
			err = refusal
		}
		r.now(err)
	})
}

func (r Reply[T]) now(err error) {
	var none T
	r(none, err)
}

// Machine is the transactional ids of one shard.
type Machine struct {
	limits Limits
	host   Host
	ids    map[string]*transaction
	timers coordinator.Timers[string]
}

// NewMachine returns a machine that knows no id.
func NewMachine(limits Limits, host Host) *Machine {
	return &Machine{limits: limits, host: host, ids: map[string]*transaction{}}
}

func (m *Machine) inOrder() []*transaction {
	all := make([]*transaction, 0, len(m.ids))
	for _, name := range slices.Sorted(maps.Keys(m.ids)) {
		all = append(all, m.ids[name])
	}
	return all
}

// Start takes up what the last coordinator left unfinished.
//
// Each decision is logged again. Another replica may hold a later record that this one lacks, and could be elected
// with it while this coordinator's markers are still on their way; a record committed in this epoch rules that out.
// The demand for a sync is made again too, since it is not in the log.
func (m *Machine) Start(step *coordinator.Step) {
	for _, t := range m.inOrder() {
		switch {
		case t.state.prepared():
			m.prepare(step, t)
		case t.synced:
			m.store(step, t)
		default:
			m.schedule(step, t)
		}
		step.Break()
	}
}

// Refresh does nothing: it is the courier that follows partitions to their leaders.
func (m *Machine) Refresh(*coordinator.Step) {}

// Due returns when the machine next needs a Tick.
func (m *Machine) Due() time.Time { return m.timers.Due() }

// Tick aborts transactions that have timed out, forgets idle ids, and ends waits that have lasted too long.
func (m *Machine) Tick(step *coordinator.Step) {
	for _, name := range m.timers.Expired(step.Now) {
		switch t := m.ids[name]; {
		case t.state.prepared():
			m.recheck(step, t)
		case t.state == Ongoing:
			if m.abort(step, t) != nil {
				m.timers.Set(name, step.Now.Add(recheckInterval))
			}
		default:
			m.forget(step, t)
		}
		step.Break()
	}
}

// Stop calls the markers off, and ends every wait.
func (m *Machine) Stop(step *coordinator.Step) {
	for _, t := range m.inOrder() {
		if t.completion != nil {
			t.completion.cancelled.Store(true)
		}
		for _, h := range t.held {
			h.giveUp(step)
		}
	}
}

func (m *Machine) schedule(step *coordinator.Step, t *transaction) {
	due := t.updated.Add(m.limits.IDExpiry)
	switch {
	case t.state == Ongoing:
		due = t.started.Add(t.timeout)
	case t.state.prepared():
		if due = step.Now.Add(recheckInterval); len(t.held) > 0 {
			due = coordinator.Earlier(due, t.held[0].deadline)
		}
	}
	m.timers.Set(t.id, due)
}

// held is a request that waits until a transaction is complete. One of its functions is called.
type held struct {
	deadline       time.Time
	resume, giveUp func(*coordinator.Step)
}

func (m *Machine) hold(step *coordinator.Step, t *transaction, resume, giveUp func(*coordinator.Step)) {
	if len(t.held) >= maxHeld {
		giveUp(step)
		return
	}
	t.held = append(t.held, held{step.Now.Add(MaxHold), resume, giveUp})
}

// postpone holds a request that can do nothing until the transaction is complete.
func postpone[T any](m *Machine, step *coordinator.Step, t *transaction, reply Reply[T], resume func(*coordinator.Step)) {
	m.hold(step, t, resume, func(step *coordinator.Step) {
		reply.refuse(step, errcode.New(errcode.ConcurrentTransactions,
			"the last transaction of %q still lacks its marker in %d partitions; try again", t.id, len(t.completion.Remaining())))
	})
}

// find returns the id that a producer claims to hold.
func (m *Machine) find(name string) (*transaction, error) {
	if t := m.ids[name]; t != nil {
		return t, nil
	}
	return nil, errcode.New(errcode.InvalidProducerIDMapping, "no producer has the transactional id %q; an id expires after %s without use",
		name, m.limits.IDExpiry)
}

// successor returns the identity that fences p.
func (m *Machine) successor(p Producer) (Producer, error) {
	if p != NoProducer && p.Epoch < lastEpoch {
		return p.bumped(), nil
	}
	if fresh, ok := m.host.NewProducerID(); ok {
		return Producer{ID: fresh}, nil
	}
	return NoProducer, errcode.New(errcode.CoordinatorLoadInProgress, "the coordinator has no producer id left until a controller gives it more")
}
