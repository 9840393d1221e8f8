package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// The epochs with which a polling member asks for something.
const (
	JoinEpoch Epoch = 0
	// LeaveEpoch leaves the group, and AwayEpoch has a static member's place kept for its session timeout.
	LeaveEpoch Epoch = -1
	AwayEpoch  Epoch = -2
)

const (
	// pollInterval is how often a member polls, and eagerPollInterval how often while it waits for partitions.
	pollInterval      = time.Second
	eagerPollInterval = 100 * time.Millisecond
)

// Poll is the heartbeat of a member that holds no stream (KIP-848). What is nil has not changed.
type Poll struct {
	Identity
	Epoch                   Epoch
	ClientID, ClientHost    string
	Principal               string
	Rebalance               *time.Duration
	Topics                  []string
	Pattern, Assignor, Rack *string
	// Owned is the partitions that the member uses.
	Owned []id.TopicPartition
}

// Polled answers a [Poll].
type Polled struct {
	Epoch    Epoch
	Interval time.Duration
	// Partitions is all that the member may read, if Assigned is set. Otherwise that has not changed.
	Assigned   bool
	Partitions []TopicPartitions
}

// Poll joins, keeps or ends a membership, and moves the member towards its target.
func (m *Machine) Poll(step *coordinator.Step, p Poll) (Polled, error) {
	if err := p.check(); err != nil {
		return Polled{}, err
	}
	g := m.lookup(p.Group)
	if len(g.classic.members) > 0 {
		return Polled{}, errcode.New(errcode.GroupIDNotFound, "%s", errcode.Message(g.errOtherKind()))
	}
	var member *assignedMember
	var err error
	switch p.Epoch {
	case JoinEpoch:
		member, err = g.joinByPoll(step, p)
	case LeaveEpoch, AwayEpoch:
		return Polled{Epoch: p.Epoch}, g.leaveByPoll(step, p)
	default:
		member, err = g.continueByPoll(step, p)
	}
	if err != nil {
		return Polled{}, err
	}
	return g.answerPoll(step, member, p), nil
}

func (p Poll) check() error {
	switch {
	case p.Member == "":
		return errcode.New(errcode.InvalidRequest, "a member needs an id")
	case p.Epoch < AwayEpoch, p.Epoch == AwayEpoch && p.Instance == "":
		return errcode.New(errcode.InvalidRequest, "member %.100q cannot have the epoch %d", p.Member, p.Epoch)
	case p.Epoch == JoinEpoch && (p.Rebalance == nil || p.Topics == nil && p.Pattern == nil || len(p.Owned) > 0):
		return errcode.New(errcode.InvalidRequest, "a member that joins must give its rebalance timeout and its subscription, and own nothing")
	case p.Rebalance != nil && *p.Rebalance < 0:
		return errcode.New(errcode.InvalidRequest, "a rebalance timeout cannot be %v", *p.Rebalance)
	}
	return cmp.Or(checkGroupName(p.Group), checkNames("a rack", orElse(p.Rack, "")))
}

func orElse[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}

// amend returns a subscription with the poll's changes.
func (p Poll) amend(s subscription) (subscription, error) {
	if p.Topics == nil && p.Pattern == nil && p.Assignor == nil {
		return s, nil
	}
	if p.Topics != nil {
		s.Topics = p.Topics
	}
	s.Pattern, s.Assignor = orElse(p.Pattern, s.Pattern), orElse(p.Assignor, s.Assignor)
	return compile(s.Subscription)
}

func (g *group) joinByPoll(step *coordinator.Step, p Poll) (*assignedMember, error) {
	profile := Profile{
		ClientID: p.ClientID, ClientHost: p.ClientHost, Principal: p.Principal, Session: g.machine.config.PolledSession, Rebalance: *p.Rebalance,
	}
	s, err := p.amend(subscription{})
	if err := cmp.Or(checkJoin(p.Identity, &profile), err); err != nil {
		return nil, err
	}
	if old := g.assigned.members[g.instances[p.Instance]]; old != nil && old.id != p.Member && !old.away {
		return nil, errcode.New(errcode.UnreleasedInstanceID, "member %q of group %q has the instance id %q, and has not left", old.id, g.name, p.Instance)
	}
	m, err := g.enrol(step, p.Identity, profile, s)
	if err == nil {
		g.retarget(step)
	}
	return m, err
}

func (g *group) polling(p Poll) (*assignedMember, error) {
	m, err := find(g, g.assigned.members, p.Identity)
	if err == nil && m.streamed {
		return nil, errcode.New(errcode.UnknownMemberID, "member %q of group %q holds a stream, and does not poll", m.id, g.name)
	}
	return m, err
}

func (g *group) leaveByPoll(step *coordinator.Step, p Poll) error {
	m, err := g.polling(p)
	switch {
	case err != nil:
	case p.Epoch == LeaveEpoch:
		g.remove(step, m)
	default:
		m.away, m.unsaved = true, true
		g.renew(step, &m.member)
		g.settle(step)
	}
	return err
}

func (g *group) continueByPoll(step *coordinator.Step, p Poll) (*assignedMember, error) {
	m, err := g.polling(p)
	if err != nil {
		return nil, err
	}
	if err := g.checkPrincipal(m, p.Principal); err != nil {
		return nil, err
	}
	// The answer that gave the member its present epoch may have been lost.
	missedAnswer := p.Epoch == m.previousEpoch && !slices.ContainsFunc(p.Owned, func(tp id.TopicPartition) bool { return m.owned[tp] == 0 })
	if m.away || p.Epoch != m.epoch && !missedAnswer {
		return nil, errcode.New(errcode.FencedMemberEpoch,
			"member %q of group %q is not in epoch %d; it must give up its partitions and join again", m.id, g.name, p.Epoch)
	}
	s, err := p.amend(m.subscription)
	if err == nil {
		err = g.resubscribe(step, m, s)
	}
	if err != nil {
		return nil, err
	}
	g.renew(step, &m.member)
	if p.Owned != nil && !slices.ContainsFunc(p.Owned, func(tp id.TopicPartition) bool { return m.revoking[tp] }) {
		g.release(m)
	}
	return m, nil
}

func (g *group) answerPoll(step *coordinator.Step, m *assignedMember, p Poll) Polled {
	if rebalance, rack := orElse(p.Rebalance, m.Rebalance), orElse(p.Rack, m.rack); rebalance != m.Rebalance || rack != m.rack {
		m.Rebalance, m.rack, m.unsaved = rebalance, rack, true
	}
	g.reconcile(step, m)
	if m.unsaved {
		m.previousEpoch = p.Epoch
		g.publish(step, m)
		g.settle(step)
	}
	answer := Polled{Epoch: m.epoch, Interval: min(pollInterval, m.Session/heartbeatsPerTimeout)}
	if !m.settled {
		answer.Interval = min(answer.Interval, eagerPollInterval)
	}
	// A client sends every field after an error, when it cannot know what it has missed.
	if m.untold || p.Epoch != m.epoch || p.Rebalance != nil && p.Owned != nil {
		m.untold, answer.Assigned, answer.Partitions = false, true, byTopic(step.Image, m.keeps())
	}
	return answer
}
