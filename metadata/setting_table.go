package metadata

import (
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/priority"
	"github.com/sluicemq/sluice/record"
)

const (
	forever = "9223372036854775807"

	noTiering  = "Sluice has no tiered storage."
	noThrottle = "Sluice does not throttle replication by lists of replicas."
)

var codecs = map[string]record.Compression{"gzip": record.Gzip, "snappy": record.Snappy, "lz4": record.LZ4, "zstd": record.Zstd}

// topicSettings has every topic setting that Kafka 4.0 documents, and Sluice's own, in order of name.
var topicSettings = []TopicSetting{
	TopicSetting{
		Name: "cleanup.policy", BrokerName: "log.cleanup.policy", Default: "delete",
		Doc: "Whether old records are deleted by age and size, compacted by key, or both. A compacted topic refuses records without a key.",
	}.listOf([]string{"compact", "delete"}, func(c *TopicConfig, policies []string) {
		c.Compact, c.Delete = slices.Contains(policies, "compact"), slices.Contains(policies, "delete")
	}),
	TopicSetting{
		Name: "compression.gzip.level", BrokerName: "compression.gzip.level", Default: "-1",
		Doc: "The level used when compression.type is gzip. -1 is the codec's default.",
	}.integer(KindInt, -1, 9, func(c *TopicConfig, n int64) { c.gzipLevel = int(n) }).except(0),
	TopicSetting{
		Name: "compression.lz4.level", BrokerName: "compression.lz4.level", Default: "9",
		Doc: "The level used when compression.type is lz4.",
	}.integer(KindInt, 1, 17, func(c *TopicConfig, n int64) { c.lz4Level = int(n) }),
	TopicSetting{
		Name: "compression.type", BrokerName: "compression.type", Default: "producer",
		Doc: "The codec in which batches are stored. With producer they stay as they came; any other costs the leader a re-encoding of batches that differ.",
	}.oneOf([]string{"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"}, func(c *TopicConfig, codec string) {
		c.KeepCompression, c.Compression = codec == "producer", codecs[codec]
	}),
	TopicSetting{
		Name: "compression.zstd.level", BrokerName: "compression.zstd.level", Default: "3",
		Doc: "The level used when compression.type is zstd.",
	}.integer(KindInt, -131072, 22, func(c *TopicConfig, n int64) { c.zstdLevel = int(n) }),
	TopicSetting{
		Name: "delete.retention.ms", BrokerName: "log.cleaner.delete.retention.ms", Default: "86400000",
		Doc: "How long a tombstone or a transaction marker stays after it is first compacted. It also stays until every replica has it.",
	}.milliseconds(0, func(c *TopicConfig, d time.Duration) { c.DeleteRetention = d }),
	TopicSetting{
		Name: "file.delete.delay.ms", Default: "60000",
		Doc: "Sluice needs no delay before it deletes a file.",
	}.fixed(KindLong),
	TopicSetting{
		Name: "flush.messages", BrokerName: "log.flush.interval.messages", Default: forever,
		Doc: "A replica syncs its log to disk after this many records. With 1, a write is acknowledged only once it is synced.",
	}.integer(KindLong, 1, math.MaxInt64, func(c *TopicConfig, n int64) { c.FlushMessages = n }),
	TopicSetting{
		Name: "flush.ms", BrokerName: "log.flush.interval.ms", Default: forever,
		Doc: "A replica syncs its log to disk when a record has been unsynced for this long.",
	}.milliseconds(0, func(c *TopicConfig, d time.Duration) { c.FlushInterval = d }),
	TopicSetting{Name: "follower.replication.throttled.replicas", Doc: noThrottle}.fixed(KindList),
	TopicSetting{
		Name: "index.interval.bytes", BrokerName: "log.index.interval.bytes", Default: "4096",
		Doc: "The bytes of log between index entries. Fewer make look-ups shorter and indexes larger.",
	}.integer(KindInt, 0, math.MaxInt32, func(c *TopicConfig, n int64) { c.IndexInterval = int(n) }),
	TopicSetting{Name: "leader.replication.throttled.replicas", Doc: noThrottle}.fixed(KindList),
	TopicSetting{Name: "local.retention.bytes", Default: "-2", Doc: noTiering}.fixed(KindLong),
	TopicSetting{Name: "local.retention.ms", Default: "-2", Doc: noTiering}.fixed(KindLong),
	TopicSetting{
		Name: "max.compaction.lag.ms", BrokerName: "log.cleaner.max.compaction.lag.ms", Default: forever,
		Doc: "The age at which a segment is compacted whatever min.cleanable.dirty.ratio says, the active one too.",
	}.milliseconds(1, func(c *TopicConfig, d time.Duration) { c.MaxCompactionLag = d }),
	TopicSetting{
		Name: "max.message.bytes", BrokerName: "message.max.bytes", Default: "1048588",
		Doc: "The largest batch that the topic takes, after compression.",
	}.integer(KindInt, 0, record.MaxBatchSize, func(c *TopicConfig, n int64) { c.MaxMessageBytes = int(n) }),
	TopicSetting{
		Name: "message.timestamp.after.max.ms", BrokerName: "log.message.timestamp.after.max.ms", Default: "3600000",
		Doc: "With CreateTime, how far a record's timestamp may be ahead of the broker's clock.",
	}.milliseconds(0, func(c *TopicConfig, d time.Duration) { c.TimestampAfter = d }),
	TopicSetting{
		Name: "message.timestamp.before.max.ms", BrokerName: "log.message.timestamp.before.max.ms", Default: forever,
		Doc: "With CreateTime, how far a record's timestamp may be behind the broker's clock.",
	}.milliseconds(0, func(c *TopicConfig, d time.Duration) { c.TimestampBefore = d }),
	TopicSetting{
		Name: "message.timestamp.type", BrokerName: "log.message.timestamp.type", Default: "CreateTime",
		Doc: "Whether records keep their producer's timestamp, or get the time at which the leader appended them.",
	}.oneOf([]string{"CreateTime", "LogAppendTime"}, func(c *TopicConfig, word string) {
		if word == "LogAppendTime" {
			c.TimestampType = record.LogAppendTime
		}
	}),
	TopicSetting{
		Name: "min.cleanable.dirty.ratio", BrokerName: "log.cleaner.min.cleanable.ratio", Default: "0.5",
		Doc: "The share of a log that must be uncompacted before it is compacted again.",
	}.ratio(func(c *TopicConfig, f float64) { c.MinCleanableRatio = f }),
	TopicSetting{
		Name: "min.compaction.lag.ms", BrokerName: "log.cleaner.min.compaction.lag.ms", Default: "0",
		Doc: "How long a record is safe from compaction.",
	}.milliseconds(0, func(c *TopicConfig, d time.Duration) { c.MinCompactionLag = d }),
	TopicSetting{
		Name: MinISRSetting, BrokerName: MinISRSetting, Default: "2",
		Doc: "With fewer replicas in sync, acks=all is refused and nothing new becomes readable. " +
			"The default is 1 for a topic with one or two replicas. A broker's value is capped at the topic's replica count; a topic's own may not exceed it.",
	}.integer(KindInt, 1, math.MaxInt32, func(c *TopicConfig, n int64) { c.minISR = int(n) }),
	TopicSetting{Name: "preallocate", Default: "false", Doc: "Sluice's segment files grow as they are written."}.fixed(KindBool),
	TopicSetting{
		Name: priority.DefaultSetting,
		Doc:  "The lane of a record that has no priority. If empty, the middle one, or the lower of the middle two.",
	}.laneName(),
	TopicSetting{
		Name: priority.LanesSetting,
		Doc:  "The topic's lanes, highest first. Each slot has one partition for each. It is fixed when the topic is created.",
	}.lanes(),
	TopicSetting{Name: "remote.log.copy.disable", Default: "false", Doc: noTiering}.fixed(KindBool),
	TopicSetting{Name: "remote.log.delete.on.disable", Default: "false", Doc: noTiering}.fixed(KindBool),
	TopicSetting{Name: "remote.storage.enable", Default: "false", Doc: noTiering}.fixed(KindBool),
	TopicSetting{
		Name: "retention.bytes", BrokerName: "log.retention.bytes", Default: "-1",
		Doc: "A partition's oldest segment is deleted when the others hold this much. -1 is no limit.",
	}.integer(KindLong, -1, math.MaxInt64, func(c *TopicConfig, n int64) { c.RetentionBytes = n }),
	TopicSetting{
		Name: "retention.ms", BrokerName: "log.retention.ms", Default: "604800000",
		Doc: "A segment is deleted, the active one too, when its latest timestamp is this old. -1 is no limit.",
	}.milliseconds(-1, func(c *TopicConfig, d time.Duration) { c.Retention = d }),
	TopicSetting{
		Name: "segment.bytes", BrokerName: "log.segment.bytes", Default: "1073741824",
		Doc: "The size at which a log starts a new segment file.",
	}.integer(KindInt, 1024, math.MaxInt32, func(c *TopicConfig, n int64) { c.SegmentBytes = n }),
	TopicSetting{
		Name: "segment.index.bytes", Default: "10485760",
		Doc: "Sluice's indexes grow with their segment, and have no size of their own.",
	}.fixed(KindInt),
	TopicSetting{
		Name: "segment.jitter.ms", Default: "0",
		Doc: "Sluice adds no random time to segment.ms.",
	}.fixed(KindLong),
	TopicSetting{
		Name: "segment.ms", BrokerName: "log.roll.ms", Default: "604800000",
		Doc: "The age at which a log starts a new segment file: with its next write, or at once if it is compacted.",
	}.milliseconds(1, func(c *TopicConfig, d time.Duration) { c.SegmentAge = d }),
	TopicSetting{
		Name: "unclean.leader.election.enable", BrokerName: "unclean.leader.election.enable", Default: "false",
		Doc: "When no replica that is sure to have every committed record is alive, elect the live one with the best log. Acknowledged records may be lost.",
	}.boolean(func(c *TopicConfig, on bool) { c.UncleanElection = on }),
}
