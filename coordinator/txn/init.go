package txn

import (
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
)

// Init is a producer's claim to a transactional id.
type Init struct {
	ID      string
	Timeout time.Duration
	// Current is [NoProducer] for a new producer, which fences any other. One that names its identity gets a new
	// epoch only if it has not been fenced itself (KIP-360).
	Current Producer
}

// Init aborts what the id has open, and answers with a new identity once that is complete.
func (m *Machine) Init(step *coordinator.Step, req Init, reply Reply[Producer]) {
	t := m.ids[req.ID]
	switch {
	case req.Timeout < time.Millisecond || req.Timeout > m.limits.MaxTimeout:
		reply.refuse(step, errcode.New(errcode.InvalidTransactionTimeout,
			"the time-out is %s, and must be from 1ms to transaction.max.timeout.ms, which is %s", req.Timeout, m.limits.MaxTimeout))
	case t == nil && len(m.ids) >= MaxIDs:
		reply.refuse(step, errcode.New(errcode.PolicyViolation,
			"the coordinator has %d transactional ids, which is the limit; use the same ids again after a restart", MaxIDs))
	case t == nil:
		m.renew(step, &transaction{id: req.ID, producer: NoProducer}, req, reply)
	case req.Current != NoProducer && req.Current != t.producer && req.Current != t.previous:
		reply.refuse(step, t.errFenced(req.Current))
	case t.state.prepared():
		postpone(m, step, t, reply, func(step *coordinator.Step) { m.Init(step, req, reply) })
	case t.isPrevious(req.Current):
		reply.give(step, t.producer)
	default:
		m.renew(step, t, req, reply)
	}
}

func (m *Machine) renew(step *coordinator.Step, t *transaction, req Init, reply Reply[Producer]) {
	next, err := m.successor(t.producer)
	if err != nil {
		reply.refuse(step, err)
		return
	}
	m.ids[t.id], t.timeout, t.previous, t.previousCommitted = t, req.Timeout, req.Current, false
	if t.state == Ongoing {
		m.decide(step, t, PrepareAbort, next)
		postpone(m, step, t, reply, func(step *coordinator.Step) { reply.give(step, next) })
		return
	}
	t.state, t.producer = Empty, next
	m.store(step, t)
	reply.give(step, next)
}
