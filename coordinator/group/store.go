package group

import (
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Each record holds the whole of one thing: a group, a member or an offset. So replay needs no order among keys.

func (g *group) key() *clusterv1.GroupKey { return &clusterv1.GroupKey{Group: g.name} }

func (g *group) save(step *coordinator.Step) {
	g.stored = true
	step.Put(g.key(), &clusterv1.StoredGroup{
		Assigned: g.kind == Assigned, Epoch: int32(g.epoch), EmptiedMs: g.emptied.UnixMilli(),
		Phase: g.classic.phase, ProtocolType: g.classic.protocolType, Protocol: g.classic.protocol, Leader: g.classic.leader,
	})
}

// erase removes a group that has neither members nor offsets.
func (g *group) erase(step *coordinator.Step) {
	step.Delete(g.key())
	delete(g.machine.groups, g.name)
	g.machine.timers.Set(g.name, time.Time{})
}

func (g *group) offsetKey(tp id.TopicPartition) *clusterv1.GroupKey {
	return &clusterv1.GroupKey{Group: g.name, Part: &clusterv1.GroupKey_Offset{
		Offset: &clusterv1.OffsetKey{TopicId: tp.Topic.Bytes(), Partition: int32(tp.Partition)},
	}}
}

func (g *group) saveOffset(step *coordinator.Step, o Offset) {
	step.Put(g.offsetKey(o.Partition), &clusterv1.StoredOffset{
		Offset: int64(o.Next), LeaderEpoch: int32(o.LeaderEpoch), Metadata: o.Metadata, CommittedMs: int64(o.Committed),
	})
}

func (g *group) eraseOffset(step *coordinator.Step, tp id.TopicPartition) {
	step.Delete(g.offsetKey(tp))
}

func (m *member) stored() *clusterv1.StoredMember {
	return &clusterv1.StoredMember{
		InstanceId: m.instance, ClientId: m.ClientID, ClientHost: m.ClientHost, Principal: m.Principal,
		SessionTimeoutMs: m.Session.Milliseconds(), RebalanceTimeoutMs: m.Rebalance.Milliseconds(),
	}
}

func (g *group) classicKey(m *classicMember) *clusterv1.GroupKey {
	return &clusterv1.GroupKey{Group: g.name, Part: &clusterv1.GroupKey_ClassicMember{ClassicMember: m.id}}
}

func (g *group) saveClassic(step *coordinator.Step, m *classicMember) {
	stored := &clusterv1.StoredClassicMember{Member: m.stored(), Assignment: m.assignment}
	for _, p := range m.protocols {
		stored.Protocols = append(stored.Protocols, &clusterv1.StoredClassicMember_Protocol{Name: p.Name, Metadata: p.Metadata})
	}
	step.Put(g.classicKey(m), stored)
}

func (g *group) eraseClassic(step *coordinator.Step, m *classicMember) { step.Delete(g.classicKey(m)) }

func (g *group) assignedKey(m *assignedMember) *clusterv1.GroupKey {
	return &clusterv1.GroupKey{Group: g.name, Part: &clusterv1.GroupKey_AssignedMember{AssignedMember: m.id}}
}

func (g *group) saveAssigned(step *coordinator.Step, m *assignedMember) {
	stored := &clusterv1.StoredAssignedMember{
		Member: m.stored(), Streamed: m.streamed, Away: m.away, Rack: m.rack,
		Epoch: int32(m.epoch), PreviousEpoch: int32(m.previousEpoch), Serial: m.serial,
		Topics: m.Topics, Pattern: m.Pattern, Assignor: m.Assignor, Options: m.Options,
	}
	type kind struct {
		topic    id.Topic
		since    Epoch
		revoking bool
	}
	lists := map[kind]*clusterv1.StoredAssignedMember_Owned{}
	for _, tp := range m.owns() {
		k := kind{tp.Topic, m.owned[tp], m.revoking[tp]}
		if lists[k] == nil {
			lists[k] = &clusterv1.StoredAssignedMember_Owned{TopicId: tp.Topic.Bytes(), SinceEpoch: int32(k.since), Revoking: k.revoking}
			stored.Owned = append(stored.Owned, lists[k])
		}
		lists[k].Partitions = append(lists[k].Partitions, int32(tp.Partition))
	}
	step.Put(g.assignedKey(m), stored)
}

func (g *group) eraseAssigned(step *coordinator.Step, m *assignedMember) {
	step.Delete(g.assignedKey(m))
}
