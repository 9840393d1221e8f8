package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// The benchmarks of this file show how costs grow. Run each with -benchtime=1x.

var oneKiB = strings.Repeat("x", 1<<10)

// BenchmarkIdle runs a cluster with no topic beside one with 3,000 idle partitions. It reports the CPU of all six
// servers of each, and then the p50 of one writer that waits for each record. The two take turns, to share the noise.
func BenchmarkIdle(b *testing.B) {
	const watched, turns, writesInTurn = 10 * time.Second, 20, 250
	names, clusters := [2]string{"bare", "3000"}, [2]*cluster{startMeasuredCluster(b), startMeasuredCluster(b)}
	clusters[1].awaitLeaders(clusters[1].createTopic(3000, 3), clusters[1].ids(id.RoleBroker))
	time.Sleep(3 * time.Second) // gossip and the search for a quorum slow down

	before := [2]usage{clusters[0].usage(), clusters[1].usage()}
	time.Sleep(watched)
	for i, c := range clusters {
		used := c.usage().since(before[i])
		b.ReportMetric(100*used.cpu.Seconds()/watched.Seconds(), "cpu-%-"+names[i])
		b.ReportMetric(float64(used.switches)/watched.Seconds(), "switches/s-"+names[i])
	}

	var times [2][]time.Duration
	topics, batch := [2]kafkaTopic{newKafkaTopic(b, clusters[0]), newKafkaTopic(b, clusters[1])}, kafkaBatch(oneKiB)
	for write := range 2 * turns * writesInTurn {
		i, began := write/writesInTurn%2, time.Now()
		kafkaWantCode(b, topics[i].produce(12, batch).ErrorCode, errcode.None)
		times[i] = append(times[i], time.Since(began))
	}
	for i, all := range times {
		slices.Sort(all)
		b.ReportMetric(float64(all[len(all)/2].Microseconds()), "p50-µs-"+names[i])
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkPartitions creates one topic, and then kills a broker. Creation lasts until every broker has taken its roles
// and the last partition has committed a write. Memory and traffic are what the topic adds, over all six servers.
func BenchmarkPartitions(b *testing.B) {
	for _, partitions := range []int{3000, 30_000} {
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			c := startMeasuredCluster(b)
			brokers, p := c.ids(id.RoleBroker), c.producer()
			empty, began := c.awaitQuiet(), time.Now()
			topic := c.createTopic(partitions, 3)
			c.awaitLeaders(topic, brokers)
			_, err := p.Send(testContext(b), client.Record{Topic: topic, Partition: client.InPartition(client.Partition(partitions - 1))})
			must(b, err)
			b.ReportMetric(inMillis(time.Since(began)), "create-ms")
			created := c.awaitQuiet().since(empty)
			b.ReportMetric(inMillis(created.cpu), "create-cpu-ms")
			b.ReportMetric(inMiB(created.memory), "memory-MiB")
			b.ReportMetric(inMiB(created.read), "traffic-MiB")

			began = time.Now()
			c.kill(brokers[0])
			c.awaitLeaders(topic, brokers[1:])
			b.ReportMetric(inMillis(time.Since(began)), "new-leaders-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// awaitLeaders waits until each of the brokers says that they lead all of the topic between them. A broker tells of
// metadata only once its replicas have acted on it.
func (c *cluster) awaitLeaders(topic string, brokers []id.Node) {
	c.t.Helper()
	unled := func(p kmsg.MetadataResponseTopicPartition) bool { return !slices.Contains(brokers, id.Node(p.Leader)) }
	for _, broker := range brokers {
		conn := kafkaDial(c.t, c, broker)
		eventually(c.t, func() error {
			if all := conn.describe(topic).Partitions; len(all) == 0 || slices.ContainsFunc(all, unled) {
				return fmt.Errorf("broker %d knows no leader among %v for some of %s", broker, brokers, topic)
			}
			return nil
		})
	}
}

// BenchmarkRestart fills one partition on one broker, and reports the time from the start of a new process to its first
// acknowledged write: after a kill at the end of the filling, after a clean stop, and after a kill that comes 64 MiB
// after a checkpoint. The last two are medians. It needs 11 GiB of disk.
func BenchmarkRestart(b *testing.B) {
	const rounds, recentBytes = 3, 64 << 20
	for _, gibibytes := range []int64{1, 10} {
		b.Run(fmt.Sprintf("%dGiB", gibibytes), func(b *testing.B) {
			c := startMeasuredCluster(b, withBrokers(1), withControllers(1))
			topic := newKafkaTopic(b, c)
			restart := func(end func(...id.Node)) time.Duration {
				end(topic.leader)
				began := time.Now()
				c.start(topic.leader)
				topic.kafkaConn = kafkaDial(b, c, topic.leader)
				eventually(b, func() error {
					if code := errcode.Code(topic.produce(12, kafkaBatch("back")).ErrorCode); code != errcode.None {
						return code
					}
					return nil
				})
				return time.Since(began)
			}
			topic.fill(gibibytes << 30)
			b.ReportMetric(inMillis(restart(c.kill)), "kill-while-filling-ms")
			b.ReportMetric(inMiB(c.procField(c.node(topic.leader).PID, "io", "rchar:")), "kill-while-filling-read-MiB")
			var stopped, killed []time.Duration
			for range rounds {
				stopped = append(stopped, restart(c.stop))
				topic.fill(recentBytes)
				killed = append(killed, restart(c.kill))
			}
			slices.Sort(stopped)
			slices.Sort(killed)
			b.ReportMetric(inMillis(stopped[rounds/2]), "stop-ms")
			b.ReportMetric(inMillis(killed[rounds/2]), "kill-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (p kafkaTopic) fill(bytes int64) {
	p.t.Helper()
	batch := kafkaBatch(slices.Repeat([]string{oneKiB}, 512)...)
	request := kmsg.NewRequestFormatter().AppendRequest(nil, p.produceRequest(12, -1, batch), 0)
	for ; bytes > 0; bytes -= int64(len(batch)) {
		p.kafkaConn.write(request)
		p.received = -1 // every copy has the correlation id 0
		reply := kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, &kmsg.ProduceRequest{Version: 12})
		kafkaWantCode(p.t, reply.Topics[0].Partitions[0].ErrorCode, errcode.None)
	}
	p.received = p.sent
}

// BenchmarkCrowd serves 5,000 connections to one broker through each door, and 1,000 groups. In a round each connection
// writes 1 KiB, and each group reads a record and commits it. Memory is what the crowd adds, over all six servers.
func BenchmarkCrowd(b *testing.B) {
	const connections, groups = 5000, 1000
	b.Run("kafka-connections", func(b *testing.B) {
		c := startMeasuredCluster(b)
		topic, batch := newKafkaTopic(b, c), kafkaBatch(oneKiB)
		request, empty := topic.produceRequest(12, -1, batch), c.usage()
		conns := make([]*kafkaConn, connections)
		for i := range conns {
			conns[i] = kafkaDial(b, c, topic.leader)
		}
		measureRounds(b, c, empty, func() {
			for _, conn := range conns {
				conn.send(request)
			}
			for _, conn := range conns {
				kafkaWantCode(b, kafkaReceive[*kmsg.ProduceResponse](conn, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
			}
		})
	})
	b.Run("grpc-connections", func(b *testing.B) {
		c := startMeasuredCluster(b)
		topic, batch := c.grpcTopic(nil, []int32{1, 2, 3}), grpcBatch(oneKiB)
		leader, empty := c.grpcLeader(1, topic, 3), c.usage()
		streams := make([]grpcProducer, connections)
		for i := range streams {
			streams[i] = c.grpcProducer(leader, topic)
		}
		measureRounds(b, c, empty, func() {
			for _, s := range streams {
				must(b, s.Send(&sluicev1.ProduceRequest{Batches: []*sluicev1.ProduceBatch{s.batch(0, batch)}}))
			}
			for _, s := range streams {
				if refusal := s.results(1)[0].GetError(); refusal != nil {
					b.Fatal(refusal)
				}
			}
		})
	})
	b.Run("groups", func(b *testing.B) {
		c := startMeasuredCluster(b)
		topic, p, ctx := c.createTopic(1, 3), c.producer(), testContext(b)
		empty, consumers := c.usage(), make([]*client.Consumer, groups)
		for i := range consumers {
			consumers[i] = c.consumerOf(topic, client.WithGroup(fmt.Sprint("group-", i)))
			b.Cleanup(func() { _ = consumers[i].Close() })
		}
		measureRounds(b, c, empty, func() {
			c.send(p, topic, oneKiB)
			for _, consumer := range consumers {
				_, err := consumer.Poll(ctx)
				must(b, err)
				must(b, consumer.Commit(ctx))
			}
		})
	})
}

// measureRounds reports memory half way and at the end, which shows whether it goes on growing.
func measureRounds(b *testing.B, c *cluster, empty usage, round func()) {
	const rounds = 6
	began := time.Now()
	for done := 1; done <= rounds; done++ {
		if round(); done == rounds/2 || done == rounds {
			b.ReportMetric(inMiB(c.usage().since(empty).memory), fmt.Sprintf("MiB-after-%d-rounds", done))
		}
	}
	b.ReportMetric(inMillis(time.Since(began))/rounds, "ms/round")
	b.ReportMetric(0, "ns/op")
}
