package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// doorLoad is one round of produce requests, each with one batch, to six partitions of three replicas with acks=all.
type doorLoad struct {
	name                  string
	records, size         int // in each request
	connections, inFlight int
	requests              int // on each connection
}

var doorLoads = []doorLoad{
	{name: "bulk", records: 512, size: 1024, connections: 6, inFlight: 5, requests: 50},
	{name: "batched", records: 150, size: 100, connections: 6, inFlight: 5, requests: 800},
	{name: "chatty", records: 1, size: 1024, connections: 48, inFlight: 1, requests: 150},
	{name: "single", records: 1, size: 1024, connections: 1, inFlight: 1, requests: 1500},
}

// doorRound is what one round has measured, by unit.
type doorRound map[string]float64

// BenchmarkDoors sends the same ready-made batches through the Kafka door and the gRPC door of one cluster. An
// iteration is one round through each, and they take turns to go first. The figures are medians, and so is the ratio of
// the two speeds within an iteration. Give it a -benchtime such as 9x.
func BenchmarkDoors(b *testing.B) {
	running := startCluster(b)
	for _, load := range doorLoads {
		b.Run(load.name, func(b *testing.B) {
			c := &cluster{running.Cluster, b}
			load.round(c, dialBareKafka) // to warm up
			load.round(c, dialBareGRPC)
			figures := map[string][]float64{}
			for i := 0; b.Loop(); i++ {
				var kafka, grpc doorRound
				if i%2 == 0 {
					kafka, grpc = load.round(c, dialBareKafka), load.round(c, dialBareGRPC)
				} else {
					grpc, kafka = load.round(c, dialBareGRPC), load.round(c, dialBareKafka)
				}
				for unit := range kafka {
					figures["kafka-"+unit] = append(figures["kafka-"+unit], kafka[unit])
					figures["grpc-"+unit] = append(figures["grpc-"+unit], grpc[unit])
				}
				figures["grpc/kafka"] = append(figures["grpc/kafka"], grpc["records/s"]/kafka["records/s"])
			}
			b.ReportMetric(0, "ns/op")
			for unit, all := range figures {
				slices.Sort(all)
				b.ReportMetric(all[len(all)/2], unit)
			}
		})
	}
}

// round runs the load on a new topic, and checks that the topic then has every record.
func (l doorLoad) round(c *cluster, dial bareDialer) doorRound {
	name, admin := c.createTopic(6, 3, "min.insync.replicas=2"), c.client().Admin()
	partitions := c.awaitPartitions(name, func(client.PartitionDescription) bool { return true })
	described, err := admin.DescribeTopic(testContext(c.t), name)
	must(c.t, err)
	batch := record.Build(slices.Repeat([]record.Record{{Timestamp: 1, Value: bytes.Repeat([]byte{'x'}, l.size)}}, l.records)...)
	producers := make([]bareProducer, l.connections)
	for i := range producers {
		p := i % len(partitions)
		producers[i] = dial(c.t, c.node(id.Node(partitions[p].Leader)), bareWrite{name, described.ID[:], int32(p), batch})
		// So that the round times neither the opening of a connection nor that of a log.
		must(c.t, producers[i].send())
		must(c.t, producers[i].await())
	}

	latencies := make([][]time.Duration, l.connections)
	var all errgroup.Group
	cpu, began := timeOnCPU(c.Nodes()), time.Now()
	for i, p := range producers {
		all.Go(func() (err error) {
			latencies[i], err = l.drive(p)
			return err
		})
	}
	must(c.t, all.Wait())
	elapsed, cpu := time.Since(began), timeOnCPU(c.Nodes())-cpu
	for _, p := range producers {
		must(c.t, p.Close())
	}

	sorted := slices.Sorted(slices.Values(slices.Concat(latencies...)))
	missing := (len(producers) + len(sorted)) * l.records
	for _, p := range c.awaitPartitions(name, func(client.PartitionDescription) bool { return true }) {
		missing -= int(p.EndOffset)
	}
	if missing != 0 {
		c.t.Fatalf("%d acknowledged records are not in the topic", missing)
	}
	must(c.t, admin.DeleteTopic(testContext(c.t), name))
	c.awaitCalm()
	return doorRound{
		"records/s":      float64(len(sorted)*l.records) / elapsed.Seconds(),
		"p50-µs":         float64(sorted[len(sorted)/2].Microseconds()),
		"cpu-µs/request": float64(cpu.Microseconds()) / float64(len(sorted)),
	}
}

// drive keeps the load's number of requests in flight, and returns the latency of each.
func (l doorLoad) drive(p bareProducer) ([]time.Duration, error) {
	sent, latencies := make([]time.Time, 0, l.requests), make([]time.Duration, 0, l.requests)
	for len(latencies) < l.requests {
		for len(sent) < l.requests && len(sent)-len(latencies) < l.inFlight {
			sent = append(sent, time.Now())
			if err := p.send(); err != nil {
				return nil, err
			}
		}
		if err := p.await(); err != nil {
			return nil, err
		}
		latencies = append(latencies, time.Since(sent[len(latencies)]))
	}
	return latencies, nil
}

// awaitCalm waits until the nodes use less than a quarter of a core, so that no round pays for the last one's deletion.
func (c *cluster) awaitCalm() {
	eventually(c.t, func() error {
		before := timeOnCPU(c.Nodes())
		time.Sleep(pollInterval)
		if used := timeOnCPU(c.Nodes()) - before; used > pollInterval/4 {
			return fmt.Errorf("the nodes used %s of CPU in %s", used, pollInterval)
		}
		return nil
	})
}

// timeOnCPU is for how long the nodes' threads have run. Only Linux tells.
func timeOnCPU(nodes []devcluster.Node) (total time.Duration) {
	for _, n := range nodes {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", n.PID))
		for _, path := range threads {
			var ran time.Duration
			text, _ := os.ReadFile(path)
			_, _ = fmt.Sscan(string(text), &ran) // a thread that has ended counts as nothing
			total += ran
		}
	}
	return total
}
