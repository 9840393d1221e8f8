package integration

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

// consumerProcessMark turns the test binary into a consumer.
const consumerProcessMark = "CONSUMER_PROCESS"

func init() {
	if os.Getenv(consumerProcessMark) != "" {
		log.Fatal(runConsumerProcess(os.Args[1], os.Args[2], os.Args[3], os.Args[4:]))
	}
}

// runConsumerProcess prints each message's value, and hangs after the given one. Settings are KEY=VALUE.
func runConsumerProcess(brokers, topic, hangAt string, pairs []string) error {
	settings := client.Settings{"bootstrap.servers": brokers, "group.id": topic, "auto.offset.reset": "earliest", "session.timeout.ms": "600000"}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		settings[name] = value
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { // it must not outlive the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	sdk, err := client.New(settings)
	if err != nil {
		return err
	}
	consumer, err := sdk.NewConsumer(settings)
	if err != nil {
		return err
	}
	for err = consumer.Subscribe(ctx, topic); err == nil; {
		var batch client.Batch
		batch, err = consumer.Poll(ctx)
		for m := range batch.All() {
			if fmt.Printf("%s\n", m.Value); string(m.Value) == hangAt {
				<-ctx.Done()
			}
		}
		if err == nil {
			err = consumer.Commit(ctx)
		}
	}
	return err
}

// consumerProcess starts a consumer in a process of its own, and returns its output and a way to kill it.
func (c *cluster) consumerProcess(topic, hangAt string, settings ...string) (lines *bufio.Scanner, kill func()) {
	c.t.Helper()
	self, err := os.Executable()
	must(c.t, err)
	cmd := exec.CommandContext(testContext(c.t), self, append([]string{strings.Join(c.GRPCAddresses(), ","), topic, hangAt}, settings...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), consumerProcessMark+"=1"), os.Stderr
	_, err = cmd.StdinPipe()
	must(c.t, err)
	output, err := cmd.StdoutPipe()
	must(c.t, err)
	must(c.t, cmd.Start())
	c.t.Cleanup(func() { _ = cmd.Wait() })
	return bufio.NewScanner(output), func() { must(c.t, cmd.Process.Kill()) }
}

func TestConsumerKilledInMidBatch(t *testing.T) {
	t.Parallel()
	const records, hangAt = 30, 14
	numbers := func(from, to int) (values []string) {
		for n := from; n < to; n++ {
			values = append(values, strconv.Itoa(n))
		}
		return values
	}
	for name, test := range map[string]struct {
		setting string
		resumes int
	}{
		"at least once repeats the batch":     {"enable.auto.commit=false", 10},
		"timed commits stop at the message":   {"auto.commit.interval.ms=5", hangAt},
		"at most once loses the batch's rest": {"enable.at.most.once=true", 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := sharedCluster(t)
			topic := c.createTopic(1, 3)
			p := c.producer(client.WithLinger(time.Minute)) // one batch, so that every Poll is full
			for _, value := range numbers(0, records) {
				must(t, p.Post(testContext(t), client.Record{Topic: topic, Value: []byte(value)}))
			}
			must(t, p.Flush(testContext(t)))

			lines, kill := c.consumerProcess(topic, strconv.Itoa(hangAt), "max.poll.records=10", test.setting)
			for _, want := range numbers(0, hangAt+1) {
				if !lines.Scan() || lines.Text() != want {
					t.Fatalf("the process printed %q, want %s", lines.Text(), want)
				}
			}
			c.administer(func(ctx context.Context, admin *client.Admin) error {
				d, err := admin.DescribeGroup(ctx, topic)
				if err == nil && d.Partitions[0].Committed < client.Offset(test.resumes) {
					err = fmt.Errorf("the group is at %+v", d.Partitions)
				}
				return err
			})
			successor := c.consumerOf(topic)
			kill()
			consumerGets(t, successor, numbers(test.resumes, records)...)
		})
	}
}

// BenchmarkRebalance measures how long a member waits for its first record: from Subscribe when it joins a settled
// group, and from the death of the member whose partitions it takes over.
func BenchmarkRebalance(b *testing.B) {
	const partitions = 6
	c := startCluster(b)
	measure := func(b *testing.B, round func(c *cluster, topic string) time.Duration) {
		c := &cluster{Cluster: c.Cluster, t: b}
		var times []time.Duration
		for b.Loop() {
			topic := c.createTopic(partitions, 3)
			c.consumerStock(topic, partitions, 100)
			times = append(times, round(c, topic))
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[len(times)/2].Seconds()*1000, "ms-median")
		b.ReportMetric(times[len(times)-1].Seconds()*1000, "ms-max")
	}
	b.Run("join", func(b *testing.B) {
		measure(b, func(c *cluster, topic string) time.Duration {
			first, second := c.consumerOf(topic), c.consumerOf(topic)
			defer first.Close()
			defer second.Close()
			consumerOwns(b, second, partitions/2)
			began := time.Now()
			joiner := c.consumerOf(topic)
			defer joiner.Close()
			_, err := joiner.Poll(testContext(b))
			must(b, err)
			return time.Since(began)
		})
	})
	b.Run("kill", func(b *testing.B) {
		measure(b, func(c *cluster, topic string) time.Duration {
			survivor := c.consumerOf(topic)
			defer survivor.Close()
			lines, kill := c.consumerProcess(topic, "0")
			if !lines.Scan() {
				b.Fatal("the process got no record")
			}
			survivor.Pause(survivor.Partitions()...)
			began := time.Now()
			kill()
			_, err := survivor.Poll(testContext(b))
			must(b, err)
			return time.Since(began)
		})
	})
}
