package devcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// stopTimeout is how long a node has to end after SIGTERM, before it is killed.
const stopTimeout = 30 * time.Second

// Kill sends SIGKILL, and returns once the process has ended. A node that is down stays down.
func (c *Cluster) Kill(ctx context.Context, node id.Node) error {
	p, err := c.process(node)
	if p == nil {
		return err
	}
	p.signal(syscall.SIGKILL)
	return p.awaitEnd(ctx)
}

// Stop sends SIGTERM, and returns once the process has ended. It fails if that ending was not clean.
func (c *Cluster) Stop(ctx context.Context, node id.Node) error {
	p, err := c.process(node)
	if p == nil || p.hasEnded() {
		return err
	}
	p.signal(syscall.SIGTERM)
	p.signal(syscall.SIGCONT) // a paused process handles no signal
	overdue := time.AfterFunc(stopTimeout, func() { p.signal(syscall.SIGKILL) })
	if err := p.awaitEnd(ctx); err != nil {
		return err
	}
	if !overdue.Stop() {
		return fmt.Errorf("%s was killed, as it had not stopped after %s; see %s", p.node, stopTimeout, p.node.Log)
	}
	// A process that is signalled before it has begun to listen for signals has nothing to clean up.
	if status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.ExitStatus() > 0 {
		return p.failure()
	}
	return nil
}

// Pause sends SIGSTOP, and returns once the process stands still.
func (c *Cluster) Pause(_ context.Context, node id.Node) error {
	return c.suspend(node, Paused, (*process).standStill)
}

// Resume sends SIGCONT.
func (c *Cluster) Resume(_ context.Context, node id.Node) error {
	return c.suspend(node, Running, func(p *process) { p.signal(syscall.SIGCONT) })
}

func (c *Cluster) suspend(node id.Node, state State, act func(*process)) error {
	p, err := c.process(node)
	if p == nil {
		return err
	}
	p.suspending.Lock()
	defer p.suspending.Unlock()
	if !p.hasEnded() {
		act(p)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.state == Down {
		return fmt.Errorf("%s is down; start it first", p.node)
	}
	return c.note(p, state)
}

// Start starts a node that is down, and returns once it serves. While too few controllers run for any node to
// serve, it returns once the process is up, so that a cluster can be started one node at a time.
func (c *Cluster) Start(ctx context.Context, node id.Node) error {
	for {
		p, fresh, err := c.ensureProcess(node)
		if err != nil {
			return err
		}
		path := livePath
		if c.hasQuorum() {
			path = joinedPath
		}
		// A process that we found running may have been killed from outside a moment ago.
		if err = p.await(ctx, path, c.security); fresh || !p.hasEnded() {
			return err
		}
	}
}

// ensureProcess returns the node's process, and reports whether it had to be started.
func (c *Cluster) ensureProcess(node id.Node) (p *process, fresh bool, err error) {
	place, err := c.layout.find(node)
	if err != nil {
		return nil, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch n := c.describe(place); {
	case c.phase == closing:
		return nil, false, errors.New("the cluster is shutting down")
	case n.State == Paused:
		return nil, false, fmt.Errorf("%s is paused; resume it instead", n)
	case n.State == Running:
		return c.processes[node], false, nil
	default:
		if p, err = spawn(c.binary, c.arguments(place, n.Dir), c.plan(n), place, n, c.noteEnd); err != nil {
			return nil, false, err
		}
		c.processes[node] = p
		return p, true, c.note(p, Running)
	}
}

func (c *Cluster) noteEnd(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.note(p, Down) // nobody is there to be told, and the next change writes the file again
	close(p.ended)
}

// process returns the node's latest process, which is nil if it has had none.
func (c *Cluster) process(node id.Node) (*process, error) {
	_, err := c.layout.find(node)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.processes[node], err
}

func (c *Cluster) hasQuorum() bool {
	running := slices.DeleteFunc(c.Nodes(), func(n Node) bool { return n.Role != id.RoleController || n.State != Running })
	return len(running) > c.layout.count(id.RoleController)/2
}
