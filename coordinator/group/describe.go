package group

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// State is where a group stands.
type State string

// The values are Kafka's.
const (
	Empty  State = "Empty"
	Stable State = "Stable"
	// Reconciling is for an assigned group in which some member does not own exactly its target.
	Reconciling State = "Reconciling"
	// These two are the halves of a classic group's round.
	PreparingRebalance  State = "PreparingRebalance"
	CompletingRebalance State = "CompletingRebalance"
)

// Summary is a group in a few words.
type Summary struct {
	Name         string
	Kind         Kind
	State        State
	ProtocolType string
	Size         int
}

// Description is a group and its members.
type Description struct {
	Summary
	Epoch Epoch
	// Protocol is the assignor in use.
	Protocol string
	Members  []MemberDescription
}

// MemberDescription is one member.
type MemberDescription struct {
	Member, Instance, Rack string
	Profile
	Epoch        Epoch
	Subscription Subscription
	// Owned includes the partitions that the member has yet to give up.
	Owned, Target []TopicPartitions
	// Metadata and Assignment are a classic member's own bytes, while its group is stable.
	Metadata, Assignment []byte
}

// TopicPartitions is some partitions of one topic, in order.
type TopicPartitions struct {
	Topic      string
	ID         id.Topic
	Partitions []int32
}

// byTopic groups sorted partitions, in order of their topics' names. It leaves out topics that are gone.
func byTopic(image *metadata.Image, partitions []id.TopicPartition) (topics []TopicPartitions) {
	for _, tp := range partitions {
		if len(topics) == 0 || topics[len(topics)-1].ID != tp.Topic {
			t := image.TopicByID(tp.Topic)
			if t == nil {
				continue
			}
			topics = append(topics, TopicPartitions{Topic: t.Name, ID: t.ID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, int32(tp.Partition))
	}
	slices.SortFunc(topics, func(a, b TopicPartitions) int { return cmp.Compare(a.Topic, b.Topic) })
	return topics
}

// List sums up the machine's groups, in order of name.
func (m *Machine) List() []Summary {
	summaries := make([]Summary, 0, len(m.groups))
	for _, g := range m.sorted() {
		summaries = append(summaries, g.summary())
	}
	return summaries
}

func (g *group) summary() Summary {
	s := Summary{Name: g.name, Kind: g.kind, State: Stable, ProtocolType: g.classic.protocolType, Size: g.size()}
	if g.kind == Assigned {
		s.ProtocolType = ConsumerProtocol
	}
	switch {
	case s.Size == 0:
		s.State = Empty
	case g.classic.phase == joining:
		s.State = PreparingRebalance
	case g.classic.phase == syncing:
		s.State = CompletingRebalance
	}
	for _, m := range g.assigned.members {
		if !m.settled && !slices.Equal(m.owns(), m.target) {
			s.State = Reconciling
		}
	}
	return s
}

// Describe returns a group with its members, in order of id.
func (m *Machine) Describe(step *coordinator.Step, name string) (Description, error) {
	g, err := m.existing(name)
	if err != nil {
		return Description{}, err
	}
	c := &g.classic
	d := Description{Summary: g.summary(), Epoch: g.epoch, Protocol: c.protocol}
	for _, member := range byKey(c.members) {
		owned := byTopic(step.Image, c.partitionsOf(step.Image, member))
		described := MemberDescription{
			Member: member.id, Instance: member.instance, Profile: member.Profile, Epoch: g.epoch,
			Subscription: Subscription{Topics: c.topicsOf(member)}, Owned: owned, Target: owned,
		}
		if c.phase == stable {
			described.Metadata, described.Assignment = member.metadata(c.protocol), member.assignment
		}
		d.Members = append(d.Members, described)
	}
	if g.kind == Assigned {
		d.Protocol = string(g.assigned.strategy())
	}
	for _, member := range byKey(g.assigned.members) {
		described := MemberDescription{
			Member: member.id, Instance: member.instance, Rack: member.rack, Profile: member.Profile, Epoch: member.epoch,
			Subscription: member.Subscription, Owned: byTopic(step.Image, member.owns()), Target: byTopic(step.Image, member.target),
		}
		if member.away {
			described.Epoch = AwayEpoch
		}
		d.Members = append(d.Members, described)
	}
	return d, nil
}
