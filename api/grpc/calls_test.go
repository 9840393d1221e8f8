package grpcapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
)

func TestPanicFailsOnlyItsCall(t *testing.T) {
	var log strings.Builder
	s := &Server{logger: slog.New(slog.NewTextHandler(&log, nil))}
	err := s.call(t.Context(), "/test/Panic", func() error { panic("the cause") })
	if e := wire.ErrorOf(err); status.Code(err) != codes.Internal || !e.GetOutcomeUnknown() || strings.Contains(e.GetMessage(), "the cause") {
		t.Errorf("the caller got %v", err)
	}
	if !strings.Contains(log.String(), "the cause") || !strings.Contains(log.String(), t.Name()) {
		t.Errorf("the log lacks the cause or the stack: %s", &log)
	}
	if err := s.call(t.Context(), "/test/Next", func() error { return nil }); err != nil || s.calls.Load() != 0 {
		t.Errorf("the next call got %v, and %d are counted as open", err, s.calls.Load())
	}
}

func TestStatusOf(t *testing.T) {
	peer := status.Error(codes.Canceled, "from another node")
	for _, c := range []struct {
		err  error
		want string
	}{
		{nil, "OK "},
		{peer, "Canceled "},
		{context.Canceled, "Canceled "},
		{context.DeadlineExceeded, "DeadlineExceeded REQUEST_TIMED_OUT"},
		{errors.New("plain"), "Internal UNKNOWN_SERVER_ERROR"},
		{errcode.New(errcode.NoController, "none answers: %w", peer), "Unavailable NO_CONTROLLER"},
	} {
		err := statusOf(c.err)
		if got := fmt.Sprint(status.Code(err), " ", wire.ErrorOf(err).GetName()); got != c.want {
			t.Errorf("%v became %q, want %q", c.err, got, c.want)
		}
	}
}
