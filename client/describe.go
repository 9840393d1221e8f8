package client

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// describePatience is how long a description waits for a partition's offsets. It is short, because a topic is
// most often described when something is wrong with it.
const describePatience = time.Second

// TopicDescription is a topic with its settings and offsets.
type TopicDescription struct {
	Name  string
	ID    TopicID
	Lanes priority.Lanes
	// Settings has every setting, with the value in force. It is empty without the right to describe configs.
	Settings   []TopicSetting
	Partitions []PartitionDescription
}

// TopicSetting is one setting of a topic.
type TopicSetting struct {
	Name, Value string
	Source      SettingSource
	// Doc says what the setting does.
	Doc string
}

// SettingSource says where the value of a setting comes from.
type SettingSource string

// The sources of a value: built in, the brokers' settings, the cluster's, or the topic's own. Each overrides those before it.
const (
	SourceDefault SettingSource = "default"
	SourceBroker  SettingSource = "broker"
	SourceCluster SettingSource = "cluster"
	SourceTopic   SettingSource = "topic"
)

var settingSources = map[sluicev1.SettingSource]SettingSource{
	sluicev1.SettingSource_SETTING_SOURCE_DEFAULT: SourceDefault,
	sluicev1.SettingSource_SETTING_SOURCE_BROKER:  SourceBroker,
	sluicev1.SettingSource_SETTING_SOURCE_CLUSTER: SourceCluster,
	sluicev1.SettingSource_SETTING_SOURCE_TOPIC:   SourceTopic,
}

// PartitionDescription is a partition with the offsets of its replicated records, whatever their transactions.
type PartitionDescription struct {
	PartitionInfo
	// StartOffset and EndOffset are [NoOffset] if the leader could not tell them, and Err then says why.
	StartOffset, EndOffset Offset
	// Age is that of its first record, by the timestamp. It is measured only in a topic with lanes, and is
	// otherwise [UnknownLag].
	Age time.Duration
	Err error
}

// DescribeTopic returns a topic's settings and partitions. A partition whose leader is missing or silent does
// not fail it.
func (a *Admin) DescribeTopic(ctx context.Context, name string) (TopicDescription, error) {
	c := a.client
	t, partitions, err := c.selection(ctx, name, nil)
	if err != nil {
		return TopicDescription{}, err
	}
	answer, err := cluster.Ask(ctx, c.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DescribeTopicResponse, error) {
		return conn.Admin.DescribeTopic(ctx, &sluicev1.DescribeTopicRequest{Topic: name})
	})
	if err != nil {
		return TopicDescription{}, err
	}
	if id.FromBytes[id.Topic](answer.GetTopic().GetId()) != t.ID {
		return TopicDescription{}, errcode.New(errcode.InconsistentTopicID, "topic %q was created again while it was being described", name)
	}

	topic := topicOf(t.Described)
	d := TopicDescription{Name: topic.Name, ID: topic.ID, Lanes: topic.Lanes, Settings: topicSettingsOf(answer)}
	led := partitions[:0]
	for i, p := range topic.Partitions {
		d.Partitions = append(d.Partitions, PartitionDescription{p, NoOffset, NoOffset, UnknownLag, t.NoLeader(int32(i))})
		if p.Leader != NoBroker {
			led = append(led, int32(i))
		}
	}
	var starts []cluster.Found
	var asking sync.WaitGroup
	asking.Go(func() { starts = c.find(ctx, t, led, Earliest(), describePatience) })
	ends := c.find(ctx, t, led, Latest().under(ReadUncommitted), describePatience)
	asking.Wait()
	for i, p := range led {
		part := &d.Partitions[p]
		part.StartOffset, part.EndOffset, part.Err = starts[i].Offset, ends[i].Offset, cmp.Or(starts[i].Err, ends[i].Err)
	}
	if len(d.Lanes.Levels) > 0 {
		a.measureOldest(ctx, t, d.Partitions)
	}
	return d, ctx.Err()
}

// TopicSettings returns only the settings of a [TopicDescription], which takes one request and asks no leader.
func (a *Admin) TopicSettings(ctx context.Context, name string) ([]TopicSetting, error) {
	answer, err := cluster.Ask(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DescribeTopicResponse, error) {
		return conn.Admin.DescribeTopic(ctx, &sluicev1.DescribeTopicRequest{Topic: name})
	})
	return topicSettingsOf(answer), err
}

func topicSettingsOf(answer *sluicev1.DescribeTopicResponse) (settings []TopicSetting) {
	for _, s := range answer.GetSettings() {
		settings = append(settings, topicSettingOf(s))
	}
	return settings
}

func topicSettingOf(s *sluicev1.Setting) TopicSetting {
	return TopicSetting{s.GetName(), s.GetValue(), settingSources[s.GetSource()], s.GetDoc()}
}

// measureOldest fills in the ages, which are the lag of a group that has read nothing.
func (a *Admin) measureOldest(ctx context.Context, t *cluster.Topic, partitions []PartitionDescription) {
	var searches []unreadSearch
	lags := make([]GroupPartition, len(partitions))
	for i, p := range partitions {
		if p.Err == nil {
			span := fetch.Span{Topic: t, Partition: int32(i), From: p.StartOffset, Epoch: record.NoLeaderEpoch, End: p.EndOffset}
			lags[i].EndOffset, searches = p.EndOffset, append(searches, unreadSearch{&lags[i], span})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	a.findUnread(ctx, ReadUncommitted, searches)
	for i := range partitions {
		if partitions[i].Err == nil {
			partitions[i].Age = lags[i].LagTime
		}
	}
}

// PartitionOffset is where a [Position] lies in one partition.
type PartitionOffset struct {
	Partition Partition
	// Offset is [NoOffset] after an error, and for a time that no record has reached.
	Offset Offset
	// Time is the record's timestamp, for [AtTime].
	Time time.Time
	Err  error
}

// Offsets looks up a position in the given partitions of a topic, or in all if none is given. It waits up to
// 5 s for a missing leader, and then gives that partition an error of its own. It sees nothing past an open
// transaction: see [Admin.WithIsolation].
func (a *Admin) Offsets(ctx context.Context, topic string, at Position, partitions ...Partition) ([]PartitionOffset, error) {
	t, chosen, err := a.client.selection(ctx, topic, partitions)
	if err != nil {
		return nil, err
	}
	offsets := make([]PartitionOffset, len(chosen))
	for i, f := range a.client.find(ctx, t, chosen, at.under(a.isolation), leaderPatience) {
		offsets[i] = PartitionOffset{Partition(chosen[i]), f.Offset, f.Time.Time(), f.Err}
	}
	return offsets, ctx.Err()
}
