package group

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// phase is where a classic group stands. A round begins when the members or their wishes change: all must join
// again, then the generation rises and the leader is shown the members, and then all sync to get their share.
type phase = clusterv1.StoredGroup_Phase

const (
	idle    = clusterv1.StoredGroup_PHASE_UNSPECIFIED
	joining = clusterv1.StoredGroup_PHASE_JOINING
	syncing = clusterv1.StoredGroup_PHASE_SYNCING
	stable  = clusterv1.StoredGroup_PHASE_STABLE
)

// classicGroup is the members of a group that assigns its own partitions.
type classicGroup struct {
	members                        map[string]*classicMember
	phase                          phase
	protocolType, protocol, leader string
	phaseEnds                      time.Time // while joining or syncing
}

type classicMember struct {
	member
	protocols  []Protocol
	assignment []byte
	// While either of these waits, the member cannot send heartbeats, and does not expire.
	joined func(Joined, error)
	synced func(Synced, error)
}

// turnAway fails the request that a member waits with, if any.
func (m *classicMember) turnAway(step *coordinator.Step, reason error) {
	if m.joined != nil {
		step.Then(reply(m.joined, Joined{Generation: NoEpoch, Member: m.id}, reason))
	}
	if m.synced != nil {
		step.Then(reply(m.synced, Synced{}, reason))
	}
	m.joined, m.synced = nil, nil
}

// enter stores a new phase, and gives the members their time for it.
func (g *group) enter(step *coordinator.Step, p phase) {
	g.classic.phase = p
	g.noteState(step)
	g.timePhase(step)
	g.save(step)
}

func (g *group) timePhase(step *coordinator.Step) {
	c := &g.classic
	c.phaseEnds = time.Time{}
	if c.phase == joining || c.phase == syncing {
		longest := MinSession
		for _, m := range c.members {
			longest = max(longest, m.Rebalance)
		}
		c.phaseEnds = step.Now.Add(longest)
		g.wakeBy(c.phaseEnds)
	}
}

// rebalance begins a round unless one is under way, and ends its joining if nobody is missing.
func (g *group) rebalance(step *coordinator.Step) {
	c := &g.classic
	if len(c.members) == 0 {
		g.epoch++
		c.protocol, c.leader = "", ""
		g.noteEmptied(step)
		g.enter(step, idle)
		return
	}
	members := byKey(c.members)
	if c.phase != joining {
		for _, m := range members {
			if m.synced != nil {
				m.turnAway(step, g.errRebalancing())
				g.renew(step, &m.member)
			}
		}
		g.enter(step, joining)
	}
	if !slices.ContainsFunc(members, func(m *classicMember) bool { return m.joined == nil }) {
		g.completeJoin(step)
	}
}

// completeJoin starts a generation with those who wait. Any others are static, and keep a share.
func (g *group) completeJoin(step *coordinator.Step) {
	c := &g.classic
	waiting := slices.DeleteFunc(byKey(c.members), func(m *classicMember) bool { return m.joined == nil })
	if len(waiting) == 0 {
		g.timePhase(step)
		return
	}
	if !slices.Contains(waiting, c.members[c.leader]) {
		c.leader = waiting[0].id
	}
	g.epoch++
	c.protocol = c.electProtocol()
	g.enter(step, syncing)
	for _, m := range waiting {
		g.answerJoin(step, m, g.generationFor(m))
	}
}

// dropClassic removes a member. The group must then rebalance.
func (g *group) dropClassic(step *coordinator.Step, m *classicMember, reason error) {
	m.turnAway(step, reason)
	delete(g.classic.members, m.id)
	delete(g.instances, m.instance)
	g.eraseClassic(step, m)
}

// Sync is a member's request for its share of a generation.
type Sync struct {
	Identity
	Generation Epoch
	// ProtocolType and Protocol are checked if they are given.
	ProtocolType, Protocol string
	// Assignments has the share of each member, if this one is the leader.
	Assignments map[string][]byte
}

// Synced answers a [Sync].
type Synced struct {
	ProtocolType, Protocol string
	Assignment             []byte
}

