package httpapi

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/auth"
)

func TestAnswers(t *testing.T) {
	starting := func() error { return errors.New("starting") }
	serving := func() error { return nil }
	for _, c := range []struct {
		config Config
		path   string
		status int
		body   string
	}{
		{Config{Ready: starting}, "/livez", http.StatusOK, "ok"},
		{Config{Ready: starting}, "/readyz", http.StatusServiceUnavailable, "starting"},
		{Config{Ready: serving}, "/readyz", http.StatusOK, "ok"},
		{Config{Ready: serving}, "/debug/pprof/goroutine?debug=1", http.StatusNotFound, "404"},
		{Config{Ready: serving, Profiling: true}, "/debug/pprof/goroutine?debug=1", http.StatusOK, "goroutine profile"},
	} {
		c.config.Logger, c.config.Hosts = slog.New(slog.DiscardHandler), Hosts{"example.com"}
		answer := httptest.NewRecorder()
		s := New(c.config)
		s.SetAccess(Access{Guard: auth.NewGuard(auth.Policy{}, nil, nil)})
		s.http.Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, c.path, nil))
		if answer.Code != c.status || !strings.HasPrefix(answer.Body.String(), c.body) {
			t.Errorf("%s gave %d %.40q, want %d %q", c.path, answer.Code, answer.Body, c.status, c.body)
		}
	}
}
