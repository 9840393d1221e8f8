package client

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Admin manages topics and shows the cluster. Later calls through the same [Client] see its changes, unless no broker
// that has them answers within 2 s of the change.
//
// A change is sent once. If its error has a code for which [errcode.Code.OutcomeUnknown] is true, it may have
// been made all the same.
type Admin struct {
	client    *Client
	isolation Isolation
}

// Admin returns the client's administrative calls.
func (c *Client) Admin() *Admin { return &Admin{client: c} }

// NewTopic describes a topic to be created.
type NewTopic struct {
	Name string
	// Partitions and Replicas are the cluster's defaults if they are 0. With the setting priority.lanes,
	// Partitions counts slots, each of which has a partition for every lane.
	Partitions, Replicas int
	// Placement, in place of the two numbers, lists each partition's brokers with the preferred leader first.
	Placement [][]BrokerID
	// Settings are the topic's own, by Kafka's names.
	Settings map[string]string
	// ValidateOnly checks all this, and creates nothing.
	ValidateOnly bool
}

// CreateTopic makes a topic, which can be written to at once.
func (a *Admin) CreateTopic(ctx context.Context, t NewTopic) (Topic, error) {
	request := &sluicev1.CreateTopicRequest{Topic: t.Name, Settings: t.Settings, DryRun: t.ValidateOnly}
	var err error
	if t.Partitions != 0 {
		if request.Partitions, err = count(t.Partitions, errcode.InvalidPartitions, "partitions"); err != nil {
			return Topic{}, err
		}
	}
	if t.Replicas != 0 {
		if request.Replicas, err = count(t.Replicas, errcode.InvalidReplicationFactor, "replicas"); err != nil {
			return Topic{}, err
		}
	}
	for _, replicas := range t.Placement {
		request.Placement = append(request.Placement, &sluicev1.Placement{Replicas: convert[int32](replicas)})
	}
	answer, err := change(ctx, a, t.Name, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.CreateTopicResponse, error) {
		return conn.Admin.CreateTopic(ctx, request)
	})
	if err != nil {
		return Topic{}, err
	}
	return topicOf(answer.GetTopic()), nil
}

func count(n int, code errcode.Code, what string) (int32, error) {
	if n < 1 || n > math.MaxInt32 {
		return 0, errcode.New(code, "a topic cannot have %d %s", n, what)
	}
	return int32(n), nil
}

// ListTopics returns every topic, in order of name.
func (a *Admin) ListTopics(ctx context.Context) ([]Topic, error) {
	answer, err := a.client.cluster.Metadata(ctx, &sluicev1.MetadataRequest{AllTopics: true})
	if err != nil {
		return nil, err
	}
	topics := make([]Topic, len(answer.GetTopics()))
	for i, t := range answer.GetTopics() {
		topics[i] = topicOf(t)
	}
	return topics, nil
}

// TopicChange edits a topic's own settings. Those that it does not name stay as they are.
type TopicChange struct {
	Set map[string]string
	// Reset names settings that shall be inherited again.
	Reset []string
	// ValidateOnly checks the change, and does not make it.
	ValidateOnly bool
}

// AlterTopic makes all of a change, or none of it. It does not ask whether records may go: see [Admin.PreviewAlterTopic].
func (a *Admin) AlterTopic(ctx context.Context, name string, c TopicChange) error {
	_, err := a.alterTopic(ctx, name, c)
	return err
}

// TopicEffects is what a [TopicChange] would do.
type TopicEffects struct {
	// Changes has the settings whose value or source would change, in order of name.
	Changes []ChangedTopicSetting
	// KeepsLess is set if the topic would delete or compact records that it keeps now.
	KeepsLess bool
	// UnderMinISR is set if a partition's in-sync replicas are enough for acks=all, and no longer would be.
	UnderMinISR bool
}

// ChangedTopicSetting is one of a topic's settings after a change.
type ChangedTopicSetting struct {
	TopicSetting
	// Previous is the value in force before.
	Previous string
}

// PreviewAlterTopic checks a change and tells its effects, and does not make it.
func (a *Admin) PreviewAlterTopic(ctx context.Context, name string, c TopicChange) (TopicEffects, error) {
	c.ValidateOnly = true
	answer, err := a.alterTopic(ctx, name, c)
	if err != nil {
		return TopicEffects{}, err
	}
	effects := TopicEffects{KeepsLess: answer.GetKeepsLess(), UnderMinISR: answer.GetUnderMinIsr()}
	for _, c := range answer.GetChanges() {
		effects.Changes = append(effects.Changes, ChangedTopicSetting{topicSettingOf(c.GetSetting()), c.GetPreviousValue()})
	}
	return effects, nil
}

func (a *Admin) alterTopic(ctx context.Context, name string, c TopicChange) (*sluicev1.AlterTopicResponse, error) {
	request := &sluicev1.AlterTopicRequest{Topic: name, Edits: settingEdits(c.Set, c.Reset), DryRun: c.ValidateOnly}
	return change(ctx, a, name, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.AlterTopicResponse, error) {
		return conn.Admin.AlterTopic(ctx, request)
	})
}

