package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const threeLanes = "priority.lanes=high:6,normal:3,low:1"

// createLanesOnOneBroker is for tests of an exact order. A reader waits only briefly for the first answer of every
// lane, and one broker gives them together.
func (c *cluster) createLanesOnOneBroker(slots int) string {
	c.t.Helper()
	name, value, _ := strings.Cut(threeLanes, "=")
	return c.createTopicAs(client.NewTopic{
		Name: topicName(c.t), Placement: slices.Repeat([][]client.BrokerID{{1}}, 3*slots), Settings: map[string]string{name: value},
	})
}

func TestLanesThroughTheCLI(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := topicName(t)
	c.sluice("", "topic", "create", topic, "--partitions", "2", "--set", threeLanes).expect(t, 0, "2 slots of 3 lanes: 6 partitions")
	c.awaitBrokersAgree()
	c.sluice("", "topic", "alter", topic, "--partitions", "2").expect(t, 1, "has 2 slots of 3 lanes")
	c.sluice("", "topic", "alter", topic, "--reset", "priority.lanes").expect(t, 1, "fixed when a topic is created")
	c.sluice("", "topic", "alter", topic, "--set", "priority.default=top").expect(t, 1, "high, normal, low")
	c.sluice("", "topic", "alter", topic, "--partitions", "3").expect(t, 0)
	c.awaitBrokersAgree()
	c.moveTopic(topic, 1) // see createLanesOnOneBroker

	hourAgo := time.Now().Add(-time.Hour).Format(time.RFC3339)
	c.sluice("l1\nl2\n", "produce", topic, "--key", "k", "--priority", "low", "--timestamp", hourAgo).expect(t, 0)
	c.sluice("n\n", "produce", topic, "--key", "k").expect(t, 0)
	c.sluice("h\n", "produce", topic, "--key", "k", "--priority", "high").expect(t, 0)
	c.sluice("x\n", "produce", topic, "--priority", "top").expect(t, 1, `no lane "top"`, "high, normal, low")
	c.prints("h\nn\nl1\nl2\n", "consume", topic, "--strict", "--until-end")
	c.prints("h\nn\nl1\n", "consume", topic, "--strict", "--group", topic, "--count", "3")

	lanes := func(args ...string) (text string) {
		var described struct {
			Lanes []struct {
				Name, Lane             string
				Records, Lag           int64
				AgeSeconds, LagSeconds float64
			}
		}
		must(t, json.Unmarshal([]byte(c.sluice("", append(args, "describe", topic, "-o", "json")...).expect(t, 0).stdout), &described))
		for _, l := range described.Lanes {
			text += fmt.Sprintf("%s %d %dh; ", l.Name+l.Lane, l.Records+l.Lag, int(l.AgeSeconds+l.LagSeconds)/3600)
		}
		return text
	}
	for of, want := range map[string]string{"topic": "high 1 0h; normal 1 0h; low 2 1h; ", "group": "high 0 0h; normal 0 0h; low 1 1h; "} {
		eventually(t, func() error { // a description leaves out what a leader is slow to tell
			if got := lanes(of); got != want {
				return fmt.Errorf("the %s's lanes are %q, want %q", of, got, want)
			}
			return nil
		})
	}

	// Envelopes keep their lanes in a topic with other slots.
	copied := c.createLanesOnOneBroker(1)
	envelopes := c.sluice("", "consume", topic, "--until-end", "-o", "json").expect(t, 0).stdout
	c.sluice(envelopes, "produce", copied, "--format", "json", "--repartition").expect(t, 0)
	c.prints("l1\nl2\n", "consume", copied, "--partition", "2", "--until-end")
	c.prints("h\nn\nl1\nl2\nh\nn\nl1\nl2\n", "consume", copied, topic, "--strict", "--until-end")
}

