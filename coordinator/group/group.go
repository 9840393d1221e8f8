package group

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// Kind says who assigns a group's partitions.
type Kind string

// The values are Kafka's.
const (
	Classic  Kind = "classic"
	Assigned Kind = "consumer"
)

// Epoch is a classic group's generation, or the epoch of a member of an assigned group. Both come from one counter,
// which never goes back while the group exists.
type Epoch int32

// NoEpoch is what a caller that is not a member gives.
const NoEpoch Epoch = -1

type group struct {
	machine *Machine
	name    string
	stored  bool
	kind    Kind
	epoch   Epoch
	emptied time.Time
	offsets map[id.TopicPartition]*position

	// state is the last that was noted, for operators. It is not stored.
	state      State
	stateSince time.Time

	// Only the one of the group's kind has members.
	classic  classicGroup
	assigned assignedGroup
	// instances gives the member id of each static member.
	instances map[string]string
}

// lookup returns a group, or a blank one that is no part of the machine until it is admitted.
func (m *Machine) lookup(name string) *group {
	if g := m.groups[name]; g != nil {
		return g
	}
	return &group{
		machine: m, name: name, kind: Classic, offsets: map[id.TopicPartition]*position{}, instances: map[string]string{},
		classic:  classicGroup{members: map[string]*classicMember{}},
		assigned: assignedGroup{members: map[string]*assignedMember{}, owned: map[id.TopicPartition]bool{}},
	}
}

func (m *Machine) existing(name string) (*group, error) {
	if g := m.groups[name]; g != nil {
		return g, nil
	}
	return nil, errcode.New(errcode.GroupIDNotFound, "there is no group %.100q", name)
}

// admit makes the group exist, and be of the given kind.
func (g *group) admit(step *coordinator.Step, kind Kind) error {
	if g.machine.groups[g.name] == nil {
		if len(g.machine.groups) >= MaxGroups {
			return errcode.New(errcode.PolicyViolation, "the coordinator of group %q has %d groups, which is its limit; delete some", g.name, MaxGroups)
		}
		g.machine.groups[g.name], g.emptied = g, step.Now
		g.wakeBy(step.Now.Add(g.lingers()))
	}
	if !g.stored || g.kind != kind {
		g.kind = kind
		g.save(step)
	}
	return nil
}

func (g *group) size() int { return len(g.classic.members) + len(g.assigned.members) }

// wakeBy has the group's deadlines looked at no later than at.
func (g *group) wakeBy(at time.Time) { g.machine.timers.NoLaterThan(g.name, at) }

// noteEmptied starts the time for which a group without members is kept.
func (g *group) noteEmptied(step *coordinator.Step) {
	g.emptied, g.state = step.Now, Empty
	g.wakeBy(step.Now.Add(g.lingers()))
}

// Delete removes a group that has no members, with its offsets.
func (m *Machine) Delete(step *coordinator.Step, name string) error {
	g, err := m.existing(name)
	if err != nil {
		return err
	}
	if g.size() > 0 {
		return g.errNotEmpty()
	}
	g.forgetOffsets(step, func(id.TopicPartition, *position) bool { return true })
	g.erase(step)
	return nil
}

// Identity names a member.
type Identity struct {
	Group, Member string
	// Instance is set if the member is static.
	Instance string
}

// Profile is what a member says of itself when it joins.
type Profile struct {
	ClientID, ClientHost string
	// Principal is whom the broker knows the member as. It decides which topics the member is assigned.
	Principal string
	// Session is how long the member may be silent, and Rebalance how long it may take to give partitions up.
	Session, Rebalance time.Duration
}

// checkJoin makes the checks that every kind of join shares. It mends what is only for people to read.
func checkJoin(who Identity, p *Profile) error {
	p.ClientID = strings.ToValidUTF8(p.ClientID[:min(len(p.ClientID), MaxName)], "?")
	if err := cmp.Or(checkGroupName(who.Group), checkNames("a member id", who.Member), checkNames("an instance id", who.Instance)); err != nil {
		return err
	}
	if p.Session < MinSession || p.Session > MaxSession {
		return errcode.New(errcode.InvalidSessionTimeout, "a session timeout is from %v to %v, not %v", MinSession, MaxSession, p.Session)
	}
	if p.Rebalance < 0 {
		return errcode.New(errcode.InvalidRequest, "max.poll.interval.ms cannot be %d", p.Rebalance.Milliseconds())
	}
	return nil
}

// member is what both kinds of member have.
type member struct {
	id, instance string
	Profile
	sessionEnds time.Time
}

func (g *group) renew(step *coordinator.Step, m *member) {
	m.sessionEnds = step.Now.Add(m.Session)
	g.wakeBy(m.sessionEnds)
}

func (g *group) noteInstance(m *member) {
	if m.instance != "" {
		g.instances[m.instance] = m.id
	}
}

// find returns the member that a request comes from.
func find[M any](g *group, members map[string]*M, who Identity) (*M, error) {
	holder, held := g.instances[who.Instance]
	switch m := members[who.Member]; {
	case held && holder != who.Member:
		return nil, g.errFencedInstance(who.Instance)
	case m == nil, who.Instance != "" && !held:
		return nil, errcode.New(errcode.UnknownMemberID, "group %.100q has no member %.100q: it has left or expired, and must join again", g.name, who.Member)
	default:
		return m, nil
	}
}

func (g *group) errFencedInstance(instance string) error {
	return errcode.New(errcode.FencedInstanceID, "another member of group %q has the instance id %q; give each its own", g.name, instance)
}

func (g *group) errNotEmpty() error {
	return errcode.New(errcode.NonEmptyGroup, "group %q still has members (%d); stop them first", g.name, g.size())
}

func (g *group) errOtherKind() error {
	return errcode.New(errcode.InconsistentGroupProtocol,
		"group %q has members that use the %s protocol; they must all stop before it can change", g.name, g.kind)
}
