package replication

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/storage"
)

// flipLastByte damages a broker's last batch, and lets its scrub find that.
func (c *cluster) flipLastByte(node id.Node) {
	b := c.brokers[node]
	b.Upkeep(c.clock, func() bool { return false })
	var last storage.Located
	for at, err := range storage.Walk(b.mem, "/") {
		c.must(err)
		last = at
	}
	file, err := b.mem.Open(last.File, vfs.ReadWrite)
	c.must(err)
	_, err = file.WriteAt([]byte{0xff}, last.Position+int64(len(last.Batch))-1)
	c.must(errors.Join(err, file.Close()))
	b.Upkeep(c.clock, func() bool { return false })
}

func (c *cluster) expectLoss(node id.Node, want bool) {
	c.t.Helper()
	c.brokers[node].RepeatRequests()
	if got := len(c.brokers[node].Requests(c.now).GetLosses()) > 0; got != want {
		c.t.Fatalf("broker %d reports a loss: %v, want %v", node, got, want)
	}
}

func TestDamagedFollowerIsCutOnlyOnceNobodyCountsOnIt(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.writeAll(1, "b")
	c.fetch(1, 2, 3)
	c.flipLastByte(2)
	c.expectLoss(2, true)

	c.SetISR(c.tp, 1, 3) // its old progress may still be on the way to the leader
	c.tell(1, 2, 3)
	c.expectLoss(2, true)
	if end := c.replica(2).log.End(); end != 2 {
		t.Fatalf("the log was cut to %d in an epoch that it has served", end)
	}

	c.Elect(c.tp, 1)
	c.tell(1, 2, 3)
	c.expectLoss(2, false)
	c.fetch(1, 2, 3)
	c.expectLog("a b", 2)
	c.expectProposal(1, 1, 3, 2)
}

func TestLastCopyIsKeptAndItsDamageNotServed(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.writeAll(1, "b")
	c.fetch(1, 2, 3)
	c.pass(time.Second, true)
	c.flipLastByte(1)
	c.expectLoss(1, true)

	c.SetISR(c.tp, 1)
	c.tell(1)
	c.expectLoss(1, false)
	c.expectVisible(1, "a")
	if got, err := c.read(1, 1); !errors.Is(err, errcode.DamagedLog) {
		t.Fatalf("reading the damaged batch gives %q and %v", got, err)
	}
}

func TestFullDiskIsUnfitUntilThereIsRoom(t *testing.T) {
	c := newCluster(t)
	leader := c.brokers[1]
	c.writeAll(1, "a")
	leader.hook = func(op vfs.Op) error {
		if op.Kind.NeedsRoom() {
			return vfs.ErrFull
		}
		return nil
	}
	c.expect(c.writeAll(1, "b"), errcode.DiskFull)
	for range 12 {
		c.pass(time.Second, true)
		if leader.CheckDisk(c.now) == nil {
			t.Fatal("a full disk counts as fit")
		}
		c.runTasks(1)
	}
	c.expectProposal(1) // the followers lack "a", but a leader with a bad disk blames nobody
	c.fetch(1, 2, 3)
	c.expectVisible(1, "a")

	leader.hook = nil
	c.pass(time.Second, true)
	_ = leader.CheckDisk(c.now)
	c.runTasks(1)
	c.must(leader.CheckDisk(c.now))
	c.expect(c.writeOne(1, "c"), nil)
	c.expectLog("a c", 1)
}

func TestHangingWriteMakesTheDiskUnfit(t *testing.T) {
	c := newCluster(t)
	leader := c.brokers[1]
	var verdicts []bool
	leader.hook = func(op vfs.Op) error {
		if op.Kind == vfs.OpWrite && strings.HasSuffix(path.Base(op.Path), ".log") {
			// The first step is a pause of the whole process, which is not the disk's fault.
			for _, step := range []time.Duration{time.Hour, 1, 1, 1, 1} {
				c.now = c.now.Add(max(step, time.Second))
				verdicts = append(verdicts, leader.CheckDisk(c.now) == nil)
			}
		}
		return nil
	}
	c.writeOne(1, "a")
	if len(verdicts) != 5 || !verdicts[3] || verdicts[4] {
		t.Fatalf("the disk counted as fit: %v, want that until the fifth second", verdicts)
	}
}

