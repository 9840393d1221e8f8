package auth

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// login names the very credential that was proved. Setting a password again makes another.
type login struct {
	user      string
	mechanism credential.Mechanism
	stamp     id.Stamp
}

func loginOf(user string, c *metadata.Credential) login { return login{user, c.Mechanism, c.Stamp} }

func (l login) holdsIn(image *metadata.Image) bool {
	return image.User(l.user).Holds(l.mechanism, l.stamp)
}

// Session is a principal that has been proved, for as long as the proof stands: until its user is removed or gets
// another password, or its certificate expires.
type Session struct {
	Principal Principal

	// Of a certificate.
	expiry time.Time

	// Of a password.
	login login
	image func() *metadata.Image
	life  context.Context //nolint:containedctx // it is the session's lifetime
	end   context.CancelFunc
	// digest recognises the password once it has been salted and found right.
	digest atomic.Pointer[[sha256.Size]byte]
}

// Err says why the session has ended, or is nil. It looks at the newest image, and is cheap enough for each request.
func (s *Session) Err() error {
	switch {
	case s.life == nil && !time.Now().Before(s.expiry):
		return errcode.New(errcode.SASLAuthenticationFailed, "the client certificate of %q expired at %s; connect with a new one",
			s.Principal, s.expiry.UTC().Format(time.RFC3339))
	case s.life != nil && (s.life.Err() != nil || !s.login.holdsIn(s.image())):
		return errLoginEnded(s.login.user)
	default:
		return nil
	}
}

func errLoginEnded(user string) error {
	return errcode.New(errcode.SASLAuthenticationFailed, "the login has ended: the user %q was removed, or its password was changed", user)
}

// OnEnd calls f on a goroutine of its own when the session ends, as [context.AfterFunc] does.
func (s *Session) OnEnd(f func()) (stop func() bool) {
	if s.life == nil {
		return time.AfterFunc(time.Until(s.expiry), f).Stop
	}
	return context.AfterFunc(s.life, f)
}

// open returns the session of a credential that has just been proved, or nil if that has gone meanwhile.
func (a *Authenticator) open(l login) *Session {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Under the lock, so that either this sees a removal, or the review that follows the removal sees the session.
	if !l.holdsIn(a.image()) {
		return nil
	}
	if a.sessions[l] == nil {
		s := &Session{Principal: User(l.user), login: l, image: a.image}
		s.life, s.end = context.WithCancel(context.Background())
		a.sessions[l] = s
	}
	return a.sessions[l]
}

// Review ends the sessions whose credentials the image no longer has. It may be called on nil.
func (a *Authenticator) Review() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	image := a.image()
	for l, s := range a.sessions {
		if !l.holdsIn(image) {
			s.end()
			delete(a.sessions, l)
		}
	}
}

// Certificate returns the session of the client certificate that TLS has verified, or nil if there is none that
// names anybody. The state may be nil.
//
// The principal is the whole subject, as in "User:CN=billing,O=Acme". That always has an equals sign, so no
// certificate passes for the user alice, for ANONYMOUS or for the wildcard.
func (a *Authenticator) Certificate(from *Caller, state *tls.ConnectionState) *Session {
	if !a.methods.Certificates || state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	leaf := state.VerifiedChains[0][0]
	// The parsed subject has lost its order, and all but one of its common names.
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(leaf.RawSubject, &subject); err != nil || len(leaf.Subject.Names) == 0 {
		a.audit.LoginFailed(from, "certificate", errors.New("its subject is empty or cannot be read"))
		return nil
	}
	return &Session{Principal: User(subject.String()), expiry: leaf.NotAfter}
}
