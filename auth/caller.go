// Package auth says who is calling, and what they may do. It knows no protocol: a door establishes a [Caller], and
// package broker asks the [Guard] about each operation.
//
// Users and rules come from the metadata image, and nothing is remembered from one image to the next, so a removal
// reaches open connections. Whatever is missing or unknown is a refusal.
package auth

import (
	"context"
	"net"
	"net/netip"
)

// Principal is whom rights are given to, in Kafka's form: "User:alice".
type Principal string

// Anonymous is a caller that has not authenticated.
const Anonymous Principal = "User:ANONYMOUS"

// User returns the principal of a user name.
func User(name string) Principal { return Principal("User:" + name) }

// Caller is the other end of a connection or call. It does not change once it has been handed out.
type Caller struct {
	Principal Principal
	// Host is the address that the client connected from.
	Host netip.Addr
	// ClientID is what the client calls itself. Nothing vouches for it.
	ClientID string

	session *Session // nil for an anonymous caller
}

// Named returns the same caller under another client id.
func (c *Caller) Named(clientID string) *Caller {
	named := *c
	named.ClientID = clientID
	return &named
}

// As returns the same caller with the principal of a session.
func (c *Caller) As(s *Session) *Caller {
	proved := *c
	proved.Principal, proved.session = s.Principal, s
	return &proved
}

// HostOf returns the host of a connection's remote address. It is the zero value if that is not TCP's.
func HostOf(remote net.Addr) netip.Addr {
	tcp, _ := remote.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}

type callerKey struct{}

// WithCaller returns a context whose operations are done for c.
func WithCaller(ctx context.Context, c *Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns the context's caller, or nil if it has none.
func CallerOf(ctx context.Context) *Caller {
	c, _ := ctx.Value(callerKey{}).(*Caller)
	return c
}
