package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/metadata"
)

const (
	// LoginTimeout is how long a new connection has to authenticate.
	LoginTimeout = 10 * time.Second
	// MaxLoginMessage bounds one message of a login. The longest name and password fit, with room to spare.
	MaxLoginMessage = 4 << 10

	// failureDelay is the time from a failed attempt's arrival to its answer. It is well above the cost of any
	// check, so the time tells nothing of how far the check got.
	failureDelay = 250 * time.Millisecond
	// One in this many processors may be salting passwords at a time.
	saltingShare = 4
)

// Mechanism is a way to prove a password, under its name in SASL.
type Mechanism string

// The mechanisms.
const (
	SCRAMSHA256 Mechanism = "SCRAM-SHA-256"
	SCRAMSHA512 Mechanism = "SCRAM-SHA-512"
	Plain       Mechanism = "PLAIN"
)

// Mechanisms returns every mechanism.
func Mechanisms() []Mechanism { return []Mechanism{SCRAMSHA256, SCRAMSHA512, Plain} }

// Methods are the ways in which a broker lets clients authenticate. The zero value asks nobody to.
type Methods struct {
	Mechanisms   []Mechanism
	Certificates bool
}

// Authenticator establishes who callers are, for every door. A nil one stands for an open cluster, and has only
// the methods that say so.
type Authenticator struct {
	methods Methods
	image   func() *metadata.Image
	audit   *Audit
	// salting has a place for each password that may be salted at a time.
	salting chan struct{}
	// pepper keys the digests of passwords that have been checked. It never leaves the process.
	pepper string

	mu sync.Mutex
	// sessions has one for each credential that has been used, however many connections share it.
	sessions map[login]*Session
}

// NewAuthenticator returns nil if methods has none. Its owner calls [Authenticator.Review] after each new image.
func NewAuthenticator(methods Methods, image func() *metadata.Image, audit *Audit) *Authenticator {
	if len(methods.Mechanisms) == 0 && !methods.Certificates {
		return nil
	}
	return &Authenticator{
		methods: methods, image: image, audit: audit, pepper: rand.Text(), sessions: map[login]*Session{},
		salting: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/saltingShare)),
	}
}

// Offered returns the mechanisms that a connection may use. It may be called on nil.
func (a *Authenticator) Offered(encrypted bool) []Mechanism {
	if a == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.methods.Mechanisms), func(m Mechanism) bool { return m == Plain && !encrypted })
}

// Begin starts a login by the caller, who is not believed yet. It may be called on nil, which refuses.
func (a *Authenticator) Begin(from *Caller, m Mechanism, encrypted bool) (Exchange, error) {
	switch err := a.checkOffered(from, m, encrypted); {
	case err != nil:
		return nil, err
	case m == Plain:
		return &plainExchange{a, from}, nil
	case m == SCRAMSHA256:
		return &scramExchange{Authenticator: a, from: from, mechanism: credential.SHA256}, nil
	default:
		return &scramExchange{Authenticator: a, from: from, mechanism: credential.SHA512}, nil
	}
}

// Exchange is one login in progress.
type Exchange interface {
	// Step answers the client's next message. The exchange is over once it returns a session or an error.
	Step(ctx context.Context, message []byte) (reply []byte, s *Session, err error)
}

func (a *Authenticator) checkOffered(from *Caller, m Mechanism, encrypted bool) error {
	offered := a.Offered(encrypted)
	switch {
	case slices.Contains(offered, m):
		return nil
	case a == nil || len(a.methods.Mechanisms) == 0:
		return errcode.New(errcode.UnsupportedSASLMechanism, "this broker takes no passwords, as sasl.enabled.mechanisms is empty; connect without one")
	case slices.Contains(a.methods.Mechanisms, m):
		a.audit.LoginFailed(from, string(m), errors.New("the connection has no TLS"))
		return errcode.New(errcode.UnsupportedSASLMechanism, "%s shows the password, so it is taken only over TLS; use TLS or SCRAM", m)
	default:
		return errcode.New(errcode.UnsupportedSASLMechanism, "this broker does not offer %.40q; its sasl.enabled.mechanisms is %s", m, list(a.methods.Mechanisms))
	}
}

func list(mechanisms []Mechanism) string {
	names := make([]string, len(mechanisms))
	for i, m := range mechanisms {
		names[i] = string(m)
	}
	return strings.Join(names, ",")
}

// Demand returns the error for a caller that has offered no credentials.
func (a *Authenticator) Demand() error {
	var ways []string
	if len(a.methods.Mechanisms) > 0 {
		ways = append(ways, "a user and password ("+list(a.methods.Mechanisms)+")")
	}
	if a.methods.Certificates {
		ways = append(ways, "a client certificate")
	}
	return errcode.New(errcode.SASLAuthenticationFailed, "this cluster serves only clients that authenticate: give %s", strings.Join(ways, " or "))
}

// attempt is one message of a login, which may have to be refused.
type attempt struct {
	*Authenticator
	from      *Caller
	mechanism Mechanism
	user      string // as claimed; empty if it could not be read
	began     time.Time
}

// wrong refuses a user or a password, in the same words for both.
func (t attempt) wrong(ctx context.Context, reason string) error {
	t.refuse(ctx, reason)
	return errcode.New(errcode.SASLAuthenticationFailed, "the user %.100q or its password is wrong (%s)", t.user, t.mechanism)
}

// malformed refuses a message for a fault that has nothing to do with which users there are.
func (t attempt) malformed(ctx context.Context, fault string) error {
	t.refuse(ctx, fault)
	return errcode.New(errcode.SASLAuthenticationFailed, "the %s login failed: %s", t.mechanism, fault)
}

func (t attempt) refuse(ctx context.Context, reason string) {
	t.record(reason)
	t.linger(ctx)
}

func (t attempt) record(reason string) {
	claimed := *t.from
	if claimed.Principal = Anonymous; t.user != "" {
		claimed.Principal = User(t.user[:min(len(t.user), metadata.MaxUserNameSize)])
	}
	t.audit.LoginFailed(&claimed, string(t.mechanism), errors.New(reason))
}

func (t attempt) linger(ctx context.Context) {
	select {
	case <-time.After(time.Until(t.began.Add(failureDelay))):
	case <-ctx.Done():
	}
}
