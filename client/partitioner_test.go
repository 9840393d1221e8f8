package client_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/errcode"
)

func TestKeysHashAsInFranzGo(t *testing.T) {
	theirs := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	key := []byte{}
	for i := range 300 {
		for _, partitions := range []int{1, 3, 12, 1000} {
			if got, want := client.Murmur2(key, partitions), theirs.Partition(&kgo.Record{Key: key}, partitions); int(got) != want {
				t.Fatalf("key %x goes to %d of %d, and with franz-go to %d", key, got, partitions, want)
			}
		}
		key = append(key, byte(i*37))
	}
}

func TestKeyedRecordGoesToItsPartitionEvenWithoutALeader(t *testing.T) {
	story(t, []int32{1, -1, -1, 1, 1}, func(w *world) {
		const checksum = 0xcbf43926 // the standard check value of CRC-32
		keyed := client.Record{Topic: topic, Key: []byte("123456789"), Value: []byte("a")}
		f := w.producer(client.Settings{"partitioner": "consistent_random"}).SendAsync(w.ctx, keyed)
		w.Elect(topic, checksum%5, 2)
		w.must(w.result(f))
		w.equal(w.values(checksum%5), "a")

		receipt, err := w.producer().Send(w.ctx, client.Record{Topic: topic, Key: []byte("b")})
		w.failed(err, false, errcode.LeaderNotAvailable)
		w.equal(receipt.Partition, client.Murmur2([]byte("b"), 5))
	})
}

func TestKeylessRecordsFillOneBatchAtATimeOnAvailablePartitions(t *testing.T) {
	story(t, []int32{1, -1, 2, 3}, func(w *world) {
		p := w.producer()
		for range 6 * 16 {
			w.must(p.Post(w.ctx, client.Record{Topic: topic, Value: make([]byte, 1000)}))
		}
		w.must(p.Flush(w.ctx))
		w.equal([][]int32{w.counts(0), w.counts(2), w.counts(3)}, [][]int32{{16, 16}, {16, 16}, {16, 16}})
	})
}

func TestKeylessRecordsShareAPartitionOnlyWhileOthersAwaitResults(t *testing.T) {
	story(t, []int32{1, 2, 3}, func(w *world) {
		p := w.producer(client.WithLinger(0))
		r := client.Record{Topic: topic, Value: make([]byte, 3000)} // a batch holds five
		first := w.send(p, r).Partition
		w.equal(w.send(p, r).Partition, (first+1)%3)
		w.equal(w.send(p, r).Partition, (first+2)%3)

		w.Script(always(fake.Verdict{Hold: true}))
		var futures []*client.Future
		for range 11 {
			futures = append(futures, p.SendAsync(w.ctx, r))
			synctest.Wait()
		}
		w.Script(nil)
		w.Release()
		turns := ""
		for _, f := range futures {
			receipt, err := f.Wait(w.ctx)
			w.must(err)
			turns += fmt.Sprint((receipt.Partition + 3 - first) % 3)
		}
		w.equal(turns, "01111122222")
	})
}

func TestRoundRobinBeginsAnywhereAndSkipsUnavailablePartitions(t *testing.T) {
	story(t, []int32{1, -1, 2, 3}, func(w *world) {
		turns := map[string]bool{}
		for range 80 {
			p, turn := w.producer(client.WithPartitioner(client.KeyPartitioner{RoundRobin: true})), ""
			for range 4 {
				turn += fmt.Sprint(w.send(p, client.Record{Topic: topic}).Partition)
			}
			turns[turn] = true
		}
		w.equal(turns, map[string]bool{"0230": true, "2302": true, "3023": true})
	})
}

func TestOwnPartitioner(t *testing.T) {
	story(t, []int32{1, 2, 3}, func(w *world) {
		noKey := errors.New("no key")
		p := w.producer(client.WithPartitioner(client.PartitionerFunc(func(r client.Record, topic client.Layout) (client.Partition, error) {
			if r.Key == nil {
				return 0, noKey
			}
			return client.Partition(topic.Count() - int(r.Key[0])), nil
		})))
		w.equal(w.send(p, client.Record{Topic: topic, Key: []byte{1}}).Partition, client.Partition(2))
		w.equal(w.send(p, to(1, "explicit")).Partition, client.Partition(1))
		w.failed(p.Post(w.ctx, client.Record{Topic: topic}), false, noKey)
		w.failed(p.Post(w.ctx, client.Record{Topic: topic, Key: []byte{}}), false, client.ErrPanic)
		w.failed(p.Post(w.ctx, client.Record{Topic: topic, Key: []byte{0}}), false, errcode.UnknownTopicOrPartition)
	})
}
