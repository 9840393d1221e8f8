package integration

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/record"
)

var kafkaCodecs = map[record.Compression]kgo.CompressionCodec{
	record.None: kgo.NoCompression(), record.Gzip: kgo.GzipCompression(), record.Snappy: kgo.SnappyCompression(),
	record.LZ4: kgo.Lz4Compression(), record.Zstd: kgo.ZstdCompression(),
}

// kafkaMixed has every mix of null and empty. Its first record is worth compressing by itself.
func kafkaMixed() []record.Record {
	return []record.Record{
		{Offset: 0, Timestamp: 1_700_000_005_000, Value: bytes.Repeat([]byte("text "), 500)},
		{Offset: 1, Timestamp: 1_700_000_001_000, Key: []byte{}},
		{Offset: 2, Timestamp: 1_700_000_009_999, Key: []byte("k"), Value: []byte{}, Headers: []record.Header{
			{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "e", Value: []byte{}},
		}},
	}
}

func kafkaWriteBySDK(t *testing.T, c *cluster, topic string, codec record.Compression, records []record.Record) {
	t.Helper()
	producer := c.producer(client.WithCompression(codec))
	for _, r := range records {
		_, err := producer.Send(testContext(t),
			client.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Timestamp.Time()})
		must(t, err)
	}
}

func kafkaReadBySDK(c *cluster, topic string) (records []record.Record) {
	for _, m := range c.readAll(topic) {
		records = append(records,
			record.Record{Offset: m.Offset, Timestamp: record.TimestampOf(m.Time), Key: m.Key, Value: m.Value, Headers: m.Headers})
	}
	return records
}

func kafkaWriteByFranz(t *testing.T, c *cluster, topic string, codec record.Compression, records []record.Record) {
	t.Helper()
	var all []*kgo.Record
	for _, r := range records {
		out := &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Timestamp: r.Timestamp.Time()}
		for _, h := range r.Headers {
			out.Headers = append(out.Headers, kgo.RecordHeader(h))
		}
		all = append(all, out)
	}
	must(t, kafkaClient(t, c, kgo.ProducerBatchCompression(kafkaCodecs[codec])).ProduceSync(testContext(t), all...).FirstErr())
}

func kafkaReadByFranz(t *testing.T, c *cluster, topic string, count int) (records []record.Record) {
	t.Helper()
	cl, ctx := kafkaClient(t, c, kgo.ConsumeTopics(topic)), testContext(t)
	for len(records) < count {
		fetches := cl.PollFetches(ctx)
		must(t, fetches.Err())
		for _, r := range fetches.Records() {
			out := record.Record{Offset: record.Offset(r.Offset), Timestamp: record.TimestampOf(r.Timestamp), Key: r.Key, Value: r.Value}
			for _, h := range r.Headers {
				out.Headers = append(out.Headers, record.Header(h))
			}
			records = append(records, out)
		}
	}
	return records
}

func (p kafkaTopic) firstBatch() record.Batch {
	p.t.Helper()
	b, _, err := record.Next(p.fetch(p.fetchRequest(17, 0)).RecordBatches)
	must(p.t, err)
	return b
}

func TestKafkaAndSDKReadEachOthersRecords(t *testing.T) {
	for codec := range kafkaCodecs {
		t.Run(codec.String(), func(t *testing.T) {
			t.Parallel()
			c := sharedCluster(t)
			byFranz, bySDK := newKafkaTopic(t, c), newKafkaTopic(t, c)
			kafkaWriteByFranz(t, c, byFranz.name, codec, kafkaMixed())
			kafkaWriteBySDK(t, c, bySDK.name, codec, kafkaMixed())
			for _, p := range []kafkaTopic{byFranz, bySDK} {
				kafkaEqual(t, "stored codec", p.firstBatch().Compression(), codec)
				kafkaEqual(t, "read by the SDK", kafkaReadBySDK(c, p.name), kafkaMixed())
				kafkaEqual(t, "read by franz-go", kafkaReadByFranz(t, c, p.name, 3), kafkaMixed())
			}
		})
	}
}