// Sync calls done once the leader has shared out the partitions. If it returns an error, done is not called.
func (m *Machine) Sync(step *coordinator.Step, s Sync, done func(Synced, error)) error {
	g := m.lookup(s.Group)
	c := &g.classic
	member, err := g.inGeneration(step, s.Identity, s.Generation)
	size := 0
	for _, assignment := range s.Assignments {
		size += len(assignment)
	}
	switch {
	case err != nil:
		return err
	case cmp.Or(s.ProtocolType, c.protocolType) != c.protocolType, cmp.Or(s.Protocol, c.protocol) != c.protocol:
		return errcode.New(errcode.InconsistentGroupProtocol, "group %q uses the %q protocol %q", g.name, c.protocolType, c.protocol)
	case c.phase == joining:
		return g.errRebalancing()
	case size > MaxGroupBytes:
		return errcode.New(errcode.InvalidRequest, "the assignments take %d bytes, and the limit is %d", size, MaxGroupBytes)
	case c.phase != stable && member.id == c.leader:
		for _, other := range c.members {
			size -= len(other.assignment)
		}
		if err := g.grow(step.Now, size); err != nil {
			return err
		}
	}
	member.turnAway(step, g.errRebalancing())
	member.synced = done
	if c.phase == stable {
		g.answerSync(step, member)
	} else if member.id == c.leader {
		g.completeSync(step, s.Assignments)
	}
	return nil
}

func (g *group) completeSync(step *coordinator.Step, assignments map[string][]byte) {
	for _, m := range byKey(g.classic.members) {
		if !bytes.Equal(m.assignment, assignments[m.id]) {
			m.assignment = assignments[m.id]
			g.saveClassic(step, m)
		}
		if m.synced != nil {
			g.answerSync(step, m)
		}
	}
	g.enter(step, stable)
}

func (g *group) answerSync(step *coordinator.Step, m *classicMember) {
	step.Then(reply(m.synced, Synced{g.classic.protocolType, g.classic.protocol, m.assignment}, nil))
	m.synced = nil
	g.renew(step, &m.member)
}

// inGeneration returns a member of the present generation, and renews its session.
func (g *group) inGeneration(step *coordinator.Step, who Identity, generation Epoch) (*classicMember, error) {
	m, err := find(g, g.classic.members, who)
	if err != nil {
		return nil, err
	}
	if generation != g.epoch {
		return nil, errcode.New(errcode.IllegalGeneration, "group %q is in generation %d, not %d; join again", g.name, g.epoch, generation)
	}
	g.renew(step, &m.member)
	return m, nil
}

// Heartbeat renews a classic member's session, and tells it if it must join again. It writes nothing.
func (m *Machine) Heartbeat(step *coordinator.Step, who Identity, generation Epoch) error {
	g := m.lookup(who.Group)
	if _, err := g.inGeneration(step, who, generation); err != nil || g.classic.phase != joining {
		return err
	}
	return g.errRebalancing()
}

func (g *group) checkClassicCommit(step *coordinator.Step, c Commit) error {
	if _, err := g.inGeneration(step, c.Identity, c.Epoch); err != nil {
		return err
	}
	if g.classic.phase == syncing && c.Txn == nil {
		return g.errRebalancing() // the member knows the generation, but not yet its share of it
	}
	return nil
}

// Leave removes classic members, and returns for each why it could not. A static one may be named by its
// instance id alone.
func (m *Machine) Leave(step *coordinator.Step, name string, members []Identity) []error {
	g, results := m.lookup(name), make([]error, len(members))
	before := g.size()
	for i, who := range members {
		if m.takeInvitation(name, who.Member) {
			continue
		}
		who.Member = cmp.Or(who.Member, g.instances[who.Instance])
		var member *classicMember
		if member, results[i] = find(g, g.classic.members, who); member != nil {
			g.dropClassic(step, member, errcode.UnknownMemberID)
		}
	}
	if g.size() < before {
		g.rebalance(step)
	}
	return results
}

func (g *group) resumeClassic(step *coordinator.Step) {
	for _, m := range g.classic.members {
		g.noteInstance(&m.member)
		g.renew(step, &m.member)
	}
	g.timePhase(step)
}

// expireClassic removes the members that are silent, or that hold a round up.
func (g *group) expireClassic(step *coordinator.Step) {
	c, before := &g.classic, g.size()
	overdue := !c.phaseEnds.IsZero() && !step.Now.Before(c.phaseEnds)
	for _, m := range byKey(c.members) {
		switch {
		case m.joined != nil || m.synced != nil:
		case !step.Now.Before(m.sessionEnds), overdue && (c.phase == syncing || m.instance == ""):
			g.dropClassic(step, m, errcode.UnknownMemberID)
		default:
			g.wakeBy(m.sessionEnds)
		}
	}
	switch {
	case overdue && c.phase == joining && len(c.members) > 0:
		g.completeJoin(step)
	case g.size() < before:
		g.rebalance(step)
	}
	g.wakeBy(c.phaseEnds)
}

func (g *group) errRebalancing() error {
	return errcode.New(errcode.RebalanceInProgress, "group %q is rebalancing; join again", g.name)
}
