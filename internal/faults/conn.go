package faults

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// A connection holds at most heldChunks reads of up to chunkSize. Beyond that, TCP holds the sender back.
const (
	chunkSize  = 32 << 10
	heldChunks = 256
)

// conn applies a link's faults where the bytes arrive. Writes are those of the embedded connection, writev
// included, and until the first fault a read costs one look at the plan. From then on a goroutine notes when each
// chunk arrives, so that a delay adds latency and does not multiply it.
type conn struct {
	*net.TCPConn
	hooks   *Hooks
	peer    id.Node
	closed  chan struct{}
	closing sync.Once
	pump    sync.WaitGroup

	reading sync.Mutex // guards head, and is needed besides mu to set held
	head    *chunk     // taken from held, and not yet read to its end

	mu       sync.Mutex
	held     chan *chunk // nil before the first fault
	deadline time.Time
	moved    chan struct{} // closed and replaced when the deadline moves while held is set
}

// chunk is the result of one read. The end of the stream travels like any byte, so a cut hides it too.
type chunk struct {
	data    []byte
	err     error
	arrived time.Time
}

func (c *conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.held == nil {
		n, err := c.TCPConn.Read(p)
		if c.hooks.current.Load().link(c.peer).In == (Flow{}) || errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		c.beginHolding(&chunk{data: bytes.Clone(p[:n]), err: err, arrived: time.Now()})
	}
	if err := c.awaitHead(); err != nil {
		return 0, &net.OpError{Op: "read", Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
	}
	n, err := copy(p, c.head.data), c.head.err
	if c.head.data = c.head.data[n:]; len(c.head.data) > 0 {
		return n, nil
	}
	if err == nil {
		c.head = nil
	}
	return n, err
}

func (c *conn) beginHolding(first *chunk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := make(chan *chunk, heldChunks)
	c.head, c.held = first, held
	if first.err != nil || c.TCPConn.SetReadDeadline(time.Time{}) != nil { // the latter if it is closed
		return
	}
	c.pump.Go(func() {
		for space := make([]byte, chunkSize); ; {
			n, err := c.TCPConn.Read(space)
			select {
			case held <- &chunk{data: bytes.Clone(space[:n]), err: err, arrived: time.Now()}:
			case <-c.closed:
				return
			}
			if err != nil {
				return
			}
		}
	})
}

// awaitHead returns once there is a chunk that may be read.
func (c *conn) awaitHead() error {
	for {
		c.mu.Lock()
		deadline, moved := c.deadline, c.moved
		c.mu.Unlock()
		var (
			arrivals     <-chan *chunk
			due, overdue <-chan time.Time
		)
		if !deadline.IsZero() {
			if time.Until(deadline) <= 0 {
				return os.ErrDeadlineExceeded
			}
			overdue = time.After(time.Until(deadline))
		}
		plan := c.hooks.current.Load()
		if flow := plan.link(c.peer).In; c.head == nil {
			arrivals = c.held
		} else if !flow.Cut {
			wait := flow.Delay - time.Since(c.head.arrived)
			if wait <= 0 {
				return nil
			}
			due = time.After(wait)
		}
		select {
		case c.head = <-arrivals:
		case <-due:
		case <-overdue:
		case <-moved:
		case <-plan.replaced:
		case <-c.closed:
			return net.ErrClosed
		}
	}
}

// WriteTo keeps io.Copy from going round Read.
func (c *conn) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, struct{ io.Reader }{c}) }

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = t
	if c.held == nil {
		return c.TCPConn.SetReadDeadline(t)
	}
	close(c.moved)
	c.moved = make(chan struct{})
	return nil
}

func (c *conn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	c.mu.Lock() // so that no pump starts after this
	err := c.TCPConn.Close()
	c.mu.Unlock()
	c.pump.Wait()
	return err
}
