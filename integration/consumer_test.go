package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// consumer returns a consumer on a client of its own, which begins at the earliest record.
func (c *cluster) consumer(group string, options ...client.ConsumerOption) *client.Consumer {
	c.t.Helper()
	consumer, err := c.client().NewConsumer(append([]client.ConsumerOption{
		client.WithGroup(group), client.WithOffsetReset(client.Earliest()), client.WithSessionTimeout(patience),
	}, options...)...)
	must(c.t, err)
	return consumer
}

// consumerOf returns a member of the group that has the topic's name.
func (c *cluster) consumerOf(topic string, options ...client.ConsumerOption) *client.Consumer {
	c.t.Helper()
	consumer := c.consumer(topic, options...)
	must(c.t, consumer.Subscribe(testContext(c.t), topic))
	return consumer
}

// consumerStock writes n records to each of the topic's first partitions.
func (c *cluster) consumerStock(topic string, partitions, n int) {
	c.t.Helper()
	p, ctx := c.producer(), testContext(c.t)
	for i := range partitions * n {
		must(c.t, p.Post(ctx, client.Record{Topic: topic, Partition: client.InPartition(client.Partition(i % partitions)), Value: strconv.AppendInt(nil, int64(i/partitions), 10)}))
	}
	must(c.t, p.Close(ctx))
}

func consumerOwns(t testing.TB, consumer *client.Consumer, n int) {
	t.Helper()
	eventually(t, func() error {
		if owned := consumer.Partitions(); len(owned) != n {
			return fmt.Errorf("the consumer owns %v, want %d partitions", owned, n)
		}
		return nil
	})
}

