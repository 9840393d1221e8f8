package kafkaapi

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/certs"
)

// maxLoginRequests bounds the requests before authentication. A client needs five at most: ApiVersions twice, the
// handshake, and SCRAM's two rounds.
const maxLoginRequests = 8

var errLoginTimeout = fmt.Errorf("the client did not authenticate within %v", auth.LoginTimeout)

// login is how far a connection has got with authentication. Only the connection's goroutine uses it.
type login struct {
	// session is nil until the connection has authenticated, and for ever in an open cluster.
	session *auth.Session
	// settled is set once the principal may not change: by a password, or by a request on a certificate's strength.
	settled bool
	// exchange is the SASL exchange that is under way. If bare, its messages come outside requests.
	exchange auth.Exchange
	bare     bool
	requests int
	// unwatch stops what would end the connection: the time-out at first, and then the end of its session.
	unwatch func() bool
	// failure closes the connection once the request in hand has been answered.
	failure error
}

// beginLogin starts the time that the connection has to authenticate, unless a certificate has done that.
func (c *conn) beginLogin() (end func()) {
	a := c.broker.Authenticator()
	if a == nil {
		return func() {}
	}
	c.login.unwatch = time.AfterFunc(auth.LoginTimeout, func() { c.hangUp(errLoginTimeout) }).Stop
	if s := a.Certificate(c.caller, certs.StateOf(c.socket)); s != nil {
		c.adopt(s)
	}
	return func() { c.login.unwatch() }
}

// adopt does the connection's requests for s from now on, and ends the connection with it.
func (c *conn) adopt(s *auth.Session) {
	c.login.unwatch()
	c.login.session, c.login.unwatch = s, s.OnEnd(func() { c.hangUp(s.Err()) })
	c.become(c.caller.As(s))
}

// admitLogin returns an error, which closes the connection, for a request that may not be sent at this point.
func (c *conn) admitLogin(key kmsg.Key, size int) error {
	l := &c.login
	forLogin := key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate
	switch {
	case c.broker.Authenticator() == nil:
		return nil
	case !forLogin && l.session == nil:
		return fmt.Errorf("%s came before authentication: %w", key.Name(), c.broker.Authenticator().Demand())
	case !forLogin && l.exchange != nil:
		return fmt.Errorf("%s came in the middle of a SASL exchange", key.Name())
	case l.session != nil:
		l.settled = l.settled || !forLogin
		return l.session.Err()
	}
	switch l.requests++; {
	case size > auth.MaxLoginMessage:
		return fmt.Errorf("a request has %d bytes, and the limit before authentication is %d", size, auth.MaxLoginMessage)
	case l.requests > maxLoginRequests:
		return fmt.Errorf("the client sent %d requests without authenticating", maxLoginRequests)
	default:
		return nil
	}
}

// serveAdmitted serves a request, and then whatever of the login follows from it.
func (c *conn) serveAdmitted(k *kind, r request) error {
	if s := c.login.session; s != nil {
		// Again, for the session may have ended while the request arrived.
		if err := s.Err(); err != nil {
			return err
		}
		if k.key == kmsg.AlterUserSCRAMCredentials {
			// A user that changes its own password ends its session by succeeding, and must still hear of that.
			c.login.unwatch()
			defer c.adopt(s)
		}
	}
	if err := k.serve(c, r); err != nil {
		return err
	}
	for c.login.bare && c.login.exchange != nil {
		if err := c.serveToken(); err != nil {
			return err
		}
	}
	return c.login.failure
}

func (c *conn) saslHandshake(req *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	a, l, encrypted := c.broker.Authenticator(), &c.login, certs.StateOf(c.socket) != nil
	resp := kmsg.NewPtrSASLHandshakeResponse()
	for _, m := range a.Offered(encrypted) {
		resp.SupportedMechanisms = append(resp.SupportedMechanisms, string(m))
	}
	var err error
	if l.exchange != nil {
		err = errcode.New(errcode.IllegalSASLState, "a SASL exchange is under way already")
		l.exchange, l.failure = nil, err
	} else {
		// A refused mechanism leaves the connection open, for a client that has another to try.
		l.exchange, err = a.Begin(c.caller, auth.Mechanism(req.Mechanism), encrypted)
		l.bare = req.Version == 0
	}
	if err != nil {
		resp.ErrorCode = int16(errcode.Of(err))
	}
	return resp
}

func (c *conn) saslAuthenticate(req *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	resp := kmsg.NewPtrSASLAuthenticateResponse()
	if resp.SASLAuthBytes, c.login.failure = c.stepLogin(req.SASLAuthBytes); c.login.failure != nil {
		resp.ErrorCode, resp.ErrorMessage = int16(errcode.Of(c.login.failure)), new(errcode.Message(c.login.failure))
	}
	return resp
}

// serveToken serves one round of the exchange that follows a handshake of version 0. That has no way to tell of an
// error but to close.
func (c *conn) serveToken() error {
	message, err := c.in.Token(c.ctx)
	if err != nil {
		return err
	}
	reply, err := c.stepLogin(message)
	if err != nil {
		return err
	}
	return c.out.Write(&net.Buffers{append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)}, c.replies)
}

func (c *conn) stepLogin(message []byte) ([]byte, error) {
	l := &c.login
	exchange := l.exchange
	if exchange == nil {
		return nil, errcode.New(errcode.IllegalSASLState, "SaslAuthenticate must follow a SaslHandshake that was accepted")
	}
	l.exchange = nil
	reply, s, err := exchange.Step(c.ctx, message)
	switch {
	case errors.Is(err, context.Canceled):
		return nil, errcode.New(errcode.BrokerNotAvailable, "%w", context.Cause(c.ctx))
	case err != nil:
		return nil, err
	case s == nil:
		l.exchange = exchange
	case l.settled && s.Principal != l.session.Principal:
		return nil, errcode.New(errcode.SASLAuthenticationFailed, "this connection has authenticated as %q; open another for %q",
			l.session.Principal, s.Principal)
	default:
		l.settled = true
		c.adopt(s)
	}
	return reply, nil
}
