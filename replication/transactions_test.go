package replication

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// writeInTxn writes as producer 7. The value is the record's key too.
func (c *cluster) writeInTxn(node id.Node, g Guard, epoch record.ProducerEpoch, sequence record.Sequence, value string) *result {
	b := record.Build(record.Record{Timestamp: 1000, Key: []byte(value), Value: []byte(value)})
	b.SetProducer(7, epoch, sequence, true)
	return c.submit(node, Write{Batch: b, Guard: g})
}

func (c *cluster) guard(node id.Node, epoch record.ProducerEpoch, sequence record.Sequence) Guard {
	c.t.Helper()
	g, open := c.replica(node).TxnGuard(7, epoch, sequence)
	if open {
		c.t.Fatal("a transaction is open")
	}
	return g
}

func (c *cluster) mark(node id.Node, m record.Marker, bumped bool) *result {
	r := &result{err: errWaiting}
	m.Producer = 7
	if err := c.replica(node).AppendMarker(c.now, record.NoLeaderEpoch, Marker{Marker: m, Bumped: bumped}, c.now.Add(time.Minute), r); err != nil {
		r.err = err
	}
	return r
}

// expectStable checks the batches, the last stable offset and the aborted transactions that read_committed gets.
func (c *cluster) expectStable(node id.Node, want string) {
	c.t.Helper()
	r := c.replica(node)
	got, err := r.Read(c.now, record.NoLeaderEpoch, 0, Limit{Isolation: ReadCommitted, Bytes: 1 << 20}, nil)
	c.must(err)
	defer got.Batches.Release()
	latest, err := r.Offset(c.now, record.NoLeaderEpoch, OffsetQuery{Kind: Latest, Isolation: ReadCommitted})
	c.must(err)
	if text := fmt.Sprint(c.values(got.Batches.AppendTo(nil)), " | ", got.LastStable, got.Aborted); text != want || latest.Offset != got.LastStable {
		c.t.Fatalf("a reader gets %q and the latest offset %d, want %q", text, latest.Offset, want)
	}
}

func TestLastStableMovesOnceTheMarkerIsCommitted(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "before")
	c.expect(c.writeInTxn(1, c.guard(1, 0, 0), 0, 0, "inside"), nil)
	c.writeAll(1, "after")
	c.fetch(1, 2, 3)
	c.expectVisible(1, "before inside after")
	c.expectStable(1, "before | 1 []")

	abort := c.mark(1, record.Marker{}, false)
	c.fetch(1, 2)
	c.expect(abort, errWaiting)
	c.expectStable(1, "before | 1 []")
	c.fetch(1, 3)
	c.expect(abort, nil)
	c.expectStable(1, "before inside after marker | 4 [{7 1}]")

	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)
	c.fetch(2, 1, 3)
	c.expectStable(2, "before inside after marker | 4 [{7 1}]")
}

func TestTailGivesAbortsToo(t *testing.T) {
	c := newCluster(t)
	c.expectStable(1, " | 0 []") // a reader that keeps up
	c.writeInTxn(1, c.guard(1, 0, 0), 0, 0, "a")
	c.mark(1, record.Marker{}, false)
	c.fetch(1, 2, 3)
	c.brokers[1].mem.Kill()
	c.expectStable(1, "a marker | 2 [{7 0}]")
}

func TestMarkerOrNewEpochVoidsAGuard(t *testing.T) {
	c := newCluster(t)
	c.expect(c.writeInTxn(1, 0, 0, 0, "unchecked"), errcode.InvalidTxnState)

	g := c.guard(1, 0, 0)
	c.mark(1, record.Marker{}, false)
	c.expect(c.writeInTxn(1, g, 0, 0, "late"), ErrUnguarded)
	c.guard(1, 0, 0)
	c.expect(c.writeInTxn(1, g, 0, 0, "late, while another is checked"), ErrUnguarded)

	g = c.guard(1, 0, 0)
	c.Elect(c.tp, 1)
	c.tell(1)
	c.expect(c.writeInTxn(1, g, 0, 0, "from another epoch"), ErrUnguarded)

	c.expect(c.writeInTxn(1, c.guard(1, 0, 0), 0, 0, "a"), nil)
	c.expect(c.writeInTxn(1, 0, 0, 1, "b"), nil)
	c.expect(c.append(1, false, idempotent(2, "outside")), errcode.InvalidTxnState)
	c.mark(1, record.Marker{Commit: true}, false)
	c.expect(c.writeInTxn(1, c.guard(1, 0, 2), 0, 2, "c"), nil) // the older protocol goes on counting
	c.expectLog("marker a b marker c", 1)
}

func TestFirstBatchIsNotOvertaken(t *testing.T) {
	c := newCluster(t)
	first, second := c.guard(1, 0, 0), c.guard(1, 0, 1)
	c.expect(c.writeInTxn(1, second, 0, 1, "b"), errcode.OutOfOrderSequenceNumber)
	c.expect(c.writeInTxn(1, first, 0, 0, "a"), nil)
}

func TestMarkersFence(t *testing.T) {
	c := newCluster(t)
	c.writeInTxn(1, c.guard(1, 0, 0), 0, 0, "a")
	end := record.Marker{Epoch: 1, Commit: true, CoordinatorEpoch: 5}
	c.mark(1, end, true)
	c.expect(c.writeInTxn(1, c.guard(1, 0, 1), 0, 1, "late"), errcode.InvalidProducerEpoch)
	c.expect(c.writeInTxn(1, c.guard(1, 1, 1), 1, 1, "not from 0"), errcode.OutOfOrderSequenceNumber)
	c.expect(c.writeInTxn(1, c.guard(1, 1, 0), 1, 0, "b"), nil)

	c.expect(c.mark(1, record.Marker{Epoch: 0, CoordinatorEpoch: 5}, false), errcode.InvalidProducerEpoch)
	c.expect(c.mark(1, record.Marker{Epoch: 2, CoordinatorEpoch: 4}, true), errcode.TransactionCoordinatorFenced)
	repeat := c.mark(1, end, true)
	c.expect(repeat, errWaiting)
	c.fetch(1, 2, 3)
	c.expect(repeat, nil)
	c.expectStable(1, "a marker | 2 []")
}

func TestWriteThatAsksForASyncWaitsForEveryReplicaToSync(t *testing.T) {
	for last := id.Node(1); last <= 3; last++ {
		c := newCluster(t)
		before := c.writeAll(1, "a")
		c.fetch(1, 2, 3)
		decision := c.submit(1, Write{Batch: batchOf("b"), Commit: true, Sync: true})
		c.fetch(1, 2, 3)
		c.runTasks(last%3+1, (last+1)%3+1)
		c.fetch(1, 2, 3)
		c.expect(before, nil)
		c.expect(decision, errWaiting)
		c.runTasks(last)
		c.fetch(1, 2, 3)
		c.expect(decision, nil)

		after := c.writeAll(1, "c")
		c.fetch(1, 2, 3)
		c.expect(after, nil)
	}
}
