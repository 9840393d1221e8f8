package controller

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func release(name string, low, high metadata.Level) metadata.Support {
	return metadata.Support{Release: name, Min: low, Max: high}
}

func (c *cluster) restartAs(node id.Node, support metadata.Support) error {
	if c.nodes[node] != nil {
		c.stop(node)
	}
	c.support[node] = support
	return c.tryStart(node)
}

// wantRefused starts a controller that must end at once or soon, with the given words.
func (c *cluster) wantRefused(node id.Node, support metadata.Support, words string) {
	c.t.Helper()
	err := c.restartAs(node, support)
	if err == nil {
		select {
		case err = <-c.nodes[node].Failed():
		case <-time.After(waitLimit):
		}
		if _, err := c.nodes[node].member.Barrier(); err == nil {
			c.t.Errorf("controller %d could still become the active one", node)
		}
		_ = c.nodes[node].Close() // it may have failed once more meanwhile
		select {
		case again := <-c.nodes[node].Failed():
			c.t.Log("it also failed with:", again)
		default:
		}
		c.stop(node)
	}
	if err == nil || !strings.Contains(err.Error(), words) {
		c.t.Fatalf("controller %d ended with %v, want %q", node, err, words)
	}
}

func TestControllersOfMixedReleases(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	c.support = map[id.Node]metadata.Support{1: release("new", 1, 3), 2: release("new", 1, 3), 3: release("old", 1, 2)}
	for node := range c.support {
		c.start(node)
	}
	c.allocate()
	c.converge()
	// 2, unless a founder was too slow to answer.
	if level := c.nodes[1].Image().Level(); level > 2 {
		t.Fatalf("the cluster was founded at level %d, which controller 3 lacks", level)
	}

	raise := &clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_RaiseLevel{RaiseLevel: &clusterv1.RaiseLevel{Level: 3}}}
	awaitAnswer := func(words string) {
		t.Helper()
		c.await("the raise is answered with "+words, func() bool {
			response, err := c.nodes[c.active()].client.Change(t.Context(), raise)
			return err == nil && (words == "" && response.GetError() == nil || words != "" && strings.Contains(response.GetError().GetMessage(), words))
		})
	}
	awaitAnswer("controller 3 (release old supports 1 to 2)")
	c.stop(3)
	awaitAnswer("controller 3 (it does not answer)")
	if err := c.restartAs(3, release("new", 1, 3)); err != nil {
		t.Fatal(err)
	}
	awaitAnswer("")
	c.converge()

	c.wantRefused(3, release("old", 1, 2), "the cluster has metadata version 3, and this node's release old supports 1 to 2; run a newer release")
	c.wantRefused(3, release("future", 4, 5), "run an earlier release")
	// One that no longer runs at the founding level still reads its log from there.
	if err := c.restartAs(3, release("next", 3, 4)); err != nil {
		t.Fatal(err)
	}
	c.allocate()
	c.converge()
}

func TestALoneControllerFoundsAtItsHighestLevelAndRefusesWhatItLacks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.support = map[id.Node]metadata.Support{1: release("new", 1, 2)}
	c.start(1)
	c.allocate()
	if level := c.nodes[1].Image().Level(); level != 2 {
		t.Fatalf("founded at level %d, want 2", level)
	}
	c.wantRefused(1, release("future", 3, 3), "run an earlier release")
	c.wantRefused(1, release("old", 1, 1), "run a newer release")
}
