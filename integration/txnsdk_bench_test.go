package integration

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

const (
	benchPartitions     = 6
	benchCommitInterval = 100 * time.Millisecond
	benchTurn           = time.Second
)

// BenchmarkTransactions uses three brokers, three replicas and values of 100 bytes.
//
// The commits cases write one record to each of some partitions and commit, back to back; the latency is from the
// first record until all can be read. The throughput case lets three producers take turns of a second, so that
// whatever else the machine does falls on all alike: an idempotent one, one that calls CommitAndBegin every 100 ms,
// and one that calls Commit and Begin. Run it with -benchtime=30s.
func BenchmarkTransactions(b *testing.B) {
	c := startCluster(b, withControllers(1))
	b.Run("commits/1-partition", func(b *testing.B) { measureCommits(b, &cluster{c.Cluster, b}, 1) })
	b.Run("commits/6-partitions", func(b *testing.B) { measureCommits(b, &cluster{c.Cluster, b}, benchPartitions) })
	b.Run("throughput", func(b *testing.B) { measureTransactionCost(b, &cluster{c.Cluster, b}) })
}

func measureCommits(b *testing.B, c *cluster, partitions int) {
	topic, value := c.createTopic(partitions, 3), make([]byte, 100)
	p := c.transactor(topic)
	commit := func() time.Duration {
		began := time.Now()
		must(b, p.Transact(b.Context(), func(ctx context.Context, tx *client.Transaction) error {
			for partition := range client.Partition(partitions) {
				must(b, tx.Post(ctx, client.Record{Topic: topic, Partition: client.InPartition(partition), Value: value}))
			}
			return nil
		}))
		return time.Since(began)
	}
	commit()
	var latencies []time.Duration
	for b.Loop() {
		latencies = append(latencies, commit())
	}
	slices.Sort(latencies)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
	b.ReportMetric(latencies[len(latencies)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, "p99-ms")
}

// A contender writes to a topic for one turn, and returns how many records are then readable.
type contender struct {
	name    string
	turn    func(topic string) int
	records int
	took    time.Duration
}

func measureTransactionCost(b *testing.B, c *cluster) {
	ctx, admin := b.Context(), c.client().Admin()
	plain, transactor := c.producer(), c.transactor(topicName(b))
	committing := func(next func(*client.Transaction) (*client.Transaction, error)) func(string) int {
		return func(topic string) (records int) {
			tx, err := transactor.Begin(ctx)
			for began := time.Now(); ; tx, err = next(tx) {
				must(b, err)
				if records += postFor(b, tx.Post, topic, benchCommitInterval); time.Since(began) >= benchTurn {
					must(b, tx.Commit(ctx))
					return records
				}
			}
		}
	}
	contenders := []*contender{
		{name: "idempotent", turn: func(topic string) int {
			defer func() { must(b, plain.Flush(ctx)) }()
			return postFor(b, plain.Post, topic, benchTurn)
		}},
		{name: "chained", turn: committing(func(tx *client.Transaction) (*client.Transaction, error) { return tx.CommitAndBegin(ctx) })},
		{name: "waiting", turn: committing(func(tx *client.Transaction) (*client.Transaction, error) {
			must(b, tx.Commit(ctx))
			return transactor.Begin(ctx)
		})},
	}
	take := func(k *contender) (int, time.Duration) {
		topic := c.createTopic(benchPartitions, 3) // a new one each turn, so that the disk does not fill
		defer func() { must(b, admin.DeleteTopic(ctx, topic)) }()
		c.awaitISR(topic, 3)
		began := time.Now()
		return k.turn(topic), time.Since(began)
	}
	for _, k := range contenders {
		take(k) // a cluster's first large run is slow
	}
	for round := 0; b.Loop(); round++ {
		for i := range contenders {
			k := contenders[(round+i)%len(contenders)]
			records, took := take(k)
			k.records, k.took = k.records+records, k.took+took
		}
	}
	rate := func(k *contender) float64 { return float64(k.records) / k.took.Seconds() }
	for i, k := range contenders {
		if b.ReportMetric(rate(k), k.name+"-records/s"); i > 0 {
			b.ReportMetric(100*(1-rate(k)/rate(contenders[0])), k.name+"-cost-%")
		}
	}
}

func postFor(b *testing.B, post func(context.Context, client.Record) error, topic string, span time.Duration) (records int) {
	const betweenLooks = 256 // at the clock
	ctx, r := b.Context(), client.Record{Topic: topic, Value: make([]byte, 100)}
	for began := time.Now(); time.Since(began) < span; records += betweenLooks {
		for range betweenLooks {
			if err := post(ctx, r); err != nil {
				b.Fatal(err)
			}
		}
	}
	return records
}
