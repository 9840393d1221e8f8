package httpapi

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/metadata"
)

func TestARouteIsServedOnlyToACallerWithItsRight(t *testing.T) {
	s := newServer([]Route{{Pattern: "/who", Needs: auth.Describe, handler: func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, auth.CallerOf(r.Context()).Principal)
	}}}, slog.New(slog.DiscardHandler))
	want := func(name, site string, status int, text string) {
		t.Helper()
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/who", nil), httptest.NewRecorder()
		request.Header.Set("Sec-Fetch-Site", site)
		if name != "" {
			leaf := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
			subject := pkix.Name{CommonName: name}.ToRDNSequence()
			leaf.RawSubject, _ = asn1.Marshal(subject)
			leaf.Subject.FillFromRDNSequence(&subject)
			request.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{leaf}}}
		}
		if s.http.Handler.ServeHTTP(answer, request); answer.Code != status || !strings.Contains(answer.Body.String(), text) {
			t.Errorf("%q got %d %q, want %d %q", name, answer.Code, answer.Body, status, text)
		}
	}
	want("admin", "", http.StatusServiceUnavailable, "yet")
	known := make(chan struct{})
	s.SetAccess(Access{
		Authenticator: auth.NewAuthenticator(auth.Methods{Certificates: true}, metadata.Empty, nil),
		Guard:         auth.NewGuard(auth.Policy{Enabled: true, SuperUsers: []auth.Principal{"User:CN=admin"}}, metadata.Empty, nil),
		Known:         known,
	})
	want("admin", "", http.StatusServiceUnavailable, "yet")
	close(known)
	want("admin", "", http.StatusOK, "User:CN=admin")
	want("admin", "cross-site", http.StatusForbidden, "cross-origin")
	want("other", "", http.StatusForbidden, "CLUSTER_AUTHORIZATION_FAILED")
	want("", "", http.StatusUnauthorized, "client certificate")
}
