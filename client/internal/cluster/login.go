package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xdg-go/scram"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// PlainMechanism is the mechanism that sends the password itself.
const PlainMechanism = "PLAIN"

// newsTime is how long a broker may go on refusing a password that another has taken, as it has not heard of it yet.
const newsTime = 3 * time.Second

var errLoginLost = errors.New("it was closed, and its login with it")

// identity is what a cluster's connections share of their logins.
type identity struct {
	// scram remembers the salted password, so that only the first login pays for it. It is nil for PLAIN.
	scram *scram.Client

	mu sync.Mutex
	// takers are the brokers that have taken the password, the first of them at firstTaken. Once one of them has
	// refused it, it is revoked.
	takers     map[string]bool
	firstTaken time.Time
	revoked    bool
}

func newIdentity(config Config) *identity {
	who := &identity{takers: map[string]bool{}}
	for _, m := range credential.Mechanisms() {
		if config.Password != nil && config.Mechanism == m.String() {
			who.scram, _ = scram.HashGeneratorFcn(m.Hash).NewClientUnprepped(config.User, config.Password(), "") // it never fails
		}
	}
	return who
}

func (who *identity) taken(address string) {
	who.mu.Lock()
	defer who.mu.Unlock()
	if len(who.takers) == 0 {
		who.firstTaken = time.Now()
	}
	who.takers[address] = true
}

// mayBeNews reports whether a broker's refusal may only mean that it is behind the others.
func (who *identity) mayBeNews(address string) bool {
	who.mu.Lock()
	defer who.mu.Unlock()
	who.revoked = who.revoked || who.takers[address]
	return !who.revoked && len(who.takers) > 0 && time.Since(who.firstTaken) < newsTime
}

// login is a [Conn]'s state of authentication. A broker ties a login to one network connection, so a Conn that logs
// in dials only once: gRPC would otherwise reconnect unseen, and send calls that have no login behind them.
type login struct {
	// turn is held by the call that is logging in.
	turn         chan struct{}
	dialed, done atomic.Bool
	// failure, once set, is the answer to every call, and the Conn is replaced.
	failure atomic.Pointer[loginError]
}

// loginError says that a call was not made, for want of a login.
type loginError struct{ cause error }

func (e *loginError) Error() string { return e.cause.Error() }

// loginOptions returns the options that make each call log in first, if nothing has yet.
func (c *Conn) loginOptions() []grpc.DialOption {
	if c.cluster.config.Password == nil {
		return nil
	}
	c.login = &login{turn: make(chan struct{}, 1)}
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(c.callLoggedIn), grpc.WithChainStreamInterceptor(c.openLoggedIn)}
}

// mayDial is asked before each dial.
func (c *Conn) mayDial() error {
	if c.login != nil && c.login.dialed.Swap(true) {
		return errLoginLost
	}
	return nil
}

// spent reports whether the connection's login has been lost or refused.
func (c *Conn) spent() bool {
	return c.login != nil && (c.login.failure.Load() != nil || c.login.dialed.Load() && c.channel.GetState() == connectivity.Idle)
}

func (c *Conn) callLoggedIn(ctx context.Context, method string, request, response any, channel *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if err := c.logIn(ctx); err != nil {
		return err
	}
	err := invoke(ctx, method, request, response, channel, options...)
	if ended := c.loginEnded(err); ended != nil {
		return ended
	}
	return err
}

func (c *Conn) openLoggedIn(ctx context.Context, desc *grpc.StreamDesc, channel *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if method != sluicev1.LoginService_Login_FullMethodName {
		if err := c.logIn(ctx); err != nil {
			return nil, err
		}
	}
	return open(ctx, desc, channel, method, options...)
}

