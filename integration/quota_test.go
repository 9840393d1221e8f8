package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/quota"
	"github.com/sluicemq/sluice/record"
)

// awaitQuota waits until every broker has a quota, or until none has.
func (c *cluster) awaitQuota(q client.Quota, present bool) {
	c.t.Helper()
	for _, broker := range c.ids(id.RoleBroker) {
		conn, err := grpc.NewClient(c.node(broker).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(c.t, err)
		eventually(c.t, func() error {
			list, err := sluicev1.NewQuotaServiceClient(conn).ListQuotas(testContext(c.t), &sluicev1.ListQuotasRequest{})
			if err == nil && present != slices.ContainsFunc(list.GetQuotas(), func(has *sluicev1.Quota) bool {
				return has.GetEntity().GetUser() == q.Entity.User && has.GetEntity().GetClientId() == q.Entity.ClientID &&
					has.GetProducerByteRate() == q.ProducerByteRate && has.GetConsumerByteRate() == q.ConsumerByteRate
			}) {
				return fmt.Errorf("broker %d has %v", broker, list)
			}
			return err
		})
		must(c.t, conn.Close())
	}
}

// limitClient gives a client id both rates, and returns what removes them.
func (c *cluster) limitClient(clientID string, rate int64) (lift func()) {
	c.t.Helper()
	q := client.Quota{Entity: client.QuotaEntity{ClientID: clientID}, ProducerByteRate: rate, ConsumerByteRate: rate}
	c.administer(func(ctx context.Context, admin *client.Admin) error { return admin.SetQuota(ctx, q) })
	c.awaitQuota(q, true)
	return func() {
		c.administer(func(ctx context.Context, admin *client.Admin) error { return admin.RemoveQuota(ctx, q.Entity) })
	}
}

// quotaLoad moves uncompressed records of quotaRecord bytes, in requests of at most quotaRequest.
type quotaLoad func(ctx context.Context, records int) error

const quotaRecord, quotaRequest = 8 << 10, 64 << 10

func (c *cluster) sdkWrites(clientID, topic string, options ...client.ProducerOption) quotaLoad {
	p, err := c.client(client.WithClientID(clientID)).NewProducer(append(options,
		client.WithCompression(record.None), client.WithBatchSize(quotaRequest), client.WithMaxRequestSize(quotaRequest))...)
	must(c.t, err)
	return func(ctx context.Context, records int) error {
		futures, value := make([]*client.Future, records), make([]byte, quotaRecord)
		for i := range futures {
			futures[i] = p.SendAsync(ctx, client.Record{Topic: topic, Value: value})
		}
		for _, f := range futures {
			if _, err := f.Wait(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

func (c *cluster) sdkReads(clientID, topic string) quotaLoad {
	r, err := c.client(client.WithClientID(clientID)).NewReader()
	must(c.t, err)
	return func(ctx context.Context, records int) error {
		defer r.Close()
		err := r.Assign(ctx, topic, client.Earliest())
		for err == nil && records > 0 {
			var messages []client.Message
			messages, err = r.Poll(ctx)
			records -= len(messages)
		}
		return err
	}
}

// throttleCount counts the replies that tell franz-go to pause.
type throttleCount struct{ atomic.Int32 }

func (n *throttleCount) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { n.Add(1) }

func (c *cluster) franzClient(clientID string, options ...kgo.Opt) *kgo.Client {
	cl, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.KafkaAddresses()...), kgo.ClientID(clientID), kgo.MetadataMinAge(10*time.Millisecond))...)
	must(c.t, err)
	c.t.Cleanup(cl.Close)
	return cl
}

func (c *cluster) franzWrites(clientID, topic string, options ...kgo.Opt) quotaLoad {
	cl := c.franzClient(clientID, append(options, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(quotaRequest))...)
	return func(ctx context.Context, records int) error {
		all, value := make([]*kgo.Record, records), make([]byte, quotaRecord)
		for i := range all {
			all[i] = &kgo.Record{Topic: topic, Value: value}
		}
		return cl.ProduceSync(ctx, all...).FirstErr()
	}
}

func (c *cluster) franzReads(clientID, topic string, options ...kgo.Opt) quotaLoad {
	return func(ctx context.Context, records int) error {
		cl := c.franzClient(clientID, append(options, kgo.ConsumeTopics(topic))...)
		defer cl.Close()
		for records > 0 {
			fetches := cl.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			records -= fetches.NumRecords()
		}
		return nil
	}
}

// runLoads runs loads side by side, and returns how long they took.
func runLoads(t testing.TB, records int, loads ...quotaLoad) time.Duration {
	t.Helper()
	ctx, began, failures := testContext(t), time.Now(), make([]error, len(loads))
	var group sync.WaitGroup
	for i, load := range loads {
		group.Go(func() { failures[i] = load(ctx, records) })
	}
	group.Wait()
	must(t, errors.Join(failures...))
	return time.Since(began)
}

func wantNoFaster(t *testing.T, took time.Duration, bytes, rate int) {
	t.Helper()
	if least := time.Duration(bytes)*time.Second/time.Duration(rate) - quota.Burst; took < least {
		t.Errorf("%d bytes took %v, and the quota allows no less than %v", bytes, took, least)
	}
}

func TestAQuotaIsSharedByConnectionsAndDoors(t *testing.T) {
	t.Parallel()
	const rate, records = 1 << 20, 64
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	defer c.limitClient(topic, rate)()
	var other throttleCount
	otherTopic := c.createTopic(1, 3)

	took := runLoads(t, records, c.sdkWrites(topic, topic), c.sdkWrites(topic, topic), c.franzWrites(topic, topic), c.franzWrites(topic, topic),
		c.franzWrites("other", otherTopic, kgo.WithHooks(&other)))
	wantNoFaster(t, took, 4*records*quotaRecord-quotaRequest, rate)

	took = runLoads(t, 3*records, c.sdkReads(topic, topic), c.franzReads(topic, topic, kgo.ConsumerGroup(topic)),
		c.franzReads("other", topic, kgo.WithHooks(&other)))
	wantNoFaster(t, took, 2*(3*records*quotaRecord-rate/4), rate) // each reader's last portion is not paid for yet
	if n := other.Load(); n > 0 {
		t.Errorf("the other client was throttled %d times", n)
	}
}

// sendAs writes requests in one call, under a client id.
func (k *kafkaConn) sendAs(clientID string, requests ...kmsg.Request) {
	var data []byte
	for _, req := range requests {
		if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			k.sent++
		}
		data = append(data, kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, k.sent)...)
	}
	k.write(data)
}

