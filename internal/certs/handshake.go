package certs

import (
	"bytes"
	"container/list"
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// A caller that is turned away has lingerTime to read why. Closing on unread bytes resets a connection, which
	// can overtake the answer.
	lingerTime  = time.Second
	lingerBytes = 256 << 10
	// graceTime is how long a handshake keeps its place while others wait for one.
	graceTime = time.Second
)

// Decline tells a caller that does not speak TLS that it must. in begins with the caller's first byte.
type Decline func(in io.Reader, out io.Writer)

// Accept does a server's side of a handshake, and returns [ErrPlain] for a caller that had to be declined. The
// caller bounds its time, and closes conn after an error, best with [Linger].
func Accept(conn net.Conn, config *tls.Config, decline Decline) (*tls.Conn, error) {
	first := make([]byte, 2)
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, err
	}
	if !Begins(first) {
		decline(io.MultiReader(bytes.NewReader(first), io.LimitReader(conn, lingerBytes)), conn)
		return nil, ErrPlain
	}
	secured := tls.Server(&Socket{Conn: conn, unread: first}, config)
	if err := secured.Handshake(); err != nil { //nolint:noctx // closing conn ends it
		return nil, err
	}
	return secured, nil
}

// halfCloser is a TCP connection, or one that embeds it.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// Linger closes a connection once the other side has had the chance to read what was written to it.
func Linger(conn net.Conn) {
	defer conn.Close()
	if tcp, ok := beneath[halfCloser](conn); ok && tcp.CloseWrite() == nil {
		_ = tcp.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.CopyN(io.Discard, tcp, lingerBytes)
	}
}

// Lobby bounds the connections that are accepted but not yet known. When it is full, the one that has been there
// longest makes way, so that callers who stall cannot keep others out.
type Lobby struct {
	places chan struct{}

	mu      sync.Mutex
	waiting list.List // of guest, the oldest first
}

type guest struct {
	conn  net.Conn
	since time.Time
}

// NewLobby returns a lobby with that many places.
func NewLobby(places int) *Lobby { return &Lobby{places: make(chan struct{}, places)} }

// Enter waits for a place, which the caller must leave once it has passed conn on or closed it. It fails only if ctx ends.
func (l *Lobby) Enter(ctx context.Context, conn net.Conn) (leave func(), err error) {
	for placed := false; !placed; {
		var again <-chan time.Time
		if len(l.places) == cap(l.places) {
			again = time.After(l.evict())
		}
		select {
		case l.places <- struct{}{}:
			placed = true
		case <-again:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	place := l.waiting.PushBack(guest{conn, time.Now()})
	return func() {
		l.mu.Lock()
		l.waiting.Remove(place) // does nothing if it was evicted
		l.mu.Unlock()
		<-l.places
	}, nil
}

// evict closes the oldest connection if it has had its time, and returns when to look again.
func (l *Lobby) evict() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if front := l.waiting.Front(); front != nil {
		oldest := front.Value.(guest)
		if left := graceTime - time.Since(oldest.since); left > 0 {
			return left
		}
		l.waiting.Remove(front)
		_ = oldest.conn.Close()
	}
	return graceTime
}
