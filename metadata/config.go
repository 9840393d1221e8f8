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

	// Held suspends retention, compaction and automatic unclean elections, whatever the other fields say.
	Held bool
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

// defaults are the settings that the cluster and the brokers give.
type defaults struct {
	// cluster is by broker-level names, and overrides values, which is the brokers' and by topic-level names.
	cluster, values map[string]string
	clusterConfig   ClusterConfig
	// config is shared by all topics that have no settings of their own.
	config *TopicConfig
}

// defaultsOf takes the defaults of the process that started last, so that a rolling restart changes them.
// For min.insync.replicas it takes the highest that any broker gives, so that one broker cannot weaken
// what the others promise.
func defaultsOf(brokers []*Broker, cluster map[string]string) *defaults {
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
	d := &defaults{cluster: cluster, values: values, clusterConfig: clusterConfigOf(cluster)}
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
	c := TopicConfig{Held: d.clusterConfig.Hold}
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
	if value, ok := d.cluster[s.BrokerName]; ok {
		return value, SourceCluster
	}
	if value, ok := d.values[s.Name]; ok {
		return value, SourceBroker
	}
	return s.Default, SourceDefault
}