func TestAClientThatIgnoresItsThrottleIsHeld(t *testing.T) {
	t.Parallel()
	const rate = 40_000
	c := sharedCluster(t)
	p, batch := newKafkaTopic(t, c), kafkaBatch(strings.Repeat("x", rate/10))
	defer c.limitClient(p.name, rate)()
	began, last := time.Now(), p.produceRequest(5, -1, batch)
	p.sendAs(p.name, append(slices.Repeat([]kmsg.Request{p.produceRequest(12, 0, batch)}, 14), last)...)
	kafkaEqual(t, "offset", kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, last).Topics[0].Partitions[0].BaseOffset, 14)
	wantNoFaster(t, time.Since(began), 15*len(batch), rate) // so old a version is answered only once it has paid
}

func TestADeepDebtMutesUntilTheQuotaIsLifted(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	p, batch := newKafkaTopic(t, c), kafkaBatch(strings.Repeat("x", 10_000))
	lift := c.limitClient(p.name, 1)
	produce := func() (int32, int16) {
		req := p.produceRequest(12, -1, batch)
		p.sendAs(p.name, req)
		resp := kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, req)
		return resp.ThrottleMillis, resp.Topics[0].Partitions[0].ErrorCode
	}
	fetch := func() (int32, int) {
		req := p.fetchRequest(12, 0)
		p.sendAs(p.name, req)
		resp := kafkaReceive[*kmsg.FetchResponse](p.kafkaConn, req)
		kafkaWantCode(t, resp.Topics[0].Partitions[0].ErrorCode, errcode.None)
		return resp.ThrottleMillis, len(resp.Topics[0].Partitions[0].RecordBatches)
	}
	for _, want := range []struct {
		code errcode.Code
		size int
	}{{errcode.None, len(batch)}, {errcode.RequestTimedOut, 0}} {
		pause, code := produce()
		if kafkaWantCode(t, code, want.code); want.code != errcode.None {
			p.expectClosed()
			p.kafkaConn = kafkaDial(t, c, p.leader)
		}
		fetchPause, size := fetch()
		if pause < 9_000_000 || fetchPause != 1000 || size != want.size {
			t.Errorf("the pauses are %d and %d ms, and %d bytes were fetched", pause, fetchPause, size)
		}
	}
	kafkaEqual(t, "end offset", p.list(10, -1).Offset, 1)

	writes, reads := c.sdkWrites(p.name, p.name), c.sdkReads(p.name, p.name)
	ctx, done := testContext(t), make(chan error, 2)
	go func() { done <- writes(ctx, 1) }()
	go func() { done <- reads(ctx, 1) }()
	if _, size := fetch(); size > 0 || len(done) > 0 {
		t.Error("the SDK was not held by the debts from the Kafka door")
	}
	lift()
	must(t, errors.Join(<-done, <-done))
	if pause, code := produce(); pause != 0 || code != 0 {
		t.Errorf("without a quota, the pause is %d ms and the code %d", pause, code)
	}
}

