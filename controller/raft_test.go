package controller

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

func TestControllersStartInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]id.Node{{101}, {101, 102, 103}, {103, 102, 101}, {104, 101, 105, 103, 102}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, len(order), order...)
			c.wantBlock(0)
			c.converge()
			for _, r := range c.nodes {
				<-r.Ready()
			}
			if n := strings.Count(c.log.String(), "founded cluster"); n > 1 {
				t.Errorf("the cluster was founded %d times", n)
			}
		})
	}
}

func TestAMajorityDoesNotFoundACluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102)
	c.await("they say what they wait for", func() bool {
		return strings.Contains(c.log.String(), "exactly 3 controllers have found each other; so far there are [101 102]")
	})
	if members := c.nodes[101].member.Describe().GetMembers(); len(members) != 0 {
		t.Fatalf("a group was formed of %v", members)
	}
	c.start(103)
	c.wantBlock(0)
}

func TestAnotherTakesOverFromAKilledController(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	c.wantBlock(0)
	first := c.active()
	c.kill(first)
	killed := time.Now()
	c.wantBlock(1000)
	t.Logf("the next change took %s", time.Since(killed))
	c.start(first)
	c.kill(c.active())
	c.wantBlock(2000)
	c.converge()
}

// A hand-over may time out on a machine that is busy enough, so it has a few tries.
func TestAControllerThatStopsHandsOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	for range 3 {
		c.converge()
		first := c.active()
		c.stop(first)
		if strings.Contains(c.log.String(), "handed over the lead") {
			c.wantBlock(0)
			return
		}
		c.start(first)
	}
	t.Error("no controller handed over")
}

func TestAllRestartFromSnapshotsAtNewAddresses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	for range 20 {
		c.allocate()
	}
	c.converge()
	cluster := c.nodes[101].Image().Cluster()
	for _, node := range []id.Node{101, 102, 103} {
		c.awaitSnapshot(node)
	}
	for _, node := range []id.Node{101, 102, 103} {
		c.kill(node)
		delete(c.addresses, node)
	}
	for _, node := range []id.Node{103, 101, 102} {
		c.start(node)
		if version := c.nodes[node].Image().Version(); version == 0 {
			t.Errorf("controller %d did not start from its snapshot", node)
		}
	}
	c.wantBlock(20_000)
	c.converge()
	if got := c.nodes[102].Image().Cluster(); got != cluster {
		t.Errorf("the cluster was %s and is now %s", cluster, got)
	}
}

func (c *cluster) awaitSnapshot(node id.Node) {
	c.t.Helper()
	c.await("there is a snapshot", func() bool {
		found, _ := filepath.Glob(filepath.Join(c.path(node), "metadata-b.snapshot"))
		return len(found) > 0
	})
}

func (c *cluster) wipe(node id.Node) {
	c.kill(node)
	if err := os.RemoveAll(c.path(node)); err != nil {
		c.t.Fatal(err)
	}
}

func TestWipedControllersAreReplacedOneAfterAnother(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	for range 20 {
		c.allocate()
	}
	c.awaitSnapshot(c.active())
	for i, node := range []id.Node{102, 101, 103} {
		c.converge()
		c.wipe(node)
		c.start(node)
		c.converge()
		c.wantBlock(int64(20+i) * 1000)
		for _, step := range []string{"has a new data folder", "has joined", "has caught up"} {
			c.await("the log says that it "+step, func() bool { return strings.Contains(c.log.String(), fmt.Sprintf("controller %d %s", node, step)) })
		}
	}
}

// An entry is on two controllers. One is down and the other is wiped. If the wiped one could vote, the third
// would be elected without the entry.
func TestAWipedControllerDoesNotVoteAsItsFormerSelf(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	c.converge()
	behind := c.standBy()
	c.kill(behind)
	c.wantBlock(0)
	holder, wiped := c.active(), c.standBy()
	c.kill(holder)
	c.wipe(wiped)
	c.start(wiped)
	c.start(behind)
	before := len(c.log.String())
	c.await("one of them leads, or says that it cannot", func() bool {
		log := c.log.String()[before:]
		return strings.Contains(log, "now the active controller") || strings.Contains(log, "there is no active controller")
	})
	c.start(holder)
	c.wantBlock(1000)
	c.converge()
}

func TestAStrangerIsNotTakenIn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	c.converge()
	c.start(104)
	c.await("the leader says so", func() bool { return strings.Contains(c.log.String(), "is not one of this cluster's 3 controllers") })
	c.stop(104)
	c.converge()
}

func TestAFolderThatLostItsLogIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 101)
	c.converge()
	c.stop(101)
	if err := os.Remove(filepath.Join(c.path(101), "raft.db")); err != nil {
		t.Fatal(err)
	}
	if err := c.tryStart(101); err == nil || !strings.Contains(err.Error(), "raft.db is missing or empty") {
		t.Fatalf("got %v", err)
	}
}

func TestAnEvenQuorumIsRefused(t *testing.T) {
	t.Parallel()
	if err := newCluster(t, 2).tryStart(101); err == nil || err.Error() != "a cluster has 1, 3 or 5 controllers, not 2" {
		t.Fatalf("got %v", err)
	}
}
