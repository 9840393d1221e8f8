package integration

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// kafkaPipeline copies a topic to another exactly once, with franz-go's GroupTransactSession.
type kafkaPipeline struct {
	c                   *cluster
	name, input, output string
	versions            *kversion.Versions
	copied              atomic.Int64
}

// run starts a new session whenever one ends with an error, as an application would.
func (p *kafkaPipeline) run(ctx context.Context) {
	for ctx.Err() == nil {
		session, err := kgo.NewGroupTransactSession(
			kgo.SeedBrokers(p.c.KafkaAddresses()...), kgo.MaxVersions(p.versions), kgo.MetadataMinAge(10*time.Millisecond),
			kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.FetchMaxWait(200*time.Millisecond),
			kgo.TransactionalID(p.name), kgo.ConsumerGroup(p.name), kgo.ConsumeTopics(p.input), kgo.DefaultProduceTopic(p.output),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0),
		)
		if err != nil {
			p.c.t.Error(err)
			return
		}
		for n := 1; err == nil && ctx.Err() == nil; n++ {
			err = p.transact(ctx, session, n%4 != 0)
		}
		p.c.t.Logf("a session of %s ends: %v", p.name, err)
		session.Close()
	}
}

func (p *kafkaPipeline) transact(ctx context.Context, session *kgo.GroupTransactSession, commit bool) error {
	records := session.PollRecords(ctx, 5).Records()
	if err := session.Begin(); err != nil {
		return err
	}
	var copies []*kgo.Record
	for _, r := range records {
		copies = append(copies, &kgo.Record{Value: r.Value})
	}
	commit = session.ProduceSync(ctx, copies...).FirstErr() == nil && commit
	committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
	if committed {
		p.copied.Add(int64(len(records)))
	}
	return err
}

func TestTransactionsOfFranzGoSurviveBrokerDeaths(t *testing.T) {
	t.Parallel()
	const perRound = 40
	c := startCluster(t, withControllers(1), withSetting("transaction.state.log.num.partitions", "3"), withSetting("offsets.topic.num.partitions", "3"))
	input := c.createTopic(3, 3)
	pipelines := []*kafkaPipeline{{name: "classic", versions: kversion.V3_6_0()}, {name: "bumping", versions: kversion.V4_0_0()}}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for _, p := range pipelines {
		p.c, p.input, p.output = c, input, c.createTopic(3, 3)
		running.Go(func() { p.run(ctx) })
	}

	var want []string
	producer := c.producer()
	for _, victim := range c.ids(id.RoleBroker) {
		before := []int64{pipelines[0].copied.Load(), pipelines[1].copied.Load()}
		for range perRound {
			want = append(want, fmt.Sprintf("%04d", len(want)))
		}
		c.send(producer, input, want[len(want)-perRound:]...)
		eventually(t, func() error {
			if pipelines[0].copied.Load() == before[0] || pipelines[1].copied.Load() == before[1] {
				return fmt.Errorf("nothing is copied before broker %d dies", victim)
			}
			return nil
		})
		c.kill(victim)
		c.start(victim)
		for _, topic := range []string{input, pipelines[0].output, pipelines[1].output, "__consumer_offsets", "__transaction_state"} {
			c.awaitISR(topic, 3)
		}
	}
	for _, p := range pipelines {
		eventually(t, func() error {
			var got []string
			for _, m := range c.readAll(p.output) {
				got = append(got, string(m.Value))
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				return fmt.Errorf("the output of %s is %v", p.name, got)
			}
			return nil
		})
		info, err := c.client().Admin().DescribeTransaction(testContext(t), p.name) // it follows a coordinator that is moving back
		must(t, err)
		epoch := info.ProducerEpoch
		kafkaEqual(t, fmt.Sprintf("%s has epoch %d, and bumps it", p.name, epoch), int(epoch) >= len(want)/5, p.name == "bumping")
	}
}

func TestTransactionsOfKcat(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := newKafkaTopic(t, c)
	open := newKafkaTxn(t, c, topicName(t))
	open.add(3, topic.name, 0)
	kafkaWantCode(t, open.write(topic, 9, 0, "aborted"), errcode.None)

	kcat(t, c, "one\ntwo\n", "-P", "-t", topic.name, "-X", "transactional.id="+open.name)
	c.awaitStable(topic, 5)
	read := func(isolation string) string {
		return kcat(t, c, "", "-C", "-e", "-t", topic.name, "-X", "isolation.level="+isolation, "-X", "fetch.wait.max.ms=10")
	}
	kafkaEqual(t, "committed", read("read_committed"), "one\ntwo\n")
	kafkaEqual(t, "uncommitted", read("read_uncommitted"), "aborted\none\ntwo\n")
}

func (c *cluster) awaitStable(topic kafkaTopic, offset int64) {
	c.t.Helper()
	req := topic.listRequest(10, -1)
	req.IsolationLevel = 1
	eventually(c.t, func() error {
		if got := kafkaCall[*kmsg.ListOffsetsResponse](topic.kafkaConn, req).Topics[0].Partitions[0].Offset; got != offset {
			return fmt.Errorf("the last stable offset is %d, not %d", got, offset)
		}
		return nil
	})
}

// kafkaTxn is a transactional producer and a connection to its coordinator.
type kafkaTxn struct {
	*kafkaConn
	name     string
	producer int64
	epoch    int16
}

func newKafkaTxn(t *testing.T, c *cluster, name string) *kafkaTxn {
	t.Helper()
	x := c.grpcTxn(name)
	return &kafkaTxn{kafkaDial(t, c, x.coordinator), name, x.producer.GetId(), int16(x.producer.GetEpoch())}
}