func TestWeightsHoldForAReaderThatOutrunsItsFetches(t *testing.T) {
	t.Parallel()
	const records, tolerance, lanePatience = 20_000, 100, 250 * time.Millisecond
	c := sharedCluster(t)
	topic, ctx := c.createTopic(1, 1, threeLanes), testContext(t)
	want := map[string]int{"high": 60, "normal": 30, "low": 10}
	// Only the highest lane is waited for when it runs dry. So the others have their whole shares in one batch.
	for lane, batchSize := range map[string]int{"high": 16 << 10, "normal": 800 << 10, "low": 800 << 10} {
		producer := c.producer(client.WithBatchSize(batchSize), client.WithLinger(time.Minute))
		for range records {
			must(t, producer.Post(ctx, client.Record{Topic: topic, Priority: lane, Value: make([]byte, 100)}))
		}
		must(t, producer.Flush(ctx))
	}
	sdk := c.client()
	eventually(t, func() error {
		reader, err := sdk.NewReader(client.WithPrefetchBytes(1 << 20))
		must(t, err)
		defer reader.Close()
		counts, read, last, longestWait := map[string]int{}, 0, time.Now(), time.Duration(0)
		must(t, reader.Assign(ctx, topic, client.Earliest()))
		for m, err := range reader.Messages(ctx) {
			must(t, err)
			now := time.Now()
			last, longestWait = now, max(longestWait, now.Sub(last))
			counts[m.Priority], read = counts[m.Priority]+1, read+1
			if off := 100*counts[m.Priority] - want[m.Priority]*read; max(off, -off) > 100*tolerance {
				err = fmt.Errorf("of %d records, the lanes gave %v, and the longest wait was %s", read, counts, longestWait)
				if longestWait < lanePatience*4/5 { // or else the reader may rightly have gone on without a lane
					t.Fatal(err)
				}
				return err
			}
			if read == records {
				break
			}
		}
		return nil
	})
}

func TestEachLaneIsSpreadOverTheBrokers(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, err := c.client().Topic(testContext(t), c.createTopic(3, 1, threeLanes))
	must(t, err)
	places := map[string]bool{}
	for i, p := range topic.Partitions {
		places[fmt.Sprint(topic.Lanes.Name(i), p.Replicas[0])] = true
	}
	kafkaEqual(t, "pairs of lane and leader", len(places), 9)
}

func TestPublishAndSubscribeByPriority(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, stubs := c.createLanesOnOneBroker(2), c.grpcStubs(1)
	request := func(lane string, values ...string) *sluicev1.PublishRequest {
		r := &sluicev1.PublishRequest{Topic: topic}
		for _, value := range values {
			r.Records = append(r.Records, &sluicev1.Record{
				Priority: lane, KeyForm: &sluicev1.Record_KeyText{KeyText: "k"}, ValueForm: &sluicev1.Record_ValueText{ValueText: value},
			})
		}
		return r
	}
	written := stubs.publish(t, request("low", "l1", "l2", "l3")).GetResults()[0].GetPartition()
	kafkaEqual(t, "the partition", client.Partition(written), 3*client.Murmur2([]byte("k"), 2)+2)
	if _, err := stubs.Publish(testContext(t), request("top", "x")); err == nil || !strings.Contains(err.Error(), "high, normal, low") {
		t.Fatalf("an unknown lane gives %v", err)
	}
	stubs.publish(t, request("high", "h1", "h2"))
	s := c.subscribe(1, &sluicev1.SubscribeStart{Group: topic, Topics: []string{topic}, MaxUnacknowledged: 1, Strict: true})
	for _, value := range []string{"h1", "h2", "l1", "l2", "l3"} {
		s.expect(value)
		s.ack(value)
	}
	s.leave()
}

// awaitShares waits until the members of a group own the given partition numbers, of whichever topics.
func (c *cluster) awaitShares(group string, want ...string) {
	c.t.Helper()
	admin := c.client().Admin()
	eventually(c.t, func() error {
		d, err := admin.DescribeGroup(testContext(c.t), group)
		var shares []string
		for _, m := range d.Members {
			var numbers []int
			for _, tp := range m.Partitions {
				numbers = append(numbers, int(tp.Partition))
			}
			shares = append(shares, fmt.Sprint(slices.Sorted(slices.Values(numbers))))
		}
		if slices.Sort(shares); err == nil && !slices.Equal(shares, want) {
			return fmt.Errorf("the members have %v, want %v", shares, want)
		}
		return err
	})
}

