package integration

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// tenant is a user of the shared secure cluster that has no right to the cluster.
type tenant struct {
	t          *testing.T
	c          *cluster
	admin, sdk *client.Client
	// name is also that of its topic, its group and its transactional id.
	name string
}

func newTenant(t *testing.T) *tenant {
	c := sharedSecureCluster(t)
	u := &tenant{t: t, c: c, admin: c.superClient(), name: topicName(t)}
	u.sdk = c.secureClient(client.WithTLS(c.clientCertificate(u.name, time.Time{})))
	u.createTopic(u.name)
	return u
}

func (u *tenant) createTopic(name string) {
	_, err := u.admin.Admin().CreateTopic(testContext(u.t), client.NewTopic{Name: name, Partitions: 1})
	must(u.t, err)
}

func (u *tenant) allow(op acl.Operation, kind acl.ResourceType, name string) {
	allow(u.t, u.admin, "User:CN="+u.name, op, acl.Resource{Type: kind, Name: name}.Literal())
	u.settle()
}

func (u *tenant) revoke(kind acl.ResourceType, name string) {
	revoke(u.t, u.admin, acl.Filter{Principal: "User:CN=" + u.name, ResourceType: kind, Name: name})
	u.settle()
}

// settle waits until all brokers have the newest metadata that any has.
func (u *tenant) settle() {
	var brokers []sluicev1.LogServiceClient
	for _, address := range u.c.GRPCAddresses() {
		brokers = append(brokers, sluicev1.NewLogServiceClient(newVisitorAt(u.c, address, u.c.clientCertificate(u.name, time.Time{})).grpc))
	}
	u.c.awaitAgreementOf(brokers)
}

func (u *tenant) record(value string) client.Record {
	return client.Record{Topic: u.name, Value: []byte(value)}
}

func (u *tenant) write(topic, value string) {
	producer, err := u.admin.NewProducer()
	must(u.t, err)
	_, err = producer.Send(testContext(u.t), client.Record{Topic: topic, Value: []byte(value)})
	must(u.t, err)
}

// expect polls past refusals, and fails unless the next message has this value.
func (u *tenant) expect(consumer *client.Consumer, want string) {
	u.t.Helper()
	for ctx := testContext(u.t); ; {
		batch, err := consumer.PollUpTo(ctx, 1)
		if errors.Is(err, errcode.TopicAuthorizationFailed) || errors.Is(err, errcode.GroupAuthorizationFailed) {
			continue
		}
		must(u.t, err)
		kafkaEqual(u.t, "the next message", string(batch.Messages()[0].Value), want)
		must(u.t, consumer.Commit(ctx, batch.Messages()...))
		return
	}
}

func (u *tenant) wantRefusal(err error, code errcode.Code) {
	u.t.Helper()
	if !errors.Is(err, code) {
		u.t.Fatalf("got %v, want %v", err, code)
	}
}

// With a right to another topic, brokers answer UNKNOWN_TOPIC_ID, and the client must find the refusal by name.
func forEachKindOfRefusal(t *testing.T, run func(*testing.T, *tenant)) {
	for _, name := range []string{"with no other right", "with a right to another topic"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newTenant(t)
			if name != "with no other right" {
				u.allow(acl.All, acl.Topic, "another")
			}
			run(t, u)
		})
	}
}

func TestAProducerLosesAndRegainsItsRight(t *testing.T) {
	forEachKindOfRefusal(t, func(t *testing.T, u *tenant) {
		producer, err := u.sdk.NewProducer()
		must(t, err)
		for offset := range client.Offset(2) {
			_, err = producer.Send(testContext(t), u.record("refused"))
			u.wantRefusal(err, errcode.TopicAuthorizationFailed)
			if failure, ok := errors.AsType[*client.ProduceError](err); !ok || failure.MaybeWritten {
				t.Fatalf("the refusal does not say that nothing was written: %v", err)
			}
			u.allow(acl.Write, acl.Topic, u.name)
			eventually(t, func() error { _, err := u.sdk.Topic(testContext(t), u.name); return err })
			receipt, err := producer.Send(testContext(t), u.record("written"))
			must(t, err)
			// A producer that began its sequences again would have its second record taken for its first.
			kafkaEqual(t, "offset", receipt.Offset, offset)
			u.revoke(acl.Topic, u.name)
		}
	})
}

func TestAWaitingConsumerLosesAndRegainsItsRight(t *testing.T) {
	forEachKindOfRefusal(t, func(t *testing.T, u *tenant) {
		u.allow(acl.Read, acl.Topic, u.name)
		u.allow(acl.Read, acl.Group, u.name)
		consumer, err := u.sdk.NewConsumer(client.WithGroup(u.name), client.WithOffsetReset(client.Earliest()))
		must(t, err)
		must(t, consumer.Assign(testContext(t), u.name))
		u.write(u.name, "before")
		u.expect(consumer, "before")

		u.revoke(acl.Topic, u.name)
		_, err = consumer.Poll(testContext(t))
		u.wantRefusal(err, errcode.TopicAuthorizationFailed)
		u.write(u.name, "meanwhile")
		_, err = consumer.Poll(testContext(t))
		u.wantRefusal(err, errcode.TopicAuthorizationFailed)

		u.allow(acl.Read, acl.Topic, u.name)
		u.expect(consumer, "meanwhile")
	})
}

