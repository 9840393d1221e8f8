// Package membership finds a cluster's nodes from seed names, and tells which of them can be reached.
//
// It runs hashicorp/memberlist over the peer port. What it reports is a hint for discovery and for operators,
// and may be seconds old: no decision that guards data may rest on it. Nodes may start in any order, and a
// split heals by itself.
package membership

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
)

const (
	// gossipInterval is the pace at which news spreads. It is slow because its timer also wakes an idle node,
	// and because news rides on the probes too.
	gossipInterval = time.Second
	// probeInterval is how often a node checks on one other. Nothing waits for the result but operators.
	probeInterval = 2 * time.Second
	// exchangeTimeout bounds one exchange of whole member lists.
	exchangeTimeout = 3 * time.Second
	// suspicionRounds is how many probe rounds a suspect has to answer before it counts as dead.
	// It gets up to that many times longer while no other node confirms the suspicion.
	suspicionRounds = 2
	// A leaving node tells up to farewellPeers others, and waits at most farewellTimeout for that.
	farewellPeers   = 8
	farewellTimeout = 200 * time.Millisecond
)

// Config describes the local node to its peers.
type Config struct {
	// Network gives the node's id and the cluster's name, and carries the gossip.
	Network *peer.Network
	Role    Role
	// Advertised is the host:port at which others reach the peer port. Empty means the bound address.
	Advertised string
	Disk       id.Disk
	// Seeds are peer addresses of any nodes, as host:port. Every address of a name is tried. The list may
	// hold this node, and nodes or names that do not exist yet.
	Seeds []string
	// Logger may be nil.
	Logger *slog.Logger
}

// Gossip is one node's view of the cluster's members.
type Gossip struct {
	list      *memberlist.Memberlist
	transport *transport
	roster    *roster
	logger    *slog.Logger
	end       context.CancelFunc
	tasks     sync.WaitGroup
	closed    sync.Once
}

// Start begins to gossip. It does not wait for any other node.
func Start(config Config) (*Gossip, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Advertised == "" {
		config.Advertised = config.Network.Addr().String()
	}
	node := config.Network.Node()
	meta, err := json.Marshal(card{
		Version: cardVersion, Node: node, Role: config.Role, Disk: config.Disk, Started: time.Now().UnixMilli(),
	})
	if err != nil {
		return nil, fmt.Errorf("start gossip: %w", err)
	}

	options := memberlist.DefaultLANConfig()
	options.Name = nameOf(node, config.Advertised)
	g := &Gossip{roster: newRoster(options.Name, config.Logger), transport: newTransport(config.Network), logger: config.Logger}
	options.Label = config.Network.ClusterName()
	options.Transport = g.transport
	options.RequireNodeNames = true
	options.Delegate = announcement(meta)
	options.Events = g.roster
	options.Logger = slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	options.GossipInterval = gossipInterval
	options.ProbeInterval = probeInterval
	options.TCPTimeout = exchangeTimeout
	options.SuspicionMult = suspicionRounds
	options.SuspicionMaxTimeoutMult = suspicionRounds
	options.EnableCompression = false // it allocates 64 KiB to compress each packet of a few dozen bytes
	if g.list, err = memberlist.Create(options); err != nil {
		_ = g.transport.Shutdown()
		return nil, fmt.Errorf("start gossip: %w", err)
	}

	ctx, end := context.WithCancel(context.Background())
	g.end = end
	for _, seed := range config.Seeds {
		g.tasks.Go(func() { g.followSeed(ctx, seed) })
	}
	g.tasks.Go(func() { g.callTheDead(ctx) })
	return g, nil
}

// Members returns one member for each node id, in order of id, with this node and the recently dead.
// A node that has moved shows its new address once it has left the old one or is found dead there.
func (g *Gossip) Members() []Member {
	var members []Member
	for _, e := range g.roster.list() {
		if len(members) == 0 || members[len(members)-1].Node != e.Node {
			members = append(members, e.Member)
		}
	}
	return members
}

// Controllers returns every peer address at which a controller has been seen, those of live ones first.
func (g *Gossip) Controllers() []string {
	entries := g.roster.list()
	slices.SortStableFunc(entries, func(a, b entry) int { return trueFirst(a.Alive, b.Alive) })
	var addresses []string
	for _, e := range entries {
		if e.Role == Controller && !slices.Contains(addresses, e.PeerAddress) {
			addresses = append(addresses, e.PeerAddress)
		}
	}
	return addresses
}

// Changed returns a channel that is closed at the next change of the members. Take it before reading them.
func (g *Gossip) Changed() <-chan struct{} { return g.roster.nextChange() }

// Close tells the others that this node is leaving, and stops gossiping.
func (g *Gossip) Close() error {
	var err error
	g.closed.Do(func() {
		g.end()
		g.sayFarewell()
		err = g.list.Shutdown()
		g.tasks.Wait()
	})
	return err
}

// sayFarewell marks this node as gone, and hands that news over by exchanging lists. Waiting for gossip to
// spread it would hold up the exit for several intervals.
func (g *Gossip) sayFarewell() {
	_ = g.list.Leave(time.Nanosecond) // fails only by timing out
	peers := g.roster.others(true)
	peers = peers[:min(len(peers), farewellPeers)]
	told := make(chan struct{})
	g.tasks.Go(func() {
		defer close(told)
		_ = g.exchange(peers)
	})
	select {
	case <-told:
	case <-time.After(farewellTimeout):
	}
}
