package quorum

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/membership"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// askTimeout bounds the question for a controller's standing.
	askTimeout      = time.Second
	maxGreetingSize = 4096
)

// streams is Raft's [raft.StreamLayer] on the peer port.
//
// Raft credits an answer to the server that it meant to call, whoever gave it. So every connection opens with
// a greeting that names that server, lest a wiped controller vote or acknowledge entries as its former self.
type streams struct {
	net.Listener
	// life ends when the member closes, and every connection with it.
	life     context.Context
	self     identity
	network  *peer.Network
	gossip   *membership.Gossip
	standing func() (*clusterv1.Standing, bool)
	lineage  func() (recovery id.Recovery, blank bool)
	// hungUp gets a value when a Raft connection from another controller ends.
	hungUp chan struct{}
}

func (s *streams) Addr() net.Addr { return s.self }

// locate returns a server with the address that gossip has for it, if any, so that a quorum forms even if
// every controller has moved. Raft's configuration keeps the address at which a server joined: changing it
// would race with Raft's own replication.
func (s *streams) locate(address raft.ServerAddress) identity {
	server := identityAt(address)
	for _, member := range s.gossip.Members() {
		if member.Node == server.node && member.Disk == server.disk {
			server.address = member.PeerAddress
		}
	}
	return server
}

func (s *streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	wanted := s.locate(address)
	conn, answer, err := s.greet(wanted.address, wanted.serverID(), timeout)
	if err != nil {
		return nil, err
	}
	if found := identityOf(answer).serverID(); found != wanted.serverID() {
		_ = conn.Close()
		return nil, fmt.Errorf("%s is now controller %s, not %s", wanted.address, found, wanted.serverID())
	}
	return conn, nil
}

// ask returns the standing of whichever controller is at an address.
func (s *streams) ask(address string) (*clusterv1.Standing, error) {
	conn, answer, err := s.greet(address, "", askTimeout)
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	return answer, nil
}

func (s *streams) greet(address string, wanted raft.ServerID, timeout time.Duration) (net.Conn, *clusterv1.Standing, error) {
	ctx, cancel := context.WithTimeout(s.life, timeout)
	defer cancel()
	raw, err := s.network.Dial(ctx, peer.Raft, address)
	if err != nil {
		return nil, nil, err
	}
	conn, answer := s.own(raw), &clusterv1.Standing{}
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	recovery, _ := s.lineage()
	if _, err = protodelim.MarshalTo(conn, &clusterv1.RaftGreeting{ServerId: string(wanted), Recovery: uint64(recovery)}); err == nil {
		err = readMessage(conn, answer)
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, fmt.Errorf("greet the controller at %s: %w", address, err)
	}
	_ = conn.SetDeadline(time.Time{})
	return conn, answer, nil
}

// readMessage may buffer, because neither side sends more until it has been answered.
func readMessage(r io.Reader, message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxGreetingSize}.UnmarshalFrom(bufio.NewReader(r), message)
}

func (s *streams) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &acceptedConn{Conn: s.own(conn), streams: s}, nil
}

// acceptedConn answers the greeting in its first Read, so that a slow caller holds up no other.
type acceptedConn struct {
	net.Conn
	streams *streams
	greeted bool
	// caller is the recovery that the caller's log comes from.
	caller id.Recovery
}

// Read reports every failure as the end of the stream. A caller that has gone is no fault of this node's.
func (c *acceptedConn) Read(p []byte) (int, error) {
	if !c.greeted {
		if c.greeted = c.answer(); !c.greeted {
			return 0, io.EOF
		}
	}
	n, err := c.Conn.Read(p)
	if own, blank := c.streams.lineage(); !blank && own != c.caller {
		return 0, io.EOF
	}
	if err != nil {
		err = io.EOF
		select {
		case c.streams.hungUp <- struct{}{}:
		default:
		}
	}
	return n, err
}

// answer reports whether the caller wants this server.
func (c *acceptedConn) answer() bool {
	_ = c.SetDeadline(time.Now().Add(callTimeout))
	var greeting clusterv1.RaftGreeting
	if readMessage(c.Conn, &greeting) != nil {
		return false
	}
	c.caller = id.Recovery(greeting.GetRecovery())
	standing, started := c.streams.standing()
	if !started {
		return false
	}
	_, err := protodelim.MarshalTo(c.Conn, standing)
	_ = c.SetDeadline(time.Time{})
	return err == nil && raft.ServerID(greeting.GetServerId()) == c.streams.self.serverID()
}

// own ties a connection to the member's life. Raft leaves its own open when it shuts down.
func (s *streams) own(conn net.Conn) net.Conn {
	return ownedConn{Conn: conn, release: context.AfterFunc(s.life, func() { _ = conn.Close() })}
}

type ownedConn struct {
	net.Conn
	release func() bool
}

func (c ownedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