func TestDeletionCountsAsAppliedOnlyOnceItLasts(t *testing.T) {
	for _, failing := range []vfs.OpKind{vfs.OpRename, vfs.OpSyncDir} {
		c := newCluster(t)
		b := c.brokers[1]
		c.runTasks(1)
		c.writeOne(1, "a")
		before := c.Image().Version()
		c.DeleteTopic("orders")
		b.hook = func(op vfs.Op) error {
			if op.Kind == failing {
				return vfs.ErrIO
			}
			return nil
		}
		c.tell(1)
		c.runTasks(1)
		if got := b.Applied(); got != before {
			t.Fatalf("after a failed %s, version %d counts as applied, want %d", failing, got, before)
		}

		b.hook = nil
		b.Upkeep(c.clock, func() bool { return false })
		if got, logs := b.Applied(), len(b.config.Store.Logs()); got != c.Image().Version() || logs != 0 {
			t.Fatalf("version %d counts as applied with %d logs left, want %d with none", got, logs, c.Image().Version())
		}
	}
}

func TestScrubKeepsItsPaceOverSmallSegments(t *testing.T) {
	c := newCluster(t, "segment.bytes=1024")
	for range 20 {
		c.writeAll(1, strings.Repeat("x", 900))
		c.fetch(1, 2, 3)
	}
	c.flipLastByte(2)
	c.expectLoss(2, true)
}

func TestReportTellsWhereEarlierEpochsEnd(t *testing.T) {
	c := newCluster(t)
	c.writeOne(1, "a", "b")
	for _, value := range []string{"c", "d"} {
		c.Elect(c.tp, 2)
		c.Elect(c.tp, 1)
		c.tell(1)
		c.writeOne(1, value)
	}
	c.Elect(c.tp, id.NoNode)
	c.tell(1)
	report := c.brokers[1].Requests(c.now).GetReports()[0]
	got := fmt.Sprintf("%d:%d", report.GetLastEpoch(), report.GetEndOffset())
	for _, earlier := range report.GetEarlierEpochs() {
		got += fmt.Sprintf(" %d:%d", earlier.GetEpoch(), earlier.GetEndOffset())
	}
	if want := "4:4 2:3 0:2 -1:0"; got != want {
		t.Fatalf("the report gives the epochs and ends %q, want %q", got, want)
	}
}

func TestFollowerVouchesOnlyForACutThatIsOnDisk(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.writeAll(1, "b")
	c.fetch(1, 2)
	c.SetISR(c.tp, 1, 2)
	c.tell(1, 2, 3)
	_, _, err := c.replica(1).DeleteBefore(c.now, 2)
	c.must(err)

	follower := c.brokers[3]
	follower.hook = func(op vfs.Op) error {
		if op.Kind.Changes() && follower.Replica(c.tp).log.End() == 2 {
			return vfs.ErrIO
		}
		return nil
	}
	_, err = c.down(3, 1) // its turn finds it behind the start, and the next message says so
	c.must(err)
	if _, err := c.down(3, 1); !errors.Is(err, errcode.StorageError) {
		t.Fatalf("beginning again on a failing disk gives %v", err)
	}
	c.connect(3, 1)
	c.fetch(1, 3)
	c.expectProposal(1)

	follower.hook = nil
	c.pass(2*time.Second, true)
	_ = follower.CheckDisk(c.now)
	c.runTasks(3)
	c.fetch(1, 3)
	c.expectProposal(1, 1, 2, 3)

	follower.mem.Kill()
	c.start(3, follower.mem)
	if logs := c.brokers[3].config.Store.Logs(); logs[0].Start() != 2 || logs[0].End() != 2 {
		t.Fatalf("after a crash the log runs from %d to %d, want 2 to 2", logs[0].Start(), logs[0].End())
	}
}
