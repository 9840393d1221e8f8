package client_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// hook replaces the world's client with one that has hooks.
func (w *world) hook(hooks ...client.Hooks) {
	options := []client.Option{client.WithBrokers(fake.Address(1)), client.WithDialer(w.Dial)}
	for _, h := range hooks {
		options = append(options, client.WithHooks(h))
	}
	w.must(w.client.Close())
	var err error
	w.client, err = client.New(options...)
	w.must(err)
}

// into returns a hook that keeps its events. They may be read once the client is closed.
func into[E any](events *[]E) func(E) { return func(e E) { *events = append(*events, e) } }

func TestHooksMeasureBatches(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		var batches []client.BatchEvent
		w.hook(client.Hooks{OnBatch: into(&batches)})
		p := w.producer(client.WithLinger(time.Second), client.WithCompression(record.Gzip), client.WithBufferMemory(1<<20))
		w.Script(during(0, 1, fake.Refuse(errcode.NotEnoughReplicas)))
		w.must(p.Post(w.ctx, padded(to(0, "a"), 1000)))
		w.must(w.result(p.SendAsync(w.ctx, padded(to(0, "b"), 1000))))
		w.Script(always(fake.Refuse(errcode.InvalidRecord)))
		_, err := p.Send(w.ctx, to(0, "c"))
		w.is(err, errcode.InvalidRecord)
		w.must(w.client.Close())

		w.equal(len(batches), 2)
		got := batches[0]
		if got.Bytes < 2000 || got.Bytes > 2200 || got.Latency <= 0 {
			t.Errorf("got %+v", got)
		}
		w.equal(got, client.BatchEvent{
			Topic: topic, Records: 2, Bytes: got.Bytes, CompressedBytes: len(w.Batches(topic, 0)[0]),
			QueueTime: time.Second, Latency: got.Latency, Retries: 2, BufferMemory: 1 << 20,
		})
		w.is(batches[1].Err, errcode.InvalidRecord)
	})
}

func TestHooksTellOfAFullBufferAndOfThrottling(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		var waits []client.BufferWaitEvent
		var pauses []client.ThrottleEvent
		w.hook(client.Hooks{OnBufferWait: into(&waits), OnThrottle: into(&pauses)})
		p := w.producer(alone, client.WithBufferMemory(1<<10), client.WithMaxBlock(time.Second))
		w.Script(always(fake.Verdict{Hold: true}))
		w.must(p.Post(w.ctx, padded(to(0, "a"), 600)))
		w.is(p.Post(w.ctx, padded(to(0, "b"), 600)), client.ErrBufferFull)
		w.Throttle(time.Second)
		w.pass(time.Millisecond)
		w.Release()
		w.must(w.client.Close())

		w.equal(len(waits), 1)
		w.equal(waits[0].Duration, time.Second)
		w.is(waits[0].Err, client.ErrBufferFull)
		w.equal(pauses, []client.ThrottleEvent{{Address: fake.Address(1), Pause: time.Second}})
	})
}

func TestHooksFollowConnections(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		var connects []client.ConnectEvent
		var disconnects []client.DisconnectEvent
		w.hook(client.Hooks{OnConnect: into(&connects), OnDisconnect: into(&disconnects)})
		w.send(w.producer(), to(0, "a"))
		w.pass(time.Second)
		w.Kill(1)
		w.must(w.producer(client.WithDeliveryTimeout(time.Second), client.WithFailureHandler(func(*client.ProduceError) {})).Post(w.ctx, to(0, "b")))
		w.must(w.client.Close())

		w.equal(connects[0], client.ConnectEvent{Address: fake.Address(1)})
		w.equal(disconnects[0], client.DisconnectEvent{Address: fake.Address(1), Age: time.Second})
		made := 0
		for _, e := range connects {
			if e.Err == nil {
				made++
			}
		}
		if made == len(connects) {
			t.Errorf("no attempt at the dead broker failed: %+v", connects)
		}
	})
}

func TestHooksFollowAConsumer(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		var fetches []client.FetchEvent
		var rebalances []client.RebalanceEvent
		var commits []client.CommitEvent
		w.hook(client.Hooks{OnFetch: into(&fetches), OnRebalance: into(&rebalances), OnCommit: into(&commits)})
		w.stock(0, "a b c")
		batch, err := w.member().Poll(w.ctx)
		w.must(err)
		for range batch.All() {
		}
		w.must(w.client.Close())

		size := len(w.Batches(topic, 0)[0])
		w.equal(fetches, []client.FetchEvent{{Topic: topic, Group: "g", Records: 3, Bytes: size, Lag: 3, BufferedBytes: size}})
		partitions := []client.TopicPartition{orders0}
		w.equal(rebalances, []client.RebalanceEvent{{Group: "g", Assigned: partitions}, {Group: "g", Revoked: partitions}})
		w.equal(commits, []client.CommitEvent{{Group: "g", Partitions: 1}})
	})
}

func TestAHookThatPanicsOrHangsHoldsUpNoRecord(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		var batches []client.BatchEvent
		stuck := make(chan struct{})
		release := sync.OnceFunc(func() { close(stuck) })
		defer release()
		w.hook(client.Hooks{OnBatch: func(client.BatchEvent) { <-stuck; panic("oops") }}, client.Hooks{OnBatch: into(&batches)})
		p := w.producer()
		w.send(p, to(0, "a"))
		w.send(p, to(0, "b"))
		w.equal(w.values(0), "a b")
		release()
		w.must(w.client.Close())
		w.equal(len(batches), 2)
	})
}

func TestOnSendHearsEveryResultOnce(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		var results []error
		p := w.producer(client.WithInterceptors(
			client.Interceptor{OnSend: func(_ context.Context, r client.Record) (client.Record, func(client.Receipt, error)) {
				return r, func(_ client.Receipt, err error) { results = append(results, err) }
			}},
			client.Interceptor{OnSend: func(_ context.Context, r client.Record) (client.Record, func(client.Receipt, error)) {
				if string(r.Value) == "bad" {
					panic("before")
				}
				return r, func(client.Receipt, error) { panic("after") }
			}}))
		w.send(p, to(0, "a"))
		w.is(p.Post(w.ctx, to(0, "bad")), client.ErrPanic)
		w.is(p.Post(w.ctx, to(7, "nowhere")), errcode.UnknownTopicOrPartition)
		w.Script(always(fake.Refuse(errcode.InvalidRecord)))
		w.must(p.Post(w.ctx, to(0, "refused")))
		w.is(p.Flush(w.ctx), errcode.InvalidRecord) // the failure of a posted record is still told

		w.equal(len(results), 4)
		for i, want := range []error{nil, client.ErrPanic, errcode.UnknownTopicOrPartition, errcode.InvalidRecord} {
			if !errors.Is(results[i], want) {
				t.Errorf("result %d is %v, want %v", i, results[i], want)
			}
		}
	})
}
