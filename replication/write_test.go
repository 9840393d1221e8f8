package replication

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

func TestReadersSeeAWriteOnceTheWholeISRHasIt(t *testing.T) {
	c := newCluster(t)
	watch := c.brokers[1].NewWatch()
	defer watch.Close()
	watch.Add(c.tp)

	all, one := c.writeAll(1, "a"), c.writeOne(1, "b")
	c.fetch(1, 2)
	c.expect(one, nil)
	c.expect(all, errWaiting)
	c.expectVisible(1, "")
	if changed := watch.Changed(nil); len(changed) > 0 {
		t.Fatal("a reader was woken before the commit")
	}

	c.fetch(1, 3)
	c.expect(all, nil)
	c.expectVisible(1, "a b")
	if changed := watch.Changed(nil); len(changed) != 1 || len(watch.C()) != 1 {
		t.Fatal("no reader was woken by the commit")
	}
}

func TestIdlePartitionHoldsNoMemoryAndNeedsNoTick(t *testing.T) {
	c := newCluster(t)
	c.fetch(1, 2, 3)
	c.expectVisible(1, "")
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	leader := c.brokers[1]
	if leader.tailBudget.Used() == 0 {
		t.Fatal("the batch was not kept for the reader")
	}
	c.pass(time.Second, true)
	c.fetch(1, 2, 3)
	if used, restless := leader.tailBudget.Used(), len(leader.restless.take(nil)); used != 0 || restless != 0 {
		t.Fatalf("%d bytes are held and %d replicas wait for a tick", used, restless)
	}
	if got := c.replica(2).log.Committed(); got != 1 {
		t.Fatalf("the follower has heard of the high watermark %d, want 1", got)
	}
	c.expectVisible(1, "a")
}

func TestTooFewReplicas(t *testing.T) {
	c := newCluster(t)
	waiting := c.writeAll(1, "a")
	c.SetState(2, metadata.Fenced)
	c.SetISR(c.tp, 1)
	c.tell(1)
	c.expect(waiting, errcode.NotEnoughReplicasAfterAppend)

	refused := c.writeAll(1, "b")
	c.expect(refused, errcode.NotEnoughReplicas)
	if want := "orders/0 has 1 in sync, 2 needed (broker 2 is down, broker 3 is behind)"; !strings.Contains(refused.err.Error(), want) {
		t.Fatalf("the error is %q, want it to say %q", refused.err, want)
	}
	c.expect(c.writeOne(1, "c"), nil)
	c.expectLog("a c", 1)
	c.expectVisible(1, "")
}

func TestWaitingWriteEndsWithItsEpoch(t *testing.T) {
	for name, end := range map[string]func(*cluster){
		"another leader":   func(c *cluster) { c.Elect(c.tp, 2) },
		"the same leader":  func(c *cluster) { c.Elect(c.tp, 1) },
		"no leader":        func(c *cluster) { c.Elect(c.tp, id.NoNode) },
		"no topic":         func(c *cluster) { c.DeleteTopic("orders") },
		"a stopped broker": func(c *cluster) { c.brokers[1].Retire() },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			w := c.writeAll(1, "a")
			end(c)
			c.tell(1)
			c.expect(w, errcode.LeaderEpochEnded)
		})
	}
}

func TestRepeatedBatchGetsItsFirstOffsetOnceCommitted(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.append(1, true, idempotent(0, "b"))
	c.fetch(1, 2)
	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)

	repeat := c.append(2, false, idempotent(0, "b"))
	c.expect(repeat, errWaiting)
	c.expect(c.append(2, true, idempotent(2, "d")), errcode.OutOfOrderSequenceNumber)
	c.fetch(2, 1, 3)
	c.expect(repeat, nil)
	if repeat.Offset != 1 {
		t.Fatalf("the repeat got offset %d, want 1", repeat.Offset)
	}
	c.expectLog("a b", 1, 2, 3)
}

func TestSyncedTopicWaitsForEveryDisk(t *testing.T) {
	for _, last := range []id.Node{1, 2} {
		c := newCluster(t, "flush.messages=1")
		c.fetch(1, 2, 3)
		first, second := c.writeAll(1, "a"), c.writeAll(1, "b")
		c.fetch(1, 2, 3)
		if n := len(c.brokers[1].tasks); n != 2 { // beside the sweep that follows the first image
			t.Fatalf("two writes started %d syncs, want one", n-1)
		}
		c.runTasks(3, 3-last)
		c.fetch(1, 2, 3)
		c.expect(first, errWaiting)
		c.runTasks(last)
		c.fetch(1, 2, 3)
		c.expect(first, nil)
		c.expect(second, nil)
	}
}

