package exporter

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/sluicemq/sluice/internal/metrics"
)

func serve(t *testing.T, source metrics.Source) (page, log string) {
	t.Helper()
	registry, answer, logged := metrics.NewRegistry(true), httptest.NewRecorder(), new(bytes.Buffer)
	registry.Register(source)
	Handler(registry, slog.New(slog.NewTextHandler(logged, nil)))(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if answer.Code != http.StatusOK {
		t.Fatalf("got %d: %s", answer.Code, answer.Body)
	}
	return answer.Body.String(), logged.String()
}

func wantLines(t *testing.T, page string, beginnings ...string) {
	t.Helper()
	for _, line := range beginnings {
		if !strings.Contains(page, "\n"+line) {
			t.Errorf("no line begins %q", line)
		}
	}
}

func TestTheWholeTableKeepsTheConventions(t *testing.T) {
	page, log := serve(t, func(_ context.Context, s *metrics.Scrape) {
		for i, spec := range metrics.Table() {
			switch m, labels := metrics.Metric(i), slices.Repeat([]string{"x"}, len(spec.Labels)); {
			case spec.Kind == metrics.Histogram:
				s.PutDurations(m, new(metrics.Durations), labels...)
			case m != metrics.SeriesOmitted && m != metrics.SourcesFailed:
				s.Put(m, 1, labels...)
			}
		}
	})
	problems, err := promlint.New(strings.NewReader(page)).Lint()
	if err != nil || len(problems) > 0 || log != "" {
		t.Errorf("the linter says %v and %v, and the log %q", problems, err, log)
	}
	for _, spec := range metrics.Table() {
		wantLines(t, page, spec.Series()...)
	}
	wantLines(t, page, "go_goroutines ", "process_cpu_seconds_total ")
}

func TestBucketsAreCumulativeAndIncludeTheirBound(t *testing.T) {
	var h metrics.Durations
	for _, d := range []time.Duration{time.Millisecond, 2 * time.Millisecond, time.Minute} {
		h.Observe(d)
	}
	page, _ := serve(t, func(_ context.Context, s *metrics.Scrape) { s.PutDurations(metrics.SyncDuration, &h) })
	for _, rest := range []string{
		`bucket{le="0.0005"} 0`, `bucket{le="0.001"} 1`, `bucket{le="0.0025"} 2`, `bucket{le="30"} 2`, `bucket{le="+Inf"} 3`, "sum 60.003", "count 3",
	} {
		wantLines(t, page, "sluice_write_sync_duration_seconds_"+rest+"\n")
	}
}

func TestAnyNameStaysALabel(t *testing.T) {
	page, log := serve(t, func(_ context.Context, s *metrics.Scrape) {
		for _, group := range []string{"a\"} 9\nforged{b=\"", "\xfe", "\xff"} {
			s.Put(metrics.GroupMembers, 1, group)
		}
	})
	if strings.Count(page, "\nsluice_group_members{") != 3 || strings.Contains(page, "\nforged") || log != "" {
		t.Errorf("the log says %q, and the page:\n%s", log, page)
	}
}

func TestAWrongSeriesDoesNotSpoilTheOthers(t *testing.T) {
	page, log := serve(t, func(_ context.Context, s *metrics.Scrape) {
		s.Put(metrics.GroupMembers, 1)
		s.Put(metrics.DiskFit, 1)
	})
	if wantLines(t, page, "sluice_disk_fit 1\n"); !strings.Contains(log, "sluice_group_members") {
		t.Errorf("the log says %q", log)
	}
}
