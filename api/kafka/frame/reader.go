// Package frame moves the size-prefixed frames of the Kafka protocol over a connection, in bounded memory and
// with few system calls. It knows nothing of what they say.
//
// A [Reader] gives each request a pooled buffer of its own, charged to a [limit.Budget] that all connections share. A
// [Writer] sends replies in the order of their requests, whatever the order in which they become ready.
package frame

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/certs"
)

const (
	// PrefixSize is the number of bytes that give a frame's size.
	PrefixSize = 4
	// MinSize is the size of the smallest request: a key, a version and a correlation id.
	MinSize = 8
	// StallTimeout is how long a frame that has begun, in either direction, may go without moving.
	StallTimeout = 30 * time.Second

	// A frame that fits the connection's inbox is read in one call with its neighbours, and needs no budget. A
	// larger one goes straight into its buffer.
	inboxSize = 4 << 10
	// A buffer starts no larger than this, which holds a request of the size that clients send by default. It
	// grows only when the bytes that arrived have filled it.
	maxFirstBuffer = limit.OrdinaryRequest
	bufferGrowth   = 4
	// While others wait for budget, a sender that holds some must deliver this much in each interval.
	paceInterval = limit.RequestGrace
	minPace      = limit.MinPace
)

// The reasons, other than the connection's own errors, for which a reader gives up.
var (
	ErrIdle    = errors.New("the connection was idle for too long")
	ErrStalled = errors.New("a request stopped arriving part of the way through")
	ErrSlow    = limit.ErrSlowSender
)

// Frame is one request, without its size prefix.
type Frame struct {
	buffer.Slice
	loan limit.Loan
}

// Charge takes n more bytes of budget until the frame is released, for what is made from it.
func (f *Frame) Charge(ctx context.Context, n int) error {
	if len(f.Data) <= inboxSize {
		return nil
	}
	return f.loan.Grow(ctx, n, len(f.Data))
}

// Release gives back the frame's budget and its reference to the buffer. Doing so again does nothing.
func (f *Frame) Release() {
	f.Slice.Release()
	f.Slice = buffer.Slice{}
	f.loan.Shrink(0)
}

// errSpeaksTLS is for a connection whose first bytes, taken as a size, would announce a request of over 330 MiB.
var errSpeaksTLS = errors.New("the client speaks TLS, and this listener is plain; give the broker ssl.keystore.location, or turn the client's TLS off")

// Reader reads the requests of one connection. It sets the connection's read deadline.
type Reader struct {
	begun  bool // a request has been announced
	conn   net.Conn
	idle   time.Duration
	frame  Frame
	budget *limit.Budget

	inbox      [inboxSize]byte
	start, end int // of the unread bytes in the inbox
}

// NewReader returns a reader that gives up if no request begins for the idle time.
func NewReader(conn net.Conn, budget *limit.Budget, idle time.Duration) *Reader {
	return &Reader{conn: conn, idle: idle, budget: budget, frame: Frame{loan: budget.Loan()}}
}

// Interrupt makes a read that is under way notice that its context has ended.
func (r *Reader) Interrupt() { _ = r.conn.SetReadDeadline(time.Unix(1, 0)) }

// More reports whether some of another request has already been read.
func (r *Reader) More() bool { return r.end > r.start }

// Peek waits for the next request, and returns the size that it claims and its first [MinSize] bytes. The error
// is [io.EOF] if the peer closed the connection between requests.
func (r *Reader) Peek(ctx context.Context) (size int, head []byte, err error) {
	if err := r.fill(ctx, PrefixSize); err != nil {
		return 0, nil, err
	}
	if size = r.size(); !r.begun && certs.Begins(r.inbox[r.start:r.end]) {
		return 0, nil, errSpeaksTLS
	}
	if r.begun = true; size < MinSize {
		return 0, nil, fmt.Errorf("a request gives its size as %d bytes, and the least is %d", size, MinSize)
	}
	if err := r.fill(ctx, PrefixSize+MinSize); err != nil {
		return 0, nil, err
	}
	return size, r.inbox[r.start+PrefixSize:][:MinSize], nil
}

