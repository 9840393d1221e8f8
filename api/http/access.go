package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
)

// Access is how a node tells who may use the routes that are not public.
type Access struct {
	// Authenticator is nil if everybody is anonymous.
	Authenticator *auth.Authenticator
	Guard         *auth.Guard
	// Known is closed once the node has the users and the ACLs.
	Known <-chan struct{}
}

// SetAccess opens the routes that are not public. Until then they answer 503.
func (s *Server) SetAccess(a Access) { s.access.Store(&a) }

// admit returns the caller of a request, if it may use the route.
func (a *Access) admit(r *http.Request, route Route) (*auth.Caller, error) {
	if !a.decides() {
		return nil, errcode.New(errcode.BrokerNotAvailable, "the node does not know the cluster's users and ACLs yet; try again")
	}
	caller, err := a.Authenticator.HTTP(r)
	if err != nil || route.filters {
		return caller, err
	}
	return caller, a.Guard.Check(caller, route.Needs, auth.Cluster())
}

func (a *Access) decides() bool {
	if a == nil {
		return false
	}
	select {
	case <-a.Known:
		return true
	default:
		return a.Authenticator == nil && !a.Guard.Enabled()
	}
}

// serve puts a route's limits and its rule in front of its handler.
func (s *Server) serve(route Route) http.HandlerFunc {
	timeout := cmp.Or(route.timeout, requestTimeout)
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		if !route.Public {
			caller, err := s.access.Load().admit(r, route)
			if err == nil && caller.Principal == auth.Anonymous {
				err = s.hosts.check(r.Host)
			}
			if err != nil {
				refuse(w, err)
				return
			}
			defer caller.OnEnd(cancel)()
			ctx = auth.WithCaller(ctx, caller)
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout + requestTimeout)) // fails only on a closed connection
		}
		route.handler(w, r.WithContext(ctx))
	}
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	switch errcode.Of(err) {
	case errcode.UnsupportedSASLMechanism: // with a challenge, a browser would ask again instead of showing why no password will do
		status = http.StatusUnauthorized
	case errcode.SASLAuthenticationFailed:
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Basic realm="Sluice", charset="UTF-8"`)
	case errcode.ClusterAuthorizationFailed, errcode.InvalidRequest:
		status = http.StatusForbidden
	default:
	}
	w.Header().Set("Connection", "close")
	http.Error(w, err.Error(), status)
}
