package group

import (
	"cmp"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
)

// The time-outs of a streamed member that names none.
const (
	DefaultSession   = 10 * time.Second
	DefaultRebalance = 5 * time.Minute
)

const (
	// heartbeatsPerTimeout lets a member lose a heartbeat or two, within these bounds on their interval.
	heartbeatsPerTimeout = 3
	minHeartbeatInterval = 10 * time.Millisecond
	maxHeartbeatInterval = 3 * time.Second
)

// Stream is the way to a member that is told of changes. Its methods are called in order, with no lock held, and
// must not block. Streams are told apart with ==.
type Stream interface {
	// Assign replaces any assignment that the member has not been sent yet.
	Assign(Assignment)
	// End closes the stream. If the error is retriable, the member keeps its place and may resume.
	End(error)
}

// Assignment is all that a member may read from now on.
type Assignment struct {
	Serial            int64
	Epoch             Epoch
	Partitions        []TopicPartitions
	HeartbeatInterval time.Duration
}

// Session names a member and the stream that it holds.
type Session struct {
	Identity
	Stream Stream
}

// Enrolment is the first message of a stream.
type Enrolment struct {
	Session
	// Epoch is 0 for a member that owns nothing, and otherwise the last that it knows of.
	Epoch        Epoch
	Profile      Profile
	Subscription Subscription
}

// Enrol joins a group or resumes a membership. Unless it fails, the stream gets an assignment.
func (m *Machine) Enrol(step *coordinator.Step, e Enrolment) error {
	e.Profile.Session, e.Profile.Rebalance = cmp.Or(e.Profile.Session, DefaultSession), cmp.Or(e.Profile.Rebalance, DefaultRebalance)
	s, err := compile(e.Subscription)
	if err := cmp.Or(checkJoin(e.Identity, &e.Profile), err); err != nil {
		return err
	}
	g := m.lookup(e.Group)
	var member *assignedMember
	switch {
	case e.Member == "" || e.Epoch < 0:
		return errcode.New(errcode.InvalidRequest, "a member needs an id, and an epoch that is not negative")
	case e.Epoch > 0:
		member, err = g.resume(step, e, s)
	case len(g.classic.members) > 0:
		return g.errOtherKind()
	default:
		if member, err = g.enrol(step, e.Identity, e.Profile, s); err == nil {
			member.streamed = true
			g.retarget(step)
		}
	}
	if err != nil {
		return err
	}
	member.stream, member.untold = e.Stream, true
	g.settle(step)
	return nil
}

func (g *group) resume(step *coordinator.Step, e Enrolment, s subscription) (*assignedMember, error) {
	m, err := find(g, g.assigned.members, e.Identity)
	if err != nil {
		return nil, err
	}
	if e.Epoch > m.epoch || !m.streamed {
		return nil, errcode.New(errcode.FencedMemberEpoch, "member %q of group %q is in epoch %d, not %d; join again", m.id, g.name, m.epoch, e.Epoch)
	}
	if err := g.checkPrincipal(m, e.Profile.Principal); err != nil {
		return nil, err
	}
	if err := g.resubscribe(step, m, s); err != nil {
		return nil, err
	}
	m.endStream(step, errReplacedStream())
	m.Profile, m.unsaved = e.Profile, m.unsaved || m.Profile != e.Profile
	g.renew(step, &m.member)
	return m, nil
}

// attached returns the member of a session whose stream is still the member's, and renews the session.
func (m *Machine) attached(step *coordinator.Step, s Session) (*group, *assignedMember, error) {
	g := m.lookup(s.Group)
	member, err := find(g, g.assigned.members, s.Identity)
	if err != nil {
		return nil, nil, err
	}
	if member.stream != s.Stream {
		return nil, nil, errReplacedStream()
	}
	g.renew(step, &member.member)
	return g, member, nil
}

// Subscribe replaces a member's subscription.
func (m *Machine) Subscribe(step *coordinator.Step, s Session, to Subscription) error {
	g, member, err := m.attached(step, s)
	if err != nil {
		return err
	}
	compiled, err := compile(to)
	if err == nil {
		err = g.resubscribe(step, member, compiled)
	}
	g.settle(step)
	return err
}

// Acknowledge says that a member uses no partition outside the assignment with that serial.
func (m *Machine) Acknowledge(step *coordinator.Step, s Session, serial int64) error {
	g, member, err := m.attached(step, s)
	if err != nil || serial != member.serial || len(member.revoking) == 0 {
		return err
	}
	g.release(member)
	g.reconcile(step, member)
	g.publish(step, member)
	g.settle(step)
	return nil
}

// KeepAlive renews a member's session, unless its application has been busy for too long.
func (m *Machine) KeepAlive(step *coordinator.Step, s Session, busy time.Duration) error {
	g, member, err := m.attached(step, s)
	if err != nil || busy <= member.Rebalance {
		return err
	}
	g.remove(step, member)
	return g.errRemoved(member, "did not ask for records within its max.poll.interval.ms", member.Rebalance)
}

// Quit removes a member that has given up its partitions.
func (m *Machine) Quit(step *coordinator.Step, s Session) error {
	g, member, err := m.attached(step, s)
	if err == nil {
		g.remove(step, member)
	}
	return err
}

// Disconnect says that a member's end of its stream has closed. Only a static member outlives that.
func (m *Machine) Disconnect(step *coordinator.Step, s Session) {
	switch g, member, err := m.attached(step, s); {
	case err != nil:
	case member.instance != "":
		member.stream = nil
	default:
		g.remove(step, member)
	}
}

func (m *assignedMember) push(step *coordinator.Step) {
	stream, assignment := m.stream, Assignment{
		Serial: m.serial, Epoch: m.epoch, Partitions: byTopic(step.Image, m.keeps()),
		HeartbeatInterval: min(max(min(m.Session, m.Rebalance)/heartbeatsPerTimeout, minHeartbeatInterval), maxHeartbeatInterval),
	}
	step.Then(func(err error) {
		if err != nil {
			stream.End(err)
		} else {
			stream.Assign(assignment)
		}
	})
}

func (m *assignedMember) endStream(step *coordinator.Step, reason error) {
	if stream := m.stream; stream != nil {
		m.stream = nil
		step.Then(func(err error) { stream.End(cmp.Or(err, reason)) })
	}
}

func errReplacedStream() error {
	return errcode.New(errcode.CoordinatorNotAvailable, "this is no longer the member's stream; resume on a new one")
}