func TestAPatternGetsOnlyTopicsThatItsMemberMaySee(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	hidden := u.name + ".hidden"
	u.createTopic(hidden)
	u.write(hidden, "hidden")
	u.allow(acl.Read, acl.Topic, u.name)
	u.allow(acl.Read, acl.Group, u.name)
	// A static member takes its own place again, and need not wait for the end of its session.
	consumer, err := u.sdk.NewConsumer(client.WithGroup(u.name), client.WithInstanceID("only"), client.WithOffsetReset(client.Earliest()))
	must(t, err)
	must(t, consumer.SubscribePattern(testContext(t), u.name+`(\.hidden)?`))
	kafkaEqual(t, "assignment", consumer.Partitions(), []client.TopicPartition{{Topic: u.name}})

	u.allow(acl.Read, acl.Topic, hidden)
	u.expect(consumer, "hidden")

	u.revoke(acl.Group, u.name)
	_, err = consumer.Poll(testContext(t))
	u.wantRefusal(err, errcode.GroupAuthorizationFailed)
	u.allow(acl.Read, acl.Group, u.name)
	u.write(u.name, "back")
	u.expect(consumer, "back")
}

func TestATransactionLosesAndRegainsItsRight(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	_, err := u.sdk.NewTransactionalProducer(testContext(t), u.name)
	u.wantRefusal(err, errcode.TransactionalIDAuthorizationFailed)
	u.allow(acl.Write, acl.Topic, u.name)
	u.allow(acl.Write, acl.TransactionalID, u.name)
	producer, err := u.sdk.NewTransactionalProducer(testContext(t), u.name)
	must(t, err)

	err = producer.Transact(testContext(t), func(ctx context.Context, txn *client.Transaction) error {
		_, err := txn.Send(ctx, u.record("refused"))
		must(t, err)
		u.revoke(acl.TransactionalID, u.name)
		return nil
	})
	u.wantRefusal(err, errcode.TransactionalIDAuthorizationFailed)
	if failure, ok := errors.AsType[*client.TransactionError](err); !ok || failure.MaybeCommitted || failure.Remedy != client.RemedyRetry {
		t.Fatalf("the refusal does not say that the work may be done again: %v", err)
	}
	_, err = producer.Begin(testContext(t))
	u.wantRefusal(err, errcode.TransactionalIDAuthorizationFailed)

	u.allow(acl.Write, acl.TransactionalID, u.name)
	must(t, producer.Transact(testContext(t), func(ctx context.Context, txn *client.Transaction) error {
		_, err := txn.Send(ctx, u.record("committed"))
		return err
	}))
	consumer, err := u.admin.NewConsumer(client.WithGroup(u.name), client.WithOffsetReset(client.Earliest()), client.WithIsolation(client.ReadCommitted))
	must(t, err)
	must(t, consumer.Assign(testContext(t), u.name))
	u.expect(consumer, "committed")
}

func TestAKafkaClientNeedsOnlyItsTopicAndGroup(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	u.allow(acl.Write, acl.Topic, u.name)
	u.allow(acl.Read, acl.Topic, u.name)
	u.allow(acl.Read, acl.Group, u.name)
	franz := kafkaClient(t, u.c, kgo.DialTLSConfig(u.c.clientCertificate(u.name, time.Time{})),
		kgo.ConsumerGroup(u.name), kgo.ConsumeTopics(u.name), kgo.FetchMaxWait(2*patience))
	must(t, franz.ProduceSync(testContext(t), &kgo.Record{Topic: u.name, Value: []byte("x")}).FirstErr())
	fetches := franz.PollFetches(testContext(t))
	must(t, fetches.Err())
	must(t, franz.CommitRecords(testContext(t), fetches.Records()...))

	u.revoke(acl.Topic, u.name) // while the next fetch waits
	if err := franz.PollFetches(testContext(t)).Err(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("got %v, want a refusal", err)
	}
}

func TestInternalTopicsNeedMoreThanAWildcard(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	u.allow(acl.All, acl.Topic, acl.Wildcard)
	_, err := u.admin.Admin().ResetGroup(testContext(t), u.name, client.GroupReset{Topic: u.name, To: client.Earliest()})
	must(t, err)
	u.settle()
	producer, err := u.admin.NewProducer()
	must(t, err)
	_, err = producer.Send(testContext(t), client.Record{Topic: metadata.OffsetsTopic, Key: []byte("x")})
	u.wantRefusal(err, errcode.InvalidTopic)

	consumer, err := u.sdk.NewConsumer(client.WithOffsetReset(client.Earliest()))
	must(t, err)
	must(t, consumer.Assign(testContext(t), metadata.OffsetsTopic))
	_, err = consumer.Poll(testContext(t))
	u.wantRefusal(err, errcode.TopicAuthorizationFailed)
	u.allow(acl.Read, acl.Topic, metadata.OffsetsTopic)
	eventually(t, func() error { _, err := consumer.Poll(testContext(t)); return err })
}
