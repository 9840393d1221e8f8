package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/record"
)

// producerLoad is what both clients are given. Both are idempotent, with acks=all, five requests in flight, 5 ms
// of linger and 32 MiB of buffer, and write to six partitions of three replicas.
type producerLoad struct {
	name             string
	valueSize, batch int
	keyed, lz4, sync bool
	// oneKey keeps all records on one partition. Without keys, the SDK moves to the next one after every batch, and
	// franz-go only after 64 KiB.
	oneKey bool
}

var workloads = []producerLoad{
	{name: "100B", valueSize: 100, batch: 16 << 10},
	{name: "100B-keyed", valueSize: 100, batch: 16 << 10, keyed: true},
	{name: "100B-lz4", valueSize: 100, batch: 16 << 10, lz4: true},
	{name: "1KiB-large-batches", valueSize: 1 << 10, batch: 512 << 10},
	{name: "1KiB-one-at-a-time", valueSize: 1 << 10, batch: 16 << 10, sync: true},
	{name: "1KiB-one-at-a-time-one-key", valueSize: 1 << 10, batch: 16 << 10, sync: true, oneKey: true},
}

// sender writes with a callback, or waits for each record if the producerLoad says so.
type sender struct {
	send  func(key, value []byte)
	flush func(context.Context) error
}

// BenchmarkProducer runs the SDK beside franz-go, which uses the Kafka protocol, on one cluster. The brokers are
// processes of their own, so the CPU figure is the client's alone. Give it a -count of 3 or more: a cluster's
// first large run is slow for either client.
func BenchmarkProducer(b *testing.B) {
	c := startCluster(b, withControllers(1))
	for _, w := range workloads {
		b.Run(w.name+"/sdk", func(b *testing.B) { w.measure(b, &cluster{c.Cluster, b}, w.sdk) })
		b.Run(w.name+"/franz-go", func(b *testing.B) { w.measure(b, &cluster{c.Cluster, b}, w.franz) })
	}
}

func (w producerLoad) measure(b *testing.B, c *cluster, open func(c *cluster, topic string) sender) {
	topic := c.createTopic(6, 3)
	defer func() { must(b, c.client().Admin().DeleteTopic(b.Context(), topic)) }()
	s := open(c, topic)
	var keys, values [1024][]byte
	dice := rand.New(rand.NewPCG(1, 1))
	for i := range values {
		if w.keyed {
			keys[i] = []byte("customer-" + strconv.Itoa(i))
		} else if w.oneKey {
			keys[i] = []byte("customer")
		}
		for len(values[i]) < w.valueSize {
			values[i] = fmt.Appendf(values[i], `{"item":%d,"count":%d},`, dice.IntN(1e6), dice.IntN(10))
		}
		values[i] = values[i][:w.valueSize]
		s.send(keys[i], values[i])
	}
	must(b, s.flush(b.Context()))

	b.ReportAllocs()
	b.ResetTimer()
	cpu := ownCPU(b)
	for i := range b.N {
		s.send(keys[i%len(keys)], values[i%len(values)])
	}
	must(b, s.flush(b.Context()))
	b.StopTimer()
	b.ReportMetric(float64(ownCPU(b)-cpu)/float64(b.N), "cpu-ns/record")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (w producerLoad) sdk(c *cluster, topic string) sender {
	codec := record.None
	if w.lz4 {
		codec = record.LZ4
	}
	p, ctx := c.producer(client.WithBatchSize(w.batch), client.WithCompression(codec)), context.Background()
	done := func(_ client.Receipt, err error) {
		if err != nil {
			c.t.Error(err)
		}
	}
	return sender{flush: p.Flush, send: func(key, value []byte) {
		if r := (client.Record{Topic: topic, Key: key, Value: value}); w.sync {
			done(p.Send(ctx, r))
		} else if err := p.SendFunc(ctx, r, done); err != nil {
			c.t.Fatal(err)
		}
	}}
}

func (w producerLoad) franz(c *cluster, topic string) sender {
	codec := kgo.NoCompression()
	if w.lz4 {
		codec = kgo.Lz4Compression()
	}
	k, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddresses()...), kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(int32(w.batch)), kgo.ProducerLinger(5*time.Millisecond),
		kgo.MaxBufferedBytes(32<<20), kgo.MaxBufferedRecords(32<<20/w.valueSize))
	must(c.t, err)
	c.t.Cleanup(k.Close)
	ctx := context.Background()
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			c.t.Error(err)
		}
	}
	return sender{flush: k.Flush, send: func(key, value []byte) {
		if r := (&kgo.Record{Topic: topic, Key: key, Value: value}); w.sync {
			done(k.ProduceSync(ctx, r).First())
		} else {
			k.Produce(ctx, r, done)
		}
	}}
}
