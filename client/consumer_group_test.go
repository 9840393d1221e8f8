package client_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
)

func TestIdleMemberGivesAPartitionUpAtOnceWithItsCommit(t *testing.T) {
	story(t, []int32{2, 3}, func(w *world) {
		var events diary
		w.stock(1, "a b")
		first := w.member(events.options()...)
		w.equal(w.drain(first), "a b")
		w.stock(1, "c")
		second := w.member()
		w.equal(events.take(), "assigned [orders/0 orders/1], revoked [orders/1]")
		w.takes(0, 0, func() { w.equal(string(w.polled(second)[0].Value), "c") })
	})
}

func TestPartitionMovesOnlyOnceItsMessagesAreFinished(t *testing.T) {
	story(t, []int32{2, 3}, func(w *world) {
		w.stock(1, "a b")
		first := w.member()
		held := w.polled(first)
		w.stock(1, "c")
		second := w.member()
		w.equal(w.drain(second), "")
		w.stock(0, "kept")
		w.equal(w.drain(first), "kept")
		first.Done(held...)
		w.equal(w.drain(second), "c")
	})
}

func TestRevocationDoesNotWaitForTheRestOfABatch(t *testing.T) {
	story(t, []int32{2, 3}, func(w *world) {
		w.stock(1, "a b c")
		batch, err := w.member().Poll(w.ctx)
		w.must(err)
		var second *client.Consumer
		for m := range batch.All() {
			w.equal(string(m.Value), "a")
			second = w.member()
		}
		w.equal(w.drain(second), "b c")
	})
}

func TestMemberKeepsItsPartitionsThroughItsCoordinatorsFailover(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"death":   func(w *world) { w.Kill(1) },
		"silence": func(w *world) { w.Freeze(1, true) },
	} {
		t.Run(name, func(t *testing.T) {
			story(t, []int32{2}, func(w *world) {
				var events diary
				c := w.member(events.options()...)
				w.stock(0, "a")
				held := w.polled(c)
				fail(w)
				w.pass(3 * time.Second)
				w.Elect(fake.OffsetsTopic, 0, 3)
				w.must(c.Commit(w.ctx, held...))
				w.pass(time.Minute)
				w.stock(0, "b")
				w.equal(w.drain(c), "b")
				w.equal(events.take(), "assigned [orders/0]")
			})
		})
	}
}

func TestMemberWhoseConnectionBrokeHandsOutNothing(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		var mu sync.Mutex
		var toCoordinator []net.Conn
		cut := false
		dial := func(ctx context.Context, address string) (net.Conn, error) {
			mu.Lock()
			defer mu.Unlock()
			if address != fake.Address(1) {
				return w.Dial(ctx, address)
			}
			if cut {
				return nil, net.ErrClosed
			}
			conn, err := w.Dial(ctx, address)
			toCoordinator = append(toCoordinator, conn)
			return conn, err
		}
		remote := *w
		var err error
		remote.client, err = client.New(client.WithBrokers(fake.Address(2)), client.WithDialer(dial))
		w.must(err)
		defer remote.client.Close()
		first, second := remote.member(), w.member()

		mu.Lock()
		cut = true
		for _, conn := range toCoordinator {
			_ = conn.Close()
		}
		mu.Unlock()
		w.pass(time.Millisecond)
		w.stock(0, "a")
		w.equal(w.drain(second), "a")
		w.equal(w.drain(first), "")
	})
}

func TestMemberThatHearsNothingForASessionLosesItsPartitions(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		var events diary
		c := w.member(events.options()...)
		w.Freeze(1, true)
		w.stock(0, "a")
		w.equal(w.drain(c), "a")
		w.pass(9 * time.Second)
		w.stock(0, "b")
		w.equal(w.drain(c), "")
		w.equal(events.take(), "assigned [orders/0], lost [orders/0]")
		w.is(c.Commit(w.ctx), client.ErrNotAssigned)
	})
}

func TestStuckMemberIsReplacedAndReturnsWhenItAsks(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		var events diary
		w.stock(0, "a")
		stuck := w.member(events.options(client.WithMaxPollInterval(5 * time.Second))...)
		held, spare := w.polled(stuck), w.member()
		w.pass(7 * time.Second)
		w.equal(events.take(), "assigned [orders/0], lost [orders/0]")
		w.equal(w.drain(spare), "a")
		w.is(stuck.Commit(w.ctx, held...), client.ErrNotAssigned)

		w.must(spare.Close())
		w.stock(0, "b")
		w.pass(time.Minute)
		w.equal(events.take(), "")
		w.equal(w.drain(stuck), "b")
	})
}

func TestWaitingForMessagesIsNotBeingStuck(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		c := w.member(client.WithMaxPollInterval(2 * time.Second))
		time.AfterFunc(time.Minute, func() { w.stock(0, "a") })
		w.polled(c)
		w.equal(c.Stats().Lost, int64(0))
	})
}

func TestHoldKeepsAPartitionUntilItEnds(t *testing.T) {
	story(t, []int32{2, 3}, func(w *world) {
		first := w.member()
		hold, err := first.Hold()
		w.must(err)
		w.stock(1, "a b")
		w.equal(w.drain(first), "a b")
		second := w.member()
		<-hold.Wanted()
		w.pass(time.Minute)
		w.equal(len(second.Partitions()), 0)
		offsets, err := hold.Offsets()
		w.must(err)
		w.equal([]any{offsets.Group, offsets.MemberEpoch, len(offsets.Checkpoints), offsets.Checkpoints[0].Offset}, []any{"g", int32(1), 1, client.Offset(2)})
		w.equal(w.Committed(topic, 1), int64(-1))
		hold.Rewind()
		w.equal(w.drain(second), "a b")
	})
}

func TestRewindWaitsForStableOffsetsAndALossSpoilsAHold(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a")
		c := w.member(client.WithAutoCommit(false))
		w.must(c.Commit(w.ctx, w.polled(c)...))
		hold, err := c.Hold()
		w.must(err)
		w.stock(0, "b c")
		w.equal(w.drain(c), "b c")
		w.Unsettle(true)
		hold.Rewind()
		w.equal(w.drain(c), "")
		w.Unsettle(false)

		hold, err = c.Hold()
		w.must(err)
		w.equal(w.drain(c), "b c")
		w.Expel()
		<-hold.Wanted()
		_, err = hold.Offsets()
		w.is(err, client.ErrNotAssigned)
	})
}

func TestEarlierCommitCannotOvertakeTheOffsetsOfAHold(t *testing.T) {
	for name, stall := range map[string]time.Duration{"under way": time.Second, "failed": time.Minute} {
		t.Run(name, func(t *testing.T) {
			story(t, []int32{2}, func(w *world) {
				w.stock(0, "a")
				c := w.member(client.WithAutoCommit(false))
				w.StallCommits(true)
				c.CommitAsync(func(error) {}, w.polled(c)...)
				w.pass(stall)
				hold, err := c.Hold()
				w.must(err)
				w.stock(0, "b")
				w.equal(w.drain(c), "b")
				time.AfterFunc(time.Second, func() { w.StallCommits(false) })
				_, err = hold.Offsets()
				w.must(err)
				before := w.Commits()
				hold.Release()
				w.must(c.Close())
				w.equal(w.Commits(), before)
			})
		})
	}
}
