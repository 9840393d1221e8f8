package grpcapi

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/certs"
)

const (
	// maxStrangerBytes is all that is read from a connection before it has authenticated.
	maxStrangerBytes = 128 << 10
	// partingTime is how long a connection that has to go stays open, so that its calls can tell it why.
	partingTime = 3 * time.Second
)

var errStranger = errors.New("the client sent too much without authenticating")

// guestListener makes guests of a listener's connections.
type guestListener struct {
	net.Listener
	gate *gate
}

func (l guestListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.gate.receive(socket), nil
}

// guest is a connection to a broker that asks for authentication. It is a stranger until one session has been proved
// on it, and is closed when any session that was proved on it ends.
type guest struct {
	net.Conn
	gate *gate
	// remote is this connection's own copy of the address, by whose identity its calls find it.
	remote *net.TCPAddr
	host   *limit.Host
	tls    *tls.ConnectionState

	certificate *auth.Session
	login       atomic.Pointer[auth.Session]
	publicCalls atomic.Int32

	// allowance belongs to the one goroutine that reads.
	allowance int
	// Each of these ends when that has happened.
	admitted, refused, closed           context.Context //nolint:containedctx // they are events
	markAdmitted, markRefused, markGone context.CancelFunc

	mu       sync.Mutex
	deadline *time.Timer
	watches  map[*auth.Session]func() bool
}

func (g *gate) receive(socket net.Conn) *guest {
	c := &guest{
		Conn: socket, gate: g, remote: new(net.TCPAddr), host: limit.HostOf(socket), tls: certs.StateOf(socket),
		allowance: maxStrangerBytes, watches: map[*auth.Session]func() bool{},
	}
	if remote, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		*c.remote = *remote
	}
	c.admitted, c.markAdmitted = context.WithCancel(context.Background())
	c.refused, c.markRefused = context.WithCancel(context.Background())
	c.closed, c.markGone = context.WithCancel(context.Background())
	g.guests.Store(net.Addr(c.remote), c)
	c.mu.Lock()
	c.deadline = time.AfterFunc(auth.LoginTimeout, func() { _ = c.Close() })
	c.mu.Unlock()
	if c.certificate = g.authenticator.Certificate(&auth.Caller{Principal: auth.Anonymous, Host: auth.HostOf(c.remote)}, c.tls); c.certificate != nil {
		c.admit(c.certificate)
	}
	return c
}

func (c *guest) RemoteAddr() net.Addr { return c.remote }

// NetConn returns the connection underneath, as [tls.Conn] does.
func (c *guest) NetConn() net.Conn { return c.Conn }

// Read holds a stranger at its allowance. It does not fail there at once, because a large message may follow the
// header of a call whose password is still being checked.
func (c *guest) Read(p []byte) (int, error) {
	if c.allowance == 0 {
		select {
		case <-c.admitted.Done():
		case <-c.closed.Done():
		case <-c.refused.Done():
			select {
			case <-c.admitted.Done():
			case <-c.closed.Done():
			case <-time.After(partingTime):
			}
		}
	}
	switch {
	case c.admitted.Err() != nil:
		return c.Conn.Read(p)
	case c.allowance == 0:
		return 0, errStranger
	}
	n, err := c.Conn.Read(p[:min(len(p), c.allowance)])
	c.allowance -= n
	return n, err
}

// admit notes that a session has been proved on the connection.
func (c *guest) admit(s *auth.Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watches[s] != nil || c.closed.Err() != nil {
		return
	}
	if c.admitted.Err() == nil {
		c.deadline.Stop()
		c.markAdmitted()
	}
	c.watches[s] = s.OnEnd(c.dismiss)
}

func (c *guest) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() == nil {
		c.deadline.Reset(partingTime)
	}
}

// logIn makes s the session of the calls that bring no credentials of their own.
func (c *guest) logIn(s *auth.Session) error {
	c.login.CompareAndSwap(nil, s)
	if first := c.login.Load(); first.Principal != s.Principal {
		return errcode.New(errcode.IllegalSASLState, "this connection has logged in as %q; open another for %q", first.Principal, s.Principal)
	}
	c.login.Store(s)
	c.admit(s)
	return nil
}

func (c *guest) Close() error {
	c.mu.Lock()
	c.markGone()
	c.deadline.Stop()
	for _, stop := range c.watches {
		stop()
	}
	c.mu.Unlock()
	c.gate.guests.Delete(net.Addr(c.remote))
	return c.Conn.Close()
}
