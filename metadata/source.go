package metadata

import (
	"cmp"
	"strconv"
)

// Source says where a setting's value comes from.
type Source int8

// The sources, each overriding those before it.
const (
	SourceDefault Source = iota
	SourceBroker
	SourceCluster
	SourceTopic
)

func (s Source) String() string { return [...]string{"default", "broker", "cluster", "topic"}[s] }

// Layer is the value that one source gives to a setting, under the name that it has there.
type Layer struct {
	Name, Value string
	Source      Source
}

// Value is the value that a setting has.
type Value[C Config] struct {
	Setting[C]
	Value  string
	Source Source
	// Layers has every source that gives a value, from the one in force down to the built-in default.
	Layers []Layer
}

// SettingValue is the value that a setting has for one topic.
type SettingValue = Value[TopicConfig]

func valueOf[C Config](s Setting[C], layers []Layer) Value[C] {
	return Value[C]{Setting: s, Value: layers[0].Value, Source: layers[0].Source, Layers: layers}
}

// appendLayer adds a layer of that source and name, if settings has the key.
func appendLayer(layers []Layer, source Source, name string, settings map[string]string, key string) []Layer {
	if value, ok := settings[key]; ok {
		return append(layers, Layer{name, value, source})
	}
	return layers
}

// inherited returns what the cluster and the brokers give to a topic setting.
func (d *defaults) inherited(topicName, brokerName string) []Layer {
	layers := appendLayer(nil, SourceCluster, brokerName, d.cluster, brokerName)
	return appendLayer(layers, SourceBroker, brokerName, d.values, topicName)
}

// DescribeSettings returns every setting of a topic, in order of name. For min.insync.replicas it gives
// the value in force.
func (im *Image) DescribeSettings(t *Topic) []SettingValue {
	values := make([]SettingValue, len(topicSettings))
	for i, s := range topicSettings {
		brokerName := cmp.Or(s.BrokerName, s.Name)
		layers := append(appendLayer(nil, SourceTopic, s.Name, t.Settings, s.Name), im.defaults.inherited(s.Name, brokerName)...)
		layers = append(layers, Layer{brokerName, s.Default, SourceDefault})
		if s.Name == MinISRSetting && len(t.Partitions) > 0 {
			layers[0].Value = strconv.Itoa(t.Partitions[0].MinISR)
		}
		values[i] = valueOf(s, layers)
	}
	return values
}
