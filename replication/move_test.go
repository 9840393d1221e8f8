package replication

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
)

// removeThird takes the replica on broker 3 away, as the end of a move does.
func (c *cluster) removeThird() {
	after := c.Image().Version()
	c.Update(c.tp, func(p *metadata.Partition) {
		p.Replicas, p.ISR = []id.Node{1, 2}, []id.Node{1, 2}
		p.LeaderEpoch++
		p.Departed = []metadata.Departure{{Node: 3, LeaderEpoch: p.LeaderEpoch, After: after}}
	})
}

// addThird begins a move that gives broker 3 a replica.
func (c *cluster) addThird() {
	c.Update(c.tp, func(p *metadata.Partition) {
		p.Replicas, p.Departed = []id.Node{1, 2, 3}, nil
		p.Move = &metadata.Move{From: []id.Node{1, 2}, To: p.Replicas}
	})
}

// restartThird kills broker 3, and starts it again on the same disk.
func (c *cluster) restartThird() {
	mem := c.brokers[3].mem
	mem.Kill()
	c.Register(3, func(*metadata.Broker) {})
	c.start(3, mem)
	c.tell(3)
}

func (c *cluster) expectFolders(node id.Node, want int) {
	c.t.Helper()
	topics, err := c.brokers[node].mem.List("/logs")
	c.must(err)
	if got := len(slices.DeleteFunc(topics, func(e vfs.Entry) bool { return !e.Dir })); got != want {
		c.t.Fatalf("broker %d has folders for %d topics, want %d", node, got, want)
	}
}

func replicated(t *testing.T) *cluster {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	return c
}

func TestADepartureCountsAsAppliedOnceItsLogIsGone(t *testing.T) {
	c := replicated(t)
	c.runTasks(3)
	c.removeThird()
	c.tell(3)
	if c.replica(3) != nil || c.brokers[3].Applied() == c.Image().Version() {
		t.Fatal("the replica still serves, or its deletion is confirmed before it is done")
	}
	c.runTasks(3)
	c.expectFolders(3, 0)
	if c.brokers[3].Applied() != c.Image().Version() {
		t.Fatal("the deletion is not confirmed")
	}
}

func TestADeletionThatACrashInterruptedIsFinished(t *testing.T) {
	c := replicated(t)
	c.removeThird()
	c.tell(3)
	c.brokers[3].hook = func(op vfs.Op) error {
		if op.Kind == vfs.OpRemove {
			return vfs.ErrIO
		}
		return nil
	}
	c.runTasks(3)
	c.expectFolders(3, 1)
	c.restartThird()
	c.runTasks(3)
	c.expectFolders(3, 0)
}

func TestOnlyALaterDepartureDeletesALog(t *testing.T) {
	for name, test := range map[string]struct {
		departed []metadata.Departure
		folders  int
	}{
		"it left while the broker was down":      {[]metadata.Departure{{Node: 3, LeaderEpoch: 1}}, 0},
		"the metadata never knew of it":          {nil, 1},
		"another broker's replica left":          {[]metadata.Departure{{Node: 4, LeaderEpoch: 1}}, 1},
		"it was written after the one that left": {[]metadata.Departure{{Node: 3, LeaderEpoch: 0}}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := replicated(t)
			c.removeThird()
			c.Update(c.tp, func(p *metadata.Partition) { p.Departed = test.departed })
			c.restartThird()
			c.runTasks(3)
			c.expectFolders(3, test.folders)
		})
	}
}

func TestAReplicaThatIsMovedBackKeepsItsLog(t *testing.T) {
	c := replicated(t)
	watch := c.brokers[3].NewWatch()
	defer watch.Close()
	watch.Add(c.tp)
	c.removeThird()
	c.tell(3)
	c.addThird()
	c.tell(1, 2, 3)
	c.runTasks(3) // the purge of the departure comes late
	c.expectLog("a", 3)

	watch.Changed(nil)
	c.Elect(c.tp, 3)
	c.tell(3)
	if len(watch.Changed(nil)) == 0 {
		t.Fatal("a watch from before the move does not follow the new replica")
	}
}

// copying returns a cluster in which a move has given the empty broker 3 a replica, of a log with that many batches.
func copying(t *testing.T, batches int, rate string) *cluster {
	c := newCluster(t)
	c.Change(func(e *metadata.Edit) { e.SetSettings(map[string]string{metadata.MoveRateSetting: rate}) })
	c.removeThird()
	c.tell(1, 2, 3)
	for range batches {
		c.writeAll(1, strings.Repeat("x", 1000))
	}
	c.fetch(1, 2)
	c.addThird()
	c.tell(1, 2, 3)
	return c
}

