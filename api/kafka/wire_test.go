package kafkaapi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/api/kafka/frame"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	"github.com/sluicemq/sluice/record"
)

const correlation = 77

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// testImage has the topic orders, whose partition 1 is led by broker 4.
func testImage() (broker.View, *metadata.Topic) {
	c := metadatatest.New()
	c.Register(4, func(b *metadata.Broker) { b.KafkaAddress, b.Rack = "four:9092", "r" })
	orders := c.CreateTopic("orders", 2, 1)
	c.Update(id.TopicPartition{Topic: orders.ID, Partition: 1}, func(p *metadata.Partition) { p.LeaderEpoch = 6 })
	return broker.NewView(c.Image(), auth.NewGuard(auth.Policy{}, nil, nil), nil), orders
}

func encoded(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlation)[frame.PrefixSize:]
}

func opened(t testing.TB, req kmsg.Request) request {
	r, err := requestTable()[req.Key()].open(&frame.Frame{Slice: buffer.Slice{Data: encoded(req)}})
	must(t, err)
	return r
}

// checkReply compares a hand-written frame with what kmsg makes of the same reply.
func checkReply(t *testing.T, got []byte, want kmsg.Response) {
	t.Helper()
	body := binary.BigEndian.AppendUint32(nil, correlation)
	if want.IsFlexible() {
		body = append(body, 0)
	}
	body = want.AppendTo(body)
	if whole := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...); !bytes.Equal(got, whole) {
		t.Fatalf("v%d:\n got %x\nwant %x", want.GetVersion(), got, whole)
	}
}

func testProduce(version int16, batch []byte) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: version, TransactionID: new("txn"), Acks: -1, TimeoutMillis: 1500}
	req.Topics = []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 0, Records: batch}, {Partition: 1}}},
		{Topic: "absent", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 3, Records: batch}}},
	}
	req.Topics[0].Partitions[0].UnknownTags.Set(9, []byte("from the future"))
	return req
}

func TestProduceIsReadAndAnsweredInEveryVersion(t *testing.T) {
	im, orders := testImage()
	batch := record.Build(record.Record{Value: []byte("v")})
	for version := int16(produceBatchV2); version <= requestTable()[kmsg.Produce].newest; version++ {
		var p produce
		must(t, p.decode(opened(t, testProduce(version, batch)), im))
		equal(t, "request", []any{p.Acks, p.Timeout, len(p.Writes)}, []any{broker.AcksAll, 1500 * time.Millisecond, 3})
		equal(t, "write", p.Writes[0], broker.Write{Partition: id.TopicPartition{Topic: orders.ID}, Batch: batch})

		p.Writes[0].Offset, p.Writes[0].AppendTime, p.Writes[0].LogStart = 10, 20, 5
		p.Writes[1].Err = errcode.New(errcode.LeaderEpochEnded, "moved")
		p.encode(im, metadata.Internal)

		partition := func(n int32, code errcode.Code, message *string) kmsg.ProduceResponseTopicPartition {
			p := kmsg.NewProduceResponseTopicPartition()
			p.Partition, p.ErrorCode, p.ErrorMessage, p.BaseOffset = n, int16(code), message, -1
			return p
		}
		written, moved := partition(0, errcode.None, nil), partition(1, errcode.NotLeaderOrFollower, new("moved"))
		written.BaseOffset, written.LogAppendTime, written.LogStartOffset = 10, 20, 5
		want := &kmsg.ProduceResponse{Version: version}
		if version >= 10 {
			moved.CurrentLeader.LeaderID, moved.CurrentLeader.LeaderEpoch = 4, 6
			want.Brokers = []kmsg.ProduceResponseBroker{{NodeID: 4, Host: "four", Port: 9092, Rack: new("r")}}
		}
		want.Topics = []kmsg.ProduceResponseTopic{
			{Topic: "orders", Partitions: []kmsg.ProduceResponseTopicPartition{written, moved}},
			{Topic: "absent", Partitions: []kmsg.ProduceResponseTopicPartition{
				partition(3, errcode.UnknownTopicOrPartition, new(`there is no topic "absent"`)),
			}},
		}
		checkReply(t, p.reply, want)
	}
}

func TestProduceAllocatesNothing(t *testing.T) {
	im, _ := testImage()
	req := testProduce(12, record.Build(record.Record{}))
	req.Topics = req.Topics[:1]
	r, p := opened(t, req), new(produce)
	equal(t, "allocations", testing.AllocsPerRun(10, func() {
		p.topics, p.Writes = p.topics[:0], p.Writes[:0]
		must(t, p.decode(r, im))
		p.encode(im, metadata.Internal)
	}), 0)
}

func TestProduceOfTooManyPartitionsIsRefused(t *testing.T) {
	im, _ := testImage()
	req := testProduce(9, nil)
	req.Topics[1].Partitions = make([]kmsg.ProduceRequestTopicPartition, maxEntries-1)
	if err := new(produce).decode(opened(t, req), im); !errors.Is(err, errTooManyEntries) {
		t.Fatalf("got %v", err)
	}
}

func TestProduceReplyIsNotInflatedByItsMessages(t *testing.T) {
	im, _ := testImage()
	req, p := testProduce(9, nil), new(produce)
	req.Topics[1].Topic, req.Topics[1].Partitions = strings.Repeat("x", 249), make([]kmsg.ProduceRequestTopicPartition, 10_000)
	must(t, p.decode(opened(t, req), im))
	if p.encode(im, metadata.Internal); len(p.reply) > maxExplainedReply+40*len(p.Writes) {
		t.Fatalf("the reply has %d bytes", len(p.reply))
	}
}

