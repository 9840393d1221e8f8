package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/serde"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// transactor returns a transactional producer, which stops waiting for the cluster when the test ends.
func (c *cluster) transactor(id string, options ...client.ProducerOption) *client.TransactionalProducer {
	c.t.Helper()
	p, err := c.client().NewTransactionalProducer(testContext(c.t), id, options...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = p.Close(c.t.Context()) })
	return p
}

// begin returns an open transaction that has written values to the topic's first partition.
func (c *cluster) begin(p *client.TransactionalProducer, topic string, values ...string) *client.Transaction {
	c.t.Helper()
	tx, err := p.Begin(testContext(c.t))
	must(c.t, err)
	must(c.t, postValues(c.t.Context(), tx, topic, values...))
	must(c.t, tx.Flush(testContext(c.t)))
	return tx
}

func postValues(ctx context.Context, tx *client.Transaction, topic string, values ...string) error {
	for _, value := range values {
		if err := tx.Post(ctx, client.Record{Topic: topic, Partition: client.InPartition(0), Value: []byte(value)}); err != nil {
			return err
		}
	}
	return nil
}

// valuesSeen returns what a reader with the options finds up to the topic's end.
func (c *cluster) valuesSeen(topic string, from client.Position, options ...client.ReaderOption) (values []string) {
	c.t.Helper()
	reader, err := c.client().NewReader(append(options, client.UntilEnd())...)
	must(c.t, err)
	defer reader.Close()
	must(c.t, reader.Assign(testContext(c.t), topic, from))
	for m, err := range reader.Messages(testContext(c.t)) {
		must(c.t, err)
		values = append(values, string(m.Value))
	}
	return values
}

func expectSeen(t *testing.T, got []string, want string) {
	t.Helper()
	if strings.Join(got, " ") != want {
		t.Fatalf("read %q, want %q", got, want)
	}
}

func expectRemedy(t *testing.T, err error, remedy client.Remedy, maybeCommitted bool, cause error) {
	t.Helper()
	failure, ok := errors.AsType[*client.TransactionError](err)
	if !ok || failure.Remedy != remedy || failure.MaybeCommitted != maybeCommitted || cause != nil && !errors.Is(err, cause) {
		t.Fatalf("got %v, want the remedy %v, MaybeCommitted %v and the cause %v", err, remedy, maybeCommitted, cause)
	}
}

func TestTxnSDKIsolation(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.createTopic(1, 3)
	a, b, plain := c.transactor(topic+"-a"), c.transactor(topic+"-b"), c.producer()
	uncommitted := client.WithIsolation(client.ReadUncommitted)

	c.send(plain, topic, "plain0")
	aborted, kept := c.begin(a, topic, "aborted1"), c.begin(b, topic, "kept2")
	must(t, postValues(ctx, aborted, topic, "aborted3"))
	must(t, aborted.Flush(ctx))
	c.send(plain, topic, "plain4")
	expectSeen(t, c.valuesSeen(topic, client.Earliest()), "plain0")
	for isolation, want := range map[client.Isolation]client.Offset{client.ReadCommitted: 1, client.ReadUncommitted: 5} {
		if ends, err := c.client().Admin().WithIsolation(isolation).Offsets(ctx, topic, client.Latest()); err != nil || ends[0].Offset != want {
			t.Fatalf("%v ends at %+v, %v; want %d", isolation, ends, err, want)
		}
	}

	must(t, aborted.Abort(ctx))
	must(t, kept.Commit(ctx))
	must(t, c.begin(a, topic, "kept7").Commit(ctx))
	must(t, c.begin(a, topic, "aborted9").Abort(ctx))
	c.begin(b, topic, "open11")
	const committed, all = "plain0 kept2 plain4 kept7", "plain0 aborted1 kept2 aborted3 plain4 kept7 aborted9 open11"
	expectSeen(t, c.valuesSeen(topic, client.Earliest()), committed)
	expectSeen(t, c.valuesSeen(topic, client.Earliest(), client.WithPrefetchBytes(1)), committed) // a batch in each result
	expectSeen(t, c.valuesSeen(topic, client.AtOffset(3)), "plain4 kept7")
	expectSeen(t, c.valuesSeen(topic, client.Earliest(), uncommitted), all)

	expectSeen(t, strings.Fields(c.sluice("", "consume", topic, "--until-end").expect(t, 0).stdout), committed)
	expectSeen(t, strings.Fields(c.sluice("", "consume", topic, "--until-end", "--isolation", "read_uncommitted").expect(t, 0).stdout), all)
	expectSeen(t, c.grpcStubs(1).readValues(t, &sluicev1.ReadRequest{Topic: topic, UntilEnd: true}), committed)
	expectSeen(t, c.grpcStubs(1).readValues(t, &sluicev1.ReadRequest{Topic: topic, UntilEnd: true, ReadUncommitted: true}), all)

	for want, options := range map[string][]client.ConsumerOption{committed: nil, all: {client.Settings{"isolation.level": "read_uncommitted"}}} {
		consumer, err := c.client().NewConsumer(append(options, client.UntilEnd(), client.WithOffsetReset(client.Earliest()))...)
		must(t, err)
		must(t, consumer.Assign(ctx, topic))
		var got []string
		for m, err := range consumer.Messages(ctx) {
			must(t, err)
			got = append(got, string(m.Value))
		}
		expectSeen(t, got, want)
	}
}

