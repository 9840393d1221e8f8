// Package peer carries everything that nodes say to each other over one TCP port.
//
// A connection opens with one exchange of preambles, in which both sides name their cluster and their node,
// and the dialler names a [Protocol]. With [Config.TLS], a mutual handshake comes before even that. Afterwards
// the package adds nothing to the bytes. No connection between nodes is made elsewhere, and each passes
// [Config.Intercept] before it is handed out.
package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/warnings"
)

const (
	// handshakeTimeout bounds a dial with its preambles, and the wait for a caller's preamble.
	handshakeTimeout = 5 * time.Second
	// listenerWait is how long a caller is held for a protocol that a starting node does not serve yet.
	listenerWait = 2 * time.Second
	// maxHandshakes bounds the accepted connections that no listener has taken yet.
	maxHandshakes = 256
	// acceptPause follows a failed accept, as when the process is out of files.
	acceptPause = 50 * time.Millisecond
)

// Config describes a node's place on the network.
type Config struct {
	Node id.Node
	// ClusterName must be the same on both sides of a connection. At most MaxClusterName bytes.
	ClusterName string
	// Address is the host:port to bind.
	Address string
	// TLS, if set, is required of every connection in either direction.
	TLS *certs.Peers
	// Resolver may be nil, for the system's.
	Resolver *net.Resolver
	// Logger may be nil.
	Logger *slog.Logger
	// Intercept, if set, is given each connection, dialled or accepted, once both ends are known. What it
	// returns is used in the connection's place, beneath any TLS. Without either, users get the bare *net.TCPConn.
	Intercept func(Link, net.Conn) net.Conn
	// BeforeDial, if set, is called before each attempt to connect, probes included. It may block until ctx ends.
	BeforeDial func(ctx context.Context, address string) error
}

// Link names the two ends of a connection and what it carries.
type Link struct {
	Local, Remote id.Node
	Protocol      Protocol
}

// Network is a node's peer port, and its way to the peer ports of others.
type Network struct {
	config Config
	socket net.Listener
	life   context.Context // ends with Close
	end    context.CancelFunc
	tasks  sync.WaitGroup

	origins  origins
	failures *warnings.Log

	mu        sync.Mutex
	listeners map[Protocol]*listener
	added     chan struct{} // closed and replaced when a listener is added
}

// Listen binds the peer port and begins to accept connections.
func Listen(config Config) (*Network, error) {
	if len(config.ClusterName) > MaxClusterName {
		return nil, fmt.Errorf("the cluster name has %d bytes, and may have %d", len(config.ClusterName), MaxClusterName)
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	socket, err := new(net.ListenConfig).Listen(context.Background(), "tcp", config.Address)
	if err != nil {
		return nil, err
	}
	n := &Network{config: config, socket: socket, listeners: map[Protocol]*listener{}, added: make(chan struct{})}
	n.failures = warnings.New(config.Logger.With("listener", "PEER"))
	n.life, n.end = context.WithCancel(context.Background())
	n.tasks.Go(n.accept)
	return n, nil
}

// Addr is the address that the peer port is bound to.
func (n *Network) Addr() net.Addr { return n.socket.Addr() }

// Node is the id under which this node dials and answers.
func (n *Network) Node() id.Node { return n.config.Node }

// ClusterName is the name that this node's peers must share.
func (n *Network) ClusterName() string { return n.config.ClusterName }

// Resolver resolves the names of this node's peers.
func (n *Network) Resolver() *net.Resolver { return n.config.Resolver }

// Close frees the port and ends every listener. Connections that were handed out stay with their users.
func (n *Network) Close() error {
	n.end()
	err := n.socket.Close()
	n.tasks.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (n *Network) accept() {
	lobby := certs.NewLobby(maxHandshakes)
	for {
		conn, err := n.socket.Accept()
		if err != nil {
			select {
			case <-n.life.Done():
				return
			case <-time.After(acceptPause):
				n.config.Logger.Debug("cannot accept a peer connection", "error", err)
				continue
			}
		}
		leave, err := lobby.Enter(n.life, conn)
		if err != nil {
			_ = conn.Close()
			return
		}
		n.tasks.Go(func() {
			defer leave()
			if err := n.admit(conn); err != nil {
				_ = conn.Close()
				n.config.Logger.Debug("turned a peer connection away", "from", conn.RemoteAddr(), "cause", err)
			}
		})
	}
}

// admit answers a caller's preamble and passes the connection to the listener of its protocol.
func (n *Network) admit(tcp net.Conn) error {
	ctx, cancel := context.WithTimeout(n.life, handshakeTimeout)
	defer cancel()

	var (
		conn   net.Conn
		caller preamble
		target *listener
	)
	err := during(ctx, tcp, func() (err error) {
		if conn, err = n.secureAccepted(tcp); err != nil {
			n.turnAway(tcp, err)
			return err
		}
		if caller, err = readPreamble(conn); err != nil {
			if errors.Is(err, errSpeaksTLS) {
				n.turnAway(tcp, err)
			}
			return err
		}
		answer := n.preamble(noProtocol)
		if answer.agrees(caller) == nil && caller.protocol != noProtocol {
			n.origins.note(caller.node, conn.RemoteAddr())
			if target = n.awaitListener(ctx, caller.protocol); target != nil {
				answer.protocol = caller.protocol
			}
		}
		if err := answer.write(conn); err != nil {
			return err
		}
		return answer.agrees(caller)
	})
	if err != nil {
		return err
	}
	if target == nil {
		return fmt.Errorf("node %d asked for %s, which is not served", caller.node, caller.protocol)
	}
	return target.deliver(ctx, n.established(conn, caller))
}

// established is the last step of every connection, in either direction.
func (n *Network) established(conn net.Conn, remote preamble) net.Conn {
	if n.config.Intercept == nil {
		return conn
	}
	link := Link{Local: n.config.Node, Remote: remote.node, Protocol: remote.protocol}
	if secured, ok := conn.(securedConn); ok {
		socket := secured.Conn.NetConn().(*certs.Socket)
		socket.Conn = n.config.Intercept(link, socket.Conn)
		return conn
	}
	return n.config.Intercept(link, conn)
}

func (n *Network) preamble(protocol Protocol) preamble {
	return preamble{version: version, protocol: protocol, node: n.config.Node, cluster: n.config.ClusterName}
}

// during runs an exchange on conn, and closes conn under it if ctx ends first.
func during(ctx context.Context, conn net.Conn, exchange func() error) error {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := exchange()
	if !keep() {
		return ctx.Err()
	}
	return err
}
