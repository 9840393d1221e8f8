package txn

import (
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
)

// End is a producer's decision.
type End struct {
	ID       string
	Producer Producer
	Protocol Protocol
	Commit   bool
	// AwaitMarkers makes the answer wait for the markers too, for up to [MaxHold].
	AwaitMarkers bool
}

// Ended says that a decision is final.
type Ended struct {
	// Next is the identity of the next transaction.
	Next Producer
	// Complete says that every partition has its marker.
	Complete bool
}

// End logs a decision. A request that repeats the last decision gets the same answer.
func (m *Machine) End(step *coordinator.Step, req End, reply Reply[Ended]) {
	t, err := m.find(req.ID)
	switch {
	case err != nil:
	case req.Protocol == Classic:
		err = m.endClassic(step, t, req)
	case req.Producer == t.producer && t.state.prepared(): // an empty transaction, right behind the last
		postpone(m, step, t, reply, func(step *coordinator.Step) { m.End(step, req, reply) })
		return
	default:
		err = m.endBumping(step, t, req)
	}
	if err != nil {
		reply.refuse(step, err)
		return
	}
	m.answerEnd(step, t, req.AwaitMarkers, reply)
}

func (m *Machine) endClassic(step *coordinator.Step, t *transaction, req End) error {
	if err := t.admit(req.Producer, Classic); err != nil {
		return err
	}
	switch {
	case t.state == Ongoing:
		m.decide(step, t, decision(req.Commit), t.producer)
	case t.state == Empty:
		return errcode.New(errcode.InvalidTxnState, "%q has no open transaction", t.id)
	case t.state.committed() != req.Commit:
		return t.errDecided(t.state.committed())
	}
	return nil
}

func (m *Machine) endBumping(step *coordinator.Step, t *transaction, req End) error {
	if t.isPrevious(req.Producer) {
		if t.previousCommitted == req.Commit {
			return nil
		}
		if t.previousCommitted {
			return t.errDecided(true)
		}
	}
	if err := t.admit(req.Producer, Bumping); err != nil {
		return err
	}
	return m.endEpoch(step, t, req.Commit)
}

// Abort is an operator's. It aborts an id's open transaction, and waits for the markers as [End.AwaitMarkers] does.
func (m *Machine) Abort(step *coordinator.Step, name string, reply Reply[Ended]) {
	t, err := m.lookUp(name)
	switch {
	case err != nil:
	case t.state == Ongoing:
		err = m.abort(step, t)
	case t.state != PrepareAbort:
		err = errcode.New(errcode.InvalidTxnState, "%q has no open transaction; its state is %s", name, t.state)
	}
	if err != nil {
		reply.refuse(step, err)
		return
	}
	m.answerEnd(step, t, true, reply)
}

// abort ends a transaction behind its producer's back. The new epoch keeps that from writing the rest of it into
// another, whatever its protocol.
func (m *Machine) abort(step *coordinator.Step, t *transaction) error {
	return m.endEpoch(step, t, false)
}

// endEpoch decides a transaction, and leaves the next epoch to the same producer.
func (m *Machine) endEpoch(step *coordinator.Step, t *transaction, commit bool) error {
	next, err := m.successor(t.producer)
	if err == nil {
		t.previous, t.previousCommitted = t.producer, commit
		m.decide(step, t, decision(commit), next)
	}
	return err
}

func (m *Machine) answerEnd(step *coordinator.Step, t *transaction, awaitMarkers bool, reply Reply[Ended]) {
	next := t.producer
	answer := func(complete bool) func(*coordinator.Step) {
		return func(step *coordinator.Step) { reply.give(step, Ended{next, complete}) }
	}
	if t.state.prepared() && awaitMarkers {
		m.hold(step, t, answer(true), answer(false))
	} else {
		answer(!t.state.prepared())(step)
	}
}

func decision(commit bool) State {
	if commit {
		return PrepareCommit
	}
	return PrepareAbort
}

func (t *transaction) errDecided(committed bool) error {
	if committed {
		return errcode.New(errcode.InvalidTxnState, "the transaction of %q is committed, and cannot be aborted", t.id)
	}
	return errcode.New(errcode.InvalidTxnState, "the transaction of %q is aborted, and cannot be committed", t.id)
}
