package client_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

func TestEachWayToSendGivesItsResult(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p, at := w.producer(), time.UnixMilli(1234)
		receipt := func(offset client.Offset, at time.Time) client.Receipt {
			return client.Receipt{Topic: topic, Offset: offset, Time: time.UnixMilli(at.UnixMilli())}
		}
		var called []client.Receipt
		w.must(p.Post(w.ctx, to(0, "a")))
		w.must(p.SendFunc(w.ctx, client.Record{Topic: topic, Value: []byte("b"), Time: at}, func(r client.Receipt, _ error) { called = append(called, r) }))
		future := p.SendAsync(w.ctx, to(0, "c"))
		w.equal(w.send(p, to(0, "d")), receipt(3, time.Now()))
		got, err := future.Wait(w.ctx)
		w.must(err)
		w.equal(got, receipt(2, time.Now()))
		w.equal(called, []client.Receipt{receipt(1, at)})
		w.equal(w.values(0), "a b c d")

		w.Script(always(fake.Verdict{AppendTime: 99}))
		w.equal(w.send(p, to(0, "e")), receipt(4, time.UnixMilli(99)))
		w.equal(p.Stats(), client.ProducerStats{Written: 5})
	})
}

func TestRecordIsCopiedWithNullsAndHeaders(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p, shared := w.producer(), []byte("one")
		headers := []client.Header{{Key: "h", Value: shared}, {Key: "h"}}
		w.must(p.Post(w.ctx, client.Record{Topic: topic, Key: []byte{}, Headers: headers, Time: time.UnixMilli(0)}))
		copy(shared, "two")
		w.must(p.Flush(w.ctx))
		for r, err := range w.Batches(topic, 0)[0].Records() {
			w.must(err)
			w.equal(r, record.Record{Key: []byte{}, Headers: []client.Header{{Key: "h", Value: []byte("one")}, {Key: "h"}}})
		}
	})
}

func TestLingerHoldsOnlyWhatNobodyWaitsFor(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer()
		w.takes(0, 0, func() { w.send(p, to(0, "sync")) })
		w.takes(5*time.Millisecond, 5*time.Millisecond, func() {
			w.must(p.Post(w.ctx, to(0, "a")))
			time.Sleep(2 * time.Millisecond)
			w.must(w.result(p.SendAsync(w.ctx, to(0, "b"))))
		})
		w.takes(0, 0, func() {
			w.must(p.Post(w.ctx, to(0, "flushed")))
			w.must(p.Flush(w.ctx))
			w.must(p.Post(w.ctx, to(0, "closed")))
			w.must(p.Close(w.ctx))
		})
		w.equal(w.counts(0), []int32{1, 2, 1, 1})
		w.failed(p.Post(w.ctx, to(0, "late")), false, client.ErrClosed)
	})
}

func TestBatchSizeBoundsBatchesAndALargeRecordGoesAlone(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(client.WithLinger(time.Minute))
		for _, size := range []int{5000, 5000, 5000, 10, 40_000, 10} {
			w.must(p.Post(w.ctx, padded(to(0, ""), size)))
		}
		synctest.Wait()
		w.equal(w.counts(0), []int32{3, 1, 1}) // full batches do not linger

		p = w.producer(client.WithBatchSize(500_000))
		for i := range 600 {
			w.must(p.Post(w.ctx, padded(to(0, i), 990)))
		}
		w.must(p.Flush(w.ctx))
		w.equal(w.counts(0)[3:], []int32{500, 100})
	})
}

func TestOneRequestCarriesManyPartitionsAndFiveAreInFlight(t *testing.T) {
	story(t, []int32{1, 1, 1, 1, 1, 1, 1, 1}, func(w *world) {
		p := w.producer()
		w.send(p, to(0, "warm"))
		for i := range client.Partition(8) {
			w.must(p.Post(w.ctx, to(i, "together")))
		}
		w.must(p.Flush(w.ctx))
		tries := w.Tries()
		w.equal(tries[8].Request, tries[1].Request)

		w.Script(always(fake.Verdict{Hold: true}))
		for i := range client.Partition(8) {
			w.must(p.Post(w.ctx, padded(to(i, "apart"), 20_000)))
			synctest.Wait()
		}
		w.equal(len(w.Tries()), 9+5)
		w.Script(nil)
		w.Release()
		w.takes(0, 0, func() { w.must(p.Flush(w.ctx)) })
	})
}

