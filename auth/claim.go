package auth

import (
	"net/netip"
	"strings"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/id"
)

// maxClaimedClientID is more than a quota can name or the audit log shows.
const maxClaimedClientID = 4 << 10

// Claim is one broker's word to another that it calls for a client. It holds no secret and proves nothing, so it may be
// believed only on the peer port. Equal claims stand for the same caller with the same credential.
type Claim struct {
	Principal Principal  `json:"principal"`
	Host      netip.Addr `json:"host"`
	ClientID  string     `json:"clientId"`

	// Of a password.
	User      string               `json:"user,omitzero"`
	Mechanism credential.Mechanism `json:"mechanism,omitzero"`
	Stamp     [16]byte             `json:"stamp,omitzero"`
	// Of a certificate, in seconds since 1970.
	Expiry int64 `json:"expiry,omitzero"`
}

// Claim returns what other brokers need to serve the caller.
func (c *Caller) Claim() Claim {
	claim := Claim{Principal: c.Principal, Host: c.Host, ClientID: strings.Clone(c.ClientID[:min(len(c.ClientID), maxClaimedClientID)])}
	switch s := c.session; {
	case s == nil:
	case s.life == nil:
		claim.Expiry = s.expiry.Unix()
	default:
		claim.User, claim.Mechanism, claim.Stamp = s.login.user, s.login.mechanism, s.login.stamp
	}
	return claim
}

// Stranger returns the claim's caller as it is known without authentication.
func (c Claim) Stranger() *Caller {
	return &Caller{Principal: Anonymous, Host: c.Host, ClientID: c.ClientID}
}

// Resume returns the session that another broker has established. It ends here as it does there. The version is that
// broker's metadata's: a credential that is missing from an older image may still be on its way.
func (a *Authenticator) Resume(c Claim, version id.ImageVersion) (*Session, error) {
	switch {
	case c.User != "":
		behind := a.image().Version() < version
		if s := a.open(login{c.User, c.Mechanism, c.Stamp}); s != nil {
			return s, nil
		} else if behind {
			return nil, errcode.New(errcode.BrokerNotAvailable, "the broker has not heard of the user %q yet; try again", c.User)
		}
		return nil, errLoginEnded(c.User)
	case c.Expiry != 0 && a.methods.Certificates:
		s := &Session{Principal: c.Principal, expiry: time.Unix(c.Expiry, 0)}
		return s, s.Err()
	default:
		return nil, a.Demand()
	}
}

// OnEnd is [Session.OnEnd] for the caller's session. An anonymous caller has none that could end.
func (c *Caller) OnEnd(f func()) (stop func() bool) {
	if c.session == nil {
		return func() bool { return true }
	}
	return c.session.OnEnd(f)
}