func TestGroupsKeepSlotsTogetherAndBucketsApart(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	join := func(group string, option client.ConsumerOption, topics ...string) *client.Consumer {
		consumer, err := c.client().NewConsumer(client.WithGroup(group), option)
		must(t, err)
		must(t, consumer.Subscribe(testContext(t), topics...))
		return consumer
	}
	high, low := c.createTopic(2, 1), c.createTopic(2, 1)
	for range 2 {
		join(high, client.WithTopicPriorities(priority.Level{Name: high, Weight: 9}, priority.Level{Name: low, Weight: 1}), high, low)
	}
	c.awaitShares(high, "[0 0]", "[1 1]")

	shared, buckets := c.createTopic(4, 1), priority.Levels{{Name: "gold", Weight: 70}, {Name: "silver", Weight: 30}}
	gold := join(shared, client.WithBucket(buckets, "gold"), shared)
	join(shared, client.WithBucket(buckets, "silver"), shared)
	c.awaitShares(shared, "[0 1 2]", "[3]")
	must(t, gold.Close())
	c.awaitShares(shared, "[0 1 2 3]")
}

func TestKafkaClientsGetWholeSlots(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, conn := c.createTopic(1, 1, threeLanes), kafkaDial(t, c, 1)
	eventually(t, func() error {
		if n := len(conn.describe(topic).Partitions); n != 3 {
			return fmt.Errorf("it has %d partitions", n)
		}
		return nil
	})
	for _, step := range []struct {
		total int32
		want  errcode.Code
	}{{4, errcode.InvalidPartitions}, {6, errcode.None}} {
		grow := kmsg.NewPtrCreatePartitionsRequest()
		grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: step.total}}
		kafkaWantCode(t, kafkaCall[*kmsg.CreatePartitionsResponse](conn, grow).Topics[0].ErrorCode, step.want)
	}
	for range 3 {
		kafkaClient(t, c, kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.ServerSideBalancer())
	}
	c.awaitShares(topic, "[0 1 2]", "[3 4 5]", "[]")
}

func TestLanesKeepOrderThroughARebalanceAndALeadersDeath(t *testing.T) {
	t.Parallel()
	const keys, rounds = 8, 60
	c := startCluster(t)
	topic, producer, lanes := c.createTopic(2, 3, threeLanes), c.producer(), []string{"high", "normal", "low"}
	ctx, stop := context.WithCancel(testContext(t))
	var members sync.WaitGroup
	defer members.Wait()
	defer stop()

	var mu sync.Mutex
	next, seen := map[string]int{}, 0
	handle := func(_ context.Context, m client.Message) error {
		time.Sleep(time.Millisecond) // the work, which keeps a backlog
		mu.Lock()
		defer mu.Unlock()
		name := m.Priority + " " + string(m.Key)
		if n, _ := strconv.Atoi(string(m.Value)); n > next[name] {
			t.Errorf("%s has %d before %d", name, n, next[name])
		} else if n == next[name] {
			next[name], seen = n+1, seen+1
		}
		return nil
	}
	join := func() {
		consumer, err := c.client().NewConsumer(client.WithGroup("g"), client.WithOffsetReset(client.Earliest()))
		must(t, err)
		must(t, consumer.Subscribe(ctx, topic))
		members.Go(func() { _ = consumer.Run(ctx, handle) })
	}
	join()
	for round := range rounds {
		for i := range keys * len(lanes) {
			must(t, producer.Post(ctx, client.Record{Topic: topic, Key: fmt.Append(nil, i/3), Priority: lanes[i%3], Value: fmt.Append(nil, round)}))
		}
		switch round {
		case rounds / 3:
			must(t, producer.Flush(ctx))
			join()
		case 2 * rounds / 3:
			leader, _ := c.roles(topic)
			must(t, producer.Flush(ctx))
			c.kill(leader)
		}
	}
	must(t, producer.Flush(ctx))
	eventually(t, func() error {
		mu.Lock()
		defer mu.Unlock()
		if want := keys * rounds * len(lanes); seen != want && !t.Failed() {
			return fmt.Errorf("%d of %d records have come", seen, want)
		}
		return nil
	})
	c.awaitShares("g", "[0 1 2]", "[3 4 5]")
}

