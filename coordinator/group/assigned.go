package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group/assign"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// assignedGroup is the members of a group whose partitions the coordinator assigns.
//
// Each has a target, which the assignor sets whenever a subscription or a topic changes, and moves towards it by
// itself: first it gives up what it should not have, and then it takes what it should, as that becomes free.
type assignedGroup struct {
	members map[string]*assignedMember
	// owned has the partitions that any member owns.
	owned map[id.TopicPartition]bool
}

type assignedMember struct {
	member
	subscription
	rack string
	// streamed is set if the member is told of changes at once. One that polls moves only when it asks.
	streamed bool
	// away is set while a static member has stopped reading, and its place is kept.
	away                 bool
	epoch, previousEpoch Epoch
	serial               int64
	// owned gives the epoch in which the member got each partition. It includes the revoking ones.
	owned    map[id.TopicPartition]Epoch
	revoking map[id.TopicPartition]bool

	target         []id.TopicPartition // sorted
	revocationEnds time.Time
	settled        bool // it is known to own exactly its target
	unsaved        bool
	untold         bool // it may not know its assignment
	stream         Stream
}

func (a *assignedGroup) reads(topic string) bool {
	for _, m := range a.members {
		if m.lists(topic) || m.matches(topic) {
			return true
		}
	}
	return false
}

// strategy returns the one that most members name.
func (a *assignedGroup) strategy() assign.Strategy {
	votes := map[assign.Strategy]int{}
	for _, m := range a.members {
		votes[m.strategy]++
	}
	return slices.MaxFunc([]assign.Strategy{assign.Sticky, assign.Range, assign.RoundRobin},
		func(a, b assign.Strategy) int { return cmp.Compare(votes[a], votes[b]) })
}

// checkRoom says whether the group can take a subscription, in place of that of old if it is given.
func (g *group) checkRoom(step *coordinator.Step, old *assignedMember, s subscription) error {
	members, bytes := 1, s.bytes
	for _, m := range g.assigned.members {
		if m != old {
			members, bytes = members+1, bytes+m.bytes
		}
	}
	if err := checkRoom(g.name, members, bytes); err != nil {
		return err
	}
	if old != nil {
		return g.grow(step.Now, s.bytes-old.bytes)
	}
	return g.grow(step.Now, memberWeight+s.bytes)
}

// enrol adds a member that uses no partition yet and needs a target. It takes the place and the partitions of its
// former self, if there is one: the member with its id, or else with its instance id.
func (g *group) enrol(step *coordinator.Step, who Identity, profile Profile, s subscription) (*assignedMember, error) {
	old := cmp.Or(g.assigned.members[who.Member], g.assigned.members[g.instances[who.Instance]])
	if holder, held := g.instances[who.Instance]; held && holder != old.id {
		return nil, g.errFencedInstance(who.Instance)
	}
	if err := g.checkRoom(step, old, s); err != nil {
		return nil, err
	}
	if err := g.admit(step, Assigned); err != nil {
		return nil, err
	}
	m := &assignedMember{
		member: member{id: who.Member, instance: who.Instance, Profile: profile}, subscription: s,
		owned: map[id.TopicPartition]Epoch{},
	}
	g.advanceEpoch(m)
	if old != nil {
		if old.id == m.id {
			old.endStream(step, errReplacedStream())
		} else {
			old.endStream(step, g.errFencedInstance(who.Instance))
		}
		g.dismiss(step, old)
		m.serial += old.serial
		for _, tp := range old.keeps() {
			g.assigned.owned[tp], m.owned[tp] = true, m.epoch
		}
	}
	g.assigned.members[m.id] = m
	g.noteInstance(&m.member)
	g.renew(step, &m.member)
	return m, nil
}

// dismiss removes a member, and frees its partitions. The others need new targets then.
func (g *group) dismiss(step *coordinator.Step, m *assignedMember) {
	for tp := range m.owned {
		delete(g.assigned.owned, tp)
	}
	delete(g.assigned.members, m.id)
	delete(g.instances, m.instance)
	if g.size() == 0 {
		g.noteEmptied(step)
	}
	g.eraseAssigned(step, m)
	g.save(step) // the group's epoch may have been stored only as this member's
}

// remove dismisses a member, and shares its partitions among the others.
func (g *group) remove(step *coordinator.Step, m *assignedMember) {
	g.dismiss(step, m)
	g.retarget(step)
	g.settle(step)
}

func (g *group) resubscribe(step *coordinator.Step, m *assignedMember, s subscription) error {
	if m.equal(s) {
		return nil
	}
	if err := g.checkRoom(step, m, s); err != nil {
		return err
	}
	m.subscription, m.unsaved = s, true
	g.retarget(step)
	return nil
}

// retarget runs the assignor.
func (g *group) retarget(step *coordinator.Step) {
	// A static member keeps its place in the order when it returns under another id.
	members := slices.SortedFunc(maps.Values(g.assigned.members), func(a, b *assignedMember) int {
		return cmp.Or(cmp.Compare(a.instance, b.instance), cmp.Compare(a.id, b.id))
	})
	input := make([]assign.Member, len(members))
	resolve := resolver{step.Image, map[string][]*metadata.Topic{}}
	for i, m := range members {
		input[i] = assign.Member{Topics: g.seenBy(m, resolve.topics(&m.subscription)), Options: m.Options, Current: m.keeps()}
	}
	for i, target := range g.assigned.strategy().Assign(input) {
		m := members[i]
		m.settled = m.settled && slices.Equal(m.target, target)
		m.target = target
	}
}

