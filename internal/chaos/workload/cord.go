package workload

import (
	"context"
	"errors"
	"net"
	"sync"
)

var errPulled = errors.New("the client has been killed")

// A cord carries all connections of one client. Once it is pulled, the cluster sees what it would see of a
// process that was killed: the connections close, and nothing more is said.
type cord struct {
	// pulled is closed when that has happened.
	pulled chan struct{}
	// dying, if set, is called just before.
	dying func()
	once  sync.Once

	mu    sync.Mutex
	conns map[net.Conn]bool // nil once it is pulled
	// fuse, if above zero, counts the reads and writes that are left before it is pulled.
	fuse int
	// thawed is closed while bytes may pass.
	thawed chan struct{}
}

func newCord(dying func()) *cord {
	c := &cord{pulled: make(chan struct{}), dying: dying, conns: map[net.Conn]bool{}, thawed: make(chan struct{})}
	close(c.thawed)
	return c
}

func (c *cord) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conns == nil {
		return nil, errors.Join(errPulled, conn.Close())
	}
	c.conns[conn] = true
	return &strand{Conn: conn, cord: c}, nil
}

func (c *cord) pull() {
	c.once.Do(func() {
		if c.dying != nil {
			c.dying()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for conn := range c.conns {
			_ = conn.Close()
		}
		c.conns = nil
		close(c.pulled)
	})
}

// pullAfter pulls the cord after some more reads and writes. That hits each step of an exchange alike, where a
// moment on the clock would mostly hit the waits between exchanges.
func (c *cord) pullAfter(transfers int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fuse = transfers
}

// freeze holds all bytes until thaw is called, so that the cluster takes the client for hung.
func (c *cord) freeze() (thaw func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	thawed := make(chan struct{})
	c.thawed = thawed
	return func() { close(thawed) }
}

// pass lets one read or write through.
func (c *cord) pass() error {
	c.mu.Lock()
	c.fuse--
	burnt, thawed := c.fuse == 0, c.thawed
	c.mu.Unlock()
	if burnt {
		c.pull()
		return errPulled
	}
	select {
	case <-thawed:
		return nil
	case <-c.pulled:
		return errPulled
	}
}

// A strand is one connection of a cord.
type strand struct {
	net.Conn
	cord *cord
}

func (s *strand) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err := s.cord.pass(); err != nil {
		return 0, err
	}
	return n, err
}

func (s *strand) Write(p []byte) (int, error) {
	if err := s.cord.pass(); err != nil {
		return 0, err
	}
	return s.Conn.Write(p)
}

func (s *strand) Close() error {
	s.cord.mu.Lock()
	delete(s.cord.conns, s.Conn)
	s.cord.mu.Unlock()
	return s.Conn.Close()
}
