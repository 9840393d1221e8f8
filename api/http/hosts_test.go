package httpapi

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/auth"
)

func TestAnOpenNodeAnswersOnlyToItsOwnNames(t *testing.T) {
	served := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	ask := func(hosts Hosts, host, path string) *httptest.ResponseRecorder {
		s := New(Config{Console: served, Metrics: served, Profiling: true, Hosts: hosts, Logger: slog.New(slog.DiscardHandler)})
		s.SetAccess(Access{Guard: auth.NewGuard(auth.Policy{}, nil, nil)})
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
		request.Host = host
		s.http.Handler.ServeHTTP(answer, request)
		return answer
	}
	own := Hosts{"B1.example", "*.corp.example"}
	for host, allowed := range map[string]bool{
		"127.0.0.1:7081": true, "192.0.2.7": true, "[::1]:7081": true, "[::1]": true, "localhost:7081": true, "LocalHost.": true,
		"b1.example:80": true, "b1.EXAMPLE.": true, "a.b.corp.example": true,
		"other.example": false, "localhost.other.example": false, "127.0.0.1.other.example:7081": false, "xb1.example": false,
		"b1.example.other.example": false, "evilcorp.example": false, "corp.example": false, ".": false,
	} {
		for _, path := range []string{"/console/", "/console/api/map", "/metrics", "/debug/pprof/"} {
			answer := ask(own, host, path)
			refused := answer.Code == http.StatusForbidden && strings.Contains(answer.Body.String(), "http.allowed.hosts")
			if allowed && answer.Code != http.StatusOK || !allowed && !refused {
				t.Errorf("%s%s gave %d %.80q", host, path, answer.Code, answer.Body)
			}
		}
		if probe, anyName := ask(own, host, "/livez"), ask(Hosts{"*"}, host, "/console/"); probe.Code != http.StatusOK || anyName.Code != http.StatusOK {
			t.Errorf("%s: the probe gave %d, and the console with * gave %d", host, probe.Code, anyName.Code)
		}
	}
}