func TestFlushIntervalSyncsAnIdleLog(t *testing.T) {
	c := newCluster(t, "flush.ms=500")
	c.writeOne(1, "a")
	for _, want := range []record.Offset{0, 1} {
		c.pass(400*time.Millisecond, true)
		c.runTasks(1)
		if got := c.replica(1).log.Synced(); got != want {
			t.Fatalf("synced up to %d, want %d", got, want)
		}
	}
}

func TestLeaderThatReachesNobodyTakesNoWrites(t *testing.T) {
	c := newCluster(t)
	for range 10 { // followers alone keep it going
		c.pass(time.Second, false)
		c.fetch(1, 2, 3)
	}
	c.expect(c.writeOne(1, "a"), nil)

	// An echo that waited in a socket proves nothing about now.
	c.pass(time.Second, false)
	_, err := c.down(2, 1)
	c.must(err)
	c.pass(3*time.Second, false)
	_, err = c.up(2, 1)
	c.must(err)
	c.expect(c.writeOne(1, "b"), errcode.NotLeaderOrFollower)

	c.pass(time.Second, true) // and so does the controller alone
	c.expect(c.writeOne(1, "c"), nil)
}

func TestNewLeaderGivesNoEndOffsetUntilItIsSure(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a", "b")
	c.fetch(1, 2, 3) // committed, but the followers have not heard so
	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)

	for _, kind := range []OffsetKind{Latest, AtTime, NewestTimestamp} {
		if got, err := c.replica(2).Offset(c.now, record.NoLeaderEpoch, OffsetQuery{Kind: kind}); !errors.Is(err, errcode.OffsetNotAvailable) {
			t.Fatalf("a look-up of kind %d gives %v and %v, want OFFSET_NOT_AVAILABLE", kind, got, err)
		}
	}
	if _, err := c.read(2, 2); err != nil {
		t.Fatalf("a reader that has read all that was committed gets %v", err)
	}
	c.fetch(2, 1, 3)
	if got, err := c.replica(2).Offset(c.now, record.NoLeaderEpoch, OffsetQuery{Kind: Latest}); got.Offset != 2 {
		t.Fatalf("the end offset is %d (%v), want 2", got.Offset, err)
	}
}

func TestRestartedBrokerTakesNoRoleFromBeforeItsRegistration(t *testing.T) {
	c := newCluster(t)
	before := c.Image()
	c.Register(1, func(*metadata.Broker) {})
	c.start(1, vfs.NewMem())
	c.brokers[1].Apply(c.now, before)
	if c.replica(1) != nil {
		t.Fatal("the new process leads in the epoch of the old one")
	}
}

func TestOnlyADeletionRemovesData(t *testing.T) {
	c := newCluster(t)
	c.writeOne(1, "a")
	c.writeOne(1, "b")
	c.fetch(1, 2)
	c.DeleteTopic("orders")
	c.tell(1)
	c.Change(func(e *metadata.Edit) { e.PutTombstone(metadata.Tombstone{Topic: c.tp.Topic}) })
	c.tell(2) // its image merely lacks the topic
	c.runTasks(1, 2)

	for node, want := range map[id.Node]int{1: 0, 2: 1} {
		if got := len(c.brokers[node].config.Store.Logs()); got != want {
			t.Errorf("broker %d has %d logs, want %d", node, got, want)
		}
	}
}

func TestAWriteAllocatesNothing(t *testing.T) {
	c := newCluster(t)
	c.SetISR(c.tp, 1)
	c.Configure("orders", "min.insync.replicas=1")
	c.tell(1)
	batch, r := batchOf("a", "b", "c"), c.replica(1)
	w := Write{Batch: batch, Owner: buffer.Get(1), Commit: true, Deadline: c.now.Add(time.Minute), Waiter: &result{}}
	const byTheDisk = 1 // the one in memory keeps a copy of each unsynced write
	if n := testing.AllocsPerRun(1000, func() { _, _ = r.Append(c.now, w) }); n > byTheDisk || r.log.End() != 3003 {
		t.Fatalf("%v allocations for each write, and the log ends at %d", n, r.log.End())
	}
}