func TestTxnSDKTransactCommitsOrAborts(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic, other := c.createTopic(1, 3), c.createTopic(1, 3)
	p := c.transactor(topic)
	before, err := c.client().Admin().DescribeTransaction(ctx, topic) // its epoch is above 0 if the claim was repeated
	must(t, err)
	var last *client.Transaction
	transact := func(value string, then func() error) error {
		return p.Transact(ctx, func(ctx context.Context, tx *client.Transaction) error {
			last = tx
			typed := client.NewTypedProducerIn(tx, serde.String(), serde.String())
			must(t, typed.Post(ctx, client.TypedRecord[string, string]{Topic: other, Value: value}))
			must(t, postValues(ctx, tx, topic, value))
			must(t, tx.Flush(ctx))
			return then()
		})
	}
	must(t, transact("first", func() error { return nil }))
	if err := errors.Join(postValues(ctx, last, topic, "late"), last.Abort(ctx)); !errors.Is(err, client.ErrTransactionEnded) || last.Commit(ctx) != nil {
		t.Fatalf("a committed transaction was used again, and gave %v", err)
	}
	if err := transact("refused", func() error { return errors.ErrUnsupported }); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatalf("got %v, want the work's own error", err)
	}
	func() {
		defer func() {
			if cause := recover(); cause != "boom" {
				t.Errorf("recovered %v", cause)
			}
		}()
		_ = transact("panicked", func() error { panic("boom") })
	}()
	must(t, transact("second", func() error { return nil }))
	c.expectValues(topic, "first", "second")
	c.expectValues(other, "first", "second")
	if info, err := c.client().Admin().DescribeTransaction(ctx, topic); err != nil || info.ProducerEpoch != before.ProducerEpoch+4 || info.State != "CompleteCommit" {
		t.Fatalf("after four transactions: %+v, %v", info, err)
	}
}

func TestTxnSDKAFailedRecordFailsTheCommit(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic, strict := c.createTopic(1, 3), c.createTopic(1, 3, "cleanup.policy=compact", "max.message.bytes=1000")
	p := c.transactor(topic)
	for cause, r := range map[errcode.Code]client.Record{
		errcode.InvalidRecord:   {Topic: strict},                                              // the broker wants a key
		errcode.MessageTooLarge: {Topic: strict, Key: []byte("k"), Value: make([]byte, 2000)}, // the SDK refuses it
	} {
		tx := c.begin(p, topic, "lost")
		_ = tx.Post(ctx, r) // the commit must notice, even if the application does not
		expectRemedy(t, tx.Commit(ctx), client.RemedyRetry, false, cause)

		tx = c.begin(p, topic, "lost")
		_, _ = tx.Send(ctx, r)
		expectRemedy(t, postValues(ctx, tx, topic, "lost"), client.RemedyAbort, false, cause)
		must(t, tx.Abort(ctx))
	}
	must(t, c.begin(p, topic, "kept").Commit(ctx))
	c.expectValues(topic, "kept")
}

