package cluster

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/sluicemq/sluice/errcode"
)

// Stream is an open stream to one broker. One goroutine may send while another receives.
type Stream struct {
	grpc.ClientStream
	conn   *Conn
	cancel context.CancelFunc
}

// Open opens a stream that lasts until ctx ends or it is closed. If that fails, nothing has been sent, and
// the error is [errcode.BrokerNotAvailable] unless the client was [Denied].
func (c *Cluster) Open(ctx context.Context, address string, open Call[grpc.ClientStream]) (*Stream, error) {
	conn, err := c.Connect(address)
	if err != nil {
		return nil, errcode.New(errcode.BrokerNotAvailable, "%s", errcode.Message(err))
	}
	s := &Stream{conn: conn}
	ctx, s.cancel = context.WithCancel(ctx)
	if s.ClientStream, err = open(ctx, conn); err != nil {
		s.Close()
		if err := conn.Explain(err); Denied(err) {
			return nil, err
		}
		return nil, errcode.New(errcode.BrokerNotAvailable, "%s", errcode.Message(conn.Explain(err)))
	}
	return s, nil
}

// Produce opens a produce stream, for [Cluster.Open].
func Produce(ctx context.Context, conn *Conn) (grpc.ClientStream, error) {
	return conn.Log.Produce(ctx)
}

// Fetch opens a fetch stream, for [Cluster.Open].
func Fetch(ctx context.Context, conn *Conn) (grpc.ClientStream, error) { return conn.Log.Fetch(ctx) }

// Explain gives a code to the error with which receiving ended.
func (s *Stream) Explain(err error) error {
	if errors.Is(err, io.EOF) {
		err = errors.New("the broker ended the stream")
	}
	return s.conn.Explain(err)
}

// Break makes sending and receiving fail.
func (s *Stream) Break() { s.cancel() }

// Close frees the stream. Call it exactly once.
func (s *Stream) Close() {
	s.cancel()
	s.conn.Release()
}
