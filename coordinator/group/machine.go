// Package group is the coordinator of consumer groups: their members, who owns which partition, and their
// offsets. It is a [coordinator.Machine], with no I/O, clock or goroutine.
//
// A group is of one of two kinds, and may change its kind while it has no members. In a classic group the members
// join in rounds, and one of them assigns the partitions. In an assigned group the coordinator does, and moves them
// one by one (KIP-848); its members either poll with heartbeats or hold a stream.
//
// Its invariants:
//
//   - In an assigned group a partition has at most one owner, and gets another only after that one has given it up
//     or has been removed.
//   - An offset is taken only from a member that can still own the partition, or from outside an empty group.
//   - An offset that is committed in a transaction counts only from that transaction's commit marker on.
//   - All but deadlines and waiting callers is stored, so members keep their partitions when the coordinator moves.
package group

import (
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// Config is what a [Machine] needs.
type Config struct {
	// Retention is how long an offset is kept once its group has no members.
	Retention time.Duration
	// PolledSession is the session timeout of members that poll, whose protocol does not let them choose one.
	PolledSession time.Duration
	// Sight is nil if every member may see every topic.
	Sight Sight
}

// Machine holds the groups of one shard.
type Machine struct {
	config Config
	groups map[string]*group
	// timers has for each group a time no later than its next deadline.
	timers coordinator.Timers[string]
	// invitations has the member ids that classic clients were told to join with, and have not yet.
	invitations coordinator.Timers[string]
	// transactions has the offsets that each producer's open transaction may change.
	transactions map[record.ProducerID][]offsetKey
	image        *metadata.Image // whose topics the groups have seen
	scale        scale
}

// New returns a machine with no groups.
func New(config Config) *Machine {
	return &Machine{config: config, groups: map[string]*group{}, transactions: map[record.ProducerID][]offsetKey{}}
}

// Start gives every member a whole session, and catches up with the topics.
func (m *Machine) Start(step *coordinator.Step) {
	m.image, m.scale = step.Image, scale{bytes: m.weigh()}
	for _, g := range m.sorted() {
		if !g.stored && len(g.offsets) == 0 {
			delete(m.groups, g.name) // only its tombstones were replayed
			continue
		}
		g.resumeClassic(step)
		g.resumeAssigned(step)
		g.forgetDeletedTopics(step)
		g.expireOffsets(step)
		step.Break()
	}
}

// Refresh notices topics that are new, have grown or are gone, and changes of who may see them.
func (m *Machine) Refresh(step *coordinator.Step) {
	before, delta := m.image, metadata.Diff(m.image, step.Image)
	m.image = step.Image
	var changed []string
	for _, topic := range delta.Removed {
		changed = append(changed, before.TopicByID(topic).Name)
	}
	for _, tp := range delta.Changed {
		if _, was := before.Partition(tp); was == nil {
			changed = append(changed, step.Image.TopicByID(tp.Topic).Name)
		}
	}
	newRights := m.config.Sight != nil && !before.SameACLs(step.Image)
	if changed = slices.Compact(changed); len(changed) == 0 && !newRights {
		return
	}
	for _, g := range m.sorted() {
		if len(delta.Removed) > 0 {
			g.forgetDeletedTopics(step)
		}
		if newRights && len(g.assigned.members) > 0 || slices.ContainsFunc(changed, g.assigned.reads) {
			g.retarget(step)
			g.settle(step)
		}
		step.Break()
	}
}

// Due returns when a deadline may next have passed.
func (m *Machine) Due() time.Time { return coordinator.Earlier(m.timers.Due(), m.invitations.Due()) }

// Tick removes the members and the offsets whose time is up.
func (m *Machine) Tick(step *coordinator.Step) {
	m.invitations.Expired(step.Now)
	for _, name := range m.timers.Expired(step.Now) {
		g := m.groups[name]
		g.expireClassic(step)
		g.expireAssigned(step)
		g.expireOffsets(step)
		step.Break()
	}
}

// Stop ends every stream, and every wait for a join or a sync.
func (m *Machine) Stop(step *coordinator.Step) {
	for _, g := range m.sorted() {
		for _, member := range byKey(g.classic.members) {
			member.turnAway(step, errcode.NotCoordinator)
		}
		for _, member := range byKey(g.assigned.members) {
			member.endStream(step, errcode.NotCoordinator)
		}
	}
}

func (m *Machine) sorted() []*group { return byKey(m.groups) }

// byKey returns a map's values in an order that does not change from run to run.
func byKey[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// reply returns the answer of a step that gives a caller a result, or else the first reason why not.
func reply[T any](to func(T, error), result T, refusal error) func(error) {
	return func(err error) {
		if err == nil {
			err = refusal
		}
		to(result, err)
	}
}