func TestKafkaTopicChoosesItsCodecAndClock(t *testing.T) {
	for codec, setting := range map[record.Compression]string{
		record.None: "uncompressed", record.Gzip: "gzip", record.Snappy: "snappy", record.LZ4: "lz4", record.Zstd: "zstd",
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			c := sharedCluster(t)
			p := newKafkaTopic(t, c, "compression.type="+setting, "message.timestamp.type=LogAppendTime")
			sent, err := record.Build(kafkaMixed()...).Recompress(nil, (codec+1)%(record.Zstd+1), 0)
			must(t, err)
			before := time.Now().UnixMilli()
			stamped := p.produce(12, sent).LogAppendTime
			kafkaEqual(t, "stamped during the request", before <= stamped && stamped <= time.Now().UnixMilli(), true)
			kafkaEqual(t, "stored codec", p.firstBatch().Compression(), codec)

			want := kafkaMixed()
			for i := range want {
				want[i].Timestamp = record.Timestamp(stamped)
			}
			kafkaEqual(t, "read by the SDK", kafkaReadBySDK(c, p.name), want)
			kafkaEqual(t, "read by franz-go", kafkaReadByFranz(t, c, p.name, 3), want)
		})
	}
}

func kcat(t *testing.T, c *cluster, stdin string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil && os.Getenv("CI") == "" {
		t.Skip("kcat is not on the PATH; install it to test against librdkafka")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(testContext(t), "kcat", append([]string{"-b", strings.Join(c.KafkaAddresses(), ",")}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("kcat %q: %v\n%s", args, err, &stderr)
	}
	return string(stdout)
}

// The stored codec shows that librdkafka took the broker's versions to allow it: otherwise it sends plain batches.
func TestKafkaKcatAndSDKReadEachOthersRecords(t *testing.T) {
	text := strings.Repeat("text ", 500)
	for codec := range kafkaCodecs {
		t.Run(codec.String(), func(t *testing.T) {
			t.Parallel()
			c := sharedCluster(t)
			byKcat := newKafkaTopic(t, c)
			before := record.TimestampOf(time.Now())
			produce := []string{"-P", "-t", byKcat.name, "-K:", "-X", "compression.codec=" + codec.String(), "-X", "enable.idempotence=true"}
			kcat(t, c, "k:"+text+"\nnull:\n", append(produce, "-Z", "-H", "h=1", "-H", "n")...)
			kcat(t, c, "empty:\n", produce...)
			kafkaEqual(t, "stored codec", byKcat.firstBatch().Compression(), codec)
			kafkaEqual(t, "idempotent", byKcat.firstBatch().ProducerID() >= 0, true)
			got := kafkaReadBySDK(c, byKcat.name)
			for i, r := range got {
				kafkaEqual(t, "stamped by kcat", before <= r.Timestamp && r.Timestamp <= record.TimestampOf(time.Now()), true)
				got[i].Timestamp = 0
			}
			headers := []record.Header{{Key: "h", Value: []byte("1")}, {Key: "n"}}
			kafkaEqual(t, "read by the SDK", got, []record.Record{
				{Offset: 0, Key: []byte("k"), Value: []byte(text), Headers: headers},
				{Offset: 1, Key: []byte("null"), Headers: headers},
				{Offset: 2, Key: []byte("empty"), Value: []byte{}},
			})

			bySDK := newKafkaTopic(t, c)
			kafkaWriteBySDK(t, c, bySDK.name, codec, kafkaMixed())
			kafkaEqual(t, "read by kcat",
				kcat(t, c, "", "-C", "-t", bySDK.name, "-c", "3", "-X", "check.crcs=true", "-f", `%o %T %K:%k %S:%s %h\n`),
				fmt.Sprintf("0 1700000005000 -1: 2500:%s \n1 1700000001000 0: -1: \n2 1700000009999 1:k 0: h=1,h=NULL,e=\n", text))
			kafkaEqual(t, "found by time", kcat(t, c, "", "-Q", "-t", bySDK.name+":0:1700000006000"), bySDK.name+" [0] offset 2\n")
		})
	}
}