func TestACopyIsSyncedBeforeItJoinsTheISR(t *testing.T) {
	for name, copyAll := range map[string]func(*cluster){
		"a move adds it": func(c *cluster) { c.fetch(1, 3) },
		"its broker was killed before the sync": func(c *cluster) {
			c.fetch(1, 3)
			c.restartThird()
			c.tell(1, 2)
			c.connect(3, 1)
			c.fetch(1, 3)
		},
		"it is all that a move keeps": func(c *cluster) {
			c.Update(c.tp, func(p *metadata.Partition) {
				p.Replicas, p.Move = []id.Node{3, 1, 2}, &metadata.Move{From: []id.Node{1, 2, 3}, To: []id.Node{3}}
			})
			c.tell(1, 2, 3)
			c.fetch(1, 3)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := copying(t, 3, "1000000")
			copyAll(c)
			c.expectProposal(1)
			c.runTasks(3)
			c.fetch(1, 3)
			c.expectProposal(1, 1, 2, 3)
			if synced := c.replica(3).log.Synced(); synced != 3 {
				t.Fatalf("the copy is synced up to %d of 3", synced)
			}
		})
	}
}

func TestTheThrottleHoldsBackOnlyACopy(t *testing.T) {
	const rate = 10_000
	c := copying(t, 100, "10000")
	other := id.TopicPartition{Topic: c.CreateTopic("other", 1, 3).ID}
	c.tell(1, 2, 3)
	for range 4 * time.Second / TickInterval {
		c.pass(TickInterval, true)
		c.fetch(1, 2, 3)
	}
	if size := c.replica(3).log.Size(); size < 4*rate || size > 4*rate+rate/2 {
		t.Fatalf("%d bytes were copied in 4 s, at %d a second", size, rate)
	}
	copies, err := c.replica(1).MoveProgress()
	c.must(err)
	have := c.replica(3).log
	if got := copies[0]; got.End != have.End() || got.Records != int64(100-have.End()) || got.Bytes != got.TotalBytes-have.Size() {
		t.Fatalf("the progress is %+v, with %d bytes copied up to offset %d", got, have.Size(), have.End())
	}

	// No time passes from here on, so the throttle stays empty.
	moving := c.writeAll(1, strings.Repeat("x", 10*rate))
	c.fetch(1, 2, 3)
	c.expect(moving, nil)
	c.tp = other
	sharing := c.writeAll(1, strings.Repeat("x", 10*rate))
	c.fetch(1, 2, 3)
	c.expect(sharing, nil)
}

func TestTheThrottleEndsWithTheProposal(t *testing.T) {
	c := copying(t, 1, "1")
	c.fetch(1, 3)
	c.runTasks(3)
	c.fetch(1, 3)
	c.expectProposal(1, 1, 2, 3)
	write := c.writeAll(1, "b")
	c.fetch(1, 2, 3)
	c.expect(write, nil)
}

func TestRestoredMetadataDeletesNoLogFromBefore(t *testing.T) {
	for name, served := range map[string]bool{"the broker was away": false, "it served the log until it left": true} {
		t.Run(name, func(t *testing.T) {
			c := replicated(t)
			restored, err := c.Image().Restore(metadata.Restoration{Recovery: id.NewRecovery(1)})
			c.must(err)
			mem := c.brokers[3].mem
			mem.Kill()
			c.start(3, mem)
			step := func(replicas []id.Node, departed ...metadata.Departure) {
				e := restored.Edit()
				_, was := e.Partition(c.tp)
				p := *was
				p.Version, p.Replicas, p.Departed = p.Version+1, replicas, departed
				e.PutPartition(c.tp, p)
				restored, err = restored.Apply(restored.Version()+1, e.Entry())
				c.must(err)
				c.brokers[3].Apply(c.now, restored)
				c.runTasks(3)
			}
			folders := 1
			if served {
				step([]id.Node{1, 2, 3})
				folders = 0
			}
			step([]id.Node{1, 2}, metadata.Departure{Node: 3, LeaderEpoch: restored.EpochFloor() + 1})
			c.expectFolders(3, folders)
		})
	}
}