func (x *kafkaTxn) add(version int16, topic string, partitions ...int32) (codes []errcode.Code) {
	for _, p := range kafkaCall[*kmsg.AddPartitionsToTxnResponse](x.kafkaConn, &kmsg.AddPartitionsToTxnRequest{
		Version: version, TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}},
	}).Topics[0].Partitions {
		codes = append(codes, errcode.Code(p.ErrorCode))
	}
	return codes
}

func (x *kafkaTxn) write(topic kafkaTopic, version int16, sequence int32, value string) int16 {
	req := topic.produceRequest(version, -1, transactionalBatch(x.producer, int32(x.epoch), sequence, value))
	req.TransactionID = &x.name
	return kafkaCall[*kmsg.ProduceResponse](topic.kafkaConn, req).Topics[0].Partitions[0].ErrorCode
}

func (x *kafkaTxn) end(version int16, commit bool) int16 {
	return kafkaCall[*kmsg.EndTxnResponse](x.kafkaConn,
		&kmsg.EndTxnRequest{Version: version, TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch, Commit: commit}).ErrorCode
}

func TestTransactionsOfTheClassicProtocolAreHeldNotBounced(t *testing.T) {
	t.Parallel()
	const transactions = 20
	c := sharedCluster(t)
	topic, x := newKafkaTopic(t, c), newKafkaTxn(t, c, topicName(t))
	var want []string
	for n := range int32(transactions) {
		kafkaEqual(t, "add", x.add(3, topic.name, 0), []errcode.Code{errcode.None})
		kafkaWantCode(t, x.write(topic, 11, n, strconv.Itoa(int(n))), errcode.None)
		kafkaWantCode(t, x.end(4, n%2 == 0), errcode.None)
		if n%2 == 0 {
			want = append(want, strconv.Itoa(int(n)))
		}
	}
	c.awaitStable(topic, 2*transactions)
	kafkaWantCode(t, x.write(topic, 11, transactions, "late"), errcode.InvalidTxnState)
	c.expectValues(topic.name, want...)
}

func TestTransactionsGiveKafkasErrorsByVersion(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, zombie := newKafkaTopic(t, c), newKafkaTxn(t, c, topicName(t))
	x := newKafkaTxn(t, c, zombie.name)
	for version, want := range map[int16]errcode.Code{1: errcode.InvalidProducerEpoch, 2: errcode.ProducerFenced} {
		kafkaEqual(t, "add", zombie.add(version, topic.name, 0), []errcode.Code{want})
		kafkaWantCode(t, zombie.end(version, true), want)
		kafkaWantCode(t, kafkaCall[*kmsg.InitProducerIDResponse](x.kafkaConn, &kmsg.InitProducerIDRequest{
			Version: version + 2, TransactionalID: &x.name, TransactionTimeoutMillis: 1000, ProducerID: zombie.producer, ProducerEpoch: zombie.epoch,
		}).ErrorCode, want)
	}
	kafkaWantCode(t, zombie.write(topic, 12, 0, "fenced"), errcode.InvalidProducerEpoch)
	kafkaEqual(t, "all or none", x.add(3, topic.name, 0, 1), []errcode.Code{errcode.OperationNotAttempted, errcode.UnknownTopicOrPartition})
	kafkaEqual(t, "an internal topic", x.add(3, "__transaction_state", 0), []errcode.Code{errcode.InvalidTopic})
	kafkaWantCode(t, x.write(topic, 11, 0, "not added"), errcode.InvalidTxnState)

	weak := topic.produceRequest(12, 1, transactionalBatch(x.producer, int32(x.epoch), 0, "acks=1"))
	weak.TransactionID = &x.name
	kafkaWantCode(t, kafkaCall[*kmsg.ProduceResponse](topic.kafkaConn, weak).Topics[0].Partitions[0].ErrorCode, errcode.InvalidRequiredAcks)
}

func TestTransactionsAreListedAndDescribedToKafkaClients(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, x := newKafkaTopic(t, c), newKafkaTxn(t, c, topicName(t))
	topic.write("plain")
	kafkaWantCode(t, x.write(topic, 12, 0, "open"), errcode.None)

	states := kafkaCall[*kmsg.DescribeTransactionsResponse](x.kafkaConn, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}}).TransactionStates
	kafkaEqual(t, "described", states, []kmsg.DescribeTransactionsResponseTransactionState{{
		TransactionalID: x.name, State: "Ongoing", TimeoutMillis: 60_000, StartTimestamp: max(states[0].StartTimestamp, 1),
		ProducerID: x.producer, ProducerEpoch: x.epoch,
		Topics: []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: topic.name, Partitions: []int32{0}}},
	}})
	list := func(state string, millis int64) *kmsg.ListTransactionsResponse {
		return kafkaCall[*kmsg.ListTransactionsResponse](x.kafkaConn,
			&kmsg.ListTransactionsRequest{Version: 1, StateFilters: []string{state}, ProducerIDFilters: []int64{x.producer}, DurationFilterMillis: millis})
	}
	kafkaEqual(t, "listed", list("Ongoing", -1).TransactionStates,
		[]kmsg.ListTransactionsResponseTransactionState{{TransactionalID: x.name, ProducerID: x.producer, TransactionState: "Ongoing"}})
	kafkaEqual(t, "filtered out", len(list("Empty", -1).TransactionStates)+len(list("Ongoing", 600_000).TransactionStates), 0)
	kafkaEqual(t, "unknown states", list("Odd", -1).UnknownStateFilters, []string{"Odd"})

	producers := kafkaCall[*kmsg.DescribeProducersResponse](topic.kafkaConn,
		&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic.name, Partitions: []int32{0}}}})
	kafkaEqual(t, "first offset", producers.Topics[0].Partitions[0].ActiveProducers[0].CurrentTxnStartOffset, 1)
}
