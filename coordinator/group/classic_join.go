package group

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
)

// Protocol is one that a classic member supports, with what the leader needs to know of the member for it.
type Protocol struct {
	Name     string
	Metadata []byte
}

// Join is a request to be in a classic group's next generation. A new member has no id.
type Join struct {
	Identity
	Profile      Profile
	ProtocolType string
	// Protocols begins with the one that the member likes best.
	Protocols []Protocol
	// NewID is the id to give a new member. It must be unique.
	NewID string
	// Introduce has a new member learn its id first and then join, so that a lost answer leaves no ghost (KIP-394).
	Introduce bool
	// CanSkip is set if the client can be told that it leads but need not assign (KIP-814).
	CanSkip bool
}

// Joined answers a [Join]. Member is set beside [errcode.MemberIDRequired] too.
type Joined struct {
	Generation                             Epoch
	ProtocolType, Protocol, Leader, Member string
	// Members is for the leader only.
	Members        []JoinedMember
	SkipAssignment bool
}

// JoinedMember is a member as its leader sees it.
type JoinedMember struct {
	Member, Instance string
	Metadata         []byte
}

// Join calls done once the member is in a generation. If it returns an error, done is not called.
func (m *Machine) Join(step *coordinator.Step, j Join, done func(Joined, error)) error {
	g := m.lookup(j.Group)
	if err := j.check(); err != nil {
		return err
	}
	old, err := g.classic.members[g.instances[j.Instance]], error(nil)
	if j.Member != "" && (j.Instance != "" || !m.takeInvitation(j.Group, j.Member)) {
		old, err = find(g, g.classic.members, j.Identity)
	}
	if err := cmp.Or(err, g.checkFit(step, old, j)); err != nil {
		return err
	}
	switch {
	case j.Member == "" && j.Instance == "" && j.Introduce:
		return m.invite(step, j, done)
	case old == nil:
		return g.addClassic(step, j, done)
	case j.Member == "":
		g.replaceStatic(step, old, j, done)
	default:
		g.rejoin(step, old, j, done)
	}
	return nil
}

func (j *Join) check() error {
	err := cmp.Or(checkJoin(j.Identity, &j.Profile), checkNames("a protocol type", j.ProtocolType))
	for _, p := range j.Protocols {
		err = cmp.Or(err, checkNames("a protocol's name", p.Name))
	}
	if err == nil && (j.ProtocolType == "" || len(j.Protocols) == 0 || len(j.Protocols) > MaxProtocols) {
		return errcode.New(errcode.InconsistentGroupProtocol, "a member needs a protocol type, and 1 to %d protocols", MaxProtocols)
	}
	return err
}

// checkFit says whether the group can take a member, in place of old if that is given.
func (g *group) checkFit(step *coordinator.Step, old *classicMember, j Join) error {
	if len(g.assigned.members) > 0 {
		return g.errOtherKind()
	}
	shared, members, size := slices.Clone(j.Protocols), 1, protocolBytes(j.Protocols)
	for _, m := range g.classic.members {
		if m != old {
			shared = slices.DeleteFunc(shared, func(p Protocol) bool { return !m.supports(p.Name) })
			members, size = members+1, size+protocolBytes(m.protocols)
		}
	}
	if len(g.classic.members) > 0 && j.ProtocolType != g.classic.protocolType || len(shared) == 0 {
		return errcode.New(errcode.InconsistentGroupProtocol, "the member has no protocol in common with the others of group %q", g.name)
	}
	if err := checkRoom(g.name, members, size); err != nil {
		return err
	}
	if old != nil {
		return g.grow(step.Now, protocolBytes(j.Protocols)-protocolBytes(old.protocols))
	}
	return g.grow(step.Now, memberWeight+protocolBytes(j.Protocols))
}

func protocolBytes(protocols []Protocol) (n int) {
	for _, p := range protocols {
		n += len(p.Name) + len(p.Metadata)
	}
	return n
}

func (m *Machine) invite(step *coordinator.Step, j Join, done func(Joined, error)) error {
	if m.invitations.Len() >= MaxGroups {
		return errcode.New(errcode.CoordinatorLoadInProgress, "%d new members have yet to use their ids; try again later", MaxGroups)
	}
	m.invitations.Set(invitation(j.Group, j.NewID), step.Now.Add(j.Profile.Session))
	step.Then(reply(done, Joined{Generation: NoEpoch, Member: j.NewID}, errcode.MemberIDRequired))
	return nil
}

