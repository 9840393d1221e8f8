package replication

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

func TestFollowerKeepsWhatItHasNotHeardToBeCommitted(t *testing.T) {
	c := newCluster(t)
	w := c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.expect(w, nil)
	c.Elect(c.tp, 2)
	c.tell(2, 3)
	c.connect(3, 2)
	c.expectLog("a", 2, 3)
}

func TestFormerLeaderCutsItsTailAndAcknowledgesNothingBefore(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.writeOne(1, "lost")
	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)
	w := c.writeAll(2, "b")
	c.fetch(2, 3)

	_, err := c.up(1, 2) // it names the same end offset as the leader's
	c.must(err)
	c.expect(w, errWaiting)

	c.fetch(2, 1)
	c.expect(w, nil)
	c.expectLog("a b", 1, 2, 3)
}

func TestTruncationRepeatsUntilTheLogsAgree(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	// Brokers 1 and 2 take turns to write without hearing from each other.
	for i, value := range []string{"b", "c", "d", "e", "f"} {
		leader := id.Node(1 + i%2)
		c.Elect(c.tp, leader)
		c.tell(1, 2)
		c.expect(c.writeOne(leader, value), nil)
	}
	c.expectLog("a c e", 2)
	c.fetch(1, 2)
	c.expectLog("a b d f", 1, 2)
}

func TestFollowerWithNothingInCommonStartsOver(t *testing.T) {
	c := newCluster(t)
	c.writeOne(1, "lost")
	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)
	c.writeAll(2, "a")
	c.fetch(2, 1, 3)
	c.expectLog("a", 1, 2, 3)
}

func TestLeaderEpochsAreChecked(t *testing.T) {
	c := newCluster(t)
	c.Elect(c.tp, 1)
	c.tell(1, 3)
	old := c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.expect(old, errWaiting) // broker 2 is in the older epoch
	c.expectLog("", 2)

	c.Elect(c.tp, 1)
	c.tell(2, 3)
	c.fetch(1, 2, 3)
	c.expect(old, errWaiting) // now both are in a newer one, and wait
	c.tell(1)
	c.fetch(1, 2, 3)
	c.expectVisible(1, "a")
}

func TestBrokerEpochsAreChecked(t *testing.T) {
	c := newCluster(t)
	c.SetISR(c.tp, 1, 2)
	c.reregister(3)
	c.tell(2, 3)
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.expectLog("", 3) // the leader has not heard of the epoch
	c.tell(1)
	c.fetch(1, 3)
	c.expectProposal(1, 1, 2, 3)

	c.reregister(3)
	c.tell(1)
	if _, err := c.down(3, 1); err == nil || !strings.Contains(err.Error(), "registered again") {
		t.Fatalf("the stream of an old broker epoch goes on: %v", err)
	}
	c.expectProposal(1, 1, 2, 3) // only the controller can tell what became of it
}

func TestDrainingBrokerFetchesButDoesNotJoin(t *testing.T) {
	c := newCluster(t)
	c.SetISR(c.tp, 1, 2)
	c.SetState(3, metadata.Draining)
	c.tell(1, 2, 3)
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.expectLog("a", 3)
	c.expectProposal(1)
}

func TestLateSubscriptionDoesNotDisplaceItsSuccessor(t *testing.T) {
	c := newCluster(t)
	c.connect(2, 1)
	abandoned := c.streams[[2]id.Node{2, 1}]
	late, err := c.brokers[2].fetcher(1).Next()
	c.must(err)
	late = proto.CloneOf(late)

	c.connect(2, 1)
	c.fetch(1, 2, 3)
	c.must(abandoned.Receive(c.now, late))
	abandoned.Close()
	w := c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.expect(w, nil)
}

func TestLaggingFollowerIsProposedAwayAndReturns(t *testing.T) {
	c := newCluster(t)
	w := c.writeAll(1, "a")
	c.fetch(1, 2)
	c.pass(11*time.Second, true)
	c.expectProposal(1, 1, 2)
	c.expect(w, errWaiting)
	if got := c.brokers[3].Unreachable(c.now); len(got) != 1 || got[0] != 1 {
		t.Fatalf("broker 3 says that it cannot reach %v, want [1]", got)
	}

	c.SetISR(c.tp, 1, 2)
	c.tell(1)
	c.expect(w, nil)
	c.expectProposal(1)
	c.fetch(1, 3)
	c.expectProposal(1, 1, 2, 3)
}

func TestFollowerBehindTheStartBeginsThereWithTheProducers(t *testing.T) {
	c := newCluster(t)
	c.SetISR(c.tp, 1, 2)
	c.tell(1, 2, 3)
	c.append(1, true, idempotent(0, "a", "b"))
	c.writeAll(1, "c", "d")
	c.writeAll(1, "e")
	c.fetch(1, 2)

	if _, _, err := c.replica(1).DeleteBefore(c.now, 6); !errors.Is(err, errcode.OffsetOutOfRange) {
		t.Fatalf("deleting past the high watermark gives %v", err)
	}
	start, epoch, err := c.replica(1).DeleteBefore(c.now, 3)
	c.must(err)
	for _, want := range []bool{false, true} {
		if got, err := c.replica(1).StartReplicated(epoch, start); got != want || err != nil {
			t.Fatalf("the start is replicated: %v (%v), want %v", got, err, want)
		}
		c.fetch(1, 2, 3)
		c.runTasks(2, 3)
		c.fetch(1, 2, 3)
	}
	c.expectLog("c d e", 1, 2, 3)

	c.Elect(c.tp, 3)
	c.Configure("orders", "min.insync.replicas=1")
	c.tell(3)
	if _, err := c.read(3, 2); !errors.Is(err, errcode.OffsetOutOfRange) {
		t.Fatalf("reading below the start gives %v", err)
	}
	repeat := c.append(3, true, idempotent(0, "a", "b"))
	if repeat.err != nil || repeat.Offset != 0 {
		t.Fatalf("a repeat of a deleted batch gets offset %d and %v, want 0", repeat.Offset, repeat.err)
	}
}

func TestBatchLargerThanADeliveryGetsThrough(t *testing.T) {
	c := newCluster(t)
	w := c.writeAll(1, strings.Repeat("x", 3*deliveryBytes))
	c.fetch(1, 2, 3)
	c.expect(w, nil)
}
