package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/certs"
)

// errHandshake stands in for the cause of a failed handshake while that passes through gRPC, which keeps only texts.
var errHandshake = errors.New("sluice: the TLS handshake failed")

// transport returns the connection's TLS, or the lack of it.
func (c *Conn) transport() credentials.TransportCredentials {
	if c.cluster.config.TLS == nil {
		return insecure.NewCredentials()
	}
	config := c.cluster.config.TLS.Clone()
	if len(config.Certificates) == 1 && config.GetClientCertificate == nil {
		// crypto/tls would withhold it from a broker that names other authorities, and the error would be of its absence.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &config.Certificates[0], nil }
	}
	return explainedTLS{credentials.NewTLS(config), c}
}

// explainedTLS notes why a handshake failed.
type explainedTLS struct {
	credentials.TransportCredentials
	conn *Conn
}

func (e explainedTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := e.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		e.conn.connected(err)
		return nil, nil, e.conn.noteHandshake(err)
	}
	return &unconfirmedConn{Conn: secured, conn: e.conn}, info, nil
}

func (e explainedTLS) Clone() credentials.TransportCredentials {
	return explainedTLS{e.TransportCredentials.Clone(), e.conn}
}

// unconfirmedConn watches the first read, which is when a TLS 1.3 client learns that its certificate was refused.
type unconfirmedConn struct {
	net.Conn
	conn      *Conn
	confirmed bool
}

func (u *unconfirmedConn) Read(p []byte) (int, error) {
	n, err := u.Conn.Read(p)
	if u.confirmed = u.confirmed || n > 0; err != nil && !u.confirmed {
		err = u.conn.noteHandshake(err)
	}
	return n, err
}

func (c *Conn) noteHandshake(err error) error {
	cause := certs.Cause(err)
	if cause == "" {
		return err
	}
	c.distrust.Store(&cause)
	return errHandshake
}

// explainTLS returns nil unless a call failed for a disagreement about TLS, and so never reached the broker. It goes
// by the call's own status: a call that broke earlier on the same channel may have had an effect.
func (c *Conn) explainTLS(s *status.Status) error {
	if s.Code() == codes.Unauthenticated && s.Message() == certs.NeedsTLS {
		return errcode.New(errcode.TLSHandshakeFailed, "the broker at %s requires TLS, and this client connected without it", c.address)
	}
	if cause := c.distrust.Load(); cause != nil && strings.Contains(s.Message(), errHandshake.Error()) {
		return errcode.New(errcode.TLSHandshakeFailed, "TLS with the broker at %s failed: %s", c.address, *cause)
	}
	return nil
}

// firstTLSFailure returns the first of the errors that is a failed handshake, or nil.
func firstTLSFailure(failures []error) error {
	for _, err := range failures {
		if errors.Is(err, errcode.TLSHandshakeFailed) {
			return err
		}
	}
	return nil
}
