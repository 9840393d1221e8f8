package cluster

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// View is what the client knows at one moment. It is never changed.
type View struct {
	ClusterID string
	// Topics holds every topic that was asked for and has not been deleted since.
	Topics map[string]*Topic

	version uint64 // of brokers
	brokers []broker
}

type broker struct {
	id      id.Node
	address string
	active  bool
}

// Topic says who leads a topic's partitions. It is never changed.
type Topic struct {
	Name     string
	ID       id.Topic
	MaxBatch int
	Leaders  []Leader // by partition
	Lanes    priority.Lanes
	// Described is the answer that the topic was last taken from. Hints may have put Leaders ahead of it.
	Described *sluicev1.Topic
	// Refusal is set while the client may not see the topic. It stays in the view, as it was last seen, so that
	// positions and sequences carry on when the right comes back.
	Refusal error

	version uint64
}

// Leader is the broker that leads a partition in one epoch.
type Leader struct {
	Node    id.Node // id.NoNode if there is none
	Epoch   record.LeaderEpoch
	Address string // empty if there is none
}

// Hint is a broker's word on who leads a partition.
type Hint struct {
	Topic     *Topic
	Partition int32
	Leader    *sluicev1.LeaderHint
}

// Current returns the newest state of t, or nil if t has been deleted.
func (v *View) Current(t *Topic) *Topic {
	if now := v.Topics[t.Name]; now != nil && now.ID == t.ID {
		return now
	}
	return nil
}

// Deleted returns the error for a topic that [View.Current] no longer finds.
func (v *View) Deleted(t *Topic) error {
	if v.Topics[t.Name] != nil {
		return errcode.New(errcode.UnknownTopicID, "topic %q was deleted, and another was created under its name", t.Name)
	}
	return errcode.New(errcode.UnknownTopicID, "topic %q was deleted", t.Name)
}

// Explain returns the refusal of a topic that the client may no longer see, in place of an error that is worth a
// retry. Brokers answer the id of such a topic as they do one that they have yet to learn of.
func (v *View) Explain(t *Topic, err error) error {
	if now := v.Current(t); now != nil && now.Refusal != nil && errcode.Of(err).Retriable() {
		return now.Refusal
	}
	return err
}

// Check refuses a partition that the topic does not have.
func (t *Topic) Check(partition int32) error {
	if partition < 0 || int(partition) >= len(t.Leaders) {
		return errcode.New(errcode.UnknownTopicOrPartition,
			"topic %q has no partition %d: it has 0 to %d", t.Name, partition, len(t.Leaders)-1)
	}
	return nil
}

// NoLeader returns the error for a partition that nobody leads.
func (t *Topic) NoLeader(partition int32) error {
	return errcode.New(errcode.LeaderNotAvailable, "%s/%d has no leader", t.Name, partition)
}

// oldest returns the version up to which everything in the view is known to be current.
func (v *View) oldest() uint64 {
	oldest := v.version
	for _, t := range v.Topics {
		oldest = min(oldest, t.version)
	}
	return oldest
}

// with returns the view after an answer, of which it takes only what is newer.
func (v *View) with(answer *sluicev1.MetadataResponse) *View {
	next := &View{ClusterID: answer.GetClusterId(), Topics: map[string]*Topic{}}
	if v.ClusterID == next.ClusterID {
		maps.Copy(next.Topics, v.Topics)
		next.version, next.brokers = v.version, v.brokers
	}
	version := answer.GetVersion()
	addresses := make(map[id.Node]string, len(answer.GetBrokers()))
	brokers := make([]broker, 0, len(answer.GetBrokers()))
	for _, b := range answer.GetBrokers() {
		addresses[id.Node(b.GetId())] = b.GetAddress()
		brokers = append(brokers, broker{id.Node(b.GetId()), b.GetAddress(), b.GetState() == sluicev1.BrokerState_BROKER_STATE_ACTIVE})
	}
	if version >= next.version {
		next.version, next.brokers = version, brokers
	}
	for _, t := range answer.GetTopics() {
		old := next.Topics[t.GetName()]
		switch {
		case old != nil && version <= old.version:
		case old != nil && errcode.Code(t.GetError().GetCode()) == errcode.TopicAuthorizationFailed:
			hidden := *old
			hidden.Refusal, hidden.version = ItemError(t.GetError()), version
			next.Topics[t.GetName()] = &hidden
		case t.GetError() != nil || len(t.GetPartitions()) == 0:
			delete(next.Topics, t.GetName())
		default:
			next.Topics[t.GetName()] = newTopic(t, version, addresses, old)
		}
	}
	return next
}

func newTopic(from *sluicev1.Topic, version uint64, addresses map[id.Node]string, old *Topic) *Topic {
	t := &Topic{
		Name:      from.GetName(),
		ID:        id.FromBytes[id.Topic](from.GetId()),
		MaxBatch:  int(from.GetMaxMessageBytes()),
		Leaders:   make([]Leader, len(from.GetPartitions())),
		Lanes:     LanesOf(from),
		Described: from,
		version:   version,
	}
	for i, p := range from.GetPartitions() {
		node := id.Node(p.GetLeader())
		t.Leaders[i] = Leader{Node: node, Epoch: record.LeaderEpoch(p.GetLeaderEpoch()), Address: addresses[node]}
		if old != nil && old.ID == t.ID && i < len(old.Leaders) && old.Leaders[i].Epoch > t.Leaders[i].Epoch {
			t.Leaders[i] = old.Leaders[i] // a hint is ahead of this answer
		}
	}
	// Metadata that was restored from a backup may lack the newest partitions, for a while or for good. They stay,
	// with no leader, so that keys keep their partitions and nobody holds a number that is out of range.
	for old != nil && old.ID == t.ID && len(t.Leaders) < len(old.Leaders) {
		t.Leaders = append(t.Leaders, Leader{Node: id.NoNode, Epoch: record.NoLeaderEpoch})
	}
	return t
}

// LanesOf returns the lanes of a described topic.
func LanesOf(t *sluicev1.Topic) (lanes priority.Lanes) {
	for i, lane := range t.GetLanes() {
		if lanes.Levels = append(lanes.Levels, priority.Level{Name: lane.GetName(), Weight: int(lane.GetWeight())}); lane.GetIsDefault() {
			lanes.Default = i
		}
	}
	return lanes
}

// hinted returns the view after hints, or v itself if none of them is news.
func (v *View) hinted(hints []Hint) *View {
	next := v
	for _, h := range hints {
		t := next.Current(h.Topic)
		leader := Leader{id.Node(h.Leader.GetBroker()), record.LeaderEpoch(h.Leader.GetLeaderEpoch()), h.Leader.GetAddress()}
		if t == nil || leader.Address == "" || leader.Epoch <= t.Leaders[h.Partition].Epoch {
			continue
		}
		if next == v {
			next = new(*v)
			next.Topics = maps.Clone(v.Topics)
		}
		if t == v.Topics[t.Name] {
			t = new(*t)
			t.Leaders = slices.Clone(t.Leaders)
			next.Topics[t.Name] = t
		}
		t.Leaders[h.Partition] = leader
	}
	return next
}
