package certs

import (
	"crypto/tls"
	"net"
	"sync"
	"time"
)

const (
	// recordBytes is the most data in a TLS record, and recordOverhead is more than any cipher adds to that.
	recordBytes    = 16 << 10
	recordOverhead = 64
	// burstBytes is the most data that [WriteBuffers] encrypts for one system call.
	burstBytes = 8 * recordBytes
)

// Socket is the connection under a [tls.Conn]. It lets [WriteBuffers] send several records with one system call.
type Socket struct {
	net.Conn
	unread []byte // what was read to see whether the caller speaks TLS

	mu   sync.Mutex // a reader writes too: alerts and key updates
	held *burst     // gathers what is written, unless it is nil
}

// burst is the memory of one call of WriteBuffers, so that an idle connection holds none.
type burst struct{ plain, sealed []byte }

var bursts = sync.Pool{New: func() any {
	return &burst{plain: make([]byte, 0, burstBytes), sealed: make([]byte, 0, burstBytes/recordBytes*(recordBytes+recordOverhead))}
}}

// NetConn returns the connection beneath.
func (s *Socket) NetConn() net.Conn { return s.Conn }

func (s *Socket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *Socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.Conn.Write(p)
	}
	s.held.sealed = append(s.held.sealed, p...)
	return len(p), nil
}

// send encrypts a burst through conn, which lies on s, and writes all its records at once.
func (s *Socket) send(conn *tls.Conn, b *burst) error {
	s.mu.Lock()
	s.held, b.sealed = b, b.sealed[:0]
	s.mu.Unlock()
	_, err := conn.Write(b.plain)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held = nil; err == nil {
		_, err = s.Conn.Write(b.sealed)
	}
	return err
}

// WriteBuffers consumes parts as [net.Buffers.WriteTo] does, which is all it does on a plain connection. Over TLS it
// fills whole records however small the parts are, gives each system call the time of stall unless that is zero, and
// reports no bytes after an error, because such a write cannot be taken up again. One goroutine writes at a time.
func WriteBuffers(conn net.Conn, parts *net.Buffers, stall time.Duration) (written int64, err error) {
	secured, ok := beneath[*tls.Conn](conn)
	if !ok {
		return parts.WriteTo(conn)
	}
	socket, gathers := secured.NetConn().(*Socket)
	b := bursts.Get().(*burst)
	defer bursts.Put(b)
	for {
		n, _ := parts.Read(b.plain[:burstBytes]) // its only error is the end
		if b.plain = b.plain[:n]; n == 0 {
			return written, nil
		}
		if stall > 0 {
			_ = conn.SetWriteDeadline(time.Now().Add(stall)) // fails only if the write will
		}
		if gathers {
			err = socket.send(secured, b)
		} else {
			_, err = secured.Write(b.plain)
		}
		if err != nil {
			return 0, err
		}
		written += int64(n)
	}
}

// StateOf returns the outcome of a connection's handshake, or nil if it is plain.
func StateOf(conn net.Conn) *tls.ConnectionState {
	if secured, ok := beneath[*tls.Conn](conn); ok {
		return new(secured.ConnectionState())
	}
	return nil
}

// Cut closes a connection at once. [tls.Conn.Close] would wait up to 5 s for room to say goodbye.
func Cut(conn net.Conn) error {
	secured, ok := beneath[*tls.Conn](conn)
	if !ok {
		return conn.Close()
	}
	err := secured.NetConn().Close()
	_ = conn.Close() // for the wrappers
	return err
}

// beneath returns the first layer of conn that is a T. A wrapper shows the next one with a NetConn method.
func beneath[T any](conn net.Conn) (T, bool) {
	for {
		found, ok := conn.(T)
		wrapper, wraps := conn.(interface{ NetConn() net.Conn })
		if ok || !wraps {
			return found, ok
		}
		conn = wrapper.NetConn()
	}
}
