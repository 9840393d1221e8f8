package client_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

func TestLostAcknowledgementRepeatsARecordOnlyWithoutIdempotence(t *testing.T) {
	for idempotent, want := range map[bool]string{false: "a a b", true: "a b"} {
		story(t, []int32{1}, func(w *world) {
			p := w.producer(client.WithIdempotence(idempotent))
			w.Script(during(0, 0, fake.Verdict{Cut: true}))
			w.send(p, to(0, "a"))
			w.send(p, to(0, "b"))
			w.equal(w.values(0), want)
			w.equal(w.Tries()[1].Batch, w.Tries()[0].Batch)
		})
	}
}

func TestOneBatchIsInFlightUntilTheFirstIsAcknowledged(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(alone)
		w.Script(always(fake.Verdict{Hold: true}))
		for i := range 9 {
			w.must(p.Post(w.ctx, to(0, i)))
		}
		synctest.Wait()
		w.equal(w.values(0), "0")
		w.Release()
		time.Sleep(time.Second)
		w.equal(w.values(0), "0 1 2 3 4 5")
		w.Script(nil)
		w.Release()
	})
}

func TestOrderHoldsThroughRefusals(t *testing.T) {
	for _, options := range []client.Settings{{}, {"enable.idempotence": "false"}, {"acks": "1"}} {
		for _, refused := range []int{0, 1, 3} {
			story(t, []int32{1}, func(w *world) {
				p := w.producer(alone, options)
				w.Script(during(refused, refused, fake.Refuse(errcode.NotEnoughReplicas)))
				for i := range 8 {
					w.must(p.Post(w.ctx, to(0, i)))
				}
				w.must(p.Flush(w.ctx))
				w.equal(w.values(0), "0 1 2 3 4 5 6 7")
			})
		}
	}
}

func TestBackoffGrowsAndTheErrorTellsTheStory(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(client.WithDeliveryTimeout(30 * time.Second))
		var times []time.Time
		w.Script(func(fake.Try) fake.Verdict {
			times = append(times, time.Now())
			return fake.Refuse(errcode.New(errcode.NotEnoughReplicas, "orders/0 has 1 in-sync replica and needs 2"))
		})
		w.takes(29*time.Second, 30*time.Second, func() {
			_, err := p.Send(w.ctx, to(0, "a"))
			w.failed(err, false, errcode.NotEnoughReplicas, client.ErrDeliveryTimeout)
			w.equal(err.Error(), "NOT_ENOUGH_REPLICAS: orders/0 has 1 in-sync replica and needs 2. Nothing was written. Retried for 30s.")
		})
		var pauses []time.Duration
		for i, ms := range []int{100, 200, 400, 800, 1000, 1000, 1000} {
			pause, want := times[i+1].Sub(times[i]), time.Duration(ms)*time.Millisecond
			if pause < want*8/10 || pause > want*12/10 || slices.Contains(pauses, pause) {
				w.Errorf("pause %d is %v, want about %v and unlike %v", i, pause, want, pauses)
			}
			pauses = append(pauses, pause)
		}
	})
}

func TestRetriesAreCounted(t *testing.T) {
	for retries := range 3 {
		story(t, []int32{1}, func(w *world) {
			w.Script(always(fake.Refuse(errcode.DiskFull)))
			_, err := w.producer(client.WithRetries(retries)).Send(w.ctx, to(0, "a"))
			w.failed(err, false, errcode.DiskFull)
			w.equal(len(w.Tries()), retries+1)
		})
	}
}

func TestUnansweredRequestIsSentAgainAfterTheRequestTimeout(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(client.WithRequestTimeout(time.Second))
		w.Script(during(0, 0, fake.Verdict{Hold: true}))
		w.takes(time.Second, 1200*time.Millisecond, func() { w.send(p, to(0, "a")) })
		w.equal(w.values(0), "a")
	})
}

func TestOnceUnknownAlwaysUnknown(t *testing.T) {
	for _, refusal := range []errcode.Code{errcode.NotEnoughReplicas, errcode.InvalidRecord, errcode.MessageTooLarge, errcode.OutOfOrderSequenceNumber} {
		story(t, []int32{1}, func(w *world) {
			p := w.producer()
			w.Script(func(try fake.Try) fake.Verdict {
				if try.Number == 0 {
					return fake.Verdict{Answer: errcode.NotEnoughReplicasAfterAppend}
				}
				return fake.Refuse(refusal)
			})
			w.must(p.Post(w.ctx, to(0, "a")))
			_, err := p.Send(w.ctx, to(0, "b"))
			w.failed(err, true, errcode.NotEnoughReplicasAfterAppend)
			if errors.Is(err, refusal) || !strings.Contains(err.Error(), refusal.String()) {
				w.Errorf("%q should name the later refusal, and not match it", err)
			}
			for _, try := range w.Tries() {
				w.equal(try.Batch, w.Tries()[0].Batch)
			}
		})
	}
}