func TestCompression(t *testing.T) {
	for _, codec := range []record.Compression{record.Gzip, record.Snappy, record.LZ4, record.Zstd} {
		t.Run(codec.String(), func(t *testing.T) {
			w := newWorld(t, 1) // on the real clock: pooled coders hold channels, which must not cross bubbles
			w.Limit(topic, 20_000, 20_000)
			p := w.producer(client.Settings{"compression.type": codec.String()})
			var want []string
			for i := range 500 {
				want = append(want, fmt.Sprint(i))
				w.must(p.Post(w.ctx, padded(to(0, i), 200)))
			}
			w.send(p, padded(to(0, "fits-only-compressed"), 100_000))
			w.equal(w.values(0), strings.Join(append(want, "fits-only-compressed"), " "))
			for _, b := range w.Batches(topic, 0) {
				if b.Count() > 10 && (b.Compression() != codec || len(b) > 4000) {
					t.Errorf("a batch has %d bytes under %s", len(b), b.Compression())
				}
			}
		})
	}
}

func TestFullBufferBlocksThenFailsAndDropsNothing(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(client.WithBufferMemory(100_000), client.WithMaxBlock(time.Second))
		w.Script(always(fake.Refuse(errcode.NotEnoughReplicas)))
		for i := range 4 {
			w.must(p.Post(w.ctx, padded(to(0, i), 20_000)))
		}
		w.takes(time.Second, time.Second, func() {
			err := p.Post(w.ctx, padded(to(0, "refused"), 20_000))
			w.failed(err, false, client.ErrBufferFull)
			w.equal(err.Error(), "the producer's buffer is full: no room came free in 1s (buffer.memory is 100000), because of "+
				"NOT_ENOUGH_REPLICAS: "+errcode.NotEnoughReplicas.Meaning()+" Nothing was written.")
		})
		w.failed(p.Post(w.ctx, padded(to(0, "huge"), 100_000)), false, errcode.MessageTooLarge)

		w.Script(nil)
		w.Elect(topic, 0, 2)
		w.must(p.Post(w.ctx, padded(to(0, "waited"), 20_000)))
		w.must(p.Flush(w.ctx))
		w.equal(w.values(0), "0 1 2 3 waited")
		w.equal(p.Stats().BufferedBytes, int64(0))
	})
}

func TestDeadPartitionStallsNoOther(t *testing.T) {
	story(t, []int32{1, 1}, func(w *world) {
		p := w.producer(client.WithBufferMemory(1<<20), client.WithMaxBlock(0))
		w.send(p, to(0, "warm"))
		w.Script(inPartition(0, fake.Verdict{Hold: true}))
		for p.Post(w.ctx, padded(to(0, "stuck"), 10_000)) == nil { // takes all the requests and memory that it may
			synctest.Wait()
		}
		w.takes(0, 50*time.Millisecond, func() {
			for i := range 200 {
				w.send(p, padded(to(1, i), 10_000))
			}
		})
		w.Script(nil)
		w.Release()
	})
}

func TestSlowCallbackStallsNoOtherPartitionAndFlushWaitsForIt(t *testing.T) {
	story(t, []int32{1, 1}, func(w *world) {
		p := w.producer(alone)
		var order []client.Offset
		for i := range 3 {
			w.must(p.SendFunc(w.ctx, to(0, i), func(r client.Receipt, _ error) {
				time.Sleep(time.Duration(3-i) * time.Second)
				order = append(order, r.Offset)
			}))
		}
		w.takes(0, 0, func() {
			done := make(chan error)
			w.must(p.SendFunc(w.ctx, to(1, "other"), func(_ client.Receipt, err error) { done <- err }))
			w.must(<-done)
		})
		w.takes(6*time.Second, 6*time.Second, func() { w.must(p.Flush(w.ctx)) })
		w.equal(order, []client.Offset{0, 1, 2})
	})
}

func TestFlushDoesNotWaitForLaterRecords(t *testing.T) {
	story(t, []int32{1, -1}, func(w *world) {
		p := w.producer()
		w.Script(always(fake.Verdict{Hold: true}))
		w.must(p.Post(w.ctx, to(0, "before")))
		var flushing sync.WaitGroup
		flushing.Go(func() { _ = p.Flush(w.ctx) })
		synctest.Wait()
		w.must(p.Post(w.ctx, to(1, "after")))
		w.Release()
		w.takes(0, 0, flushing.Wait)
	})
}

func TestCloseThatRunsOutOfTimeGivesEveryRecordAResult(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(alone)
		w.Script(always(fake.Verdict{Hold: true}))
		sent, queued := p.SendAsync(w.ctx, to(0, "sent")), p.SendAsync(w.ctx, to(0, "queued"))
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		w.takes(time.Second, time.Second, func() { w.is(p.Close(ctx), context.DeadlineExceeded) })
		w.failed(w.result(sent), true, client.ErrAborted)
		w.failed(w.result(queued), false, client.ErrAborted)
		w.must(p.Close(w.ctx))
	})
}

