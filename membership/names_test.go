package membership

import (
	"net"
	"runtime"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/peer/dnstest"
)

// pods are nodes that share a port, and differ in name and IP address.
type pods struct {
	t    *testing.T
	zone dnstest.Zone
	port string
}

func newPods(t *testing.T) *pods {
	if runtime.GOOS != "linux" {
		t.Skip("it needs more loopback addresses than 127.0.0.1")
	}
	// Holding the port on one address keeps those who bind all addresses off it.
	held, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = held.Close() })
	_, port, _ := net.SplitHostPort(held.Addr().String())
	return &pods{t: t, port: port}
}

func (p *pods) start(cluster string, node id.Node, name, ip string) *testNode {
	network, err := peer.Listen(peer.Config{Node: node, ClusterName: cluster, Address: net.JoinHostPort(ip, p.port), Resolver: p.zone.Resolver()})
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { _ = network.Close() })
	n := &testNode{network: network, address: net.JoinHostPort(name, p.port)}
	return n.start(p.t, Controller, net.JoinHostPort("seeds.test", p.port))
}

func TestNodesMeetThroughAServiceNameThatAppearsLate(t *testing.T) {
	t.Parallel()
	p := newPods(t)
	a, b := p.start("test", 1, "a.test", "127.0.1.1"), p.start("test", 2, "b.test", "127.0.1.2")
	stranger := p.start("other", 3, "c.test", "127.0.1.3")
	p.zone.Set("a.test", "127.0.1.1")
	p.zone.Set("b.test", "127.0.1.2")
	p.zone.Set("seeds.test", "127.0.1.9", "127.0.1.3", "127.0.1.1", "127.0.1.2") // the first two are stale
	a.await(t, a.self(), b.self())
	b.await(t, a.self(), b.self())
	stranger.await(t, stranger.self())
}

func TestGossipFollowsANameToItsNewAddress(t *testing.T) {
	t.Parallel()
	p := newPods(t)
	p.zone.Set("a.test", "127.0.2.1")
	p.zone.Set("b.test", "127.0.2.2")
	p.zone.Set("seeds.test", "127.0.2.1")
	a, b := p.start("test", 1, "a.test", "127.0.2.1"), p.start("test", 2, "b.test", "127.0.2.2")
	a.await(t, a.self(), b.self())
	b.crash()

	// Another pod gets the old address, to which the name still leads.
	p.zone.Set("c.test", "127.0.2.2")
	b, c := p.start("test", 2, "b.test", "127.0.2.3"), p.start("test", 3, "c.test", "127.0.2.2")
	name := nameOf(2, b.address)
	if conn, err := a.transport.dial(name, kindPackets, exchangeTimeout); err == nil {
		_ = conn.Close()
		t.Error("packets for node 2 go to node 3")
	}
	p.zone.Set("b.test", "127.0.2.3")
	a.await(t, a.self(), b.self(), c.self())
	inTime(t, func() error {
		conn, err := a.transport.dial(name, kindPackets, exchangeTimeout)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
