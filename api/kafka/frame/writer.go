package frame

import (
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/internal/certs"
)

const (
	// MaxInFlight is the most requests that a connection may have waiting for their replies.
	MaxInFlight = 128
	// MaxWeight bounds the sum of their weights. One request may pass it.
	MaxWeight = 16 << 10

	// No request is admitted while this many bytes of replies wait for the peer to read.
	maxUnsent = 64 << 10
	// Larger buffers than these are not kept for the next reply.
	maxKeptOutput = 16 << 10
	maxKeptReply  = 256
	// A large reply is written in pieces, so that its reader's progress shows. They are small while memory is short.
	piece      = 2 << 20
	shortPiece = limit.MinPace
)

// ErrUnread says that the peer stopped reading its replies.
var ErrUnread = errors.New("the client stopped reading its replies")

// Ticket is a place in the order of a connection's replies.
type Ticket uint64

// Writer writes the replies of one connection. Any goroutine may call Fill and Abort, and only one the other
// methods. It has a goroutine only while replies wait for the socket, and closes the connection if a write fails.
type Writer struct {
	conn   net.Conn
	socket *socket
	flush  func() // flushAll, bound once so that starting it allocates nothing

	mu         sync.Mutex
	changed    sync.Cond
	slots      *[MaxInFlight]slot
	head, tail Ticket // of the tickets whose replies are not yet in ready
	weight     int
	ready      []byte // replies that are next in order
	writing    bool   // someone owns sending, and will see whatever is added to ready
	err        error

	rest    net.Buffers // of the piece that Write is at
	sending []byte
	sent    int
}

type slot struct {
	reply  []byte
	weight int
	filled bool
}

// NewWriter returns a writer for conn. It sets the connection's write deadline.
func NewWriter(conn net.Conn) *Writer {
	w := &Writer{conn: conn, socket: socketOf(conn)}
	w.flush, w.changed.L = w.flushAll, &w.mu
	return w
}

// AwaitRoom waits until another request may be in flight, or the writer has failed.
func (w *Writer) AwaitRoom() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.err == nil && (w.tail-w.head == MaxInFlight || w.weight >= MaxWeight || len(w.ready) >= maxUnsent) {
		w.changed.Wait()
	}
	return w.err
}

// Reserve takes the next place in the order, for which AwaitRoom has found room. The weight stands for the
// memory that the request holds while it is in flight. Every ticket must be filled.
func (w *Writer) Reserve(weight int) Ticket {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slots == nil {
		w.slots = new([MaxInFlight]slot)
	}
	t := w.tail
	w.slot(t).weight = weight
	w.weight += weight
	w.tail++
	return t
}

// Fill gives a ticket its reply, a whole frame or nothing, and copies it. It never blocks.
//
// A reply with nothing behind it is written at once by the caller, which spares a wake-up. If other requests
// are in flight, or more says that some have arrived, a goroutine writes it along with all that are ready by then.
func (w *Writer) Fill(t Ticket, reply []byte, more bool) {
	w.mu.Lock()
	w.place(t, reply)
	start := !w.writing && len(w.ready) > 0 && w.err == nil
	direct := start && !more && w.head == w.tail
	w.writing = w.writing || start
	if direct {
		w.takeReady()
	}
	w.changed.Broadcast()
	w.mu.Unlock()

	if direct {
		if w.sent = w.socket.tryWrite(w.sending); w.sent == len(w.sending) && !w.advance() {
			return
		}
	}
	if start {
		go w.flush()
	}
}

func (w *Writer) slot(t Ticket) *slot { return &w.slots[t%MaxInFlight] }

func (w *Writer) place(t Ticket, reply []byte) {
	s := w.slot(t)
	if t != w.head {
		s.reply, s.filled = append(s.reply, reply...), true
		return
	}
	w.ready = append(w.ready, reply...)
	for s.filled = true; s.filled; s = w.slot(w.head) {
		w.ready = append(w.ready, s.reply...)
		w.weight -= s.weight
		*s = slot{reply: emptied(s.reply, maxKeptReply)}
		w.head++
	}
}

