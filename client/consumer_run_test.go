package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/serde"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

var errSpilt = errors.New("spilt")

func TestRunWorksOnPartitionsInParallelAndOnEachInOrder(t *testing.T) {
	for concurrency, took := range map[int]time.Duration{1: 9 * time.Second, 16: 3 * time.Second} {
		story(t, []int32{1, 2, 3}, func(w *world) {
			var seen [3]diary
			for p := range int32(3) {
				w.stock(p, "a b c")
			}
			c := w.member(client.UntilEnd(), client.WithConcurrency(concurrency))
			w.takes(took, took, func() {
				w.must(c.Run(w.ctx, func(_ context.Context, m client.Message) error {
					time.Sleep(time.Second)
					seen[m.Partition].note("%s", m.Value)
					return nil
				}))
			})
			for p := range seen {
				w.equal(seen[p].take(), "a, b, c")
			}
		})
	}
}

func TestFailingMessageIsRetriedAndThenGoesToTheDeadLetterTopic(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.CreateTopic("dead", 3)
		w.stock(0, "1 2 three 4")
		c := w.member(client.UntilEnd(), client.WithDeadLetterTopic("dead"), client.WithHandlerRetries(2), client.WithHandlerBackoff(time.Second, time.Minute))
		var seen diary
		w.takes(2400*time.Millisecond, 3600*time.Millisecond, func() {
			w.must(client.NewTypedConsumer(c, serde.None(), serde.JSON[int]()).Run(w.ctx, func(_ context.Context, m client.TypedMessage[struct{}, int]) error {
				if seen.note("%d", m.Value); m.Value == 2 {
					return errSpilt
				}
				return nil
			}))
		})
		w.equal(seen.take(), "1, 2, 2, 2, 4")
		w.must(c.Close())
		w.equal(w.Committed(topic, 0), int64(4))

		r, err := w.client.NewReader(client.UntilEnd())
		w.must(err)
		w.must(r.Assign(w.ctx, "dead", client.Earliest()))
		for m, err := range r.Messages(w.ctx) {
			w.must(err)
			d, _ := client.DeadLetterOf(m)
			seen.note("%s from %s@%d in %s after %d: %.18s", m.Value, d.Origin, d.Offset, d.Group, d.Attempts, d.Error)
		}
		w.equal(seen.take(), "2 from orders/0@1 in g after 3: spilt, three from orders/0@2 in g after 1: cannot deserialize")

		for _, step := range []struct {
			client.Redrive
			want int
		}{{client.Redrive{ValidateOnly: true}, 2}, {client.Redrive{Limit: 1}, 1}, {client.Redrive{}, 1}, {client.Redrive{}, 0}} {
			step.Topic = "dead"
			done, err := w.client.Redrive(w.ctx, step.Redrive)
			w.must(err)
			w.equal(done.Sent[topic], step.want)
		}
		w.equal(w.values(0), "1 2 three 4 2 three")
	})
}

func TestDeadLetterOfAMessageWithoutATimeSaysSo(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.CreateTopic("dead", 3)
		w.Append(topic, 0, 0, record.Build(record.Record{Timestamp: record.NoTimestamp}))
		c := w.member(client.UntilEnd(), client.WithDeadLetterTopic("dead"))
		w.must(c.Run(w.ctx, func(context.Context, client.Message) error { return client.Permanent(errSpilt) }))
		for r, err := range w.Batches("dead", 0)[0].Records() {
			w.must(err)
			w.equal(r.Headers[3], record.Header{Key: "sluice.dead.timestamp", Value: []byte("-1")})
		}
	})
}

func TestMessageThatCannotBeDeadLetteredStaysUnfinished(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a")
		c := w.member(client.WithDeadLetterTopic("missing"))
		err := c.Run(w.ctx, func(context.Context, client.Message) error { return client.Permanent(errSpilt) })
		w.is(err, errSpilt, errcode.UnknownTopicOrPartition)
		w.equal(w.drain(c), "a")
	})
}

// running runs a handler in the background, and returns a function that ends that.
func (w *world) running(c *client.Consumer, handle client.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := c.Run(ctx, handle); !errors.Is(err, context.Canceled) && !errors.Is(err, client.ErrClosed) {
			w.Errorf("Run ended with %v", err)
		}
	}()
	w.pass(time.Millisecond)
	return func() { cancel(); <-ended }
}

func TestRevocationDoesNotWaitForARetry(t *testing.T) {
	story(t, []int32{2, 3}, func(w *world) {
		w.stock(1, "a")
		first := w.member(client.WithHandlerBackoff(time.Minute, time.Minute))
		defer w.running(first, func(context.Context, client.Message) error { return errSpilt })()
		w.equal(w.drain(w.member()), "a")
	})
}

func TestLossEndsAHandlersContextAndItsFailureIsNoDeadLetter(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		var seen diary
		w.CreateTopic("dead", 3)
		w.stock(0, "a")
		c := w.member(client.WithHandlerRetries(0), client.WithDeadLetterTopic("dead"))
		stop := w.running(c, func(ctx context.Context, m client.Message) error {
			seen.note("began %s", m.Value)
			<-ctx.Done()
			time.Sleep(time.Second)
			seen.note("ended")
			return ctx.Err()
		})
		w.Expel()
		w.pass(time.Minute)
		stop()
		w.equal(seen.take(), "began a, ended, began a, ended")
		w.equal(len(w.Batches("dead", 0)), 0)
	})
}

func TestCloseWaitsForARunningHandlerAndCommitsItsMessage(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b")
		c := w.member()
		defer w.running(c, func(context.Context, client.Message) error { time.Sleep(time.Second); return nil })()
		w.must(c.Close())
		w.equal(w.Committed(topic, 0), int64(1))
	})
}

func TestBadConsumerSettingIsRefusedByName(t *testing.T) {
	story(t, nil, func(w *world) {
		for want, option := range map[string]client.ConsumerOption{
			`the nearest is "group.id"`:               client.Settings{"groupid": "g"},
			`use earliest, latest or none`:            client.Settings{"auto.offset.reset": "first"},
			`use a TypedConsumer`:                     client.Settings{"key.deserializer": "x"},
			`the assignor "fair" is unknown`:          client.WithAssignor("fair"),
			`session.timeout.ms is 1ms`:               client.WithSessionTimeout(time.Millisecond),
			`max.poll.records is 0`:                   client.WithMaxPollRecords(0),
			`handler.retries is -1`:                   client.WithHandlerRetries(-1),
			`group.instance.id needs a group.id`:      client.WithInstanceID("i"),
			`at most once needs somewhere to commit:`: client.AtMostOnce(),
		} {
			_, err := w.client.NewConsumer(option)
			if w.is(err, errcode.InvalidConfig); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	})
}
