package replication

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/storage"
)

func (c *cluster) lastBatch(node id.Node) (last storage.Located) {
	for at, err := range storage.Walk(c.brokers[node].mem, "/") {
		c.must(err)
		last = at
	}
	return last
}

func (c *cluster) expectAside(node id.Node, ending string, want bool) {
	c.t.Helper()
	entries, err := c.brokers[node].mem.List(path.Dir(c.lastBatch(node).File))
	c.must(err)
	if got := slices.ContainsFunc(entries, func(e vfs.Entry) bool { return strings.HasSuffix(e.Name, ending) }); got != want {
		c.t.Fatalf("broker %d has a %s file: %v, want %v", node, ending, got, want)
	}
}

// restart runs a broker as a new process on a disk.
func (c *cluster) restart(node id.Node, mem *vfs.Mem) {
	c.Register(node, func(*metadata.Broker) {})
	c.start(node, mem)
	c.tell(1, 2, 3)
}

// electAlone is an election that may lose committed records.
func (c *cluster) electAlone(node id.Node) {
	c.Elect(c.tp, node)
	c.SetISR(c.tp, node)
	c.tell(1, 2, 3)
}

func refuseWrites(op vfs.Op) error {
	if op.Kind == vfs.OpWrite {
		return vfs.ErrFull
	}
	return nil
}

func TestLastBatchOfAnEpochThatHasNotBegunIsCut(t *testing.T) {
	const inEpoch = 14
	c := newCluster(t)
	c.writeOne(1, "a")
	c.writeOne(1, "b")
	last, mem := c.lastBatch(1), c.brokers[1].mem.Clone()
	file, err := mem.Open(last.File, vfs.ReadWrite)
	c.must(err)
	_, err = file.WriteAt([]byte{1}, last.Position+inEpoch)
	c.must(errors.Join(err, file.Close()))

	c.Elect(c.tp, 1)
	c.restart(1, mem)
	c.expect(c.writeOne(1, "c"), nil)
	c.expectLog("a c", 1)
	c.expectAside(1, ".cut", true)
}

func TestSyncedWriteWaitsForItsSyncAfterACutThatFailed(t *testing.T) {
	c := newCluster(t)
	c.writeOne(1, "a")
	c.submit(1, Write{Batch: batchOf("b"), Commit: true, Sync: true})
	c.Elect(c.tp, 2)
	c.tell(1, 2, 3)
	c.brokers[1].hook = refuseWrites
	_, err := c.up(1, 2)
	c.must(err)
	if _, err := c.down(1, 2); errcode.Of(err) != errcode.DiskFull {
		t.Fatalf("cutting the log gives %v", err)
	}
	c.brokers[1].hook = nil
	c.connect(1, 2)

	decision := c.submit(2, Write{Batch: batchOf("c"), Commit: true, Sync: true})
	c.fetch(2, 1, 3)
	c.runTasks(2, 3)
	c.fetch(2, 1, 3)
	c.expect(decision, errWaiting)
	c.runTasks(1)
	c.fetch(2, 1)
	c.expect(decision, nil)
}

// damageFollower leaves broker 2 with a damaged last batch, which it may repair at the next metadata.
func (c *cluster) damageFollower() {
	c.writeAll(1, "a")
	c.writeAll(1, "b")
	c.fetch(1, 2, 3)
	c.flipLastByte(2)
	c.SetISR(c.tp, 1, 3)
	c.Elect(c.tp, 1)
}

func TestDamagedFilesStayIfTheReplicaLeadsBeforeItHasFetchedThemAgain(t *testing.T) {
	c := newCluster(t)
	c.damageFollower()
	c.tell(1, 2, 3)
	c.electAlone(2)
	c.runTasks(2)
	c.expectLog("a", 2)
	c.expectAside(2, ".damaged", true)
}

func TestDamagedFilesGoAfterARepairThatFoundTheDiskFull(t *testing.T) {
	c := newCluster(t)
	c.damageFollower()
	c.brokers[2].hook = refuseWrites
	c.tell(1, 2, 3)
	c.brokers[2].hook = nil
	c.replica(2).resume(c.now)
	c.fetch(1, 2)
	c.SetISR(c.tp, 1, 2, 3)
	c.tell(1, 2, 3)
	c.runTasks(2)
	c.expectLog("a b", 2)
	c.expectAside(2, ".damaged", false)
}

func TestCopyOfACompactedLogBeginsAgainAfterAnUncleanElection(t *testing.T) {
	c := newCluster(t, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "min.insync.replicas=1")
	c.put(1, "other", "first")
	c.put(1, "k", "old")
	c.put(1, "other", "second")
	c.fetch(1, 2)
	c.streams[[2]id.Node{2, 1}].Close()
	c.SetISR(c.tp, 1)
	c.tell(1, 2, 3)
	c.put(1, "k", "new")
	c.clean(1)
	c.clean(1) // until the batches have left the leader's memory
	c.fetch(1, 3)
	c.expectLog("second new", 3)

	c.electAlone(2)
	c.fetch(2, 3)
	c.expectLog("first old second", 2, 3)
}

func TestFollowerThatMustBeginAgainDoesSoBeforeItJoinsTheISR(t *testing.T) {
	c := newCompactedCluster(t)
	c.put(1, "k", "a")
	c.fetch(1, 2, 3)
	c.must(c.replica(2).log.Sync())
	earlier := c.brokers[2].mem.Clone()
	c.pass(TickInterval, true)
	c.put(1, "big", strings.Repeat("x", deliveryBytes))
	c.put(1, "gone", "")
	c.clean(1, 2, 3)

	c.SetISR(c.tp, 1)
	c.restart(2, earlier)
	c.restart(3, vfs.NewMem())
	c.connect(3, 1)
	for c.replica(3).log.End() == 0 {
		_, err := c.up(3, 1)
		c.must(err)
		_, err = c.down(3, 1)
		c.must(err)
	}
	c.electAlone(2)
	c.fetch(2, 3)
	c.expectProposal(2, 2, 3)

	c.put(2, "k", "b")
	_, err := c.down(3, 2)
	c.must(err)
	c.expectLog("a b", 3)
}