func TestTxnSDKSplitsABatchWithinItsEpoch(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.createTopic(1, 3)
	tx := c.begin(c.transactor(topic, client.WithLinger(time.Minute), client.WithCompression(record.LZ4)), topic)
	var want []string
	for i := range 400 {
		want = append(want, fmt.Sprint(i*7919*7919))
	}
	must(t, postValues(ctx, tx, topic, want...))
	must(t, c.client().Admin().AlterTopic(ctx, topic, client.TopicChange{Set: map[string]string{"max.message.bytes": "1000"}}))
	c.awaitBrokersAgree()
	must(t, tx.Commit(ctx))
	c.expectValues(topic, want...)
}

func TestTxnSDKFencing(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.createTopic(1, 3)
	old := c.transactor(topic)
	zombie := c.begin(old, topic, "zombie")
	successor := c.transactor("", client.Settings{"transactional.id": topic})
	must(t, c.begin(successor, topic, "successor").Commit(ctx))

	must(t, postValues(ctx, zombie, topic, "late"))
	expectRemedy(t, zombie.Commit(ctx), client.RemedyClose, false, errcode.ProducerFenced)
	_, err := old.Begin(ctx)
	expectRemedy(t, err, client.RemedyClose, false, errcode.ProducerFenced)
	must(t, old.Close(ctx))

	c.begin(successor, topic, "left open")
	must(t, successor.Close(ctx))
	c.send(c.producer(), topic, "plain")
	c.expectValues(topic, "successor", "plain")
}

func TestTxnSDKTimeoutAbortsAndTheProducerGoesOn(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.createTopic(1, 3)
	p := c.transactor(topic, client.WithTransactionTimeout(5*time.Second))
	slow := c.begin(p, topic, "slow")
	c.awaitNothingOpen(topic)
	expectRemedy(t, slow.Commit(ctx), client.RemedyRetry, false, nil)
	must(t, c.begin(p, topic, "quick").Commit(ctx))
	c.expectValues(topic, "quick")
}

func (c *cluster) awaitNothingOpen(topic string) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		open, err := admin.OpenTransactions(ctx)
		if slices.ContainsFunc(open, func(o client.OpenTransaction) bool { return o.Topic == topic }) {
			return fmt.Errorf("still open: %+v", open)
		}
		return err
	})
}

// An hour of back-off would outlast the test, so none of these transactions waits one out.
func TestTxnSDKBackToBack(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic, strict := c.createTopic(1, 3), c.createTopic(1, 3, "cleanup.policy=compact")
	p := c.transactor(topic, client.WithRetryBackoff(time.Hour, time.Hour), client.WithBatchSize(0))
	c.awaitTransactionCoordinators()
	var want []string
	write := func(tx *client.Transaction) {
		values := []string{fmt.Sprint(len(want)), fmt.Sprint(len(want) + 1), fmt.Sprint(len(want) + 2)}
		must(t, postValues(ctx, tx, topic, values...))
		want = append(want, values...)
	}
	for range 20 {
		must(t, p.Transact(ctx, func(_ context.Context, tx *client.Transaction) error { write(tx); return nil }))
	}
	tx := c.begin(p, topic)
	for range 40 {
		write(tx)
		var err error
		tx, err = tx.CommitAndBegin(ctx)
		must(t, err)
	}
	must(t, tx.Commit(ctx))
	c.expectValues(topic, want...)

	// A chain breaks at its first failure, so that what is committed has no gap.
	p = c.transactor(topic, client.WithLinger(time.Minute))
	failing := c.begin(p, topic, "failing")
	must(t, postValues(ctx, failing, strict, "no key"))
	next, err := failing.CommitAndBegin(ctx)
	must(t, err)
	_ = postValues(ctx, next, topic, "after the gap") // it may have failed already
	expectRemedy(t, next.Commit(ctx), client.RemedyRetry, false, errcode.InvalidRecord)
	expectRemedy(t, failing.Commit(ctx), client.RemedyRetry, false, errcode.InvalidRecord)
	must(t, c.begin(p, topic, "again").Commit(ctx))
	c.expectValues(topic, append(want, "again")...)
}

