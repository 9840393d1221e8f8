package devcluster

import (
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
)

// planTimeout bounds the wait for a node to take a plan. Only one that was frozen from outside needs that long.
const planTimeout = 30 * time.Second

// plan returns all that is wrong with a node. The caller holds mu.
func (c *Cluster) plan(n Node) faults.Plan {
	plan := faults.Plan{Disk: c.disks[n.ID]}
	if c.diskHooks {
		plan.Unsynced = n.unsynced()
	}
	for _, peer := range c.layout.Nodes {
		out := Link{From: n.ID, To: peer.ID}
		l := faults.Link{Peer: peer.ID, Address: peer.address(config.Peer), In: c.links[out.Reverse()], Out: c.links[out]}
		if l.In != (Flow{}) || l.Out != (Flow{}) {
			plan.Links = append(plan.Links, l)
		}
	}
	return plan
}

// replan changes the faults under mu, and returns once each running node has its new plan in force. A paused node
// takes its own as it wakes, and one that is down as it starts.
func (c *Cluster) replan(ctx context.Context, change func()) error {
	c.mu.Lock()
	change()
	sent := map[*process]<-chan struct{}{}
	for _, p := range c.processes {
		sent[p] = p.faults.Send(c.plan(p.node))
	}
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	for p, inForce := range sent {
		for waiting := true; waiting && c.stateOf(p) == Running; {
			select {
			case <-inForce:
				waiting = false
			case <-time.After(pollInterval):
			case <-ctx.Done():
				return fmt.Errorf("%s has not taken the change of faults: %w", p.node, ctx.Err())
			}
		}
	}
	return nil
}

func (c *Cluster) stateOf(p *process) State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return p.state
}

func (c *Cluster) checkNodes(nodes ...id.Node) error {
	for _, node := range nodes {
		if _, err := c.layout.find(node); err != nil {
			return err
		}
	}
	return nil
}
