package integration

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/internal/id"
)

const groupPartitions = 4

// kafkaGroup is two members of one group, and all that they have read, a value a line.
type kafkaGroup struct {
	groupDoor
	kind string
	read syncBuffer
	lost atomic.Int32
}

func (g *kafkaGroup) startFranz(t *testing.T, topic string, options ...kgo.Opt) {
	// With the default number of retries, a member would give up its partitions after a second without a coordinator.
	const backoff = 50 * time.Millisecond
	cl := kafkaClient(t, g.c, append(options,
		kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(topic), kgo.HeartbeatInterval(100*time.Millisecond),
		kgo.AutoCommitInterval(100*time.Millisecond), kgo.GreedyAutoCommit(), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return backoff }), kgo.RequestRetries(int(patience/backoff)),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { g.lost.Add(1) }),
	)...)
	var polling sync.WaitGroup
	t.Cleanup(polling.Wait)
	polling.Go(func() {
		for t.Context().Err() == nil {
			cl.PollFetches(t.Context()).EachRecord(func(r *kgo.Record) { fmt.Fprintf(&g.read, "%s\n", r.Value) })
		}
	})
}

func (g *kafkaGroup) startKcat(t *testing.T, topic string) {
	cmd := exec.CommandContext(t.Context(), "kcat", "-b", strings.Join(g.c.KafkaAddresses(), ","), "-u", "-q", "-E",
		"-X", "auto.offset.reset=earliest", "-X", "heartbeat.interval.ms=100", "-X", "auto.commit.interval.ms=100",
		"-X", "fetch.wait.max.ms=100", "-G", g.name, topic)
	cmd.Stdout = &g.read
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
}

// settled waits until two members have two partitions each, and returns who has what in which epoch.
func (g *kafkaGroup) settled(t *testing.T) (members map[string]string) {
	t.Helper()
	eventually(t, func() error {
		d, err := g.describe()
		members = map[string]string{}
		for _, m := range d.GetMembers() {
			if owned := m.GetPartitions(); len(owned) == 1 && len(owned[0].GetPartitions()) == groupPartitions/2 {
				members[m.GetMemberId()] = fmt.Sprint(m.GetMemberEpoch(), owned[0].GetPartitions())
			}
		}
		if err != nil || len(members) != 2 || d.GetSummary().GetState() != "Stable" {
			return fmt.Errorf("%s has not settled: %v (%w)", g.name, d, err)
		}
		kafkaEqual(t, "type of "+g.name, d.GetSummary().GetType(), g.kind)
		return nil
	})
	return members
}

func (g *kafkaGroup) awaitCommitted(t *testing.T, each int64) {
	t.Helper()
	eventually(t, func() error {
		offsets, read := g.offsets(), len(strings.Fields(g.read.String()))
		if !slices.Equal(offsets, slices.Repeat([]int64{each}, groupPartitions)) || int64(read) < each*groupPartitions {
			return fmt.Errorf("%s has read %d records and has the offsets %v, want %d in each", g.name, read, offsets, each)
		}
		return nil
	})
}

func TestGroupsOfKafkaClientsWorkThroughTheirCoordinatorsDeath(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	const victim, survivor = id.Node(1), id.Node(2)
	topic := c.createTopic(groupPartitions, 3)
	var groups []*kafkaGroup
	start := func(name, kind string, member func(*kafkaGroup)) {
		g := &kafkaGroup{groupDoor: c.groupOn(victim, name), kind: kind}
		member(g)
		member(g)
		groups = append(groups, g)
	}
	start("eager", "classic", func(g *kafkaGroup) { g.startFranz(t, topic, kgo.Balancers(kgo.RangeBalancer())) })
	start("cooperative", "classic", func(g *kafkaGroup) { g.startFranz(t, topic, kgo.Balancers(kgo.CooperativeStickyBalancer())) })
	start("kip-848", "consumer", func(g *kafkaGroup) { g.startFranz(t, topic, kgo.ServerSideBalancer()) })
	if _, err := exec.LookPath("kcat"); err == nil || os.Getenv("CI") != "" {
		start("kcat", "classic", func(g *kafkaGroup) { g.startKcat(t, topic) })
	}

	producer := kafkaClient(t, c, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var written []string
	writeAndAwait := func() {
		t.Helper()
		for p := range int32(groupPartitions) {
			value := strconv.Itoa(len(written))
			must(t, producer.ProduceSync(testContext(t), &kgo.Record{Topic: topic, Partition: p, Value: []byte(value)}).FirstErr())
			written = append(written, value)
		}
		for _, g := range groups {
			g.awaitCommitted(t, int64(len(written)/groupPartitions))
		}
	}
	before := map[string]map[string]string{}
	for _, g := range groups {
		before[g.name] = g.settled(t)
	}
	writeAndAwait()

	c.kill(victim)
	for _, g := range groups {
		g.groupDoor = c.groupDoor(survivor, g.name)
		kafkaEqual(t, "members of "+g.name+" at the new coordinator", g.settled(t), before[g.name])
	}
	writeAndAwait()
	for _, g := range groups {
		kafkaEqual(t, "values read by "+g.name, slices.Sorted(strings.FieldsSeq(g.read.String())), written)
		kafkaEqual(t, "members of "+g.name, slices.Sorted(maps.Keys(g.settled(t))), slices.Sorted(maps.Keys(before[g.name])))
		kafkaEqual(t, "times that "+g.name+" lost its partitions", g.lost.Load(), 0)
	}
}
