package metadata

import (
	"maps"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/priority"
	"github.com/sluicemq/sluice/record"
)

// TopicConfig is a topic's settings in typed form. A time too long for a Duration is [math.MaxInt64].
type TopicConfig struct {
	MaxMessageBytes int
	// FlushMessages and FlushInterval are [math.MaxInt64] if the topic is never synced for their sake.
	FlushMessages int64
	FlushInterval time.Duration

	SegmentBytes  int64
	SegmentAge    time.Duration
	IndexInterval int

	TimestampType record.TimestampType
	// TimestampBefore and TimestampAfter bound how far a record's timestamp may lie from the broker's clock.
	TimestampBefore, TimestampAfter time.Duration

	// KeepCompression is set if batches stay as their producer compressed them, and Compression is unused.
	KeepCompression bool
	Compression     record.Compression
	// CompressionLevel is the level for Compression. 0 is the codec's default.
	CompressionLevel int

	UncleanElection bool

	// Compact and Delete are the cleanup policies.
	Compact, Delete bool
	// Retention and RetentionBytes are negative if there is no limit.
	Retention                          time.Duration
	RetentionBytes                     int64
	DeleteRetention                    time.Duration
	MinCompactionLag, MaxCompactionLag time.Duration
	MinCleanableRatio                  float64

	Lanes priority.Lanes

	minISR                         int // 0 if nothing sets it
	gzipLevel, lz4Level, zstdLevel int
}

// MinISR returns the min.insync.replicas in force for a partition with that many replicas.
func (c *TopicConfig) MinISR(replicas int) int {
	switch {
	case c.minISR > 0:
		return min(c.minISR, replicas)
	case replicas >= 3:
		return 2
	}
	return 1
}

// defaults are the topic settings that the brokers give.
type defaults struct {
	values map[string]string
	// config is shared by all topics that have no settings of their own.
	config *TopicConfig
}

// defaultsOf takes the defaults of the process that started last, so that a rolling restart changes them.
// For min.insync.replicas it takes the highest that any broker gives, so that one broker cannot weaken
// what the others promise.
func defaultsOf(brokers []*Broker) *defaults {
	var latest *Broker
	minISR := 0
	for _, b := range brokers {
		if latest == nil || b.FirstEpoch > latest.FirstEpoch {
			latest = b
		}
		if n, err := parseInteger(b.TopicDefaults[MinISRSetting]); err == nil {
			minISR = max(minISR, int(n))
		}
	}
	values := map[string]string{}
	if latest != nil {
		maps.Copy(values, latest.TopicDefaults)
	}
	if minISR > 0 {
		values[MinISRSetting] = strconv.Itoa(minISR)
	}
	d := &defaults{values: values}
	d.config = d.build(nil)
	return d
}

func (d *defaults) resolve(own map[string]string) *TopicConfig {
	if len(own) == 0 {
		return d.config
	}
	return d.build(own)
}

func (d *defaults) build(own map[string]string) *TopicConfig {
	var c TopicConfig
	for _, s := range topicSettings {
		if value, source := d.lookUp(s, own); s.Name != MinISRSetting || source != SourceDefault {
			s.store(&c, value)
		}
	}
	c.Lanes, _ = LanesOf(own) // the controller stores no settings that fail
	switch c.Compression {
	case record.Gzip:
		c.CompressionLevel = max(c.gzipLevel, 0) // Kafka writes gzip's default as -1
	case record.LZ4:
		c.CompressionLevel = c.lz4Level
	case record.Zstd:
		c.CompressionLevel = c.zstdLevel
	default:
	}
	return &c
}

func (d *defaults) lookUp(s TopicSetting, own map[string]string) (string, Source) {
	if value, ok := own[s.Name]; ok {
		return value, SourceTopic
	}
	if value, ok := d.values[s.Name]; ok {
		return value, SourceBroker
	}
	return s.Default, SourceDefault
}

// Source says where a setting's value comes from.
type Source int8

// The sources, each overriding those before it.
const (
	SourceDefault Source = iota
	SourceBroker
	SourceTopic
)

func (s Source) String() string { return [...]string{"default", "broker", "topic"}[s] }

// SettingValue is the value that a setting has for one topic.
type SettingValue struct {
	TopicSetting
	Value  string
	Source Source
}

// DescribeSettings returns every setting of a topic, in order of name. For min.insync.replicas it gives
// the value in force.
func (im *Image) DescribeSettings(t *Topic) []SettingValue {
	values := make([]SettingValue, len(topicSettings))
	for i, s := range topicSettings {
		value, source := im.defaults.lookUp(s, t.Settings)
		if s.Name == MinISRSetting && len(t.Partitions) > 0 {
			value = strconv.Itoa(t.Partitions[0].MinISR)
		}
		values[i] = SettingValue{TopicSetting: s, Value: value, Source: source}
	}
	return values
}
