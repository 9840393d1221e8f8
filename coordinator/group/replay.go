package group

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// Replay applies one stored record. What follows from several, such as who owns a partition, waits for Start.
func (m *Machine) Replay(e coordinator.Entry) error {
	var key clusterv1.GroupKey
	if err := e.Key(&key); err != nil {
		return err
	}
	if len(key.ProtoReflect().GetUnknown()) > 0 {
		return fmt.Errorf("group %q has a kind of record that this release does not know; run the release that wrote it", key.GetGroup())
	}
	g := m.lookup(key.GetGroup())
	m.groups[g.name] = g
	switch part := key.GetPart().(type) {
	case *clusterv1.GroupKey_Offset:
		return g.replayOffset(e, storedPartition(part.Offset.GetTopicId(), part.Offset.GetPartition()))
	case *clusterv1.GroupKey_ClassicMember:
		return g.replayClassic(e, part.ClassicMember)
	case *clusterv1.GroupKey_AssignedMember:
		return g.replayAssigned(e, part.AssignedMember)
	default:
		return g.replayGroup(e)
	}
}

func storedPartition(topic []byte, partition int32) id.TopicPartition {
	return id.TopicPartition{Topic: id.FromBytes[id.Topic](topic), Partition: id.Partition(partition)}
}

func (g *group) replayGroup(e coordinator.Entry) error {
	var stored clusterv1.StoredGroup
	if g.stored = !e.Deleted(); g.stored {
		if err := e.Value(&stored); err != nil {
			return err
		}
	}
	g.kind, g.epoch, g.emptied = Classic, Epoch(stored.GetEpoch()), time.UnixMilli(stored.GetEmptiedMs())
	if stored.GetAssigned() {
		g.kind = Assigned
	}
	c := &g.classic
	c.phase, c.protocolType, c.protocol, c.leader = stored.GetPhase(), stored.GetProtocolType(), stored.GetProtocol(), stored.GetLeader()
	return nil
}

func (g *group) replayOffset(e coordinator.Entry, tp id.TopicPartition) error {
	if e.Deleted() {
		delete(g.offsets, tp)
		return nil
	}
	var stored clusterv1.StoredOffset
	if err := e.Value(&stored); err != nil {
		return err
	}
	g.applyOffset(e.Producer, Offset{
		Partition: tp, Next: record.Offset(stored.GetOffset()), LeaderEpoch: record.LeaderEpoch(stored.GetLeaderEpoch()),
		Metadata: stored.GetMetadata(), Committed: record.Timestamp(stored.GetCommittedMs()),
	})
	return nil
}

func restoreMember(memberID string, stored *clusterv1.StoredMember) member {
	return member{id: memberID, instance: stored.GetInstanceId(), Profile: Profile{
		ClientID: stored.GetClientId(), ClientHost: stored.GetClientHost(), Principal: stored.GetPrincipal(),
		Session:   time.Duration(stored.GetSessionTimeoutMs()) * time.Millisecond,
		Rebalance: time.Duration(stored.GetRebalanceTimeoutMs()) * time.Millisecond,
	}}
}

func (g *group) replayClassic(e coordinator.Entry, memberID string) error {
	if e.Deleted() {
		delete(g.classic.members, memberID)
		return nil
	}
	var stored clusterv1.StoredClassicMember
	if err := e.Value(&stored); err != nil {
		return err
	}
	m := &classicMember{member: restoreMember(memberID, stored.GetMember()), assignment: stored.GetAssignment()}
	for _, p := range stored.GetProtocols() {
		m.protocols = append(m.protocols, Protocol{p.GetName(), p.GetMetadata()})
	}
	if len(m.protocols) == 0 {
		return errors.New("a classic member has no protocol")
	}
	g.classic.members[memberID] = m
	return nil
}

func (g *group) replayAssigned(e coordinator.Entry, memberID string) error {
	if e.Deleted() {
		delete(g.assigned.members, memberID)
		return nil
	}
	var stored clusterv1.StoredAssignedMember
	if err := e.Value(&stored); err != nil {
		return err
	}
	s, err := compile(Subscription{stored.GetTopics(), stored.GetPattern(), stored.GetAssignor(), stored.GetOptions()})
	if err != nil {
		return err
	}
	m := &assignedMember{
		member: restoreMember(memberID, stored.GetMember()), subscription: s,
		rack: stored.GetRack(), streamed: stored.GetStreamed(), away: stored.GetAway(),
		epoch: Epoch(stored.GetEpoch()), previousEpoch: Epoch(stored.GetPreviousEpoch()), serial: stored.GetSerial(),
		owned: map[id.TopicPartition]Epoch{}, revoking: map[id.TopicPartition]bool{},
	}
	for _, list := range stored.GetOwned() {
		for _, partition := range list.GetPartitions() {
			tp := storedPartition(list.GetTopicId(), partition)
			m.owned[tp] = Epoch(list.GetSinceEpoch())
			if list.GetRevoking() {
				m.revoking[tp] = true
			}
		}
	}
	g.assigned.members[memberID] = m
	return nil
}
