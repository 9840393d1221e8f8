package integration

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const loginPassword = "pässword, with=signs:"

var loginMechanisms = []client.Mechanism{client.SCRAMSHA256, client.SCRAMSHA512, client.Plain}

// account is a user, and a topic and a group of the same name. The user and the certificate of that name may use both.
type account struct {
	*cluster
	name   string
	admin  *client.Admin
	leader id.Node
	topic  *sluicev1.Topic
}

// newAccount returns once every broker knows the account.
func newAccount(c *cluster) account {
	c.t.Helper()
	ctx := testContext(c.t)
	a := account{cluster: c, name: topicName(c.t), admin: c.superClient().Admin()}
	must(c.t, a.admin.CreateUser(ctx, a.name, loginPassword))
	var rules []acl.Rule
	for _, principal := range []string{"User:" + a.name, "User:CN=" + a.name} {
		for _, kind := range []acl.ResourceType{acl.Topic, acl.Group} {
			rules = append(rules, acl.Rule{
				Permission: acl.Allow, Principal: principal, Host: acl.Wildcard, Operation: acl.All,
				Pattern: acl.Pattern{ResourceType: kind, PatternType: acl.Literal, Name: a.name},
			})
		}
	}
	_, err := a.admin.CreateACLs(ctx, rules, client.ACLOptions{})
	must(c.t, err)
	_, err = a.admin.CreateTopic(ctx, client.NewTopic{Name: a.name, Partitions: 1})
	must(c.t, err)
	for _, broker := range c.ids(id.RoleBroker) {
		log := sluicev1.NewLogServiceClient(a.dialGRPC(broker, c.clientCertificate(a.name, time.Time{})))
		eventually(c.t, func() error {
			answer, err := log.Metadata(ctx, &sluicev1.MetadataRequest{Topics: []string{a.name}})
			if err != nil || len(answer.GetTopics()[0].GetPartitions()) == 0 {
				return fmt.Errorf("broker %d lacks the topic: %w", broker, err)
			}
			a.topic = answer.GetTopics()[0]
			return nil
		})
	}
	a.leader = id.Node(a.topic.GetPartitions()[0].GetLeader())
	return a
}

// flow is a producer and a consumer of an account's topic.
type flow struct {
	account
	*client.Producer
	consumer *client.Consumer
}

func (a account) flow(options ...client.Option) flow {
	a.t.Helper()
	sdk := a.secureClient(options...)
	producer, err := sdk.NewProducer()
	must(a.t, err)
	consumer, err := sdk.NewConsumer(client.WithGroup(a.name), client.WithOffsetReset(client.Earliest()))
	must(a.t, err)
	return flow{a, producer, consumer}
}

func (f flow) roundTrip() {
	f.t.Helper()
	ctx := testContext(f.t)
	f.send(f.Producer, f.name, "hello")
	must(f.t, f.consumer.Subscribe(ctx, f.name))
	batch, err := f.consumer.Poll(ctx)
	must(f.t, err)
	if batch.Len() != 1 || string(batch.Messages()[0].Value) != "hello" {
		f.t.Fatalf("read %v", batch.Messages())
	}
	f.consumer.Done(batch.Messages()...)
}

func wantLoginError(t testing.TB, err error, text string) {
	t.Helper()
	if !errors.Is(err, errcode.SASLAuthenticationFailed) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want SASL_AUTHENTICATION_FAILED with %q", err, text)
	}
}

func TestLoginBySDK(t *testing.T) {
	t.Parallel()
	for _, m := range loginMechanisms {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			a := newAccount(sharedSecureCluster(t))
			a.flow(client.WithPassword(a.name, loginPassword), client.WithMechanism(m)).roundTrip()
			_, err := a.secureClient(client.WithPassword(a.name, "guess"), client.WithMechanism(m)).Admin().Users(testContext(t))
			wantLoginError(t, err, "or its password is wrong")
		})
	}
	t.Run("certificate", func(t *testing.T) {
		t.Parallel()
		a := newAccount(sharedSecureCluster(t))
		a.flow(client.WithTLS(a.clientCertificate(a.name, time.Time{}))).roundTrip()
		_, err := a.secureClient(client.WithTLS(a.clientCertificate(a.Security().Admin, time.Time{}))).Admin().Users(testContext(t))
		if !errors.Is(err, errcode.ClusterAuthorizationFailed) {
			t.Errorf("a certificate with the administrator's name got %v", err)
		}
	})
}

