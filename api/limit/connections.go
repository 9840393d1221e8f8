package limit

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// Host is what the connections from one address hold together.
type Host struct {
	// Streams counts gRPC calls from their first byte to their last, and Calls those of them that are being served.
	Streams, Calls atomic.Int32
	// Strangers counts the gRPC calls that are served without authentication, or wait for it.
	Strangers atomic.Int32
	// Cursors counts those of all Fetch streams.
	Cursors atomic.Int32

	connections int // guarded by Clients.mu
}

// Listen returns a listener that closes, as they come, the connections for which there is no room. It belongs
// beneath TLS, so that those cost no handshake.
func (c *Clients) Listen(socket *net.TCPListener, census *Census) net.Listener {
	return listener{socket, c, census}
}

// Census counts the connections of the listeners that share it.
type Census struct{ Open, Refused atomic.Int64 }

type listener struct {
	*net.TCPListener
	clients *Clients
	census  *Census
}

func (l listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		remote, _ := socket.RemoteAddr().(*net.TCPAddr)
		address := remote.AddrPort().Addr().Unmap()
		host, err := l.clients.enter(address)
		if err == nil {
			l.census.Open.Add(1)
			return &conn{TCPConn: socket, host: host, leave: sync.OnceFunc(func() {
				l.census.Open.Add(-1)
				l.clients.leave(address)
			})}, nil
		}
		l.census.Refused.Add(1)
		l.clients.Warnings.Warn("refused a connection", "client", remote.String(), "listener", l.Addr().String(), "reason", err)
		_ = socket.Close()
	}
}

func (c *Clients) enter(address netip.Addr) (*Host, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	host := c.hosts[address]
	switch {
	case c.connections >= c.config.Connections:
		return nil, fmt.Errorf("there are %d connections, which is the limit (max.connections)", c.connections)
	case host == nil:
		host = new(Host)
		c.hosts[address] = host
	case host.connections >= c.config.ConnectionsPerIP:
		return nil, fmt.Errorf("there are %d connections from this address, which is the limit (max.connections.per.ip)", host.connections)
	}
	c.connections++
	host.connections++
	return host, nil
}

func (c *Clients) leave(address netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.connections--
	if c.hosts[address].connections--; c.hosts[address].connections == 0 {
		delete(c.hosts, address)
	}
}

// conn embeds the concrete type, which keeps vectored writes and access to the descriptor.
type conn struct {
	*net.TCPConn
	host  *Host
	leave func()
}

func (c *conn) Close() error {
	c.leave()
	return c.TCPConn.Close()
}

// HostOf returns the host of a connection that came from [Clients.Listen], through any wrappers with a NetConn method.
// Any other connection is a host to itself.
func HostOf(socket net.Conn) *Host {
	for {
		switch c := socket.(type) {
		case *conn:
			return c.host
		case interface{ NetConn() net.Conn }:
			socket = c.NetConn()
		default:
			return new(Host)
		}
	}
}
