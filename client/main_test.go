package client_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/internal/leaks"
)

func TestMain(m *testing.M) {
	leaks.Main(suite{m})
}

type suite struct{ *testing.M }

// Run also stops the clusters of the examples, which have no clean-up of their own.
func (s suite) Run() int {
	status := s.M.Run()
	for _, c := range exampleClusters {
		c.Stop()
	}
	return status
}

var exampleClusters []*fake.Cluster

// exampleClient returns a client of a new cluster that has the topic "orders".
func exampleClient() (context.Context, *client.Client) {
	cluster := fake.Start()
	cluster.CreateTopic(topic, 1)
	exampleClusters = append(exampleClusters, cluster)
	c, err := client.New(client.WithBrokers(fake.Address(1)), client.WithDialer(cluster.Dial))
	check(err)
	return context.Background(), c
}

const topic = "orders"

// world is a fake cluster with one topic, and a client of it.
type world struct {
	*testing.T
	*fake.Cluster
	ctx    context.Context
	client *client.Client
}

// story runs a test on a simulated clock. The topic has one partition for each leader.
func story(t *testing.T, leaders []int32, tell func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { tell(newWorld(t, leaders...)) })
}

func newWorld(t *testing.T, leaders ...int32) *world {
	w := &world{T: t, Cluster: fake.Start()}
	t.Cleanup(w.Stop)
	w.CreateTopic(topic, leaders...)
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	var err error
	w.client, err = client.New(client.WithBrokers(fake.Address(1), fake.Address(2), fake.Address(3)), client.WithDialer(w.Dial))
	w.must(err)
	t.Cleanup(func() { _ = w.client.Close() })
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func (w *world) is(err error, targets ...error) {
	w.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			w.Fatalf("got %v, want an error that is %v", err, target)
		}
	}
}

// failed checks that err is a record's failure, and what it says of the outcome.
func (w *world) failed(err error, maybeWritten bool, targets ...error) {
	w.Helper()
	w.is(err, targets...)
	failure, ok := errors.AsType[*client.ProduceError](err)
	if !ok || failure.MaybeWritten != maybeWritten {
		w.Fatalf("got %v, want a ProduceError with MaybeWritten=%t", err, maybeWritten)
	}
}

// takes checks how long something takes on the simulated clock.
func (w *world) takes(least, most time.Duration, do func()) {
	w.Helper()
	start := time.Now()
	do()
	if took := time.Since(start); took < least || took > most {
		w.Fatalf("it took %v, want %v to %v", took, least, most)
	}
}

func (w *world) producer(options ...client.ProducerOption) *client.Producer {
	w.Helper()
	p, err := w.client.NewProducer(options...)
	w.must(err)
	return p
}

func (w *world) send(p *client.Producer, r client.Record) client.Receipt {
	w.Helper()
	receipt, err := p.Send(w.ctx, r)
	w.must(err)
	return receipt
}

func (w *world) result(f *client.Future) error {
	_, err := f.Wait(w.ctx)
	return err
}

// values returns the values in a partition's log, without their padding, separated by spaces.
func (w *world) values(partition int32) string {
	w.Helper()
	var values []string
	for _, b := range w.Batches(topic, partition) {
		for r, err := range b.Records() {
			w.must(err)
			values = append(values, strings.TrimRight(string(r.Value), "."))
		}
	}
	return strings.Join(values, " ")
}

// counts returns the number of records in each of a partition's batches.
func (w *world) counts(partition int32) (counts []int32) {
	for _, b := range w.Batches(topic, partition) {
		counts = append(counts, b.Count())
	}
	return counts
}

func to(partition client.Partition, value any) client.Record {
	return client.Record{Topic: topic, Partition: client.InPartition(partition), Value: fmt.Append(nil, value)}
}

func padded(r client.Record, size int) client.Record {
	r.Value = append(r.Value, strings.Repeat(".", size-len(r.Value))...)
	return r
}

// alone makes every record a batch of its own.
var alone = client.WithBatchSize(0)

// during gives the verdict to the tries whose numbers are from first to last.
func during(first, last int, v fake.Verdict) func(fake.Try) fake.Verdict {
	return func(try fake.Try) fake.Verdict {
		if first <= try.Number && try.Number <= last {
			return v
		}
		return fake.Verdict{}
	}
}

func always(v fake.Verdict) func(fake.Try) fake.Verdict {
	return func(fake.Try) fake.Verdict { return v }
}

func inPartition(partition int32, v fake.Verdict) func(fake.Try) fake.Verdict {
	return func(try fake.Try) fake.Verdict {
		if try.Partition == partition {
			return v
		}
		return fake.Verdict{}
	}
}