func TestLoginFailureReachesProducersAndConsumers(t *testing.T) {
	t.Parallel()
	a, ctx := newAccount(sharedSecureCluster(t)), testContext(t)
	for text, f := range map[string]flow{
		"or its password is wrong":        a.flow(client.WithPassword(a.name, "guess"), client.WithMechanism(client.Plain)),
		"only clients that authenticate:": a.flow(),
	} {
		_, err := f.Send(ctx, client.Record{Topic: a.name})
		wantLoginError(t, err, text)
		if err = f.consumer.Subscribe(ctx, a.name); err == nil {
			_, err = f.consumer.Poll(ctx)
		}
		wantLoginError(t, err, text)
	}
}

func TestLoginNeedsABrokerThatTakesPasswords(t *testing.T) {
	t.Parallel()
	_, err := sharedCluster(t).client(client.WithPassword("alice", "secret")).Admin().Users(testContext(t))
	if !errors.Is(err, errcode.UnsupportedSASLMechanism) {
		t.Errorf("an open cluster gave %v", err)
	}
	if _, err := client.New(client.WithPassword("alice", "secret"), client.WithMechanism(client.Plain)); !strings.Contains(fmt.Sprint(err), "in the clear") {
		t.Errorf("PLAIN without TLS gave %v", err)
	}
}

func TestLoginEndsUnderTheSDKWithItsUser(t *testing.T) {
	t.Parallel()
	a, ctx := newAccount(sharedSecureCluster(t)), testContext(t)
	f := a.flow(client.WithPassword(a.name, loginPassword))
	f.roundTrip()
	must(t, a.admin.DeleteUser(ctx, a.name))
	var err error
	for err == nil {
		_, err = f.consumer.Poll(ctx)
	}
	wantLoginError(t, err, "or its password is wrong")
	// The first record to fail may have been on its way, and then its outcome is unknown.
	for err = nil; err == nil; {
		_, err = f.Send(ctx, client.Record{Topic: a.name})
	}
	_, err = f.Send(ctx, client.Record{Topic: a.name})
	wantLoginError(t, err, "or its password is wrong")
}

func TestLoginIsMadeAgainWithoutLosingOrRepeatingRecords(t *testing.T) {
	t.Parallel()
	a := newAccount(startCluster(t, withSecurity(), withControllers(1)))
	ctx := testContext(t)
	f := a.flow(client.WithPassword(a.name, loginPassword))
	f.roundTrip()
	sent, super := 0, a.Security()
	for _, upset := range []func(){
		func() { must(t, a.admin.SetPassword(ctx, a.name, loginPassword)) },
		func() { // its own, so on a slow machine the answer can be lost with the connection
			if err := a.admin.SetPassword(ctx, super.Admin, super.Password); !errcode.Of(err).OutcomeUnknown() {
				must(t, err)
			}
		},
		func() { a.kill(a.leader) },
	} {
		writing, stop := context.WithCancel(ctx)
		posted := make(chan error)
		go func() {
			var err error
			for after := 0; after < 20 && err == nil; sent++ {
				if writing.Err() != nil {
					after++
				}
				_, err = f.Send(ctx, client.Record{Topic: a.name, Value: []byte(strconv.Itoa(sent))})
			}
			posted <- err
		}()
		upset()
		stop()
		must(t, <-posted)
	}
	f.send(f.Producer, a.name, "end")
	reader, err := a.secureClient(client.WithPassword(a.name, loginPassword)).NewReader(client.UntilEnd())
	must(t, err)
	must(t, reader.Assign(ctx, a.name, client.Earliest()))
	stored := 0
	for m, err := range reader.Messages(ctx) {
		must(t, err)
		if stored++; stored > 1 && stored < sent+2 && string(m.Value) != strconv.Itoa(stored-2) {
			t.Fatalf("offset %d holds %q", m.Offset, m.Value)
		}
	}
	kafkaEqual(t, "records stored", stored, sent+2)
	// A member whose stream was cut may be given records again, as after any rebalance, but skips none.
	for next := 1; next < stored; {
		batch, err := f.consumer.Poll(ctx)
		must(t, err)
		for m := range batch.All() {
			if int(m.Offset) > next {
				t.Fatalf("the consumer got offset %d before %d", m.Offset, next)
			}
			next = max(next, int(m.Offset)+1)
		}
	}
}