func TestLaterRecordsGoOnAfterOneHasFailedForGood(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(alone)
		w.send(p, to(0, "a"))
		w.Script(during(1, 1, fake.Refuse(errcode.InvalidRecord)))
		bad := p.SendAsync(w.ctx, to(0, "bad"))
		for _, value := range []string{"b", "c", "d"} {
			w.must(p.Post(w.ctx, to(0, value)))
		}
		w.failed(w.result(bad), false, errcode.InvalidRecord)
		w.must(p.Flush(w.ctx))
		w.equal(w.values(0), "a b c d")
		b := w.Batches(topic, 0)[1]
		w.equal([]int{int(b.ProducerEpoch()), int(b.BaseSequence())}, []int{1, 0})
	})
}

func TestBatchThatMayBeWrittenKeepsItsNumbersWhenAnEarlierOneIsGivenUp(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		// The try that is under way when b's time is up ends just after 12 s, whatever the jitter, and c has until 12.9 s.
		p := w.producer(alone, client.WithDeliveryTimeout(10*time.Second), client.WithRequestTimeout(3*time.Second),
			client.WithRetryBackoff(10*time.Millisecond, 10*time.Millisecond))
		w.send(p, to(0, "a"))
		w.Script(func(try fake.Try) fake.Verdict {
			return fake.Verdict{Hold: try.Batch.BaseSequence() == 1 || try.Number == 2}
		})
		lost := p.SendAsync(w.ctx, to(0, "b"))
		time.Sleep(2900 * time.Millisecond)
		kept := p.SendAsync(w.ctx, to(0, "c"))
		w.failed(w.result(lost), true, client.ErrDeliveryTimeout)
		w.must(w.result(kept))
		w.send(p, to(0, "d"))
		w.equal(w.values(0), "a b c d")
	})
}

func TestBatchThatWasGivenUpCannotLandAfterLaterOnes(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(client.WithDeliveryTimeout(time.Second))
		w.Script(during(0, 0, fake.Verdict{Late: true, Hold: true}))
		_, err := p.Send(w.ctx, to(0, "a"))
		w.failed(err, true, client.ErrDeliveryTimeout, errcode.RequestTimedOut)
		w.send(p, to(0, "b"))
		w.Release()
		w.equal(w.values(0), "b")
	})
}

func TestProducerGoesOnWhenThePartitionHasLostItsTail(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer()
		w.send(p, to(0, "a"))
		w.send(p, to(0, "lost"))
		w.Truncate(topic, 0, 1)
		w.send(p, to(0, "b"))
		w.equal(w.values(0), "a b")
	})
}

func TestLargeRecordTakesNoOtherDownWithIt(t *testing.T) {
	for _, advertised := range []int{2000, 1 << 20} { // the second stands for metadata that is out of date
		for _, idempotent := range []bool{true, false} {
			story(t, []int32{1}, func(w *world) {
				w.Limit(topic, 2000, advertised)
				p := w.producer(client.WithIdempotence(idempotent))
				var futures []*client.Future
				for i, size := range []int{900, 900, 900, 3000, 900, 10, 10} {
					futures = append(futures, p.SendAsync(w.ctx, padded(to(0, i), size)))
				}
				w.must(p.Flush(w.ctx))
				w.failed(w.result(futures[3]), false, errcode.MessageTooLarge)
				for offset, f := range slices.Delete(futures, 3, 4) {
					receipt, err := f.Wait(w.ctx)
					w.must(err)
					w.equal(receipt.Offset, client.Offset(offset))
				}
				w.equal(w.values(0), "0 1 2 4 5 6")
				w.equal(p.Stats().BufferedBytes, int64(0))
			})
		}
	}
}

func TestRecordsWaitForAProducerID(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(client.WithDeliveryTimeout(5 * time.Second))
		w.RefuseIDs(errcode.NoController)
		_, err := p.Send(w.ctx, to(0, "a"))
		w.failed(err, false, errcode.NoController, client.ErrDeliveryTimeout)
		later := p.SendAsync(w.ctx, to(0, "b"))
		time.Sleep(time.Second)
		w.RefuseIDs(nil)
		w.must(w.result(later))
	})
}