func TestResequencerIsStableAndOutlivesACrash(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	in, out, producer := c.createTopic(1, 3), c.createTopic(1, 3), c.producer()
	for value := range strings.FieldsSeq("1a 9b 1c 9d 5e 10f 5g") {
		header := client.Header{Key: "p", Value: []byte(value[:len(value)-1])}
		must(t, producer.Post(testContext(t), client.Record{Topic: in, Value: []byte(value), Headers: []client.Header{header}}))
	}
	must(t, producer.Flush(testContext(t)))

	args := []string{"resequence", in, out, "--header", "p", "--descending", "--capacity", "4", "--wait", "5m"}
	first := newProgram(t, args...)
	first.Env = append(first.Env, "SLUICE_BROKERS="+strings.Join(c.GRPCAddresses(), ","))
	first.start()
	c.prints("9b\n9d\n1a\n1c\n", "consume", out, "--count", "4")
	must(t, first.Process.Kill()) // the other three have got no further than its buffer
	first.wait()
	c.sluice("", append(args, "--until-end")...).expect(t, 0)
	c.prints("9b\n9d\n1a\n1c\n10f\n5e\n5g\n", "consume", out, "--count", "7")
	c.expectValues(out, strings.Fields("9b 9d 1a 1c 10f 5e 5g")...)
}

func TestResequencerOutlivesACrashInTheMiddleOfWriting(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	in, out := c.createTopic(1, 3), c.createTopic(1, 3)
	c.send(c.producer(), in, strings.Fields("d c b a h g f e")...)
	stage := client.Resequencer{
		From: in, To: out, Group: in, TransactionalID: in, Capacity: 4, Timeout: 5 * time.Minute,
		Compare:         func(a, b client.Message) int { return slices.Compare(a.Value, b.Value) },
		ProducerOptions: []client.ProducerOption{client.WithTransactionTimeout(10 * time.Minute)},
	}

	// The first run stands still halfway through its second buffer, and then loses its connections for good. That is
	// all that a cluster sees of a crash.
	alive, crash := context.WithCancel(t.Context())
	doomed := c.client(client.WithDialer(func(_ context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(alive, "tcp", address)
		if err == nil {
			context.AfterFunc(alive, func() { _ = conn.Close() })
		}
		return conn, err
	}))
	first, ctx := stage, testContext(t)
	first.ProducerOptions = append(slices.Clone(stage.ProducerOptions), client.WithInterceptors(client.Interceptor{
		BeforeSend: func(_ context.Context, r client.Record) (client.Record, error) {
			if string(r.Value) == "g" {
				<-t.Context().Done()
			}
			return r, nil
		},
	}))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = doomed.Resequence(alive, first) })
	eventually(t, func() error {
		reader, err := c.client().NewReader(client.WithIsolation(client.ReadUncommitted), client.UntilEnd())
		must(t, err)
		defer reader.Close()
		must(t, reader.Assign(ctx, out, client.Earliest()))
		var values []byte
		for m, err := range reader.Messages(ctx) {
			must(t, err)
			values = append(values, m.Value...)
		}
		if !strings.HasSuffix(string(values), "ef") {
			return fmt.Errorf("the log has %q", values)
		}
		return nil
	})
	crash()

	stage.ConsumerOptions = []client.ConsumerOption{client.UntilEnd()}
	must(t, c.client().Resequence(ctx, stage))
	c.prints("a\nb\nc\nd\ne\nf\ng\nh\n", "consume", out, "--count", "8")
	c.expectValues(out, strings.Fields("a b c d e f g h")...)
}