func settingEdits(set map[string]string, reset []string) (edits []*sluicev1.SettingEdit) {
	for _, setting := range slices.Sorted(maps.Keys(set)) {
		edits = append(edits, &sluicev1.SettingEdit{Name: setting, Value: set[setting]})
	}
	for _, setting := range reset {
		edits = append(edits, &sluicev1.SettingEdit{Name: setting, Op: sluicev1.SettingOp_SETTING_OP_RESET})
	}
	return edits
}

// AddPartitions grows a topic to total partitions, or slots if it has lanes. Keys then map to other
// partitions than before.
func (a *Admin) AddPartitions(ctx context.Context, name string, total int) error {
	return a.addPartitions(ctx, name, total, false)
}

// CheckAddPartitions returns the error that [Admin.AddPartitions] would, and adds none.
func (a *Admin) CheckAddPartitions(ctx context.Context, name string, total int) error {
	return a.addPartitions(ctx, name, total, true)
}

func (a *Admin) addPartitions(ctx context.Context, name string, total int, dryRun bool) error {
	n, err := count(total, errcode.InvalidPartitions, "partitions")
	if err != nil {
		return err
	}
	_, err = change(ctx, a, name, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.AddPartitionsResponse, error) {
		return conn.Admin.AddPartitions(ctx, &sluicev1.AddPartitionsRequest{Topic: name, Total: n, DryRun: dryRun})
	})
	return err
}

// DeleteTopic removes a topic and its records.
func (a *Admin) DeleteTopic(ctx context.Context, name string) error {
	_, err := change(ctx, a, name, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DeleteTopicResponse, error) {
		return conn.Admin.DeleteTopic(ctx, &sluicev1.DeleteTopicRequest{Topic: name})
	})
	return err
}

// DeleteRecords removes a partition's records below an offset, or with [NoOffset] all that are committed. It
// returns the partition's earliest offset afterwards.
func (a *Admin) DeleteRecords(ctx context.Context, tp TopicPartition, before Offset) (Offset, error) {
	c := a.client.cluster
	t, err := c.TopicWith(ctx, tp.Topic, int32(tp.Partition))
	if err != nil {
		return NoOffset, err
	}
	if before == NoOffset { // fixed now, so that a retry cannot reach records that came later
		found := a.client.find(ctx, t, []int32{int32(tp.Partition)}, Latest().under(ReadUncommitted), leaderPatience)
		if err := firstFailure(ctx, found); err != nil {
			return NoOffset, err
		}
		before = found[0].Offset
	}
	ctx, cancel := context.WithTimeout(ctx, 2*leaderPatience)
	defer cancel()
	request := &sluicev1.DeleteRecordsRequest{Topic: tp.Topic, Partition: int32(tp.Partition), BeforeOffset: int64(before)}
	var answer *sluicev1.DeleteRecordsResponse
	err = c.AtLeader(ctx, t, int32(tp.Partition), func(ctx context.Context, address string) (err error) {
		answer, err = cluster.At(ctx, c, address, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DeleteRecordsResponse, error) {
			return conn.Admin.DeleteRecords(ctx, request)
		})
		return err
	})
	if err != nil {
		return NoOffset, err
	}
	return Offset(answer.GetStartOffset()), nil
}

// Election says how a leader is to be chosen. The zero value moves a partition to its preferred replica, if
// that is in sync.
type Election struct {
	// Unclean gives a partition that has no leader to the live replica with the best log. Committed records
	// that this replica lacks are lost.
	Unclean bool
	// ValidateOnly tells who would lead, and changes nothing.
	ValidateOnly bool
}

// Elected is the winner of an [Election].
type Elected struct {
	Leader BrokerID
	// EndOffset is the end of its log if it has reported one, and otherwise [NoOffset].
	EndOffset Offset
}

// ElectLeader changes a partition's leader.
func (a *Admin) ElectLeader(ctx context.Context, tp TopicPartition, e Election) (Elected, error) {
	request := &sluicev1.ElectLeaderRequest{Topic: tp.Topic, Partition: int32(tp.Partition), Unclean: e.Unclean, DryRun: e.ValidateOnly}
	answer, err := change(ctx, a, tp.Topic, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ElectLeaderResponse, error) {
		return conn.Admin.ElectLeader(ctx, request)
	})
	if err != nil {
		return Elected{NoBroker, NoOffset}, err
	}
	return Elected{BrokerID(answer.GetLeader()), Offset(answer.GetEndOffset())}, nil
}

// change makes a call that changes a topic, and brings the client's own knowledge of the topic up to it.
func change[T interface{ GetVersion() uint64 }](ctx context.Context, a *Admin, topic string, call cluster.Call[T]) (T, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, call)
	if err == nil {
		a.client.cluster.Confirm(answer.GetVersion())
		a.client.cluster.Refresh(ctx, topic)
	}
	return answer, err
}