func (m *Machine) takeInvitation(group, member string) bool {
	before := m.invitations.Len()
	m.invitations.Set(invitation(group, member), time.Time{})
	return m.invitations.Len() < before
}

func invitation(group, member string) string { return group + "\xff" + member } // no name has that byte

func (g *group) addClassic(step *coordinator.Step, j Join, done func(Joined, error)) error {
	if err := g.admit(step, Classic); err != nil {
		return err
	}
	g.classic.protocolType = j.ProtocolType
	g.seat(step, j, nil, done)
	g.rebalance(step)
	return nil
}

// seat makes a new member, which waits for its join.
func (g *group) seat(step *coordinator.Step, j Join, assignment []byte, done func(Joined, error)) *classicMember {
	m := &classicMember{
		member:    member{id: cmp.Or(j.Member, j.NewID), instance: j.Instance, Profile: j.Profile},
		protocols: j.Protocols, assignment: assignment, joined: done,
	}
	g.classic.members[m.id] = m
	g.noteInstance(&m.member)
	g.saveClassic(step, m)
	return m
}

// replaceStatic gives a static member's place to its successor, with no rebalance if it wants the same.
func (g *group) replaceStatic(step *coordinator.Step, old *classicMember, j Join, done func(Joined, error)) {
	c := &g.classic
	g.dropClassic(step, old, g.errFencedInstance(j.Instance))
	m := g.seat(step, j, old.assignment, done)
	if c.leader == old.id {
		c.leader = m.id
		g.save(step)
	}
	if c.phase != stable || c.electProtocol() != c.protocol || !slices.Equal(c.topicsOf(old), c.topicsOf(m)) {
		g.rebalance(step)
		return
	}
	answer := g.generationFor(m)
	switch {
	case c.leader != m.id:
	case j.CanSkip:
		answer.SkipAssignment = true
	default:
		answer.Leader, answer.Members = old.id, nil // so that it does not assign, which would be ignored
	}
	g.answerJoin(step, m, answer)
}

func (g *group) rejoin(step *coordinator.Step, m *classicMember, j Join, done func(Joined, error)) {
	c := &g.classic
	same := slices.EqualFunc(m.protocols, j.Protocols, func(a, b Protocol) bool { return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata) })
	if !same || m.Profile != j.Profile {
		m.protocols, m.Profile = j.Protocols, j.Profile
		g.saveClassic(step, m)
	}
	m.turnAway(step, g.errRebalancing())
	m.joined = done
	// A member that asks for nothing new has missed an answer. But a leader may have seen the topics change.
	if same && (c.phase == syncing || c.phase == stable && c.leader != m.id) {
		g.answerJoin(step, m, g.generationFor(m))
	} else {
		g.rebalance(step)
	}
}

func (g *group) generationFor(m *classicMember) Joined {
	c := &g.classic
	answer := Joined{Generation: g.epoch, ProtocolType: c.protocolType, Protocol: c.protocol, Leader: c.leader, Member: m.id}
	if m.id == c.leader {
		for _, other := range byKey(c.members) {
			answer.Members = append(answer.Members, JoinedMember{other.id, other.instance, other.metadata(c.protocol)})
		}
	}
	return answer
}

func (g *group) answerJoin(step *coordinator.Step, m *classicMember, answer Joined) {
	step.Then(reply(m.joined, answer, nil))
	m.joined = nil
	g.renew(step, &m.member)
}

// electProtocol returns, of the protocols that all members support, the one that most like best.
func (c *classicGroup) electProtocol() string {
	members := byKey(c.members)
	var shared []string
	for _, p := range c.members[c.leader].protocols {
		if !slices.ContainsFunc(members, func(m *classicMember) bool { return !m.supports(p.Name) }) {
			shared = append(shared, p.Name)
		}
	}
	votes := map[string]int{}
	for _, m := range members {
		favourite := slices.IndexFunc(m.protocols, func(p Protocol) bool { return slices.Contains(shared, p.Name) })
		votes[m.protocols[favourite].Name]++
	}
	return slices.MaxFunc(shared, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}

func (m *classicMember) supports(protocol string) bool {
	return slices.ContainsFunc(m.protocols, func(p Protocol) bool { return p.Name == protocol })
}

func (m *classicMember) metadata(protocol string) []byte {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}
