// Package stream carries the messages of replication's feeds and fetchers over connections between brokers.
//
// A stream is a plain connection to the leader's peer port, not a gRPC call: batches go from the buffers
// that they arrived in to the socket in one vectored write, and from the socket to the buffer that is
// appended, with no copy and no goroutine in between. A follower reads only as fast as it writes, so the
// connection's own window is its credit. In both directions a frame is:
//
//	version   1 byte
//	length    4 bytes, big-endian
//	message   a FetchRequest or a FetchResponse of that length
//	batches   after a FetchResponse: the bytes of each delivery, in order
package stream

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/certs"
)

const (
	version    = 1
	prefixSize = 5
	// maxMessage bounds a message, its batches apart. Only producer state makes one large.
	maxMessage = 256 << 20
	// readAhead is large enough to take many small frames in one system call, and small enough that most
	// of a large batch goes straight to its own buffer.
	readAhead = 64 << 10
)

// reader reads frames, and fails when the peer is silent for too long.
type reader struct {
	in *bufio.Reader
	// skip is the size of the bytes that were last lent out of in's buffer.
	skip int
}

func newReader(conn net.Conn, silence time.Duration) *reader {
	return &reader{in: bufio.NewReaderSize(&watchedConn{Conn: conn, silence: silence}, readAhead)}
}

func (r *reader) message(into proto.Message) error {
	prefix, err := r.bytes(prefixSize)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(prefix.Data[1:])
	if prefix.Data[0] != version || size > maxMessage {
		return fmt.Errorf("a frame of version %d and %d bytes is not of version %d and at most %d bytes",
			prefix.Data[0], size, version, maxMessage)
	}
	data, err := r.bytes(int(size))
	if err != nil {
		return err
	}
	defer data.Release()
	return proto.Unmarshal(data.Data, into)
}

// bytes returns the next n bytes, which are valid until the next call or their release.
func (r *reader) bytes(n int) (buffer.Slice, error) {
	_, _ = r.in.Discard(r.skip) // they are buffered
	r.skip = 0
	if n <= readAhead/2 || n <= r.in.Buffered() {
		data, err := r.in.Peek(n)
		r.skip = len(data)
		return buffer.Slice{Data: data}, err
	}
	b := buffer.Get(n)
	if _, err := io.ReadFull(r.in, b.Bytes()); err != nil {
		b.Release()
		return buffer.Slice{}, err
	}
	return buffer.Slice{Data: b.Bytes(), Owner: b}, nil
}

// watchedConn gives each read, or each write, a deadline. It moves the deadline only now and then, as that has a cost.
type watchedConn struct {
	net.Conn
	silence time.Duration
	renewed time.Time
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if err := c.renew(net.Conn.SetReadDeadline); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if err := c.renew(net.Conn.SetWriteDeadline); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *watchedConn) renew(setDeadline func(net.Conn, time.Time) error) error {
	slack := c.silence / 8
	if time.Since(c.renewed) <= slack {
		return nil
	}
	c.renewed = time.Now()
	return setDeadline(c.Conn, c.renewed.Add(c.silence+slack))
}

// writer writes frames. A leader's write that blocks is ended by the stream's reader, which closes the connection.
type writer struct {
	conn          net.Conn
	head          []byte
	parts, unsent net.Buffers
}

func (w *writer) frame(message proto.Message, batches buffer.Chain) (err error) {
	w.head, err = proto.MarshalOptions{}.MarshalAppend(append(w.head[:0], version, 0, 0, 0, 0), message)
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(w.head[1:], uint32(len(w.head)-prefixSize))
	w.parts = append(w.parts[:0], w.head)
	for _, s := range batches {
		w.parts = append(w.parts, s.Data)
	}
	w.unsent = w.parts
	_, err = certs.WriteBuffers(w.conn, &w.unsent, 0)
	if cap(w.head) > readAhead {
		w.head = nil
	}
	return err
}
