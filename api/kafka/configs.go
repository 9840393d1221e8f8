package kafkaapi

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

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
		return topicConfigs(c.broker.Image(), r.name)
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, errcode.New(errcode.InvalidRequest, "only topics and brokers have settings, and this is of type %d", r.kind)
	case r.name == "":
		return nil, nil // the defaults that were changed at run time, and none can be
	case r.name != strconv.Itoa(int(c.broker.ID())):
		return nil, errcode.New(errcode.InvalidRequest, "this is broker %d; ask broker %.20q for its settings", c.broker.ID(), r.name)
	default:
		return brokerConfigs(c.broker.Settings()), nil
	}
}

func topicConfigs(im *metadata.Image, name string) ([]describedConfig, error) {
	if err := metadata.CheckTopicName(name); err != nil {
		return nil, err
	}
	t, err := topicNamed(im, name)
	if err != nil {
		return nil, err
	}
	var configs []describedConfig
	for _, s := range im.DescribeSettings(t) {
		configs = append(configs, describedConfig{
			Name: s.Name, Value: new(s.Value), Source: sourceOf(s), ConfigType: kmsg.ConfigType(s.Kind),
			Documentation: new(s.Doc), ConfigSynonyms: synonymsOf(s),
		})
	}
	return configs, nil
}

func sourceOf(s metadata.SettingValue) kmsg.ConfigSource {
	switch s.Source {
	case metadata.SourceTopic:
		return kmsg.ConfigSourceDynamicTopicConfig
	case metadata.SourceBroker:
		return kmsg.ConfigSourceStaticBrokerConfig
	default:
		return kmsg.ConfigSourceDefaultConfig
	}
}

// synonymsOf lists where the value in force comes from, and then the built-in default that it hides.
func synonymsOf(s metadata.SettingValue) []configSynonym {
	inherited := cmp.Or(s.BrokerName, s.Name)
	synonyms := []configSynonym{{Name: inherited, Value: new(s.Value), Source: sourceOf(s)}}
	if s.Source == metadata.SourceTopic {
		synonyms[0].Name = s.Name
	}
	if s.Source != metadata.SourceDefault {
		synonyms = append(synonyms, configSynonym{Name: inherited, Value: new(s.Default), Source: kmsg.ConfigSourceDefaultConfig})
	}
	return synonyms
}

func brokerConfigs(settings []broker.Setting) []describedConfig {
	var configs []describedConfig
	for _, s := range settings {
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
	if r.kind != kmsg.ConfigResourceTypeTopic {
		return nil, errcode.New(errcode.InvalidRequest,
			"only a topic's settings can be changed at run time; for a broker's, change its file and restart it")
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
	t, err := topicNamed(c.broker.Image(), r.name)
	if err != nil {
		return nil, err
	}
	return t, byName(c.broker.ConfigureTopic(ctx, t.ID, change))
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