// loginEnded returns a retriable error if err says that the broker has ended the connection's login. The password may
// have been set anew to what it was, so it takes the next login to tell whether it is wrong.
func (c *Conn) loginEnded(err error) *loginError {
	if err == nil || c.login == nil {
		return nil
	}
	answer := wire.ErrorOf(err)
	if errcode.Code(answer.GetCode()) != errcode.SASLAuthenticationFailed {
		return nil
	}
	ended := &loginError{errcode.New(errcode.BrokerNotAvailable, "%s", answer.GetMessage())}
	c.login.failure.Store(ended)
	return ended
}

// explainLogin is the part of [Conn.Explain] that is about logins. It returns nil for other errors.
func (c *Conn) explainLogin(err error) error {
	if refusal, ok := errors.AsType[*loginError](err); ok {
		return refusal.cause
	}
	if ended := c.loginEnded(err); ended != nil { // under a stream, whose last messages may or may not have counted
		return errcode.New(errcode.NetworkException, "%w", &transportError{c.address, errcode.Message(ended.cause)})
	}
	return nil
}

// Denied reports whether err says that a broker will not have this client's credentials, or its lack of them,
// or that the two do not agree on TLS.
func Denied(err error) bool {
	code := errcode.Of(err)
	return code == errcode.SASLAuthenticationFailed || code == errcode.UnsupportedSASLMechanism || code == errcode.TLSHandshakeFailed
}

func (c *Conn) logIn(ctx context.Context) error {
	l, who := c.login, c.cluster.identity
	if l.done.Load() {
		return nil
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if refusal := l.failure.Load(); refusal != nil {
		return refusal
	}
	if l.done.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.cluster.config.ConnectTimeout)
	defer cancel()
	err := c.exchange(ctx)
	if errors.Is(err, errcode.SASLAuthenticationFailed) && who.scram != nil {
		// The broker has held its refusal back for longer than a new user takes to reach it. With PLAIN it looks again by itself.
		err = c.exchange(ctx)
	}
	switch {
	case err == nil:
		who.taken(c.address)
		l.done.Store(true)
		return nil
	case !Denied(err):
		return err
	case errors.Is(err, errcode.SASLAuthenticationFailed) && who.mayBeNews(c.address):
		err = errcode.New(errcode.BrokerNotAvailable, "the broker at %s refuses a password that another has just taken: %s", c.address, errcode.Message(err))
	}
	refusal := &loginError{err}
	l.failure.Store(refusal)
	return refusal
}

// exchange makes one try at logging in. Only a refusal has a code; other errors are left for [Conn.Explain].
func (c *Conn) exchange(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := sluicev1.NewLoginServiceClient(c.channel).Login(ctx)
	if err != nil {
		return err
	}
	config := &c.cluster.config
	round := func(message string) (string, error) {
		if err := stream.Send(&sluicev1.LoginRequest{Mechanism: config.Mechanism, Message: []byte(message)}); err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		response, err := stream.Recv()
		if refusal := ItemError(wire.ErrorOf(err)); Denied(refusal) {
			return "", refusal
		}
		return string(response.GetMessage()), err
	}
	if c.cluster.identity.scram == nil {
		_, err := round("\x00" + config.User + "\x00" + config.Password())
		return err
	}
	conversation := c.cluster.identity.scram.NewConversation()
	for reply := ""; ; {
		message, err := step(conversation, reply)
		if err != nil {
			return errcode.New(errcode.SASLAuthenticationFailed, "the server at %s has not proved that it knows the user %q: %.200q", c.address, config.User, err.Error())
		}
		if conversation.Valid() {
			return nil
		}
		if reply, err = round(message); err != nil {
			return err
		}
	}
}

// step adds the limit that the library lacks: a server could have it salt the password for hours.
func step(conversation *scram.ClientConversation, reply string) (string, error) {
	for field := range strings.SplitSeq(reply, ",") {
		if count, ok := strings.CutPrefix(field, "i="); ok {
			if n, _ := strconv.Atoi(count); n > credential.MaxIterations {
				return "", fmt.Errorf("it asks for %d iterations, and the limit is %d", n, credential.MaxIterations)
			}
		}
	}
	return conversation.Step(reply)
}
