package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
)

// resource is something that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

func (c *conn) describeConfigs(req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	key := func(r kmsg.DescribeConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	resp := kmsg.NewPtrDescribeConfigsResponse()
	for r := range distinct(req.Resources, key) {
		out := kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		configs, err := c.configsOf(key(r))
		out.ErrorCode, out.ErrorMessage = outcome(err)
		for _, config := range configs {
			if len(r.ConfigNames) > 0 && !slices.Contains(r.ConfigNames, config.Name) {
				continue
			}
			if !req.IncludeSynonyms {
				config.ConfigSynonyms = nil
			}
			if !req.IncludeDocumentation {
				config.Documentation = nil
			}
			config.IsDefault = config.Source == kmsg.ConfigSourceDefaultConfig
			out.Configs = append(out.Configs, config)
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func (c *conn) configsOf(r resource) ([]describedConfig, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		return topicConfigs(c.view(), r.name)
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, errNoSettings(r.kind)
	}
	live, err := c.broker.ClusterSettings(c.ctx)
	switch {
	case err != nil:
		return nil, err
	case r.name == "":
		return clusterConfigs(live), nil
	case r.name != strconv.Itoa(int(c.broker.ID())):
		return nil, errcode.New(errcode.InvalidRequest, "this is broker %d; ask broker %.20q for its settings", c.broker.ID(), r.name)
	default:
		own, err := c.broker.Settings(c.ctx)
		return brokerConfigs(own, live), err
	}
}

func errNoSettings(kind kmsg.ConfigResourceType) error {
	return errcode.New(errcode.InvalidRequest, "only topics and brokers have settings, and this is of type %d", kind)
}

func topicConfigs(view broker.View, name string) ([]describedConfig, error) {
	t, err := view.Topic(auth.DescribeConfigs, name)
	if errors.Is(err, errcode.UnknownTopicOrPartition) {
		err = cmp.Or(metadata.CheckTopicName(name), err)
	}
	if err != nil {
		return nil, err
	}
	var configs []describedConfig
	settings, _ := view.Settings(t)
	for _, s := range settings {
		configs = append(configs, configOf(s))
	}
	return configs, nil
}

var configSources = map[metadata.Source]kmsg.ConfigSource{
	metadata.SourceDefault: kmsg.ConfigSourceDefaultConfig,
	metadata.SourceBroker:  kmsg.ConfigSourceStaticBrokerConfig,
	metadata.SourceCluster: kmsg.ConfigSourceDynamicDefaultBrokerConfig,
	metadata.SourceTopic:   kmsg.ConfigSourceDynamicTopicConfig,
}

func configOf[C metadata.Config](s metadata.Value[C]) describedConfig {
	config := describedConfig{
		Name: s.Name, Value: new(s.Value), Source: configSources[s.Source], ConfigType: kmsg.ConfigType(s.Kind), Documentation: new(s.Doc),
	}
	for _, layer := range s.Layers {
		config.ConfigSynonyms = append(config.ConfigSynonyms, configSynonym{Name: layer.Name, Value: new(layer.Value), Source: configSources[layer.Source]})
	}
	return config
}

// clusterConfigs describes the broker with no name, which in Kafka has only what was set for the whole cluster.
func clusterConfigs(settings []metadata.ClusterValue) []describedConfig {
	var configs []describedConfig
	for _, s := range settings {
		if s.Source == metadata.SourceCluster {
			configs = append(configs, configOf(s))
		}
	}
	return configs
}

// brokerConfigs describes one broker: the settings that can be changed while it runs, and then its others.
func brokerConfigs(own []broker.Setting, live []metadata.ClusterValue) []describedConfig {
	var configs []describedConfig
	for _, s := range live {
		configs = append(configs, configOf(s))
	}
	for _, s := range own {
		if slices.ContainsFunc(live, func(v metadata.ClusterValue) bool { return v.Name == s.Name }) {
			continue
		}
		source := kmsg.ConfigSourceStaticBrokerConfig
		if s.Default {
			source = kmsg.ConfigSourceDefaultConfig
		}
		configs = append(configs, describedConfig{
			Name: s.Name, Value: &s.Value, ReadOnly: true, Source: source, Documentation: &s.Doc,
			ConfigSynonyms: []configSynonym{{Name: s.Name, Value: &s.Value, Source: source}},
		})
	}
	return configs
}

// edit is one change of a setting, as IncrementalAlterConfigs gives it.
type edit = kmsg.IncrementalAlterConfigsRequestResourceConfig

func (c *conn) alterConfigs(req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	key := func(r kmsg.AlterConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	replace := func(ctx context.Context, r kmsg.AlterConfigsRequestResource) (*metadata.Topic, error) {
		var edits []edit
		for _, s := range r.Configs {
			edits = append(edits, edit{Name: s.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: s.Value})
		}
		return c.configure(ctx, key(r), edits, broker.SettingsChange{Replace: true, ValidateOnly: req.ValidateOnly})
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, result := range applyEach(c.ctx, defaultTimeout, req.Resources, key, replace) {
		out := kmsg.AlterConfigsResponseResource{ResourceType: result.item.ResourceType, ResourceName: result.item.ResourceName}
		out.ErrorCode, out.ErrorMessage = outcome(result.err)
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func (c *conn) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	key := func(r kmsg.IncrementalAlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}
	alter := func(ctx context.Context, r kmsg.IncrementalAlterConfigsRequestResource) (*metadata.Topic, error) {
		return c.configure(ctx, key(r), r.Configs, broker.SettingsChange{ValidateOnly: req.ValidateOnly})
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for _, result := range applyEach(c.ctx, defaultTimeout, req.Resources, key, alter) {
		out := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: result.item.ResourceType, ResourceName: result.item.ResourceName}
		out.ErrorCode, out.ErrorMessage = outcome(result.err)
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

// configure makes the change, with the given edits added to it.
func (c *conn) configure(ctx context.Context, r resource, edits []edit, change broker.SettingsChange) (*metadata.Topic, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeBroker && r.name != "":
		return nil, errcode.New(errcode.InvalidRequest, "one broker's settings cannot be changed while it runs; change them for "+
			"the whole cluster (the broker with the empty name, or --entity-default), or change its file and restart it")
	case r.kind != kmsg.ConfigResourceTypeBroker && r.kind != kmsg.ConfigResourceTypeTopic:
		return nil, errNoSettings(r.kind)
	}
	for e, repeated := range distinct(edits, func(e edit) string { return e.Name }) {
		if repeated {
			return nil, errcode.New(errcode.InvalidRequest, "the request changes %.80q more than once", e.Name)
		}
		translated, err := editOf(e)
		if err != nil {
			return nil, err
		}
		change.Edits = append(change.Edits, translated)
	}
	if r.kind == kmsg.ConfigResourceTypeBroker {
		_, err := c.broker.ConfigureCluster(ctx, change)
		return nil, err
	}
	t, err := c.view().Topic(auth.AlterConfigs, r.name)
	if err != nil {
		return nil, err
	}
	_, err = c.broker.ConfigureTopic(ctx, t.ID, change)
	return t, byName(err)
}

func editOf(e edit) (broker.SettingEdit, error) {
	out := broker.SettingEdit{Key: e.Name}
	switch e.Op {
	case kmsg.IncrementalAlterConfigOpDelete:
		out.Op = broker.Reset
		return out, nil
	case kmsg.IncrementalAlterConfigOpSet:
		out.Op = broker.Set
	case kmsg.IncrementalAlterConfigOpAppend:
		out.Op = broker.Append
	case kmsg.IncrementalAlterConfigOpSubtract:
		out.Op = broker.Subtract
	default:
		return out, errcode.New(errcode.InvalidRequest, "operation %d on %.80q is not set, delete, append or subtract", e.Op, e.Name)
	}
	if e.Value == nil {
		return out, errcode.New(errcode.InvalidRequest, "the setting %.80q has a null value", e.Name)
	}
	out.Value = *e.Value
	return out, nil
}
