package controller

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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
			c.allocate()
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
	c.allocate()
}

func TestAnotherTakesOverFromAKilledController(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	c.allocate()
	first := c.active()
	c.kill(first)
	killed := time.Now()
	c.allocate()
	t.Logf("the next change took %s", time.Since(killed))
	c.start(first)
	c.kill(c.active())
	c.allocate()
	c.converge()
}

// A hand-over has a second, so on a busy machine it may take several stops to see one.
func TestAControllerThatStopsHandsOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	c.await("a controller has handed over", func() bool {
		c.converge()
		first := c.active()
		c.stop(first)
		handedOver := strings.Contains(c.log.String(), "handed over the lead")
		if !handedOver {
			c.start(first)
		}
		return handedOver
	})
	c.allocate()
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
	c.allocate()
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
	for _, node := range []id.Node{102, 101, 103} {
		c.converge()
		c.wipe(node)
		c.start(node)
		c.converge()
		c.allocate()
	}
	// A step whose leader is deposed meanwhile may be taken and not logged.
	for _, step := range []string{"has a new data folder", "has joined", "has caught up"} {
		line := regexp.MustCompile("controller 10[123] " + step)
		c.await("the log says that one "+step, func() bool { return line.MatchString(c.log.String()) })
	}
}

// An entry is on two controllers. One is down and the other is wiped. If the wiped one could vote, the third
// would be elected without the entry.
func TestAWipedControllerDoesNotVoteAsItsFormerSelf(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	c.converge()
	behind := c.besides(c.active())
	c.kill(behind)
	c.allocate()
	holder := c.active()
	wiped := c.besides(holder)
	c.kill(holder)
	c.wipe(wiped)
	before := len(c.log.String())
	c.start(wiped)
	c.start(behind)
	c.await("one of them leads, or says that it cannot", func() bool {
		log := c.log.String()[before:]
		return strings.Contains(log, "now the active controller") || strings.Contains(log, "there is no active controller")
	})
	c.start(holder)
	c.allocate()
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
