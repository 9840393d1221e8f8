package metadata

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/suggest"
)

// MoveRateSetting is the name of the throttle on partitions that move.
const MoveRateSetting = "leader.replication.throttled.rate"

// HoldSetting is the name of the setting by which a recovery keeps outdated settings from deleting records.
const HoldSetting = "recovery.hold"

// ClusterConfig is the cluster-wide settings that are not topic defaults, in typed form.
type ClusterConfig struct {
	// DefaultPartitions and DefaultReplicas are for a new topic that names none.
	DefaultPartitions, DefaultReplicas int32
	AutoCreateTopics                   bool
	// MoveBytesPerSecond bounds what each broker sends to replicas that a move adds, until they are in sync.
	MoveBytesPerSecond int64
	// Hold is [TopicConfig.Held] for every topic.
	Hold bool
}

// ClusterSetting is a setting that can be changed for the whole cluster while it runs, by its broker-level name.
type ClusterSetting = Setting[ClusterConfig]

// ownClusterSettings are those that are no topic's default. A new one needs a row here and a field in
// [ClusterConfig]; if brokers' files may give it too, the table of node settings has a row of the same name.
var ownClusterSettings = []ClusterSetting{
	ClusterSetting{
		Name: "auto.create.topics.enable", Default: "false",
		Doc: "Create a topic when a client first asks for it.",
	}.boolean(func(c *ClusterConfig, on bool) { c.AutoCreateTopics = on }),
	ClusterSetting{
		Name: "default.replication.factor", Default: "3",
		Doc: "The replicas of a topic that is created without a count. Unless this is given, a cluster of fewer than three brokers puts one on each.",
	}.integer(KindInt, 1, MaxReplicas, func(c *ClusterConfig, n int64) { c.DefaultReplicas = int32(n) }),
	ClusterSetting{
		Name: MoveRateSetting, Default: "104857600",
		Doc: "The bytes a second that each broker sends to replicas that a move adds, until they are in sync. Other followers are never throttled.",
	}.integer(KindLong, 1, math.MaxInt64, func(c *ClusterConfig, n int64) { c.MoveBytesPerSecond = n }),
	ClusterSetting{
		Name: "num.partitions", Default: "1",
		Doc: "The partitions of a topic that is created without a count.",
	}.integer(KindInt, 1, MaxTopicPartitions, func(c *ClusterConfig, n int64) { c.DefaultPartitions = int32(n) }),
	ClusterSetting{
		Name: HoldSetting, Default: "false",
		Doc: "Suspends retention, compaction and automatic unclean elections. Recovering a lost quorum sets it; reset it once you have checked the restored settings.",
	}.boolean(func(c *ClusterConfig, on bool) { c.Hold = on }),
}

// clusterSettings has those and the default of every topic setting that has a broker-level name, in order of name.
var clusterSettings = func() []ClusterSetting {
	all := slices.Clone(ownClusterSettings)
	for _, t := range topicSettings {
		if t.BrokerName != "" {
			all = append(all, ClusterSetting{
				Name: t.BrokerName, TopicName: t.Name, Default: t.Default, Doc: t.Doc, Kind: t.Kind, Allowed: t.Allowed,
				longest: t.longest, valid: t.valid,
			})
		}
	}
	slices.SortFunc(all, func(a, b ClusterSetting) int { return cmp.Compare(a.Name, b.Name) })
	return all
}()

// ClusterSettings returns the table of settings that can be changed while the cluster runs, in order of name.
func ClusterSettings() []ClusterSetting { return slices.Clone(clusterSettings) }

// FindClusterSetting returns the row of that name, or an [errcode.InvalidConfig] that gives the nearest name.
func FindClusterSetting(name string) (ClusterSetting, error) {
	var names []string
	for _, s := range clusterSettings {
		switch {
		case name == s.Name:
			return s, nil
		case name == s.TopicName && name != "":
			return ClusterSetting{}, errcode.New(errcode.InvalidConfig, "%q is a topic setting; to give all topics a default, use %q", name, s.Name)
		}
		if stem, timed := strings.CutSuffix(s.Name, ".ms"); timed && (name == stem+".hours" || name == stem+".minutes") {
			return ClusterSetting{}, errcode.New(errcode.InvalidConfig, "%q is not a setting of Sluice; use %q", name, s.Name)
		}
		names = append(names, s.Name)
	}
	if _, err := FindTopicSetting(name); err == nil {
		return ClusterSetting{}, errcode.New(errcode.InvalidConfig, "%q is a setting of topics only", name)
	}
	return ClusterSetting{}, errcode.New(errcode.InvalidConfig, "%.80q is not a setting that can be changed while the cluster runs; the nearest is %q",
		name, suggest.Nearest(name, names))
}

// Settings returns the settings that were set for the whole cluster, by their broker-level names.
func (im *Image) Settings() map[string]string { return im.defaults.cluster }

// ClusterConfig returns what the cluster's settings and the built-in defaults come to. For a setting that brokers'
// files can give too, use [Image.Override].
func (im *Image) ClusterConfig() ClusterConfig { return im.defaults.clusterConfig }

// Override returns a broker's own settings with those of the cluster in their place.
func (im *Image) Override(own ClusterConfig) ClusterConfig {
	for _, s := range ownClusterSettings {
		if value, ok := im.defaults.cluster[s.Name]; ok {
			s.store(&own, value)
		}
	}
	return own
}

func clusterConfigOf(settings map[string]string) (c ClusterConfig) {
	for _, s := range ownClusterSettings {
		s.store(&c, cmp.Or(settings[s.Name], s.Default))
	}
	return c
}

// SetSettings replaces the cluster-wide settings. Every topic's Config follows.
func (e *Edit) SetSettings(settings map[string]string) {
	if !maps.Equal(settings, e.defaults.cluster) {
		e.setDefaults(defaultsOf(e.present, settings))
	}
}

// ClusterValue is the value that one of the cluster's settings has.
type ClusterValue = Value[ClusterConfig]

// DescribeCluster returns every setting that can be changed while the cluster runs, in order of name. given is what
// one broker's own settings give. Topic defaults do not come from there, but from what all have registered.
func (im *Image) DescribeCluster(given map[string]string) []ClusterValue {
	values := make([]ClusterValue, len(clusterSettings))
	for i, s := range clusterSettings {
		var layers []Layer
		if s.TopicName != "" {
			layers = im.defaults.inherited(s.TopicName, s.Name)
		} else {
			layers = appendLayer(layers, SourceCluster, s.Name, im.defaults.cluster, s.Name)
			layers = appendLayer(layers, SourceBroker, s.Name, given, s.Name)
		}
		values[i] = valueOf(s, append(layers, Layer{s.Name, s.Default, SourceDefault}))
	}
	return values
}
