package membership

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/sluicemq/sluice/internal/peer"
)

// The first byte of a gossip connection says what follows.
const (
	kindStream  byte = 1 // one of memberlist's own exchanges
	kindPackets byte = 2 // packets, each behind a length of two bytes
)

// maxFailures bounds the addresses whose last failed dial is remembered.
const maxFailures = 256

// placeholder is the address that memberlist is told of every node. The real one is in the node's name.
// The port is not 0, which memberlist would replace, and then take the node for another of the same name.
var placeholder = &net.TCPAddr{IP: net.IPv4zero, Port: 1}

// joinTarget spells an address for [memberlist.Memberlist.Join], whose form is name/ip:port.
func joinTarget(address string) string { return "@" + address + "/" + placeholder.String() }

var errUnnamed = errors.New("gossip is addressed by node name")

// transport is a [memberlist.NodeAwareTransport] on the peer network. Packets travel over TCP too, so that a
// node needs only the one port, and whatever secures or cuts a link between nodes covers gossip as well.
type transport struct {
	network  *peer.Network
	listener net.Listener
	packets  chan *memberlist.Packet
	streams  chan net.Conn
	life     context.Context // ends with Shutdown
	end      context.CancelFunc
	tasks    sync.WaitGroup

	mu       sync.Mutex
	queues   map[string]chan []byte // by member name
	failures map[string]error       // by peer address
}

func newTransport(network *peer.Network) *transport {
	t := &transport{
		network:  network,
		listener: network.Listener(peer.Gossip),
		packets:  make(chan *memberlist.Packet),
		streams:  make(chan net.Conn),
		queues:   map[string]chan []byte{},
		failures: map[string]error{},
	}
	t.life, t.end = context.WithCancel(context.Background())
	t.tasks.Go(t.accept)
	return t
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return placeholder.IP, placeholder.Port, nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet                 { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn                           { return t.streams }
func (t *transport) WriteTo([]byte, string) (time.Time, error)           { return time.Time{}, errUnnamed }
func (t *transport) DialTimeout(string, time.Duration) (net.Conn, error) { return nil, errUnnamed }

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	address := addressIn(to.Name)
	conn, err := t.dial(to.Name, kindStream, timeout)

	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.failures) >= maxFailures {
		clear(t.failures)
	}
	t.failures[address] = err
	return conn, err
}

// lastFailure returns why the last stream to address could not be opened, or nil.
func (t *transport) lastFailure(address string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failures[address]
}

func (t *transport) Shutdown() error {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	err := t.listener.Close()
	t.tasks.Wait()
	return err
}

func (t *transport) dial(name string, kind byte, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.life, timeout)
	defer cancel()
	conn, err := t.network.DialNode(ctx, peer.Gossip, nodeIn(name), addressIn(name))
	if err != nil {
		return nil, err
	}
	owned := t.own(conn)
	if _, err := owned.Write([]byte{kind}); err != nil {
		_ = owned.Close()
		return nil, err
	}
	return owned, nil
}

func (t *transport) accept() {
	for {
		conn, err := t.listener.Accept()
		if err != nil {
			return
		}
		t.tasks.Go(func() { t.serve(t.own(conn)) })
	}
}

func (t *transport) serve(conn net.Conn) {
	var kind [1]byte
	_ = conn.SetReadDeadline(time.Now().Add(exchangeTimeout))
	if _, err := io.ReadFull(conn, kind[:]); err == nil {
		switch kind[0] {
		case kindPackets:
			t.receivePackets(conn)
		case kindStream:
			select {
			case t.streams <- conn:
				return
			case <-t.life.Done():
			}
		}
	}
	_ = conn.Close()
}

// ownedConn is a connection that is closed at Shutdown, if not before.
type ownedConn struct {
	net.Conn
	release func() bool
}

func (t *transport) own(conn net.Conn) net.Conn {
	return &ownedConn{Conn: conn, release: context.AfterFunc(t.life, func() { _ = conn.Close() })}
}

func (c *ownedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