func (w *Writer) takeReady() {
	w.sending, w.ready, w.sent = w.ready, emptied(w.sending, maxKeptOutput), 0
}

// advance moves on to the replies that have become ready. If there are none, it ends the caller's turn to write.
func (w *Writer) advance() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.takeReady()
	w.writing = len(w.sending) > 0 && w.err == nil
	w.changed.Broadcast()
	return w.writing
}

func (w *Writer) flushAll() {
	for w.sent < len(w.sending) || w.advance() {
		w.sent += w.socket.tryWrite(w.sending[w.sent:])
		if w.sent < len(w.sending) {
			_ = w.writeAll(&net.Buffers{w.sending[w.sent:]}) // a failure is kept in w.err
			w.sent = len(w.sending)
		}
	}
}

// Drain waits until every ticket has been filled and written, or the writer has failed.
func (w *Writer) Drain() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.writing || w.err == nil && w.head != w.tail {
		w.changed.Wait()
	}
	return w.err
}

// Write sends one reply, after all that hold a ticket, and counts it in the account meanwhile. It consumes parts, and
// does not copy them.
func (w *Writer) Write(parts *net.Buffers, account *limit.Account) error {
	size := 0
	for _, part := range *parts {
		size += len(part)
	}
	account.Add(size)
	defer account.Add(-size)
	if err := w.Drain(); err != nil {
		return err
	}
	for len(*parts) > 0 {
		n := piece
		if account.Short() {
			n = shortPiece
		}
		if err := w.writePiece(parts, n); err != nil {
			return err
		}
		account.Moved(n)
	}
	return nil
}

// writePiece sends and consumes the first n bytes of parts.
func (w *Writer) writePiece(parts *net.Buffers, n int) error {
	for i, part := range *parts {
		if len(part) > n {
			w.rest, *parts = (*parts)[:i+1], (*parts)[i:]
			w.rest[i] = part[:n]
			err := w.writeAll(&w.rest)
			w.rest, (*parts)[0] = nil, part[n:]
			return err
		}
		n -= len(part)
	}
	err := w.writeAll(parts)
	*parts = nil
	return err
}

func (w *Writer) writeAll(parts *net.Buffers) error {
	for {
		_ = w.conn.SetWriteDeadline(time.Now().Add(StallTimeout)) // fails only if the write will
		n, err := certs.WriteBuffers(w.conn, parts, StallTimeout)
		switch late := errors.Is(err, os.ErrDeadlineExceeded); {
		case err == nil:
			_ = w.conn.SetWriteDeadline(time.Time{})
			return nil
		case late && n > 0:
			continue
		case late:
			err = ErrUnread
		}
		w.Abort(err)
		return err
	}
}

// Abort closes the connection and drops the replies that are not yet written. The first cause is kept.
func (w *Writer) Abort(cause error) {
	w.mu.Lock()
	if w.err == nil {
		w.err = cause
	}
	w.changed.Broadcast()
	w.mu.Unlock()
	_ = certs.Cut(w.conn)
}

func emptied(b []byte, limit int) []byte {
	if cap(b) > limit {
		return nil
	}
	return b[:0]
}

// socket writes to a connection's descriptor without waiting. A nil one, as for TLS, takes nothing.
type socket struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool
	data    []byte
	written int
}

func socketOf(conn net.Conn) *socket {
	tcp, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	s := &socket{raw: raw}
	s.attempt = func(fd uintptr) bool {
		s.written, _ = syscall.Write(int(fd), s.data)
		return true
	}
	return s
}

// tryWrite returns how much of data the socket took at once. It leaves errors for the blocking write to find.
func (s *socket) tryWrite(data []byte) int {
	if s == nil {
		return 0
	}
	s.data, s.written = data, 0
	_ = s.raw.Write(s.attempt)
	s.data = nil
	return max(s.written, 0)
}
