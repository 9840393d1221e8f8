package replication

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

func newCompactedCluster(t *testing.T) *cluster {
	return newCluster(t, "cleanup.policy=compact", "segment.ms=1", "delete.retention.ms=0", "min.cleanable.dirty.ratio=0")
}

// put writes a record, or a tombstone for an empty value.
func (c *cluster) put(node id.Node, key, value string) {
	r := record.Record{Timestamp: record.TimestampOf(c.now), Key: []byte(key)}
	if value != "" {
		r.Value = []byte(value)
	}
	c.expect(c.append(node, false, record.Build(r)), nil)
}

// clean gives a leader and its followers a few rounds of retention and compaction.
func (c *cluster) clean(leader id.Node, followers ...id.Node) {
	for range 4 {
		c.pass(TickInterval, true)
		c.fetch(leader, followers...)
		for _, node := range append([]id.Node{leader}, followers...) {
			c.runTasks(node)
			c.brokers[node].Expire(c.clock, func() bool { return false })
			for more := true; more; {
				more = c.brokers[node].Compact(c.clock)
			}
		}
	}
}

// leaveBehind gives broker 3 a key and an open transaction, which the others then delete and abort.
func (c *cluster) leaveBehind() {
	c.put(1, "gone", "old")
	c.writeInTxn(1, c.guard(1, 0, 0), 0, 0, "aborted")
	c.fetch(1, 2, 3)
	c.mark(1, record.Marker{Epoch: 1}, true)
	c.mark(1, record.Marker{Epoch: 2}, true) // a producer's last marker stays for its epoch
	c.put(1, "gone", "")
	c.put(1, "kept", "new")
	c.fetch(1, 2)
	c.SetISR(c.tp, 1, 2)
	c.tell(1, 2, 3)
}

func TestTombstonesAndMarkersWaitForAReplicaThatIsAway(t *testing.T) {
	c := newCompactedCluster(t)
	c.leaveBehind()
	c.clean(1, 2)
	c.expectLog("marker marker tombstone new", 1, 2)

	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)
	c.clean(2, 1)
	c.expectLog("marker marker tombstone new", 1, 2)

	c.fetch(2, 3)
	c.expectLog("old aborted marker marker tombstone new", 3)
	c.clean(2, 1, 3)
	c.expectLog("marker new", 1, 2, 3)
}

func TestReplicaThatLostWhatItHadPassedBeginsAgain(t *testing.T) {
	c := newCompactedCluster(t)
	c.leaveBehind()
	c.must(c.replica(3).log.Sync())
	earlier := c.brokers[3].mem.Clone()
	c.clean(1, 2, 3)
	c.expectLog("marker new", 1, 2, 3)

	c.Register(3, func(*metadata.Broker) {})
	c.start(3, earlier)
	c.tell(1, 2, 3)
	c.expectLog("old aborted", 3)
	c.connect(3, 1)
	c.fetch(1, 3)
	c.expectLog("marker new", 3)
	if log := c.replica(3).log; log.LastStable() != log.End() {
		t.Fatalf("a transaction is open from offset %d", log.LastStable())
	}
}

func TestCopyIsNotContinuedFromALogThatHasPurgedMore(t *testing.T) {
	c := newCompactedCluster(t)
	c.put(1, "gone", "old")
	c.pass(TickInterval, true)
	c.put(1, "gone", "")
	c.fetch(1, 2, 3)
	c.brokers[1].Expire(c.clock, func() bool { return false })
	c.fetch(1, 2, 3)
	for range 3 { // only the follower compacts
		c.pass(TickInterval, true)
		c.brokers[2].Expire(c.clock, func() bool { return false })
		for more := true; more; {
			more = c.brokers[2].Compact(c.clock)
		}
	}
	c.expectLog("", 2)
	c.pass(time.Second, true)

	c.Register(3, func(*metadata.Broker) {})
	c.start(3, vfs.NewMem())
	c.tell(1, 2, 3)
	c.connect(3, 1)
	_, err := c.up(3, 1)
	c.must(err)
	_, err = c.down(3, 1)
	c.must(err)
	c.expectLog("old", 3)

	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)
	c.fetch(2, 3)
	c.expectLog("", 3)
}

func TestRetentionEmptiesAnIdlePartitionOnEveryReplica(t *testing.T) {
	c := newCluster(t, "retention.ms=1000")
	c.put(1, "k", "a")
	c.clean(1, 2, 3)
	c.expectLog("a", 1, 2, 3)

	c.put(1, "k", "b")
	c.pass(2*time.Second, true)
	c.clean(1, 2)
	c.expectLog("a b", 1, 2) // b is not committed
	c.clean(1, 2, 3)
	for node := range c.brokers {
		if log := c.replica(node).log; log.Start() != 2 || log.Size() != 0 {
			t.Fatalf("broker %d has %d bytes from offset %d", node, log.Size(), log.Start())
		}
	}
}

func TestFollowerWithAFullDiskMakesRoomItself(t *testing.T) {
	c := newCluster(t, "retention.ms=1000", "segment.ms=1")
	c.put(1, "k", "a")
	c.clean(1, 2, 3)
	b := c.brokers[3]
	c.must(c.replica(3).log.Checkpoint())
	c.pass(2*time.Second, true)
	b.Expire(c.clock, func() bool { return false })
	c.expectLog("a", 3)

	b.hook = func(op vfs.Op) error {
		if op.Kind == vfs.OpWrite {
			return vfs.ErrFull
		}
		return nil
	}
	c.put(1, "k", "b")
	if _, err := c.down(3, 1); errcode.Of(err) != errcode.DiskFull {
		t.Fatalf("fetching gives %v", err)
	}
	b.Expire(c.clock, func() bool { return false })
	c.expectLog("", 3)
}

func TestCleaningAnIdleLogTouchesNoFile(t *testing.T) {
	c := newCluster(t, "cleanup.policy=compact,delete", "segment.ms=1")
	c.put(1, "k", "a")
	c.clean(1, 2, 3)
	c.brokers[1].hook = func(op vfs.Op) error {
		t.Errorf("%v", op)
		return nil
	}
	c.clean(1, 2, 3)
}

// BenchmarkCleaningIdlePartitions is one look, for retention and compaction, at 30,000 logs that need neither.
func BenchmarkCleaningIdlePartitions(b *testing.B) {
	c := newCluster(b)
	set := c.brokers[1]
	for i := range 30 {
		c.CreateTopic(fmt.Sprint("idle", i), 1000, 3, "cleanup.policy=compact,delete", "retention.ms=-1")
	}
	c.tell(1)
	for r := range set.Replicas() {
		batch := batchOf("a")
		batch.Stamp(0, 0)
		c.must(r.log.Append(c.now, batch))
	}
	b.ReportAllocs()
	for b.Loop() {
		set.Expire(c.clock, func() bool { return false })
		set.Compact(c.clock)
	}
}
