package client_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/errcode"
)

func TestWritesAndReadsResumeWithTheElection(t *testing.T) {
	faults := map[string]struct {
		strike   func(w *world)
		election time.Duration
	}{
		"hand-over": {func(*world) {}, 30 * time.Millisecond},
		"death":     {func(w *world) { w.Kill(1) }, 30 * time.Millisecond},
		"silence":   {func(w *world) { w.Freeze(1, true) }, 3 * time.Second},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			story(t, []int32{1}, func(w *world) {
				p, r := w.producer(alone), w.reader(client.Earliest())
				w.send(p, to(0, "a"))
				w.equal(w.read(r, 1), "a")
				w.Script(during(1, 5, fake.Verdict{Hold: true}))
				for i := range 8 {
					w.must(p.Post(w.ctx, to(0, i)))
				}
				synctest.Wait()
				w.equal(len(w.Tries()), 1+5)

				fault.strike(w)
				time.Sleep(fault.election)
				w.Elect(topic, 0, 2)
				w.takes(0, 25*time.Millisecond, func() {
					w.must(p.Flush(w.ctx))
					w.equal(w.read(r, 8), "0 1 2 3 4 5 6 7")
				})
				w.equal(w.values(0), "a 0 1 2 3 4 5 6 7")
			})
		})
	}
}

func TestNewLeaderThatIsAMomentBehindCostsNoBackoff(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		w.Script(during(0, 1, fake.Refuse(errcode.NotLeaderOrFollower)))
		w.takes(0, 10*time.Millisecond, func() { w.send(w.producer(), to(0, "a")) })
	})
}

func TestHintIsFollowedAndOldMetadataNeverUndoesIt(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer()
		w.send(p, to(0, "a"))
		for n := range int32(3) {
			w.Isolate(n + 1)
		}
		w.Elect(topic, 0, 3)
		w.takes(0, 0, func() { w.send(p, to(0, "b")) })
		known, err := w.client.Topic(w.ctx, topic, client.Fresh())
		w.must(err)
		w.equal(known.Partitions[0].Leader, client.BrokerID(3))
	})
}

func TestBrokersThatAreCutOffDoNotKeepTheClientInTheDark(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		r := w.reader(client.Earliest())
		w.Isolate(2)
		w.Freeze(1, true)
		time.Sleep(3 * time.Second)
		w.Elect(topic, 0, 3)
		w.fill(0, "a")
		w.takes(0, 2*time.Second, func() { w.equal(w.read(r, 1), "a") })
	})
}

func TestRestartedBrokerIsDialledAsSoonAsItLeads(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer()
		w.send(p, to(0, "a"))
		w.Kill(1)
		waiting := p.SendAsync(w.ctx, to(0, "b"))
		time.Sleep(time.Minute)
		w.Restart(1)
		w.Elect(topic, 0, 1)
		w.takes(0, 0, func() { w.must(w.result(waiting)) })
	})
}

func TestFrozenOrDeadSeedsHoldNoCallUp(t *testing.T) {
	story(t, []int32{3}, func(w *world) {
		w.Freeze(1, true)
		w.Kill(2)
		w.takes(0, 100*time.Millisecond, func() { w.send(w.producer(), to(0, "a")) })
	})
}

func TestUnreachableClusterIsReportedQuickly(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		w.Kill(1)
		w.Kill(2)
		w.Freeze(3, true)
		w.takes(5*time.Second, 5*time.Second, func() {
			_, err := w.client.Admin().ListTopics(w.ctx)
			w.equal(err.Error(), "BROKER_NOT_AVAILABLE: no broker can be reached (broker-1.invalid:7071: connection refused; "+
				"broker-2.invalid:7071: connection refused; broker-3.invalid:7071: no answer). "+
				"Check that the cluster is running, and that these are its gRPC addresses")
		})
		w.Kill(3)
		w.takes(0, 0, func() { w.failed(w.producer().Post(w.ctx, to(0, "a")), false, client.ErrUnreachable) })
	})
}

func TestOffsetsFollowLeadersAndNameAPartitionThatHasNone(t *testing.T) {
	story(t, []int32{1, 2, -1}, func(w *world) {
		w.fill(0, "a", "b")
		w.Freeze(1, true)
		time.AfterFunc(3*time.Second, func() { w.Elect(topic, 0, 2) })
		offsets, err := w.client.Admin().Offsets(w.ctx, topic, client.Latest())
		w.must(err)
		w.equal(offsets[:2], []client.PartitionOffset{{Partition: 0, Offset: 2}, {Partition: 1, Offset: 0}})
		w.equal(offsets[2].Err.Error(), "LEADER_NOT_AVAILABLE: orders/2 has no leader")
	})
}
