// Package controller runs a controller: one member of the Raft group that holds the cluster's metadata.
//
// The rules are in [github.com/sluicemq/sluice/controller/decide], the active controller is the step machine
// of [github.com/sluicemq/sluice/controller/active], and Raft is in
// [github.com/sluicemq/sluice/controller/quorum]. This package is the shell that joins them to brokers'
// streams and to the clock. A controller decides nothing until it leads and has every committed entry.
package controller

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/sluicemq/sluice/controller/active"
	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/controller/quorum"
	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/membership"
	"github.com/sluicemq/sluice/metadata"
)

// retryPause comes between a failed barrier or entry and the next try, while Raft still says that this node leads.
const retryPause = 50 * time.Millisecond

// Config describes a controller. The caller closes Dir, Network and Gossip after the node.
type Config struct {
	Node    id.Node
	Dir     *datadir.Dir
	Network *peer.Network
	Gossip  *membership.Gossip
	// Advertised is the host:port at which others reach the peer port. Empty means the bound address.
	Advertised string
	// QuorumSize is the number of controllers that found a new cluster: 1, 3 or 5.
	QuorumSize int
	// RebalanceInterval is leader.imbalance.check.interval.seconds, or 0 if auto.leader.rebalance.enable is off.
	RebalanceInterval time.Duration
	// SnapshotEntries is how many entries are logged between Raft's snapshots. 0 means 2048.
	SnapshotEntries uint64
	// BeforeDisk, if set, is called before Raft's log is written, which does not go through Dir's file system.
	BeforeDisk vfs.Hook
	// Support is the controller's release, and the metadata versions with which it runs.
	Support metadata.Support
	// Logger may be nil.
	Logger *slog.Logger
}

// Node is a running controller.
type Node struct {
	config Config
	member *quorum.Member
	server *grpc.Server
	scribe *scribe
	end    context.CancelFunc
	tasks  sync.WaitGroup
	close  func() error

	mu sync.Mutex
	// term is nil unless this is the active controller. activated is closed and replaced when one begins.
	term      *term
	activated chan struct{}
}

// Start runs a controller. It does not wait for the others.
func Start(config Config) (*Node, error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	member, err := quorum.Open(quorum.Config{
		Node: config.Node, Dir: config.Dir, Network: config.Network, Gossip: config.Gossip, Support: config.Support,
		Advertised: cmp.Or(config.Advertised, config.Network.Addr().String()),
		Size:       config.QuorumSize, SnapshotEntries: config.SnapshotEntries, BeforeDisk: config.BeforeDisk, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancel(context.Background())
	n := &Node{config: config, member: member, scribe: newScribe(config.Logger), end: end, activated: make(chan struct{})}
	n.server, n.close = newServer(n), sync.OnceValue(n.stop)
	listener := config.Network.Listener(peer.Control)
	n.tasks.Go(func() { _ = n.server.Serve(listener) }) // it ends only when the server or the network is closed
	n.tasks.Go(func() { n.scribe.run(ctx) })
	n.tasks.Go(func() { n.followLeadership(ctx) })
	return n, nil
}

// Ready is closed once the node has a vote, and has caught up with an active controller.
func (n *Node) Ready() <-chan struct{} { return n.member.Ready() }

// Failed delivers the reason why the node cannot go on. Its process should then exit.
func (n *Node) Failed() <-chan error { return n.member.Failed() }

// Image returns the metadata that this node has applied, which may be behind the active controller's.
func (n *Node) Image() *metadata.Image { return n.member.Image() }

// RaftStatus returns what this node knows of Raft.
func (n *Node) RaftStatus() quorum.RaftStatus { return n.member.RaftStatus() }

// Tally counts the elections and ISR changes that this node has decided.
func (n *Node) Tally() Tally { return n.scribe.counts() }

// Active reports whether this is the active controller.
func (n *Node) Active() bool {
	t, _ := n.currentTerm()
	return t != nil
}

// Close hands the lead to another controller if this one has it, and stops.
func (n *Node) Close() error { return n.close() }

func (n *Node) stop() error {
	err := n.member.Close()
	n.end()
	n.server.Stop()
	n.tasks.Wait()
	n.scribe.flush(context.Background())
	return err
}

// followLeadership runs lead for as long as Raft says so. Any news ends it, since the lead may have been lost
// and won again in between.
func (n *Node) followLeadership(ctx context.Context) {
	for leading := false; ctx.Err() == nil; {
		var running sync.WaitGroup
		tenure, end := context.WithCancel(ctx)
		if leading {
			running.Go(func() { n.lead(tenure) })
		}
		select {
		case leading = <-n.member.Leadership():
		case <-ctx.Done():
		}
		end()
		running.Wait()
	}
}

// lead runs the active controller until ctx ends. An entry that fails may still be committed later, so
// after one it starts afresh from a barrier.
func (n *Node) lead(ctx context.Context) {
	for {
		image, err := n.member.Barrier()
		if err == nil {
			n.config.Logger.Info("this is now the active controller", "version", image.Version())
			t := newTerm(active.New(time.Now(), n.machineConfig(image), image), n.member, n.config.Network, n.config.Logger, n.scribe)
			n.setTerm(t)
			err = t.run(ctx)
			n.setTerm(nil)
			n.config.Logger.Info("this is no longer the active controller")
		}
		n.config.Logger.Debug("stopped deciding", "cause", err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause):
		}
	}
}

func (n *Node) machineConfig(image *metadata.Image) active.Config {
	config := active.Config{Node: n.config.Node, Additions: metadata.Added(), RebalanceInterval: n.config.RebalanceInterval}
	if image.Cluster().IsZero() {
		config.Cluster, config.Level = id.New[id.Cluster](), decide.FoundingLevel(n.config.Support, n.member.Releases())
	}
	return config
}

func (n *Node) setTerm(t *term) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.term = t; t != nil {
		close(n.activated)
		n.activated = make(chan struct{})
	}
}

func (n *Node) currentTerm() (t *term, activated <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.term, n.activated
}
