package broker

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// ClusterSettings returns every setting that can be changed while the cluster runs, as it is at this broker.
func (b *Broker) ClusterSettings(ctx context.Context) ([]metadata.ClusterValue, error) {
	if err := b.require(ctx, auth.DescribeConfigs, auth.Cluster()); err != nil {
		return nil, err
	}
	return b.image().DescribeCluster(b.givenSettings()), nil
}

// Settings returns the node's own settings.
func (b *Broker) Settings(ctx context.Context) ([]Setting, error) {
	if err := b.require(ctx, auth.DescribeConfigs, auth.Cluster()); err != nil {
		return nil, err
	}
	return b.config.Settings, nil
}

// ConfigureCluster changes the cluster-wide settings, and tells what that does, or with ValidateOnly would do.
func (b *Broker) ConfigureCluster(ctx context.Context, change SettingsChange) (_ metadata.Effects, err error) {
	if err := b.require(ctx, auth.AlterConfigs, auth.Cluster()); err != nil {
		return metadata.Effects{}, err
	}
	defer b.audit(ctx, change.action(), auth.Cluster(), change.ValidateOnly, &err)
	for _, e := range change.Edits {
		if _, err := metadata.FindClusterSetting(e.Key); err != nil && slices.Contains(b.config.NodeSettingNames, e.Key) {
			return metadata.Effects{}, errcode.New(errcode.InvalidConfig,
				"%s cannot be changed while the cluster runs: change it in each node's own settings, and restart the nodes one at a time", e.Key)
		}
	}
	edits, err := editMessages(change.Edits)
	if err != nil {
		return metadata.Effects{}, err
	}
	resp, err := b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: change.ValidateOnly, Change: &clusterv1.ChangeRequest_ConfigureCluster{
		ConfigureCluster: &clusterv1.ConfigureCluster{Replace: change.Replace, Edits: edits},
	}})
	if err != nil {
		return metadata.Effects{}, err
	}
	// A dry run that missed a topic would promise too much.
	if err := b.awaitAnswered(ctx, resp); err != nil {
		return metadata.Effects{}, err
	}
	view := b.viewOf(ctx)
	effects := view.image.EffectsOf(resp.GetSettingsBefore(), resp.GetSettingsAfter(), b.givenSettings())
	effects.KeepingLess, effects.UnderMinISR = view.seen(effects.KeepingLess), view.seen(effects.UnderMinISR)
	for i, c := range effects.Changes {
		effects.Changes[i].Topics = view.seen(c.Topics)
	}
	return effects, nil
}

// awaitAnswered waits for the image from which the controller answered.
func (b *Broker) awaitAnswered(ctx context.Context, resp *clusterv1.ChangeResponse) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if !b.awaitImage(ctx, func(image *metadata.Image) bool { return uint64(image.Version()) >= resp.GetImageVersion() }) {
		return errcode.New(errcode.RequestTimedOut, "broker %d has not caught up with the controller yet", b.ID())
	}
	return nil
}

// defaults returns the broker's own defaults, with the cluster's in their place.
func (b *Broker) defaults() metadata.ClusterConfig {
	c := b.config
	return b.image().Override(metadata.ClusterConfig{
		DefaultPartitions: c.DefaultPartitions, DefaultReplicas: c.DefaultReplicas, AutoCreateTopics: c.AutoCreateTopics,
	})
}

func (b *Broker) givenSettings() map[string]string {
	given := map[string]string{}
	for _, s := range b.config.Settings {
		if !s.Default {
			given[s.Name] = s.Value
		}
	}
	return given
}

func editMessages(edits []SettingEdit) ([]*clusterv1.SettingEdit, error) {
	var messages []*clusterv1.SettingEdit
	for _, e := range edits {
		if !utf8.ValidString(e.Key) || !utf8.ValidString(e.Value) {
			return nil, errcode.New(errcode.InvalidConfig, "the setting %.100q or its value is not UTF-8", e.Key)
		}
		messages = append(messages, &clusterv1.SettingEdit{Op: clusterv1.SettingEdit_Op(e.Op), Key: e.Key, Value: e.Value})
	}
	return messages, nil
}