func TestWriteBatchFollowsTheLeaderAndKeepsTheLastRefusal(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		id, err := w.client.NewProducerID(w.ctx)
		w.must(err)
		write := func(sequence record.Sequence) (client.Receipt, error) {
			ctx, cancel := context.WithTimeout(w.ctx, 10*time.Second)
			defer cancel()
			b := record.Build(record.Record{Value: fmt.Append(nil, sequence)})
			b.SetProducer(id, 0, sequence, false)
			return w.client.WriteBatch(ctx, client.TopicPartition{Topic: topic}, b, client.AcksAll)
		}
		w.Script(during(0, 0, fake.Verdict{Hold: true}))
		time.AfterFunc(time.Second, func() { w.Elect(topic, 0, 2) })
		w.takes(time.Second, time.Second, func() {
			receipt, err := write(0)
			w.must(err)
			w.equal(receipt.Offset, client.Offset(0))
			_, err = write(7)
			w.failed(err, false, errcode.OutOfOrderSequenceNumber)
		})
		w.Script(always(fake.Refuse(errcode.NotEnoughReplicas)))
		_, err = write(1)
		w.failed(err, false, errcode.NotEnoughReplicas, context.DeadlineExceeded)
		w.equal(w.values(0), "0")
	})
}

var faultSeed = flag.Uint64("seed", 0, "the one seed of TestRandomFaults to run, in place of random ones")

// The seed fixes the faults, though not the order in which goroutines meet them.
func TestRandomFaults(t *testing.T) {
	seeds := []uint64{*faultSeed}
	if *faultSeed == 0 {
		for seeds = nil; len(seeds) < 25; {
			seeds = append(seeds, rand.Uint64())
		}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			story(t, []int32{1, 1, 2}, func(w *world) { w.sendThroughFaults(seed) })
		})
	}
}

type result struct {
	value   string
	receipt client.Receipt
	err     error
}

func (w *world) sendThroughFaults(seed uint64) {
	const partitions, records = 3, 300
	faults := []fake.Verdict{
		fake.Refuse(errcode.NotEnoughReplicas), fake.Refuse(errcode.InvalidRecord), fake.Refuse(errcode.NotLeaderOrFollower),
		{Answer: errcode.NotEnoughReplicasAfterAppend}, {Skip: true, Answer: errcode.RequestTimedOut},
		{Cut: true}, {Skip: true, Cut: true}, {Late: true, Cut: true}, {Hold: true},
	}
	judge, dice := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
	rarity := 2 + dice.IntN(10)
	w.Limit(topic, 400, 1000)
	w.Script(func(fake.Try) fake.Verdict {
		if n := judge.IntN(rarity * len(faults)); n < len(faults) {
			return faults[n]
		}
		return fake.Verdict{}
	})
	p := w.producer(client.WithBatchSize(100+dice.IntN(500)), client.WithRetries(1+dice.IntN(20)), client.WithRequestTimeout(200*time.Millisecond),
		client.WithDeliveryTimeout(time.Duration(300+dice.IntN(3000))*time.Millisecond), client.WithRetryBackoff(5*time.Millisecond, 50*time.Millisecond))

	var sent [partitions][]string
	var results [partitions][]result
	for i := range records {
		n, value := dice.IntN(partitions), fmt.Sprint(i)
		sent[n] = append(sent[n], value)
		w.must(p.SendFunc(w.ctx, padded(to(client.Partition(n), i), 10+dice.IntN(20)*dice.IntN(20)), func(r client.Receipt, err error) {
			results[n] = append(results[n], result{value, r, err})
		}))
		switch dice.IntN(40) {
		case 0:
			w.Elect(topic, dice.Int32N(partitions), 1+dice.Int32N(3))
		case 1, 2:
			w.Release()
		case 3, 4, 5, 6, 7, 8:
			time.Sleep(time.Duration(dice.IntN(100)) * time.Millisecond)
		}
	}
	w.must(p.Close(w.ctx))
	w.Release()
	w.equal(p.Stats().BufferedBytes, int64(0))
	for n := range partitions {
		w.checkHistory(sent[n], results[n], strings.Fields(w.values(int32(n))))
	}
}

// checkHistory holds one partition's results against what was sent and what is in the log.
func (w *world) checkHistory(sent []string, results []result, log []string) {
	w.equal(len(results), len(sent))
	found := 0
	for i, r := range results {
		w.equal(r.value, sent[i])
		at := slices.Index(log, r.value)
		failure, _ := errors.AsType[*client.ProduceError](r.err)
		switch {
		case at >= 0 && at != found:
			w.Fatalf("record %s is out of order in %v", r.value, log)
		case r.err == nil && r.receipt.Offset != client.Offset(at):
			w.Fatalf("record %s was acknowledged at %d, and is at %d", r.value, r.receipt.Offset, at)
		case r.err != nil && !failure.MaybeWritten && at >= 0:
			w.Fatalf("record %s is in the log in spite of %v", r.value, r.err)
		case at >= 0:
			found++
		}
	}
	if found != len(log) {
		w.Fatalf("%d records were written as %v", found, log)
	}
}
