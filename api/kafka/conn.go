package kafkaapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/api/kafka/frame"
	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/quota"
)

const (
	// maxReadyWait is how long a connection waits for a broker that is starting, before it is closed so that the
	// client tries another. Answering sooner would tell it that its topics do not exist.
	maxReadyWait = 5 * time.Second
	// lingerTime is how long a closing connection goes on reading. Closing with requests unread resets it, and
	// that may destroy the last replies before the client has them.
	lingerTime = 100 * time.Millisecond
)

// conn is one client's connection.
type conn struct {
	*Server
	socket net.Conn
	reach  metadata.Reach
	in     *frame.Reader
	out    *frame.Writer
	// replies counts what has been read or made for the client and not yet written.
	replies *limit.Account
	// caller is the sender of the request in hand, and ctx carries it. Only the connection's goroutine reads them.
	caller *auth.Caller
	ctx    context.Context
	login  login

	throttles throttles

	// life ends, and ctx with it, when no more requests are to be read. The replies that are due are still sent.
	life   context.Context
	hangUp context.CancelCauseFunc
}

func (s *Server) serve(socket net.Conn) {
	clients := s.config.Clients
	c := &conn{Server: s, socket: socket, in: frame.NewReader(socket, clients.Requests, clients.IdleTimeout()), out: frame.NewWriter(socket)}
	c.life, c.hangUp = context.WithCancelCause(s.serving)
	c.replies = clients.Replies.Open(c.evict)
	defer c.replies.Close()
	c.become(&auth.Caller{Principal: auth.Anonymous, Host: auth.HostOf(socket.RemoteAddr())})
	defer c.hangUp(nil)
	defer context.AfterFunc(c.ctx, c.in.Interrupt)()
	defer context.AfterFunc(s.flushing, func() { c.out.Abort(errShutdown) })()

	err := c.serveRequests()
	if failure := c.out.Drain(); failure != nil {
		err = failure
	}
	c.report(err)
	c.close()
}

func (c *conn) serveRequests() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			c.config.Logger.Error("a Kafka request panicked", "error", err, "stack", string(debug.Stack()))
			c.out.Abort(err) // the request's place in the order of replies may never be filled
		}
	}()
	defer c.beginLogin()()
	c.reach = c.broker.ReachOf(c.socket.LocalAddr())
	c.throttles = throttles{writes: c.broker.Throttle(quota.Produce), reads: c.broker.Throttle(quota.Fetch)}
	select {
	case <-c.broker.Ready():
	case <-c.ctx.Done():
	case <-time.After(maxReadyWait):
		return errors.New("the broker has not joined its cluster yet")
	}
	for c.ctx.Err() == nil {
		if err := c.serveRequest(); err != nil {
			return err
		}
	}
	return context.Cause(c.ctx)
}

func (c *conn) serveRequest() error {
	size, head, err := c.in.Peek(c.ctx)
	if err != nil {
		return err
	}
	kind, err := c.requests.admit(head, size, c.config.MaxRequestBytes)
	if err != nil {
		return err
	}
	if err := c.admitLogin(kind.key, size); err != nil {
		return err
	}
	// Wait before reading, so that a client that is slow to take its replies holds no budget meanwhile.
	if kind.pipelined {
		err = c.out.AwaitRoom()
	} else {
		err = c.out.Drain()
	}
	if err == nil && kind.key == kmsg.Produce {
		err = c.throttleProduce(kind, size)
	}
	if err != nil {
		return err
	}
	f, err := c.in.Read(c.ctx)
	if err != nil {
		return err
	}
	defer f.Release()
	r, err := kind.open(f)
	if err == nil {
		c.noteClientID(r.clientID)
		err = c.serveAdmitted(kind, r)
	}
	if err == nil && kind.key == kmsg.Produce {
		// The requests behind one that its quota refused must not be written ahead of its retry.
		err = c.throttles.admitted.refusal
	}
	if errors.Is(err, errMalformed) || errors.Is(err, errTooManyEntries) {
		kind.counter.Refused(errcode.InvalidRequest)
	}
	if err != nil {
		return fmt.Errorf("%s v%d: %w", kind.key.Name(), r.version, err)
	}
	return nil
}

func (c *conn) evict(cause error) {
	c.out.Abort(cause)
	c.hangUp(cause)
}

// report logs why the connection ends, unless that is in the ordinary course of things.
func (c *conn) report(err error) {
	for _, ordinary := range []error{io.EOF, frame.ErrIdle, errShutdown, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, ordinary) {
			return
		}
	}
	c.refusals.Warn("closed a Kafka connection", "client", c.socket.RemoteAddr().String(), "reason", err)
}

func (c *conn) close() {
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.socket)
	}
	_ = c.socket.Close()
}
