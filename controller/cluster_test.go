package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/peer/porttest"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/membership"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const waitLimit = 2 * time.Minute

// cluster is a group of controllers in this process, on loopback.
type cluster struct {
	t    *testing.T
	size int
	root string
	// caller is the test's own place on the network, and the seed that every controller gossips with.
	caller    *peer.Network
	nodes     map[id.Node]*running
	addresses map[id.Node]string
	log       logBuffer
	// support has what each controller is started with, if not the first level only.
	support map[id.Node]metadata.Support
	// nextBlock is where the last block of producer ids that was handed out ends.
	nextBlock int64
}

// running is a controller with all that its process would own.
type running struct {
	*Node
	client clusterv1.ControlServiceClient
	stop   func()

	mu    sync.Mutex
	conns []net.Conn
	cut   bool
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCluster(t *testing.T, size int, start ...id.Node) *cluster {
	c := &cluster{t: t, size: size, root: t.TempDir(), nodes: map[id.Node]*running{}, addresses: map[id.Node]string{}}
	c.caller = c.listen(999)
	gossip := must(membership.Start(membership.Config{Network: c.caller, Role: membership.Broker, Disk: id.New[id.Disk]()}))
	t.Cleanup(func() {
		for node := range c.nodes {
			c.stop(node)
		}
		_ = gossip.Close()
		if t.Failed() {
			t.Log("the controllers logged:\n" + c.log.String())
		}
	})
	for _, node := range start {
		c.start(node)
	}
	return c
}

// listen opens a peer port that speaks no protocol.
func (c *cluster) listen(node id.Node) *peer.Network {
	network := must(peer.Listen(peer.Config{Node: node, ClusterName: c.t.Name(), Address: porttest.Reserve(c.t)}))
	c.t.Cleanup(func() { _ = network.Close() })
	return network
}

func (c *cluster) path(node id.Node) string { return filepath.Join(c.root, fmt.Sprint(node)) }

func (c *cluster) start(node id.Node) {
	c.t.Helper()
	if err := c.tryStart(node); err != nil {
		c.t.Fatal(err)
	}
}

// tryStart runs a controller at its last address, or at a new one if it has none.
func (c *cluster) tryStart(node id.Node) error {
	r, address := &running{}, c.addresses[node]
	if address == "" {
		address = porttest.Reserve(c.t)
	}
	network := must(peer.Listen(peer.Config{Node: node, ClusterName: c.t.Name(), Address: address, Intercept: r.track}))
	c.addresses[node] = network.Addr().String()
	dir := must(datadir.Open(vfs.OS{}, c.path(node), id.RoleController, node))
	gossip := must(membership.Start(membership.Config{
		Network: network, Role: membership.Controller, Disk: dir.Disk(), Seeds: []string{c.caller.Addr().String()},
	}))
	release := func() error { return errors.Join(gossip.Close(), network.Close(), dir.Close()) }
	var err error
	r.Node, err = Start(Config{
		Node: node, Dir: dir, Network: network, Gossip: gossip, QuorumSize: c.size, SnapshotEntries: 8, Support: c.support[node],
		Logger: slog.New(slog.NewTextHandler(&c.log, nil)).With("node", node),
	})
	if err != nil {
		return errors.Join(err, release())
	}
	conn := must(grpc.NewClient("passthrough:///"+c.addresses[node], grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(1<<16), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return c.caller.Dial(ctx, peer.Control, address)
		})))
	r.client = clusterv1.NewControlServiceClient(conn)
	r.stop = func() {
		select {
		case err := <-r.Failed():
			c.t.Errorf("controller %d failed: %v", node, err)
		default:
		}
		if err := errors.Join(r.Close(), conn.Close(), release()); err != nil {
			c.t.Errorf("stopping controller %d: %v", node, err)
		}
	}
	c.nodes[node] = r
	return nil
}

func (r *running) track(_ peer.Link, conn net.Conn) net.Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conns = append(r.conns, conn); r.cut {
		_ = conn.Close()
	}
	return conn
}

func (c *cluster) stop(node id.Node) {
	c.nodes[node].stop()
	delete(c.nodes, node)
}

// kill stops a controller with no chance to tell the others.
func (c *cluster) kill(node id.Node) {
	r := c.nodes[node]
	_ = r.config.Network.Close()
	r.mu.Lock()
	r.cut = true
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.mu.Unlock()
	c.stop(node)
}

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("after %s, it is still not so that %s", waitLimit, what)
		}
	}
}

// active waits for an active controller.
func (c *cluster) active() (found id.Node) {
	c.t.Helper()
	c.await("a controller is active", func() bool {
		for node, r := range c.nodes {
			if t, _ := r.currentTerm(); t != nil {
				found = node
				return true
			}
		}
		return false
	})
	return found
}

// besides returns a running controller other than the given one.
func (c *cluster) besides(one id.Node) id.Node {
	for node := range c.nodes {
		if node != one {
			return node
		}
	}
	panic("there is only one controller")
}

// change repeats a request until it is decided. A try that failed may have been logged all the same: a stall can end
// a term at any time.
func (c *cluster) change(request *clusterv1.ChangeRequest) (response *clusterv1.ChangeResponse, tries int64) {
	c.t.Helper()
	c.await("a change is decided", func() bool {
		tries++
		var err error
		response, err = c.nodes[c.active()].client.Change(c.t.Context(), request)
		return err == nil && !errcode.Code(response.GetError().GetCode()).Retriable()
	})
	if response.GetError() != nil {
		c.t.Fatal(response.GetError())
	}
	return response, tries
}

// allocate logs an entry, and checks by its block of producer ids that none before it was lost or applied twice.
func (c *cluster) allocate() {
	c.t.Helper()
	const size = 1000
	response, tries := c.change(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_AllocateProducerIds{
		AllocateProducerIds: &clusterv1.AllocateProducerIDs{},
	}})
	first := response.GetFirstProducerId()
	if first < c.nextBlock || first > c.nextBlock+(tries-1)*size {
		c.t.Fatalf("at try %d, the next block of producer ids begins at %d; the last one ended at %d", tries, first, c.nextBlock)
	}
	c.nextBlock = first + size
}

// converge waits until all running controllers hold the same image, and each is a voter at its present address.
func (c *cluster) converge() {
	c.t.Helper()
	c.await("the controllers agree", func() bool {
		want := c.nodes[c.active()].Image()
		for _, r := range c.nodes {
			members := r.member.Describe().GetMembers()
			if len(members) != c.size || !bytes.Equal(r.Image().Marshal(), want.Marshal()) || r.config.Dir.Cluster().IsZero() {
				return false
			}
			for _, m := range members {
				if !m.GetVoter() || m.GetPeerAddress() != c.addresses[id.Node(m.GetNode())] {
					return false
				}
			}
		}
		return true
	})
}

// session opens a stream to a controller as the broker on that peer port.
func (c *cluster) session(ctx context.Context, to id.Node, broker *peer.Network) clusterv1.ControlService_SessionClient {
	stream := must(c.nodes[to].client.Session(ctx))
	name := fmt.Sprint(broker.Node())
	_ = stream.Send(&clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Register{Register: &clusterv1.Register{
		Node: int32(broker.Node()), PeerAddress: broker.Addr().String(), SessionTimeoutMs: time.Hour.Milliseconds(),
		DiskId: metadatatest.ID[id.Disk](name).Bytes(), ProcessId: metadatatest.ID[id.Process](name).Bytes(),
	}}})
	return stream
}