// consumerGets finishes as many messages as are wanted, and checks their values.
func consumerGets(t testing.TB, consumer *client.Consumer, want ...string) {
	t.Helper()
	var got []string
	for m, err := range consumer.Messages(testContext(t)) {
		must(t, err)
		if got = append(got, string(m.Value)); len(got) == len(want) {
			consumer.Done(m)
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func consumerFails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// consumerAudit checks that handlers, over all members, get each partition's records once and in order.
type consumerAudit struct {
	t    testing.TB
	mu   sync.Mutex
	next map[client.Partition]client.Offset
}

func (a *consumerAudit) run(consumer *client.Consumer) {
	ended := make(chan struct{})
	a.t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		err := consumer.Run(a.t.Context(), func(_ context.Context, m client.Message) error {
			a.mu.Lock()
			defer a.mu.Unlock()
			if m.Offset != a.next[m.Partition] {
				a.t.Errorf("partition %d gave offset %d, want %d", m.Partition, m.Offset, a.next[m.Partition])
			}
			a.next[m.Partition] = m.Offset + 1
			return nil
		})
		if !errors.Is(err, context.Canceled) && !errors.Is(err, client.ErrClosed) {
			a.t.Error(err)
		}
	}()
}

func (a *consumerAudit) await(records int) {
	a.t.Helper()
	eventually(a.t, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		total := 0
		for _, next := range a.next {
			total += int(next)
		}
		if total < records {
			return fmt.Errorf("the handlers are at %v, want %d records", a.next, records)
		}
		return nil
	})
}

func TestConsumersComeAndGoAndTheCoordinatorDiesWithoutARepeat(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	topic, audit := c.createTopic(6, 3), &consumerAudit{t: t, next: map[client.Partition]client.Offset{}}
	load := c.startLoad(topic, 6)
	flows := func() { audit.await(load.acknowledged() + 300) }
	var members []*client.Consumer
	for range 3 {
		members = append(members, c.consumerOf(topic))
		audit.run(members[len(members)-1])
		consumerOwns(t, members[len(members)-1], 6/len(members))
		flows()
	}
	must(t, members[1].Close())
	members = slices.Delete(members, 1, 2)
	for _, m := range members {
		consumerOwns(t, m, 3)
	}

	before := []client.ConsumerStats{members[0].Stats(), members[1].Stats()}
	c.kill(c.groupDoor(1, topic).broker)
	flows()
	for i, m := range members {
		must(t, m.Commit(testContext(t)))
		if now := m.Stats(); now.Lost != 0 || now.Revoked != before[i].Revoked {
			t.Errorf("through the failover a member went from %+v to %+v", before[i], now)
		}
	}
	must(t, members[0].Close())
	consumerOwns(t, members[1], 6)
	flows()
	load.halt()
	must(t, load.producer.Flush(testContext(t)))
	audit.await(load.acknowledged())
}

func TestConsumerKeepsReadingWhileAnotherPartitionWaitsToMove(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, revoked, release := c.createTopic(2, 3), make(chan client.Partition, 2), make(chan struct{})
	first := c.consumerOf(topic, client.OnRevoked(func(_ context.Context, partitions []client.TopicPartition) {
		revoked <- partitions[0].Partition
		<-release
	}))
	defer close(release)
	consumerOwns(t, first, 2) // its coordinator may hear of the topic only after it has joined
	second := c.consumerOf(topic)
	moving := <-revoked
	c.consumerStock(topic, 2, 3)
	consumerGets(t, first, "0", "1", "2")
	if at, _ := first.Position(client.TopicPartition{Topic: topic, Partition: moving}); at > 0 || len(second.Partitions()) > 0 {
		t.Fatalf("the partition that is to move is at %d, and the second member has %v", at, second.Partitions())
	}
	release <- struct{}{}
	consumerGets(t, second, "0", "1", "2")
}

func TestConsumerThatIsStuckIsReplaced(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, lost := c.createTopic(1, 3), make(chan struct{})
	noteLoss := sync.OnceFunc(func() { close(lost) }) // a stall before its Poll loses it the partition once more
	c.consumerStock(topic, 1, 1)
	stuck := c.consumerOf(topic, client.WithSessionTimeout(3*time.Second), client.WithMaxPollInterval(time.Second),
		client.OnLost(func(context.Context, []client.TopicPartition) { noteLoss() }))
	batch, err := stuck.Poll(testContext(t))
	must(t, err)
	consumerGets(t, c.consumerOf(topic), "0")
	<-lost
	consumerOwns(t, stuck, 0)
	consumerFails(t, stuck.Commit(testContext(t), batch.Messages()...), client.ErrNotAssigned)
}

func TestConsumerThatIsStaticRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, static := c.createTopic(2, 3), client.WithInstanceID("till-1")
	other := c.consumerOf(topic)
	consumerOwns(t, other, 2) // its coordinator may hear of the topic only after it has joined
	first := c.consumerOf(topic, static)
	consumerOwns(t, first, 1)
	owned := first.Partitions()
	must(t, first.Close())
	second := c.consumerOf(topic, static)
	if !slices.Equal(second.Partitions(), owned) || other.Stats().Assigned != 2 {
		t.Fatalf("it had %v and has %v, and the other member counts %+v", owned, second.Partitions(), other.Stats())
	}
	third := c.consumerOf(topic, static)
	_, err := second.Poll(testContext(t))
	consumerFails(t, err, errcode.FencedInstanceID)
	must(t, third.Unsubscribe())
	consumerOwns(t, other, 2)
}

func TestConsumerOfAPatternNoticesTopicsAndPartitions(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	consumer, admin := c.consumer(topicName(t), client.WithAssignor(client.AssignRange)), c.client().Admin()
	consumerFails(t, consumer.SubscribePattern(ctx, "("), errcode.InvalidRegularExpression)
	must(t, consumer.SubscribePattern(ctx, t.Name()+`-\d+`))
	topic := c.createTopic(1, 3)
	c.send(c.producer(), topic, "old")
	consumerGets(t, consumer, "old")
	must(t, admin.AddPartitions(ctx, topic, 2))
	consumerOwns(t, consumer, 2)

	must(t, admin.DeleteTopic(ctx, topic))
	_, err := admin.CreateTopic(ctx, client.NewTopic{Name: topic, Partitions: 1})
	must(t, err)
	c.awaitBrokersAgree()
	c.send(c.producer(), topic, "new")
	consumerGets(t, consumer, "new")
	must(t, admin.DeleteTopic(ctx, topic))
	consumerOwns(t, consumer, 0)
}

