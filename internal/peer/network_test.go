package peer_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/leaks"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/peer/porttest"
)

func TestMain(m *testing.M) { leaks.Main(m) }

func listen(t *testing.T, config peer.Config) *peer.Network {
	t.Helper()
	config.Address = porttest.Reserve(t)
	n, err := peer.Listen(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// connect returns both ends of a new connection.
func connect(t *testing.T, from, to *peer.Network, protocol peer.Protocol) (dialled, accepted net.Conn) {
	t.Helper()
	listener := to.Listener(protocol)
	dialled, err := from.Dial(t.Context(), protocol, to.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if accepted, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled, accepted
}

func TestProtocolsShareAPortOnBareConnections(t *testing.T) {
	a, b := listen(t, peer.Config{Node: 1}), listen(t, peer.Config{Node: 2})
	for _, protocol := range []peer.Protocol{peer.Control, peer.Raft, peer.Fetch, peer.Gossip} {
		dialled, accepted := connect(t, a, b, protocol)
		_, _ = io.WriteString(dialled.(*net.TCPConn), protocol.String())
		_ = dialled.Close()
		if got, err := io.ReadAll(accepted.(*net.TCPConn)); err != nil || string(got) != protocol.String() {
			t.Errorf("%s carried %q, %v", protocol, got, err)
		}
	}
}

func TestBothEndsKnowEachOther(t *testing.T) {
	type marked struct {
		net.Conn
		link peer.Link
	}
	mark := func(link peer.Link, conn net.Conn) net.Conn { return marked{conn, link} }
	a, b := listen(t, peer.Config{Node: 1, Intercept: mark}), listen(t, peer.Config{Node: 102, Intercept: mark})
	dialled, accepted := connect(t, a, b, peer.Fetch)
	if got, want := dialled.(marked).link, (peer.Link{Local: 1, Remote: 102, Protocol: peer.Fetch}); got != want {
		t.Errorf("the dialler saw %+v, want %+v", got, want)
	}
	if got, want := accepted.(marked).link, (peer.Link{Local: 102, Remote: 1, Protocol: peer.Fetch}); got != want {
		t.Errorf("the acceptor saw %+v, want %+v", got, want)
	}
}

func TestAnotherClusterIsNamed(t *testing.T) {
	a, b := listen(t, peer.Config{Node: 1, ClusterName: "red"}), listen(t, peer.Config{Node: 2, ClusterName: "blue"})
	b.Listener(peer.Gossip)
	_, err := a.Dial(t.Context(), peer.Gossip, b.Addr().String())
	if !errors.Is(err, peer.ErrStranger) || !strings.Contains(err.Error(), `node 2 has cluster.name "blue", and this node "red"`) {
		t.Errorf("got %v", err)
	}
}

func TestAClosedListenerDeclinesUntilItIsOpenedAgain(t *testing.T) {
	a, b := listen(t, peer.Config{Node: 1}), listen(t, peer.Config{Node: 2})
	_ = b.Listener(peer.Raft).Close()
	if _, err := a.Dial(t.Context(), peer.Raft, b.Addr().String()); err == nil || !strings.Contains(err.Error(), "does not serve raft") {
		t.Errorf("got %v", err)
	}
	connect(t, a, b, peer.Raft)
}

func TestOtherTrafficIsDropped(t *testing.T) {
	conn, err := net.Dial("tcp", listen(t, peer.Config{}).Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\n\r\n")
	if got, _ := io.ReadAll(conn); len(got) > 0 {
		t.Errorf("the peer port answered %q", got)
	}
}

func TestOnlyAClosedPortRefuses(t *testing.T) {
	a, b := listen(t, peer.Config{Node: 1}), listen(t, peer.Config{Node: 2})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if a.Refuses(t.Context(), b.Node(), b.Addr().String()) || a.Refuses(t.Context(), b.Node(), silent.Addr().String()) {
		t.Error("a port that listens was taken for closed")
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = b.Close()
	if a.Refuses(ended, b.Node(), b.Addr().String()) {
		t.Error("a probe that was never made found the port closed")
	}
	awaitRefusal(t, a, b.Node(), b.Addr().String())
}

// awaitRefusal probes until one probe is not starved of time.
func awaitRefusal(t *testing.T, from *peer.Network, node id.Node, address string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !from.Refuses(t.Context(), node, address); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("node %d has ended, and %s is not seen to refuse", node, address)
		}
	}
}