// Head returns about the first 4 KiB of the request that [Reader.Peek] announced, and takes no budget for them.
func (r *Reader) Head(ctx context.Context) ([]byte, error) {
	n := min(PrefixSize+r.size(), inboxSize)
	if err := r.fill(ctx, n); err != nil {
		return nil, err
	}
	return r.inbox[r.start+PrefixSize : r.start+n], nil
}

// Read returns the request that [Reader.Peek] announced. The caller releases it before reading another.
func (r *Reader) Read(ctx context.Context) (*Frame, error) {
	size := r.size()
	r.start += PrefixSize
	if err := r.fill(ctx, min(size, inboxSize)); err != nil {
		return nil, err
	}
	f := &r.frame
	if size <= inboxSize {
		f.Owner = buffer.Get(size)
		f.Data = f.Owner.Bytes()
		r.start += copy(f.Data, r.inbox[r.start:r.end])
		return f, nil
	}
	if err := r.readLarge(ctx, size); err != nil {
		f.Release()
		return nil, err
	}
	return f, nil
}

func (r *Reader) size() int { return int(int32(binary.BigEndian.Uint32(r.inbox[r.start:]))) }

// fill waits until the inbox holds n unread bytes.
func (r *Reader) fill(ctx context.Context, n int) error {
	if r.end-r.start >= n {
		return nil
	}
	r.start, r.end = 0, copy(r.inbox[:], r.inbox[r.start:r.end])
	for r.end < n {
		patience, late := StallTimeout, ErrStalled
		if r.end == 0 && n == PrefixSize {
			patience, late = r.idle, ErrIdle
		}
		if err := r.allow(ctx, patience); err != nil {
			return err
		}
		read, err := r.conn.Read(r.inbox[r.end:])
		switch r.end += read; {
		case err == nil || r.end >= n:
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return late
		case errors.Is(err, io.EOF) && !errors.Is(late, ErrIdle):
			return io.ErrUnexpectedEOF
		default:
			return err
		}
	}
	return nil
}

// readLarge reads a frame whose beginning fills the inbox. It asks for the next frame's prefix along with the
// end of this one, so that a run of large frames can take one call each.
func (r *Reader) readLarge(ctx context.Context, size int) error {
	f := &r.frame
	f.Data = r.inbox[r.start:r.end]
	for room := maxFirstBuffer; len(f.Data) < size; room *= bufferGrowth {
		if room >= size {
			room = size + PrefixSize
		}
		if err := f.loan.Grow(ctx, room-f.loan.Size(), size); err != nil {
			return err
		}
		larger := buffer.Get(room)
		have := copy(larger.Bytes(), f.Data)
		f.Owner.Release()
		f.Owner = larger
		read, err := r.readPaced(ctx, larger.Bytes()[have:], min(room, size)-have)
		if err != nil {
			return err
		}
		f.Data = larger.Bytes()[:have+read]
	}
	r.start, r.end = 0, copy(r.inbox[:], f.Data[size:])
	f.Data = f.Data[:size:size]
	return nil
}

// readPaced reads at least need bytes into p, for as long as the sender deserves the memory that it holds.
func (r *Reader) readPaced(ctx context.Context, p []byte, need int) (int, error) {
	var have int
	var silence time.Duration
	for {
		if err := r.allow(ctx, paceInterval); err != nil {
			return 0, err
		}
		read, err := io.ReadAtLeast(r.conn, p[have:], need-have)
		have += read
		if silence += paceInterval; read > 0 {
			silence = 0
		}
		switch {
		case err == nil:
			return have, nil
		case errors.Is(err, io.EOF):
			return 0, io.ErrUnexpectedEOF
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return 0, err
		case silence >= StallTimeout:
			return 0, ErrStalled
		case read < minPace && ctx.Err() == nil && r.budget.Contended():
			return 0, ErrSlow
		}
	}
}

// allow sets the deadline before it looks at ctx, so that it cannot undo an Interrupt unnoticed.
func (r *Reader) allow(ctx context.Context, d time.Duration) error {
	err := r.conn.SetReadDeadline(time.Now().Add(d))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