func TestConsumerGroupGoesOnThroughTheOtherDoor(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.createTopic(1, 3)
	c.consumerStock(topic, 1, 5)
	consumer := c.consumerOf(topic)
	consumerGets(t, consumer, "0", "1")
	must(t, consumer.Close())

	kafka := kafkaClient(t, c, kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
	records := kafka.PollRecords(ctx, 1).Records()
	if len(records) != 1 || string(records[0].Value) != "2" {
		t.Fatalf("the Kafka client got %v", records)
	}
	must(t, kafka.CommitRecords(ctx, records...))
	kafka.Close()
	consumerGets(t, c.consumerOf(topic, client.WithContinuityCheck()), "3", "4")
}

func TestConsumerContinuityHoldsOverCompactedEpochs(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("log.retention.check.interval.ms", "50"))
	topic := c.createTopic(1, 1, "cleanup.policy=compact", "segment.ms=50", "min.cleanable.dirty.ratio=0")
	p := c.producer()
	write := func(values ...string) {
		for _, value := range values {
			_, err := p.Send(testContext(t), client.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)})
			must(t, err)
		}
	}
	write("a")
	first := c.consumerOf(topic)
	consumerGets(t, first, "a")
	must(t, first.Close())
	write("b")
	c.stop(1)
	c.start(1)
	write("c", "d")
	c.awaitCleaned(topic, "3:k=d", id.Node(1))
	consumerGets(t, c.consumerOf(topic, client.WithContinuityCheck()), "d")
}

func TestConsumerGroupsAreListedDescribedResetAndDeleted(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic, admin, p := c.createTopic(2, 3), c.client().Admin(), c.producer()
	start := time.Now().Add(-10 * time.Hour)
	for i := range 5 {
		_, err := p.Send(ctx, client.Record{Topic: topic, Partition: client.InPartition(0), Time: start.Add(time.Duration(i) * time.Hour), Value: fmt.Append(nil, i)})
		must(t, err)
	}
	consumer := c.consumerOf(topic)
	consumerGets(t, consumer, "0", "1")
	must(t, consumer.Commit(ctx))

	groups, err := admin.ListGroups(ctx)
	if err != nil || !slices.ContainsFunc(groups, func(g client.GroupSummary) bool { return g.Name == topic && g.Members == 1 }) {
		t.Fatalf("got %v and %v", groups, err)
	}
	lag := func() string {
		d, err := admin.DescribeGroup(ctx, topic)
		must(t, err)
		var parts []string
		for _, p := range d.Partitions {
			must(t, p.Err)
			parts = append(parts, fmt.Sprintf("%d of %d, lag %d and %.0fh, owned %t", p.Committed, p.EndOffset, p.Lag, p.LagTime.Hours(), p.Member != ""))
		}
		return strings.Join(parts, "; ")
	}
	kafkaEqual(t, "lag", lag(), "2 of 5, lag 3 and 8h, owned true; 0 of 0, lag 0 and 0h, owned true")
	_, err = admin.ResetGroup(ctx, topic, client.GroupReset{})
	consumerFails(t, err, errcode.NonEmptyGroup)
	consumerFails(t, admin.DeleteGroup(ctx, topic), errcode.NonEmptyGroup)
	must(t, consumer.Close())

	for _, step := range []struct {
		reset client.GroupReset
		want  string
	}{
		{client.GroupReset{To: client.Latest(), ValidateOnly: true}, "2>5 0>0 "},
		{client.GroupReset{To: client.Earliest()}, "2>0 0>0 "},
		{client.GroupReset{Topic: topic, Partitions: []client.Partition{0}, To: client.AtOffset(99)}, "0>5 "},
		{client.GroupReset{Topic: topic, To: client.AtTime(start.Add(150 * time.Minute))}, "5>3 0>0 "},
	} {
		changes, err := admin.ResetGroup(ctx, topic, step.reset)
		must(t, err)
		var got strings.Builder
		for _, change := range changes {
			fmt.Fprintf(&got, "%d>%d ", change.From, change.To)
		}
		kafkaEqual(t, "changes", got.String(), step.want)
	}
	kafkaEqual(t, "lag", lag(), "3 of 5, lag 2 and 7h, owned false; 0 of 0, lag 0 and 0h, owned false")
	must(t, admin.DeleteGroup(ctx, topic))
	_, err = admin.DescribeGroup(ctx, topic)
	consumerFails(t, err, errcode.GroupIDNotFound)
}
