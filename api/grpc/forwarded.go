package grpcapi

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
)

const (
	introductionFormat = 1
	// maxIntroduction has room for the longest principal and client id, with every byte escaped.
	maxIntroduction = 1 << 20
)

// introduction begins a connection that a broker opens for one of its clients. It is JSON, after its length as four
// big-endian bytes. Plain gRPC follows.
type introduction struct {
	Format int        `json:"format"`
	Claim  auth.Claim `json:"claim"`
	// Metadata is the version that the calling broker has.
	Metadata id.ImageVersion `json:"metadata"`
}

func (i *introduction) write(w io.Writer) error {
	text, err := json.Marshal(i)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...))
	}
	return err
}

func (i *introduction) read(r io.Reader) error {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxIntroduction {
		return fmt.Errorf("the introduction has %d bytes, and may have %d", size, maxIntroduction)
	}
	text, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, i); err != nil {
		return err
	}
	if i.Format != introductionFormat {
		return fmt.Errorf("the introduction has format %d, and this broker reads %d", i.Format, introductionFormat)
	}
	return nil
}

// DialFor connects b to the broker with a gRPC address, which then takes each call as the claim's caller's own.
func DialFor(ctx context.Context, b *broker.Broker, claim auth.Claim, address string) (net.Conn, error) {
	conn, err := b.DialForward(ctx, address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := (&introduction{introductionFormat, claim, b.Version()}).write(conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// ServeForwarded is [Server.Serve] for the other end of [DialFor]. It takes its connections from the peer port, and no
// other listener's are asked for an introduction.
func (s *Server) ServeForwarded() error {
	err := s.grpc.Server.Serve(meteredListener{forwardedListener{s.broker.Forwarded()}, s.meters})
	if errors.Is(err, grpc.ErrServerStopped) {
		return nil
	}
	return err
}

type forwardedListener struct{ net.Listener }

func (l forwardedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &forwardedConn{Conn: conn, from: &forwarder{Addr: conn.RemoteAddr()}}, nil
}

// forwarder is the remote address of a forwarded connection, by which its calls find their caller.
type forwarder struct {
	net.Addr
	introduction
}

// forwardedConn takes the introduction at its first read, which is under gRPC's deadline for a handshake and before
// any call.
type forwardedConn struct {
	net.Conn
	from       *forwarder
	introduced bool
}

func (c *forwardedConn) RemoteAddr() net.Addr { return c.from }

// NetConn returns the connection underneath, as [crypto/tls.Conn] does.
func (c *forwardedConn) NetConn() net.Conn { return c.Conn }

func (c *forwardedConn) Read(p []byte) (int, error) {
	if !c.introduced {
		if err := c.from.read(c.Conn); err != nil {
			_ = c.Close()
			return 0, err
		}
		c.introduced = true
	}
	return c.Conn.Read(p)
}

// forwarderOf returns nil for a call that came to a client listener.
func forwarderOf(ctx context.Context) *forwarder {
	if from, ok := peer.FromContext(ctx); ok {
		f, _ := from.Addr.(*forwarder)
		return f
	}
	return nil
}

// passForwarded is [gate.pass] for a call whose caller another broker has authenticated.
func (g *gate) passForwarded(ctx context.Context, f *forwarder, run func(context.Context, *auth.Session) error) error {
	s, err := g.authenticator.Resume(f.Claim, f.Metadata)
	if err != nil {
		return statusOf(err)
	}
	return runAs(ctx, f.Claim.Stranger(), s, run)
}
