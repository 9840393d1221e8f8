// Package devcluster runs a whole cluster on one machine, each node as a child process.
//
// One supervisor at a time owns a cluster's folder. It signals only its own children, never restarts one
// unasked, and after each change describes them in cluster.json. Other processes reach it with [Ask].
package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

const lockFile = "supervisor.lock"

// Options describes a cluster.
type Options struct {
	// Dir holds the nodes' data and logs. A folder that was used before gives the same nodes and ports.
	Dir string
	// Binary is the sluice program. Empty means the running one.
	Binary string
	// Brokers and Controllers count the nodes. Zero means as many as Dir has, or three for a new one.
	Brokers, Controllers int
	// FreePorts picks ports that nothing uses, in place of the well-known ones.
	FreePorts bool
	// Secure turns on TLS, authentication and ACLs, with certificates and an administrator of the cluster's own. A
	// folder that has been secure stays so.
	Secure bool
	// Settings go to every node whose role has them.
	Settings map[string]string
	// Faults puts hooks in the nodes' disks, which Disk and PowerOff need and which slow writes down. Every other
	// fault works without.
	Faults bool
	// Changed, if set, is told of each change of a node's state between Start and Close. It must not call the
	// cluster.
	Changed func(Node)
}

// Cluster is a running cluster. It is safe for concurrent use.
type Cluster struct {
	dir, binary string
	layout      layout
	settings    []config.Assignment
	security    *Security // nil if it is open
	diskHooks   bool
	changed     func(Node)
	held        []io.Closer // the folder's lock, and the claims on the ports
	control     *controlSocket
	closed      sync.Once

	mu        sync.Mutex
	processes map[id.Node]*process // the latest of each node
	links     map[Link]Flow        // those with a fault
	disks     map[id.Node]DiskFault
	phase     phase
}

type phase int

const (
	starting phase = iota
	serving
	closing
)

// Start starts every node, and returns once the cluster takes writes. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{
		diskHooks: options.Faults, changed: options.Changed,
		processes: map[id.Node]*process{}, links: map[Link]Flow{}, disks: map[id.Node]DiskFault{},
	}
	if err := c.prepare(ctx, options); err != nil {
		c.release()
		return nil, err
	}
	if err := c.startAll(ctx); err != nil {
		for _, n := range c.Nodes() {
			_ = c.Kill(context.WithoutCancel(ctx), n.ID) // without the others, a hand-over would only time out
		}
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// prepare checks the options, takes the folder and the ports, and starts no process.
func (c *Cluster) prepare(ctx context.Context, options Options) (err error) {
	if err := options.Check(); err != nil {
		return err
	}
	if c.binary = options.Binary; c.binary == "" {
		if c.binary, err = os.Executable(); err != nil {
			return fmt.Errorf("cannot find the sluice program: %w", err)
		}
	}
	if c.dir, err = filepath.Abs(options.Dir); err != nil {
		return err
	}
	if err := vfs.MkdirAll(vfs.OS{}, c.dir); err != nil {
		return fmt.Errorf("cannot make the cluster's folder: %w", err)
	}
	lock, err := vfs.OS{}.Lock(filepath.Join(c.dir, lockFile))
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("a cluster is already running in %q; stop it, or give another --dir", c.dir)
	}
	if err != nil {
		return err
	}
	c.held = append(c.held, lock)
	if err := c.retract(); err != nil {
		return err
	}

	if c.layout, err = loadLayout(c.dir, options.Brokers, options.Controllers); err != nil {
		return err
	}
	ports := newPortClaims()
	c.held = append(c.held, ports)
	if err := ports.assign(ctx, c.layout.Nodes, options.FreePorts); err != nil {
		return err
	}
	for _, n := range c.Nodes() { // notes of an earlier run may be of other files, if the folder was copied
		if err := os.RemoveAll(n.unsynced()); err != nil {
			return err
		}
	}
	if c.layout.Secure = c.layout.Secure || options.Secure; c.layout.Secure {
		if c.security, err = secure(c.dir); err != nil {
			return fmt.Errorf("cannot make the cluster's certificates: %w", err)
		}
	}
	c.settings = sharedSettings(c.layout, c.security, options.Settings)
	return c.layout.save(c.dir)
}

func (c *Cluster) startAll(ctx context.Context) (err error) {
	// Controllers go first, so that brokers find them at the first try.
	for _, place := range slices.Backward(c.layout.Nodes) {
		if _, _, err := c.ensureProcess(place.ID); err != nil {
			return err
		}
	}
	// The first failure ends every wait: the other nodes may never be ready without that one.
	waiting, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var waits sync.WaitGroup
	for _, place := range c.layout.Nodes {
		p, _ := c.process(place.ID)
		waits.Go(func() {
			if err := p.await(waiting, joinedPath, c.security); err != nil {
				fail(err)
			}
		})
	}
	waits.Wait()
	if err := context.Cause(waiting); err != nil {
		return err
	}
	if c.control, err = listenForActions(c); err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.phase = serving
	return c.publish()
}

// Dir is the absolute path of the cluster's folder.
func (c *Cluster) Dir() string { return c.dir }

// Close heals every fault, stops the nodes with SIGTERM, brokers first, and frees the folder. It reports the nodes
// that did not end well.
func (c *Cluster) Close() error {
	var errs []error
	c.closed.Do(func() {
		c.mu.Lock()
		c.phase = closing
		errs = append(errs, c.retract())
		c.mu.Unlock()
		if c.control != nil {
			c.control.close()
		}
		errs = append(errs, c.replan(context.Background(), func() { clear(c.links); clear(c.disks) }))
		for _, n := range c.Nodes() { // a paused controller would hold up the brokers
			if n.State == Paused {
				errs = append(errs, c.Resume(context.Background(), n.ID))
			}
		}
		errs = append(errs, c.stopAll(id.RoleBroker), c.stopAll(id.RoleController))
		c.release()
	})
	return errors.Join(errs...)
}

func (c *Cluster) stopAll(role id.Role) error {
	nodes := c.Nodes()
	errs := make([]error, len(nodes))
	var stops sync.WaitGroup
	for i, n := range nodes {
		if n.Role == role {
			stops.Go(func() { errs[i] = c.Stop(context.Background(), n.ID) })
		}
	}
	stops.Wait()
	return errors.Join(errs...)
}

func (c *Cluster) release() {
	for _, held := range slices.Backward(c.held) {
		_ = held.Close()
	}
}

// retract removes cluster.json, whose presence tells scripts that the cluster is up.
func (c *Cluster) retract() error {
	if err := os.Remove(filepath.Join(c.dir, NodesFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