func TestNothingOvertakesAWriteThatItsQuotaRefused(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	p := newKafkaTopic(t, c)
	defer c.limitClient(p.name, 1)()
	req := p.produceRequest(12, -1, kafkaBatch(strings.Repeat("x", 10_000)))
	p.sendAs(p.name, req)
	kafkaWantCode(t, kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, req).Topics[0].Partitions[0].ErrorCode, errcode.None)

	// The second request has another client id, which stands for a debt that has shrunk by the time it is read.
	refused := kmsg.NewRequestFormatter(kmsg.FormatterClientID(p.name)).AppendRequest(nil, req, p.sent+1)
	p.kafkaConn.write(append(refused, kmsg.NewRequestFormatter().AppendRequest(nil, req, p.sent+2)...))
	kafkaWantCode(t, kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, req).Topics[0].Partitions[0].ErrorCode, errcode.RequestTimedOut)
	p.expectClosed()
	p.kafkaConn = kafkaDial(t, c, p.leader)
	kafkaEqual(t, "end offset", p.list(10, -1).Offset, 1)
}

func TestWritesThatWaitForAQuotaCountAgainstTheBudget(t *testing.T) {
	t.Parallel()
	const budget, size = 16 << 20, 512 << 10
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("queued.max.request.bytes", fmt.Sprint(budget)))
	topic, ctx := c.grpcTopic(nil, []int32{1}), testContext(t)
	c.limitClient("greedy", 1)
	conn, err := grpc.NewClient(c.node(1).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUserAgent("greedy"))
	must(t, err)
	defer conn.Close()
	request := &sluicev1.ProduceRequest{Batches: []*sluicev1.ProduceBatch{{TopicId: topic.GetId(), Batch: grpcBatch(strings.Repeat("x", size))}}}
	// A stream's first response shows that the broker has its request.
	for held := 0; err == nil; held += size {
		if held > 2*budget {
			t.Fatalf("the broker holds %d bytes for a client that is over its quota", held)
		}
		var stream sluicev1.LogService_ProduceClient
		if stream, err = sluicev1.NewLogServiceClient(conn).Produce(ctx); err == nil {
			_ = stream.Send(request) // Recv tells why it failed
			_, err = stream.Recv()
		}
	}
	kafkaEqual(t, "status", status.Code(err), codes.Unavailable)
	c.grpcProducer(1, topic).writeAt(1, 0, grpcBatch(strings.Repeat("x", size)))
}

// BenchmarkQuota reports the share of its quota that a greedy client gets over 10 s, and the speed of a client without
// a quota before and meanwhile. Run it with -benchtime 1x.
func BenchmarkQuota(b *testing.B) {
	const rate, records = 2 << 20, 10 * (2 << 20) / quotaRecord
	c := startCluster(b)
	for _, library := range []string{"sdk", "franz-go"} {
		topic, otherTopic := c.createTopic(1, 3), c.createTopic(1, 3, "retention.bytes=1")
		c.limitClient(topic, rate)
		writes, reads := c.sdkWrites, c.sdkReads
		if library == "franz-go" {
			writes = func(name, topic string, _ ...client.ProducerOption) quotaLoad { return c.franzWrites(name, topic) }
			reads = func(name, topic string) quotaLoad { return c.franzReads(name, topic) }
		}
		measure := func(greedy func() quotaLoad, other func() quotaLoad) func(*testing.B) {
			return func(b *testing.B) {
				speed := func() float64 {
					var runs []float64
					for range 7 {
						runs = append(runs, records*quotaRecord/1e6/runLoads(b, records, other()).Seconds())
					}
					slices.Sort(runs)
					return runs[len(runs)/2]
				}
				b.ReportMetric(speed(), "other-MB/s-alone")
				load, failure, began := greedy(), make(chan error, 1), time.Now()
				go func() {
					err := load(b.Context(), records)
					b.ReportMetric(records*quotaRecord/time.Since(began).Seconds()/rate, "of-quota")
					failure <- err
				}()
				meanwhile := speed()
				must(b, <-failure)
				b.ReportMetric(meanwhile, "other-MB/s")
			}
		}
		b.Run(library+"/produce", measure(func() quotaLoad { return writes(topic, topic) }, func() quotaLoad { return writes("other", otherTopic) }))
		b.Run(library+"/fetch", measure(func() quotaLoad { return reads(topic, topic) }, func() quotaLoad { return reads("other", topic) }))
	}
}
