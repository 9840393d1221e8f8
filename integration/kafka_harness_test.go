package integration

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

const kafkaPatience = 30 * time.Second

// kafkaConn is one connection to one broker, with no retries and no routing.
type kafkaConn struct {
	net.Conn
	t              testing.TB
	sent, received int32
}

func kafkaDial(t testing.TB, c *cluster, broker id.Node) *kafkaConn {
	t.Helper()
	conn, err := net.Dial("tcp", c.node(broker).Kafka)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &kafkaConn{Conn: conn, t: t}
}

func (k *kafkaConn) write(data []byte) {
	k.t.Helper()
	must(k.t, k.SetDeadline(time.Now().Add(kafkaPatience)))
	_, err := k.Write(data)
	must(k.t, err)
}

// send writes the requests in one call.
func (k *kafkaConn) send(requests ...kmsg.Request) {
	k.t.Helper()
	var data []byte
	for _, req := range requests {
		correlation := int32(-1)
		if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			k.sent++
			correlation = k.sent
		}
		data = append(data, kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlation)...)
	}
	k.write(data)
}

func kafkaReceive[Response kmsg.Response](k *kafkaConn, req kmsg.Request) Response {
	k.t.Helper()
	var size, correlation int32
	must(k.t, errors.Join(binary.Read(k, binary.BigEndian, &size), binary.Read(k, binary.BigEndian, &correlation)))
	k.received++
	kafkaEqual(k.t, "correlation id", correlation, k.received)
	body := make([]byte, size-4)
	_, err := io.ReadFull(k, body)
	must(k.t, err)
	if req.IsFlexible() && kmsg.Key(req.Key()) != kmsg.ApiVersions {
		body = body[1:]
	}
	resp := req.ResponseKind()
	must(k.t, resp.ReadFrom(body))
	kafkaEqual(k.t, "size of the reply", len(body), len(resp.AppendTo(nil)))
	return resp.(Response)
}

func kafkaCall[Response kmsg.Response](k *kafkaConn, req kmsg.Request) Response {
	k.t.Helper()
	k.send(req)
	return kafkaReceive[Response](k, req)
}

func (k *kafkaConn) expectClosed() {
	k.t.Helper()
	must(k.t, k.SetDeadline(time.Now().Add(kafkaPatience/3))) // sooner than a stalled request would be closed
	if n, err := k.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		k.t.Fatalf("read %d bytes and %v, want the connection closed", n, err)
	}
}

// kafkaTopic is a new topic of one partition, and a connection to its leader.
type kafkaTopic struct {
	*kafkaConn
	name      string
	id        [16]byte
	epoch     int32
	leader    id.Node
	followers []id.Node
}

func newKafkaTopic(t testing.TB, c *cluster, settings ...string) kafkaTopic {
	t.Helper()
	p := kafkaTopic{name: c.createTopic(1, len(c.ids(id.RoleBroker)), settings...)}
	p.leader, p.followers = c.roles(p.name)
	for _, broker := range append(p.followers, p.leader) {
		p.kafkaConn = kafkaDial(t, c, broker)
		eventually(t, func() error {
			topic := p.describe(p.name)
			if topic.ErrorCode != 0 {
				return errcode.Code(topic.ErrorCode)
			}
			p.id, p.epoch = topic.TopicID, topic.Partitions[0].LeaderEpoch
			return nil
		})
	}
	return p
}

func (k *kafkaConn) describe(topic string) kmsg.MetadataResponseTopic {
	req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	return kafkaCall[*kmsg.MetadataResponse](k, req).Topics[0]
}

func kafkaBatch(values ...string) record.Batch {
	var b record.Builder
	for i, v := range values {
		b.Append(record.Timestamp(1000+i), nil, []byte(v), nil)
	}
	return b.Finish()
}

func (p kafkaTopic) produceRequest(version, acks int16, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: acks, TimeoutMillis: 20_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: p.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

func (p kafkaTopic) produce(version int16, batch []byte) kmsg.ProduceResponseTopicPartition {
	p.t.Helper()
	return kafkaCall[*kmsg.ProduceResponse](p.kafkaConn, p.produceRequest(version, -1, batch)).Topics[0].Partitions[0]
}

func (p kafkaTopic) write(values ...string) {
	p.t.Helper()
	kafkaWantCode(p.t, p.produce(12, kafkaBatch(values...)).ErrorCode, errcode.None)
}

func (p kafkaTopic) fetchRequest(version int16, offset int64) *kmsg.FetchRequest {
	part := kmsg.NewFetchRequestTopicPartition()
	part.FetchOffset, part.PartitionMaxBytes = offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version = version
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.name, TopicID: p.id, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	return req
}

func (p kafkaTopic) fetch(req *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	p.t.Helper()
	return kafkaCall[*kmsg.FetchResponse](p.kafkaConn, req).Topics[0].Partitions[0]
}

func (p kafkaTopic) listRequest(version int16, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: p.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}}
}

func (p kafkaTopic) list(version int16, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	p.t.Helper()
	return kafkaCall[*kmsg.ListOffsetsResponse](p.kafkaConn, p.listRequest(version, timestamp)).Topics[0].Partitions[0]
}

func kafkaValues(t testing.TB, batches []byte) (values []string) {
	t.Helper()
	for len(batches) > 0 {
		b, rest, err := record.Next(batches)
		must(t, err)
		must(t, b.Verify())
		for r, err := range b.Records() {
			must(t, err)
			values = append(values, string(r.Value))
		}
		batches = rest
	}
	return values
}

func kafkaClient(t testing.TB, c *cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	cl, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.KafkaAddresses()...), kgo.MetadataMinAge(10*time.Millisecond))...)
	must(t, err)
	t.Cleanup(cl.Close)
	return cl
}

func kafkaEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func kafkaWantCode(t testing.TB, got int16, want errcode.Code) {
	t.Helper()
	kafkaEqual(t, "error code", errcode.Code(got), want)
}