// settle moves every member that need not be asked as far towards its target as it can go.
func (g *group) settle(step *coordinator.Step) {
	members := byKey(g.assigned.members)
	for _, m := range members {
		if m.away {
			g.revoke(step, m)
			g.release(m)
			g.publish(step, m)
		}
	}
	for _, m := range members {
		if m.streamed || m.away {
			g.reconcile(step, m)
			g.publish(step, m)
		}
	}
	g.noteState(step)
}

// reconcile takes a member's next step towards its target.
func (g *group) reconcile(step *coordinator.Step, m *assignedMember) {
	if g.revoke(step, m); m.settled || len(m.revoking) > 0 {
		return
	}
	free := slices.DeleteFunc(slices.Clone(m.target), func(tp id.TopicPartition) bool { return g.assigned.owned[tp] })
	if len(free) > 0 {
		g.advanceEpoch(m)
	}
	for _, tp := range free {
		g.assigned.owned[tp], m.owned[tp] = true, m.epoch
	}
	m.settled = len(m.owned) == len(m.target)
}

// revoke asks a member for what it owns outside its target, unless it still owes an answer.
func (g *group) revoke(step *coordinator.Step, m *assignedMember) {
	if m.settled || len(m.revoking) > 0 {
		return
	}
	m.revoking = map[id.TopicPartition]bool{}
	for tp := range m.owned {
		if _, keeps := slices.BinarySearchFunc(m.target, tp, id.TopicPartition.Compare); !keeps {
			m.revoking[tp] = true
		}
	}
	if len(m.revoking) > 0 {
		m.reassigned()
		g.awaitRevocation(step, m)
	}
}

func (g *group) awaitRevocation(step *coordinator.Step, m *assignedMember) {
	m.revocationEnds = step.Now.Add(m.Rebalance)
	g.wakeBy(m.revocationEnds)
}

// release frees the partitions that a member has given up. It must be published before anyone else is.
func (g *group) release(m *assignedMember) {
	if len(m.revoking) == 0 {
		return
	}
	for tp := range m.revoking {
		delete(m.owned, tp)
		delete(g.assigned.owned, tp)
	}
	m.revoking, m.revocationEnds = nil, time.Time{}
	g.advanceEpoch(m)
}

func (g *group) advanceEpoch(m *assignedMember) {
	g.epoch++
	m.epoch = g.epoch
	m.reassigned()
}

func (m *assignedMember) reassigned() {
	m.serial++
	m.unsaved, m.untold = true, true
}

// publish stores what has changed of a member, and tells its stream once that is committed.
func (g *group) publish(step *coordinator.Step, m *assignedMember) {
	if m.unsaved {
		m.unsaved = false
		g.saveAssigned(step, m)
		step.Break()
	}
	if m.untold && m.stream != nil {
		m.untold = false
		m.push(step)
	}
}

// keeps returns the partitions that a member may go on reading, sorted.
func (m *assignedMember) keeps() []id.TopicPartition {
	return slices.DeleteFunc(m.owns(), func(tp id.TopicPartition) bool { return m.revoking[tp] })
}

func (m *assignedMember) owns() []id.TopicPartition {
	return slices.SortedFunc(maps.Keys(m.owned), id.TopicPartition.Compare)
}

// checkAssignedCommit takes an earlier epoch for partitions that the member has owned ever since, so that a commit
// is not lost to a change that does not touch it.
func (g *group) checkAssignedCommit(step *coordinator.Step, c Commit) error {
	m, err := find(g, g.assigned.members, c.Identity)
	switch {
	case err != nil:
		return err
	case c.Epoch > m.epoch, m.away:
		return errcode.New(errcode.StaleMemberEpoch, "member %q of group %q is not in epoch %d", m.id, g.name, c.Epoch)
	case c.Epoch == m.epoch && !m.streamed:
		return nil // Kafka's clients may commit for partitions that they do not own
	}
	for _, o := range c.Offsets {
		if since, owns := m.owned[o.Partition]; !owns || since > c.Epoch {
			return errcode.New(errcode.StaleMemberEpoch, "member %q of group %q has not owned %s/%d since epoch %d; it is in epoch %d",
				m.id, g.name, step.Image.TopicByID(o.Partition.Topic).Name, o.Partition.Partition, c.Epoch, m.epoch)
		}
	}
	return nil
}

// resumeAssigned builds what is not stored. A settled group gets the targets that it had.
func (g *group) resumeAssigned(step *coordinator.Step) {
	if len(g.assigned.members) == 0 {
		return
	}
	for _, m := range g.assigned.members {
		for tp := range m.owned {
			g.assigned.owned[tp] = true
		}
		g.epoch, m.untold = max(g.epoch, m.epoch), true
		g.noteInstance(&m.member)
		g.renew(step, &m.member)
		if len(m.revoking) > 0 {
			g.awaitRevocation(step, m)
		}
	}
	g.retarget(step)
	g.settle(step)
}

func (g *group) expireAssigned(step *coordinator.Step) {
	before := g.size()
	for _, m := range byKey(g.assigned.members) {
		switch {
		case !step.Now.Before(m.sessionEnds):
			m.endStream(step, g.errRemoved(m, "was silent for its session timeout", m.Session))
			g.dismiss(step, m)
		case len(m.revoking) > 0 && !step.Now.Before(m.revocationEnds):
			m.endStream(step, g.errRemoved(m, "did not give up its partitions within its max.poll.interval.ms", m.Rebalance))
			g.dismiss(step, m)
		default:
			g.wakeBy(coordinator.Earlier(m.sessionEnds, m.revocationEnds))
		}
	}
	if g.size() < before {
		g.retarget(step)
		g.settle(step)
	}
}

func (g *group) errRemoved(m *assignedMember, why string, limit time.Duration) error {
	return errcode.New(errcode.UnknownMemberID, "member %q was removed from group %q: it %s of %v", m.id, g.name, why, limit)
}
