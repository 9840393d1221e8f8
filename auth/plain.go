package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/metadata"
)

// maxSaltingWait is how long a password waits for its turn to be salted.
const maxSaltingWait = 5 * time.Second

// plainExchange is RFC 4616: one message with an optional identity to act as, a user and a password.
type plainExchange struct {
	*Authenticator
	from *Caller
}

func (e *plainExchange) Step(ctx context.Context, message []byte) ([]byte, *Session, error) {
	t := attempt{Authenticator: e.Authenticator, from: e.from, mechanism: Plain, began: time.Now()}
	parts := strings.SplitN(string(message), "\x00", 4)
	if len(message) > MaxLoginMessage || len(parts) != 3 {
		return nil, nil, t.malformed(ctx, "the message is not a user and a password")
	}
	if t.user = parts[1]; parts[0] != "" && parts[0] != t.user {
		return nil, nil, t.malformed(ctx, actsForAnother)
	}
	s, err := t.checkPassword(ctx, parts[2])
	return nil, s, err
}

// Basic checks the value of an Authorization header (RFC 7617), which counts as PLAIN.
func (a *Authenticator) Basic(ctx context.Context, from *Caller, header string, encrypted bool) (*Session, error) {
	if err := a.checkOffered(from, Plain, encrypted); err != nil {
		return nil, err
	}
	t := attempt{Authenticator: a, from: from, mechanism: Plain, began: time.Now()}
	scheme, encoded, _ := strings.Cut(header, " ")
	pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	user, password, paired := strings.Cut(string(pair), ":")
	if len(header) > MaxLoginMessage || !strings.EqualFold(scheme, "Basic") || err != nil || !paired {
		return nil, t.malformed(ctx, `the authorization header must be "Basic " and the base64 of USER:PASSWORD`)
	}
	t.user = user
	return t.checkPassword(ctx, password)
}

// HTTP returns the caller of a request, by its Authorization header or else its client certificate. It may be
// called on nil, for which everybody is anonymous.
func (a *Authenticator) HTTP(r *http.Request) (*Caller, error) {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // a host that is unknown matches no rule that names one
	caller := &Caller{Principal: Anonymous, Host: remote.Addr().Unmap().WithZone(""), ClientID: r.UserAgent()}
	if a == nil {
		return caller, nil
	}
	if header := r.Header.Get("Authorization"); header != "" {
		s, err := a.Basic(r.Context(), caller, header, r.TLS != nil)
		if err != nil {
			return nil, err
		}
		return caller.As(s), nil
	}
	s := a.Certificate(caller, r.TLS)
	if s == nil {
		return nil, a.Demand()
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	return caller.As(s), nil
}

// checkPassword gives a password that fails a second try if the user changes during the delay, since the news of a
// user or password that was made a moment ago may be on its way.
func (t attempt) checkPassword(ctx context.Context, password string) (*Session, error) {
	tried := t.plainCredential()
	s, err := t.compare(ctx, tried, password)
	if s == nil && err == nil {
		t.linger(ctx)
		if now := t.plainCredential(); now != nil && (tried == nil || now.Stamp != tried.Stamp) {
			tried = now
			s, err = t.compare(ctx, now, password)
		}
	}
	switch {
	case err != nil:
		t.record("it was given up before the password was checked")
		return nil, err
	case s != nil:
		return s, nil
	case tried == nil:
		return nil, t.wrong(ctx, noSuchUser)
	default:
		return nil, t.wrong(ctx, wrongPassword)
	}
}

// plainCredential returns the user's first credential, or nil.
func (t attempt) plainCredential() *metadata.Credential {
	if u := t.image().User(t.user); u != nil {
		return &u.Credentials[0]
	}
	return nil
}

// compare returns nil if the password does not match. Without a credential it does the same work on a decoy.
func (t attempt) compare(ctx context.Context, c *metadata.Credential, password string) (*Session, error) {
	if c == nil {
		c = t.decoy(t.user, credential.SHA256)
	}
	l, digest := loginOf(t.user, c), [sha256.Size]byte(sign(credential.SHA256, []byte(t.pepper), password))
	if s := t.recall(l, digest); s != nil {
		return s, nil
	}
	select {
	case t.salting <- struct{}{}:
		defer func() { <-t.salting }()
	case <-time.After(maxSaltingWait):
		return nil, errcode.New(errcode.BrokerNotAvailable, "the broker has too many passwords to check; try again, or use SCRAM")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s := t.recall(l, digest); s != nil { // a client's first calls come together
		return s, nil
	}
	// HMAC pads its key with zeros, so a password with NULs at its end would match.
	if !c.Matches(password) || credential.CheckPassword(password) != nil {
		return nil, nil
	}
	s := t.open(l)
	if s != nil {
		s.digest.Store(&digest)
	}
	return s, nil
}

// recall returns the session of a credential, if the password is one that has been found to match it.
func (a *Authenticator) recall(l login, digest [sha256.Size]byte) *Session {
	a.mu.Lock()
	s := a.sessions[l]
	a.mu.Unlock()
	if s == nil {
		return nil
	}
	if known := s.digest.Load(); known == nil || !hmac.Equal(known[:], digest[:]) {
		return nil
	}
	return s
}
