package devcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
)

// DiskFault is what is wrong with a disk. The zero value is a healthy one.
type DiskFault = faults.Disk

var errNoDiskHooks = errors.New("the cluster was started without hooks in its disks; set Options.Faults")

// unsynced is the folder in which the node notes what a power cut would undo.
func (n Node) unsynced() string { return n.Dir + ".unsynced" }

// Disk gives a node's disk a fault in place of the one that it had, until it is healed. It needs [Options.Faults].
func (c *Cluster) Disk(ctx context.Context, node id.Node, fault DiskFault) error {
	if !c.diskHooks {
		return errNoDiskHooks
	}
	if err := c.checkNodes(node); err != nil {
		return err
	}
	return c.replan(ctx, func() { c.disks[node] = fault })
}

// HealDisk ends the fault of a node's disk.
func (c *Cluster) HealDisk(ctx context.Context, node id.Node) error {
	return c.Disk(ctx, node, DiskFault{})
}

// FlipByte inverts a byte, picked by the seed, in the batches of a broker that is up or down.
func (c *Cluster) FlipByte(ctx context.Context, node id.Node, seed uint64) (faults.Flip, error) {
	return c.FlipByteIn(ctx, node, faults.Batches, seed)
}

// FlipByteIn is like FlipByte for any kind of file. If the node has none, the error is [faults.ErrNothingToFlip].
func (c *Cluster) FlipByteIn(_ context.Context, node id.Node, kind faults.FileKind, seed uint64) (faults.Flip, error) {
	place, err := c.layout.find(node)
	if err != nil {
		return faults.Flip{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return faults.FlipByte(c.describe(place).Dir, kind, seed)
}

// Wipe kills a node if it is up, and deletes its folder. Start brings it back blank.
func (c *Cluster) Wipe(ctx context.Context, node id.Node) error {
	if err := c.Kill(ctx, node); err != nil {
		return err
	}
	return c.whileDown(node, func(n Node) error { return errors.Join(os.RemoveAll(n.Dir), os.RemoveAll(n.unsynced())) })
}

// PowerOff kills the nodes so that none sees another go, and drops all that they have not synced, in this run or in
// one that was killed before. A node may be down already. It needs [Options.Faults].
func (c *Cluster) PowerOff(ctx context.Context, nodes ...id.Node) error {
	if !c.diskHooks {
		return errNoDiskHooks
	}
	var victims []*process
	for _, node := range nodes {
		p, err := c.process(node)
		if err != nil {
			return err
		}
		victims = append(victims, p)
	}
	for _, p := range victims {
		p.signal(syscall.SIGSTOP)
	}
	for _, p := range victims {
		p.freeze()
	}
	for _, p := range victims {
		p.signal(syscall.SIGKILL)
	}
	var errs []error
	for _, p := range victims {
		err := p.awaitEnd(ctx)
		if err == nil {
			err = c.whileDown(p.node.ID, func(n Node) error { return faults.DropUnsynced(n.Dir, n.unsynced()) })
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// whileDown changes the files of a node, and keeps it from being started meanwhile.
func (c *Cluster) whileDown(node id.Node, change func(Node) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.processes[node]
	if p.state != Down {
		return fmt.Errorf("%s was started again before its files were changed", p.node)
	}
	return change(p.node)
}
