package client_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
)

func TestAThrottledProducerNeitherTimesOutNorResends(t *testing.T) {
	story(t, []int32{1, 1}, func(w *world) {
		p, err := w.client.NewProducer(client.WithRequestTimeout(5*time.Second), client.WithDeliveryTimeout(20*time.Second), client.WithLinger(0))
		w.must(err)
		send := func(partition client.Partition) *client.Future {
			defer synctest.Wait()
			return p.SendAsync(w.ctx, client.Record{Topic: topic, Partition: client.InPartition(partition)})
		}
		throttle := func(seconds int) {
			for range seconds {
				w.Throttle(time.Hour)
				time.Sleep(time.Second)
			}
		}
		w.Script(func(fake.Try) fake.Verdict { return fake.Verdict{Hold: true} })
		flying := send(0)
		time.Sleep(time.Second)
		throttle(1)
		queued := send(1)
		throttle(60)
		w.equal(len(w.Tries()), 1)
		w.Script(nil)
		w.Release()
		for _, f := range []*client.Future{flying, queued} {
			_, err := f.Wait(w.ctx)
			w.must(err)
		}
		w.equal(len(w.Tries()), 2)

		// A broker that falls silent is given up as usual, however long a pause it announced.
		w.Script(func(fake.Try) fake.Verdict { return fake.Verdict{Hold: true} })
		unanswered := send(0)
		throttle(1)
		w.Script(nil)
		_, err = unanswered.Wait(w.ctx)
		w.must(err)
		w.equal(len(w.Tries()), 4)
	})
}
