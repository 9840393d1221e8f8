package metadata_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	"github.com/sluicemq/sluice/record"
)

func TestTheTableIsInOrderAndAcceptsItsDefaults(t *testing.T) {
	table := metadata.TopicSettings()
	if len(table) != 35 || !slices.IsSortedFunc(table, func(a, b metadata.TopicSetting) int { return strings.Compare(a.Name, b.Name) }) {
		t.Errorf("want Kafka's 33 settings and the 2 of lanes in order of name; there are %d", len(table))
	}
	for _, s := range table {
		if err := s.Check(s.Default); err != nil || s.Doc == "" {
			t.Errorf("%s: %v, with the doc %q", s.Name, err, s.Doc)
		}
	}
}

func TestRefusalsSayWhatWouldDo(t *testing.T) {
	for pair, want := range map[string]string{
		"retension.ms=1":                   `"retension.ms" is not a topic setting; the nearest is "retention.ms"`,
		"message.max.bytes=1":              `"message.max.bytes" is a broker setting; for a topic, use "max.message.bytes"`,
		"retention.ms=so\non":              `retention.ms cannot be "so\non": it must be a whole number from -1 up`,
		"max.message.bytes=67108865":       "from 0 to 67108864",
		"min.insync.replicas=0":            "from 1 to 2147483647",
		"compression.gzip.level=0":         "from -1 to 9, but not 0",
		"compression.type=brotli":          "one of producer, uncompressed, gzip, snappy, lz4, zstd",
		"cleanup.policy=compact,":          "list of any of compact, delete",
		"min.cleanable.dirty.ratio=NaN":    "a number from 0 to 1",
		"unclean.leader.election.enable=1": "true or false",
		"remote.storage.enable=true":       `cannot be "true", only "false". Sluice has no tiered storage.`,
	} {
		key, value, _ := strings.Cut(pair, "=")
		if err := metadata.CheckTopicSettings(map[string]string{key: value}); errcode.Of(err) != errcode.InvalidConfig || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", pair, err, want)
		}
	}
}

func TestTopicNames(t *testing.T) {
	for name, valid := range map[string]bool{
		"a": true, "__consumer_offsets": true, "A.b-c_9": true, "...": true, strings.Repeat("x", 249): true,
		"": false, ".": false, "..": false, "a/b": false, "a b": false, "naïve": false, "\xff": false, strings.Repeat("x", 250): false,
	} {
		if err := metadata.CheckTopicName(name); valid && err != nil || !valid && errcode.Of(err) != errcode.InvalidTopic {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestSettingsBecomeAConfig(t *testing.T) {
	c := metadatatest.New(1)
	plain := c.CreateTopic("plain", 1, 1).Config
	if plain.MaxMessageBytes != 1048588 || plain.FlushMessages != math.MaxInt64 || plain.FlushInterval != math.MaxInt64 ||
		plain.SegmentAge != 7*24*time.Hour || !plain.KeepCompression || !plain.Delete || plain.Compact ||
		plain.TimestampType != record.CreateTime || plain.TimestampAfter != time.Hour || plain.UncleanElection {
		t.Errorf("the defaults are %+v", plain)
	}
	own := c.CreateTopic("own", 1, 1, "compression.type=zstd", "compression.zstd.level= 7", "compression.gzip.level=2", "retention.ms=-1",
		"cleanup.policy=compact, delete", "message.timestamp.type=LogAppendTime", "unclean.leader.election.enable=TRUE").Config
	if own.KeepCompression || own.Compression != record.Zstd || own.CompressionLevel != 7 || own.Retention >= 0 ||
		!own.Compact || !own.Delete || own.TimestampType != record.LogAppendTime || !own.UncleanElection {
		t.Errorf("got %+v", own)
	}
	if got := []int{plain.MinISR(1), plain.MinISR(2), plain.MinISR(3), plain.MinISR(5)}; !slices.Equal(got, []int{1, 1, 2, 2}) {
		t.Errorf("the minimum for 1, 2, 3 and 5 replicas is %v", got)
	}
}

func TestDefaultsComeFromTheBrokers(t *testing.T) {
	c := metadatatest.New()
	register := func(node id.Node, firstEpoch id.BrokerEpoch, flush, minISR string) {
		c.Register(node, func(b *metadata.Broker) {
			b.FirstEpoch, b.TopicDefaults = firstEpoch, map[string]string{"flush.ms": flush, "segment.ms": flush, "min.insync.replicas": minISR}
		})
	}
	register(1, 1, "10", "3")
	register(2, 2, "20", "1")
	register(1, 1, "10", "3") // the older process again
	topic := c.CreateTopic("t", 1, 2, "segment.ms=5")

	got := map[string]string{}
	for _, v := range c.Image().DescribeSettings(topic) {
		got[v.Name] = v.Value + " " + v.Source.String()
	}
	for name, want := range map[string]string{
		"flush.ms": "20 broker", "segment.ms": "5 topic", "retention.ms": "604800000 default", "min.insync.replicas": "2 broker",
	} {
		if got[name] != want {
			t.Errorf("%s is %s, want %s", name, got[name], want)
		}
	}
	if topic.Config.FlushInterval != 20*time.Millisecond || topic.Config.MinISR(5) != 3 {
		t.Errorf("got %+v", topic.Config)
	}
}
