package client

import (
	"context"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// ClusterSetting is a setting that can be changed for the whole cluster while it runs. It has its broker-level
// name, such as log.retention.ms.
type ClusterSetting struct {
	Name, Value string
	Source      SettingSource
	// Doc says what the setting does.
	Doc string
}

// ClusterSettings returns every such setting in order of name, with the value in force at the broker that answers.
func (a *Admin) ClusterSettings(ctx context.Context) ([]ClusterSetting, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DescribeClusterSettingsResponse, error) {
		return conn.Cluster.DescribeClusterSettings(ctx, &sluicev1.DescribeClusterSettingsRequest{})
	})
	var settings []ClusterSetting
	for _, s := range answer.GetSettings() {
		settings = append(settings, clusterSettingOf(s))
	}
	return settings, err
}

func clusterSettingOf(s *sluicev1.Setting) ClusterSetting {
	return ClusterSetting{s.GetName(), s.GetValue(), settingSources[s.GetSource()], s.GetDoc()}
}

// ClusterChange edits the cluster's settings, which override the brokers' own and are overridden by a topic's.
// Those that it does not name stay as they are.
type ClusterChange struct {
	Set map[string]string
	// Reset names settings for which the brokers' own values, or the built-in ones, shall count again.
	Reset []string
	// ValidateOnly checks the change and tells its effects, and does not make it.
	ValidateOnly bool
}

// ClusterEffects is what a [ClusterChange] does.
type ClusterEffects struct {
	// Changes has the settings that were set to something new, or reset, in order of name.
	Changes []ChangedSetting
	// KeepingLess has the topics that now delete or compact records that they kept before.
	KeepingLess TopicSet
	// UnderMinISR has the topics with a partition whose in-sync replicas were enough for acks=all, and no longer are.
	UnderMinISR TopicSet
}

// ChangedSetting is one of the cluster's settings after a change.
type ChangedSetting struct {
	ClusterSetting
	// Previous is the value that was in force before.
	Previous string
	// Topics has those for which the value in force has changed.
	Topics TopicSet
}

// TopicSet counts some topics, and names the first 100 of them in order.
type TopicSet struct {
	Count int
	Names []string
}

// AlterCluster makes all of a change, or none of it.
func (a *Admin) AlterCluster(ctx context.Context, c ClusterChange) (ClusterEffects, error) {
	request := &sluicev1.AlterClusterRequest{Edits: settingEdits(c.Set, c.Reset), DryRun: c.ValidateOnly}
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.AlterClusterResponse, error) {
		return conn.Cluster.AlterCluster(ctx, request)
	})
	if err != nil {
		return ClusterEffects{}, err
	}
	a.client.cluster.Confirm(answer.GetVersion())
	effects := ClusterEffects{KeepingLess: topicSetOf(answer.GetKeepingLess()), UnderMinISR: topicSetOf(answer.GetUnderMinIsr())}
	for _, c := range answer.GetChanges() {
		effects.Changes = append(effects.Changes, ChangedSetting{clusterSettingOf(c.GetSetting()), c.GetPreviousValue(), topicSetOf(c.GetTopics())})
	}
	return effects, nil
}

func topicSetOf(s *sluicev1.TopicSet) TopicSet { return TopicSet{int(s.GetCount()), s.GetNames()} }
