package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

const (
	// probeTimeout bounds Refuses. A port that is silent for this long may belong to a live node.
	probeTimeout = 250 * time.Millisecond
	// probeTries bounds the connections that one call of Refuses makes.
	probeTries = 3
)

// Dial connects to the node at address (host:port), resolving the host anew. It returns once that node has
// agreed to speak the protocol, which takes one round trip more than TCP does.
func (n *Network) Dial(ctx context.Context, protocol Protocol, address string) (net.Conn, error) {
	return n.DialNode(ctx, protocol, id.NoNode, address)
}

// DialNode is like [Network.Dial], but fails if another node answers than the one wanted, unless that is
// [id.NoNode]. A stale name may lead to an address that has passed to a neighbour.
func (n *Network) DialNode(ctx context.Context, protocol Protocol, wanted id.Node, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(address)
	if protocol == Gossip && wanted == id.NoNode {
		host = "" // a seed's name may stand for many nodes, and any of them will do
	}
	conn, answer, err := n.greet(ctx, protocol, address, host)
	if err != nil {
		return nil, err
	}
	if wanted != id.NoNode && answer.node != wanted {
		_ = conn.Close()
		return nil, fmt.Errorf("%s leads to node %d, not %d", address, answer.node, wanted)
	}
	if answer.protocol != protocol {
		_ = conn.Close()
		return nil, fmt.Errorf("node %d at %s does not serve %s", answer.node, address, protocol)
	}
	return n.established(conn, answer), nil
}

// Refuses reports whether nothing listens at a node's address, which shows that its process has ended.
// Silence, a name that may be stale, and every other failure give false.
func (n *Network) Refuses(ctx context.Context, node id.Node, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	address, sure := n.pin(ctx, node, address)
	if !sure {
		return false
	}
	// A dying process may close its streams before its port, which then accepts us and resets. So only an
	// answer or a refusal settles the question.
	for range probeTries {
		conn, _, err := n.greet(ctx, noProtocol, address, "")
		if err == nil {
			_ = conn.Close()
			return false
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		}
	}
	return false
}

// greet connects and exchanges preambles. With TLS, the answer must come from a certificate for host, if one is given.
func (n *Network) greet(ctx context.Context, protocol Protocol, address, host string) (net.Conn, preamble, error) {
	if before := n.config.BeforeDial; before != nil {
		if err := before(ctx, address); err != nil {
			return nil, preamble{}, fmt.Errorf("dial tcp %s: %w", address, err)
		}
	}
	tcp, err := (&net.Dialer{Resolver: n.config.Resolver}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, preamble{}, err
	}
	var (
		conn   net.Conn
		answer preamble
	)
	err = during(ctx, tcp, func() (err error) {
		// TCP can connect a socket to itself when it dials a free port in the ephemeral range.
		if tcp.LocalAddr().String() == tcp.RemoteAddr().String() {
			return syscall.ECONNREFUSED
		}
		if conn, err = n.secureDialled(tcp, host); err != nil {
			return err
		}
		own := n.preamble(protocol)
		if err := own.write(conn); err != nil {
			return err
		}
		if answer, err = readPreamble(conn); err != nil {
			return err
		}
		return own.agrees(answer)
	})
	if err != nil {
		_ = tcp.Close()
		return nil, preamble{}, fmt.Errorf("greet peer %s: %w", address, n.explainDial(address, err))
	}
	return conn, answer, nil
}
