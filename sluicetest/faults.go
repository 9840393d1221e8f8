package sluicetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// Kill ends nodes at once, with SIGKILL. They keep all that they have written, synced or not.
func (c *Cluster) Kill(nodes ...Node) { c.t.Helper(); c.each(nodes, c.nodes.Kill) }

// Stop lets nodes hand over and end, with SIGTERM.
func (c *Cluster) Stop(nodes ...Node) { c.t.Helper(); c.each(nodes, c.nodes.Stop) }

// Start starts those of the nodes that are down, and waits until they serve, if enough controllers run for that.
func (c *Cluster) Start(nodes ...Node) { c.t.Helper(); c.each(nodes, c.nodes.Start) }

// Pause freezes nodes, with SIGSTOP. Their connections stay open and fall silent, those of clients too.
func (c *Cluster) Pause(nodes ...Node) { c.t.Helper(); c.each(nodes, c.nodes.Pause) }

// Resume wakes nodes that are paused.
func (c *Cluster) Resume(nodes ...Node) { c.t.Helper(); c.each(nodes, c.nodes.Resume) }

// Wipe kills nodes and deletes their data. [Cluster.Start] brings them back blank.
func (c *Cluster) Wipe(nodes ...Node) { c.t.Helper(); c.each(nodes, c.nodes.Wipe) }

// PowerOff kills nodes in the same instant, and drops all that they have not synced to disk.
func (c *Cluster) PowerOff(nodes ...Node) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.nodes.PowerOff(ctx, ids(nodes)...) })
}

// Isolate cuts both ways every link between the nodes and all others. Clients still reach them.
func (c *Cluster) Isolate(nodes ...Node) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.nodes.Isolate(ctx, ids(nodes)...) })
}

// Cut silences what one node sends to another, and makes dials between the two hang.
func (c *Cluster) Cut(from, to Node) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.nodes.Cut(ctx, id.Node(from), id.Node(to)) })
}

// Delay makes what one node sends to another arrive later by d, which is a minute at most. It replaces a cut of that
// link, so zero heals it.
func (c *Cluster) Delay(from, to Node, d time.Duration) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.nodes.Delay(ctx, id.Node(from), id.Node(to), d) })
}

// DiskFault is what is wrong with a disk. The zero value is a healthy one.
type DiskFault struct {
	// Full refuses whatever needs room.
	Full bool
	// UsedPercent, if it is not 0, makes the disk report that so much of it is taken. It refuses nothing.
	UsedPercent int
	// Slow is added to each read, write and sync.
	Slow time.Duration
	// Stalled blocks every operation.
	Stalled bool
	// FailWrites, FailSyncs and FailReads give I/O errors.
	FailWrites, FailSyncs, FailReads bool
}

// Disk gives a node's disk a fault, in place of the one that it had.
func (c *Cluster) Disk(node Node, fault DiskFault) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.nodes.Disk(ctx, id.Node(node), devcluster.DiskFault(fault)) })
}

// FlipByte inverts one byte, picked by the seed, among the batches that a broker has stored. The broker finds the
// damage when it next reads that byte from its disk.
func (c *Cluster) FlipByte(broker Node, seed uint64) {
	c.t.Helper()
	c.do(func(ctx context.Context) error {
		if _, err := c.nodes.FlipByte(ctx, id.Node(broker), seed); err != nil {
			return fmt.Errorf("node %d: %w", broker, err)
		}
		return nil
	})
}

// Heal ends every fault of links and disks, which until then outlast restarts. It starts and resumes no node.
func (c *Cluster) Heal() {
	c.t.Helper()
	c.do(c.nodes.Heal)
	c.each(append(c.Brokers(), c.Controllers()...), c.nodes.HealDisk)
}

// each does one thing to all the nodes at once.
func (c *Cluster) each(nodes []Node, act func(context.Context, id.Node) error) {
	c.t.Helper()
	c.do(func(ctx context.Context) error {
		errs := make([]error, len(nodes))
		var all sync.WaitGroup
		for i, node := range ids(nodes) {
			all.Go(func() { errs[i] = act(ctx, node) })
		}
		all.Wait()
		return errors.Join(errs...)
	})
}

func ids(nodes []Node) []id.Node {
	converted := make([]id.Node, len(nodes))
	for i, node := range nodes {
		converted[i] = id.Node(node)
	}
	return converted
}