func TestTxnSDKOffsetsCountOnlyWithTheCommit(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	in, out := c.createTopic(1, 3), c.createTopic(1, 3)
	c.send(c.producer(), in, "a", "b", "c")
	p := c.transactor(out)
	join := func() (*client.Consumer, *client.Hold) {
		consumer, err := c.client().NewConsumer(client.WithGroup(in), client.WithAutoCommit(false), client.WithOffsetReset(client.Earliest()))
		must(t, err)
		must(t, consumer.Subscribe(ctx, in))
		hold, err := consumer.Hold()
		must(t, err)
		return consumer, hold
	}
	copyOne := func() (*client.Consumer, *client.Transaction) {
		consumer, hold := join()
		for m, err := range consumer.Messages(ctx) {
			must(t, err)
			consumer.Done(m)
			offsets, err := hold.Offsets()
			must(t, err)
			tx := c.begin(p, out, string(m.Value))
			must(t, tx.AddOffsets(offsets))
			return consumer, tx
		}
		panic("the messages have ended")
	}

	consumer, tx := copyOne()
	must(t, tx.Commit(ctx))
	must(t, consumer.Close())
	consumer, tx = copyOne()
	must(t, tx.Abort(ctx))
	must(t, consumer.Close())
	consumer, tx = copyOne()
	must(t, consumer.Close()) // a former member's offsets are refused, and take its records with them
	expectRemedy(t, tx.Commit(ctx), client.RemedyRetry, false, errcode.UnknownMemberID)
	_, tx = copyOne()
	must(t, tx.Commit(ctx))
	c.expectValues(out, "a", "b")
}

// A transaction syncs from when it includes a topic that does, so offsets that came sooner would not be synced.
func TestTxnSDKStoresOffsetsOnlyAfterItsRecords(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	strict := c.createTopic(1, 3, "cleanup.policy=compact")
	p := c.transactor(strict, client.WithLinger(time.Minute))
	offsets := client.GroupOffsets{Group: strict, Checkpoints: []client.Checkpoint{{TopicPartition: client.TopicPartition{Topic: strict}}}}
	for range 20 {
		tx := c.begin(p, strict)
		must(t, postValues(ctx, tx, strict, "no key"))
		must(t, tx.AddOffsets(offsets))
		expectRemedy(t, tx.Commit(ctx), client.RemedyRetry, false, errcode.InvalidRecord)
	}
	if _, err := c.client().Admin().DescribeGroup(ctx, strict); !errors.Is(err, errcode.GroupIDNotFound) {
		t.Fatalf("describing the group gave %v, and it should never have got an offset", err)
	}
}

func TestTxnSDKRefusesSettings(t *testing.T) {
	t.Parallel()
	sdk, ctx := sharedCluster(t).client(), testContext(t)
	for want, settings := range map[string]client.Settings{
		"the transactional id is empty": {},
		"acks is 1":                     {"transactional.id": "x", "acks": "1"},
		"enable.idempotence is false":   {"transactional.id": "x", "enable.idempotence": "false"},
		"failure.journal":               {"transactional.id": "x", "failure.journal": t.TempDir() + "/failed"},
		"transaction.max.timeout.ms":    {"transactional.id": "x", "transaction.timeout.ms": "2000000000"},
	} {
		if _, err := sdk.NewTransactionalProducer(ctx, "", settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", settings, err, want)
		}
	}
	if _, err := sdk.NewProducer(client.Settings{"transactional.id": "x"}); !errors.Is(err, errcode.InvalidConfig) {
		t.Errorf("a plain producer with a transactional id gave %v", err)
	}
}