func TestClosingTheClientDeliversWhatWasPosted(t *testing.T) {
	for _, acks := range []client.Acks{client.AcksNone, client.AcksLeader, client.AcksAll} {
		story(t, []int32{2}, func(w *world) {
			p := w.producer(client.WithAcks(acks), alone)
			want := client.Offset(0)
			if acks == client.AcksNone {
				want = client.NoOffset
			}
			w.equal(w.send(p, to(0, "first")).Offset, want)
			for i := range 8 {
				w.must(p.Post(w.ctx, to(0, i)))
			}
			w.must(w.client.Close())
			w.equal(w.values(0), "first 0 1 2 3 4 5 6 7")
			_, err := w.client.NewProducer()
			w.is(err, client.ErrClosed)
		})
	}
}

func TestFailureOfAPostedRecordIsNeverSilent(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		w.Script(always(fake.Refuse(errcode.New(errcode.InvalidRecord, "a key is needed"))))
		p := w.producer()
		w.must(p.Post(w.ctx, to(0, "a")))
		w.must(p.Post(w.ctx, to(0, "b")))
		w.equal(p.Flush(w.ctx).Error(), "INVALID_RECORD: a key is needed. Nothing was written. That was the first of 2 records that failed.")
		w.must(p.Flush(w.ctx))

		var handled []string
		p = w.producer(client.WithFailureHandler(func(e *client.ProduceError) { handled = append(handled, string(e.Record.Value)) }))
		w.must(p.Post(w.ctx, to(0, "c")))
		w.failed(w.result(p.SendAsync(w.ctx, to(0, "has a future"))), false)
		w.must(p.Close(w.ctx))
		w.equal(handled, []string{"c"})
	})
}

func TestSendWhoseContextEndsSaysWhyAndGoesOn(t *testing.T) {
	story(t, []int32{-1}, func(w *world) {
		p := w.producer()
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		_, err := p.Send(ctx, to(0, "a"))
		if w.failed(err, true, context.DeadlineExceeded); !strings.Contains(err.Error(), "orders/0 has no leader") {
			w.Errorf("%q does not name the cause", err)
		}
		w.failed(p.Post(ctx, to(0, "too late")), false, context.DeadlineExceeded)
		w.Elect(topic, 0, 3)
		w.must(p.Flush(w.ctx))
		w.equal(w.values(0), "a")
	})
}

func TestBadRecordIsRefusedAtOnce(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer()
		w.takes(0, 200*time.Millisecond, func() {
			w.failed(p.Post(w.ctx, client.Record{}), false, errcode.InvalidTopic)
			w.failed(p.Post(w.ctx, client.Record{Topic: "ordres"}), false, errcode.UnknownTopicOrPartition)
			w.failed(p.Post(w.ctx, client.Record{Topic: topic, Time: time.UnixMilli(-1)}), false, errcode.InvalidTimestamp)
			w.failed(p.Post(w.ctx, to(-1, "")), false, errcode.UnknownTopicOrPartition)
			w.failed(p.Post(w.ctx, padded(to(0, ""), 2<<20)), false, errcode.MessageTooLarge)
			w.equal(p.Post(w.ctx, to(1, "")).Error(),
				`UNKNOWN_TOPIC_OR_PARTITION: topic "orders" has no partition 1: it has 0 to 0. Nothing was written.`)
		})
		w.AddPartitions(topic, 2)
		w.send(p, to(1, "new"))
		w.equal(len(w.Tries()), 1)
	})
}

func TestRecordsOfADeletedTopicDoNotReachItsSuccessor(t *testing.T) {
	story(t, []int32{-1}, func(w *world) {
		p := w.producer()
		old := p.SendAsync(w.ctx, to(0, "old"))
		w.CreateTopic(topic, 1)
		w.failed(w.result(old), false, errcode.UnknownTopicID)
		w.send(p, to(0, "new"))
		w.equal(w.values(0), "new")
	})
}

func TestSendingAllocatesNothingPerRecord(t *testing.T) {
	w := newWorld(t, -1)
	p := w.producer(client.WithBatchSize(1 << 20))
	r, done := client.Record{Topic: topic, Key: []byte("key"), Value: []byte("value")}, func(client.Receipt, error) {}
	w.equal(testing.AllocsPerRun(2000, func() { _ = p.Post(w.ctx, r) }), 0.0)
	w.equal(testing.AllocsPerRun(2000, func() { _ = p.SendFunc(w.ctx, r, done) }), 0.0)
	w.equal(p.Stats().BufferedRecords, int64(4002))
	w.Elect(topic, 0, 1)
}