func testFetch(version int16, topic *metadata.Topic) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MaxWaitMillis, req.MinBytes, req.MaxBytes, req.Rack, req.ClusterID = version, 250, 3, 9000, "rack", new("c")
	req.IsolationLevel = 1
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "old", Partitions: []int32{1, 2}}}
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Name, TopicID: topic.ID}}
	for n := range int32(3) {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{
			Partition: n, CurrentLeaderEpoch: 5, FetchOffset: 40, LastFetchedEpoch: 2, PartitionMaxBytes: 800,
		})
	}
	return req
}

func TestFetchIsReadAndAnsweredInEveryVersion(t *testing.T) {
	im, orders := testImage()
	kind := requestTable()[kmsg.Fetch]
	for version := kind.oldest; version <= kind.newest; version++ {
		var f fetch
		must(t, f.decode(opened(t, testFetch(version, orders)), im))
		equal(t, "request", []any{f.maxWait, f.minBytes, f.maxBytes, f.incremental}, []any{250 * time.Millisecond, 3, 9000, false})
		part := fetchPart{
			partition: id.TopicPartition{Topic: orders.ID, Partition: 2}, epoch: -1, lastEpoch: -1,
			next: 40, maxBytes: 800, highWatermark: -1, lastStable: -1, logStart: -1,
		}
		if version >= 9 {
			part.epoch = 5
		}
		if version >= 12 {
			part.lastEpoch = 2
		}
		equal(t, "partition", f.parts[2], part)

		read := &f.parts[0]
		read.batches, read.size, f.size = buffer.Chain{{Data: []byte("one")}, {Data: []byte("two")}}, 6, 6
		read.highWatermark, read.lastStable, read.logStart = 50, 48, 4
		read.addAborted([]broker.AbortedTxn{{Producer: 7, First: 44}})
		read.addAborted([]broker.AbortedTxn{{Producer: 9, First: 30}, {Producer: 7, First: 44}})
		f.parts[1].err, f.parts[2].diverged = errcode.FencedLeaderEpoch, version >= 12
		f.encode(im, metadata.Internal)
		equal(t, "the batches are sent from where they lie", &f.output[1][0] == &read.batches[0].Data[0], true)

		parts := make([]kmsg.FetchResponseTopicPartition, 3)
		for i := range parts {
			parts[i].Default()
			parts[i].Partition, parts[i].HighWatermark, parts[i].RecordBatches = int32(i), -1, []byte{}
			parts[i].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
		}
		parts[0].HighWatermark, parts[0].LastStableOffset, parts[0].LogStartOffset, parts[0].RecordBatches = 50, 48, 4, []byte("onetwo")
		parts[0].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 9, FirstOffset: 30}, {ProducerID: 7, FirstOffset: 44}}
		parts[1].ErrorCode = int16(errcode.FencedLeaderEpoch)
		parts[2].DivergingEpoch.Epoch, parts[2].DivergingEpoch.EndOffset = 2, 40
		want := &kmsg.FetchResponse{Version: version, Topics: []kmsg.FetchResponseTopic{{Topic: "orders", TopicID: orders.ID, Partitions: parts}}}
		if version >= 16 {
			parts[1].CurrentLeader.LeaderID, parts[1].CurrentLeader.LeaderEpoch = 4, 6
			want.Brokers = []kmsg.FetchResponseBroker{{NodeID: 4, Host: "four", Port: 9092, Rack: new("r")}}
		}
		checkReply(t, bytes.Join(f.output, nil), want)
	}
}

// FuzzRequest decodes any frame as the server would. Nothing may panic or allocate out of proportion to its
// bytes, and the hand-written replies must be ones that kmsg can read.
func FuzzRequest(f *testing.F) {
	im, orders := testImage()
	requests := requestTable()
	for _, v := range requests.versions() {
		for _, version := range []int16{v.MinVersion, v.MaxVersion} {
			req := kmsg.RequestForKey(v.ApiKey)
			req.SetVersion(version)
			f.Add(encoded(req))
		}
	}
	for _, version := range []int16{4, 7, 12} {
		f.Add(encoded(testProduce(version, record.Build(record.Record{}))))
		f.Add(encoded(testFetch(version+5, orders)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < frame.MinSize {
			return
		}
		kind, err := requests.admit(data[:frame.MinSize], len(data), DefaultMaxRequestBytes)
		if err != nil {
			return
		}
		r, err := kind.open(&frame.Frame{Slice: buffer.Slice{Data: data}})
		if err != nil || r.version > kind.newest {
			return
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reply := answerBlindly(kind.key, r, im)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(1<<20+256*len(data)) {
			t.Fatalf("%d bytes made %d be allocated", len(data), allocated)
		}
		if reply != nil {
			d := newDecoder(reply, r.flexible)
			equal(t, "size and correlation id", []int32{d.Int32(), d.Int32()}, []int32{int32(len(reply) - frame.PrefixSize), r.correlation})
			d.skipTags()
			resp := kind.key.Response()
			resp.SetVersion(r.version)
			must(t, resp.ReadFrom(d.Src))
		}
	})
}

// answerBlindly decodes a request, and for a Produce or a Fetch returns a reply that no broker has filled in.
func answerBlindly(key kmsg.Key, r request, im broker.View) []byte {
	switch key {
	case kmsg.Produce:
		if p := new(produce); p.decode(r, im) == nil {
			p.encode(im, metadata.Internal)
			return p.reply
		}
	case kmsg.Fetch:
		if f := new(fetch); f.decode(r, im) == nil {
			f.encode(im, metadata.Internal)
			return bytes.Join(f.output, nil)
		}
	default:
		req := key.Request()
		req.SetVersion(r.version)
		_ = req.ReadFrom(r.body)
	}
	return nil
}
