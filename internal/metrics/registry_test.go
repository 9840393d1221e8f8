package metrics

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

// scraped returns the series of a metric, each as its labels and its value.
func scraped(t *testing.T, r *Registry, m Metric) (series []string) {
	t.Helper()
	samples, err := r.Scrape(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range samples {
		if s.Metric == m {
			series = append(series, fmt.Sprint(s.Labels, " ", s.Value))
		}
	}
	slices.Sort(series)
	return series
}

func wantSeries(t *testing.T, r *Registry, m Metric, want ...string) {
	t.Helper()
	if got := scraped(t, r, m); !slices.Equal(got, want) {
		t.Errorf("%s has %q, want %q", table[m].Name, got, want)
	}
}

func TestSeriesByPartitionMustBeAskedFor(t *testing.T) {
	for byPartition, want := range map[bool][]string{false: nil, true: {"[orders 0] 7"}} {
		r := NewRegistry(byPartition)
		r.Register(func(_ context.Context, s *Scrape) { s.Put(PartitionSize, 7, "orders", "0") })
		wantSeries(t, r, PartitionSize, want...)
	}
}

func TestTheSeriesOfAMetricAreBounded(t *testing.T) {
	r := NewRegistry(false)
	r.Register(func(_ context.Context, s *Scrape) {
		for i := range MaxSeries + 3 {
			s.Put(GroupMembers, 1, strconv.Itoa(i))
		}
		s.Put(DiskFit, 1)
	})
	if n := len(scraped(t, r, GroupMembers)); n != MaxSeries {
		t.Errorf("there are %d series", n)
	}
	wantSeries(t, r, SeriesOmitted, "[] 3")
	wantSeries(t, r, DiskFit, "[] 1")
}

func TestAStuckSourceLosesOnlyItsOwnSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, freed, calls := NewRegistry(false), make(chan struct{}), make(chan struct{}, 100)
		r.Register(func(_ context.Context, s *Scrape) {
			calls <- struct{}{}
			<-freed
			s.Put(DiskFree, 5)
		})
		r.Register(func(ctx context.Context, s *Scrape) {
			<-ctx.Done()
			s.Put(DiskFit, 0)
		})
		for range MaxScrapes {
			wantSeries(t, r, DiskFit, "[] 0")
			wantSeries(t, r, SourcesFailed, "[] 1")
		}
		if len(calls) != MaxScrapes {
			t.Errorf("%d calls were left behind, want %d", len(calls), MaxScrapes)
		}
		close(freed)
		synctest.Wait()
		wantSeries(t, r, DiskFree, "[] 5")
		wantSeries(t, r, SourcesFailed, "[] 0")
	})
}

func TestAPanicInASourceIsReported(t *testing.T) {
	r := NewRegistry(false)
	r.Register(func(context.Context, *Scrape) { panic("a bug") })
	samples, err := r.Scrape(t.Context())
	failed := slices.ContainsFunc(samples, func(s Sample) bool { return s.Metric == SourcesFailed && s.Value == 1 })
	if err == nil || !strings.Contains(err.Error(), "a bug") || !failed {
		t.Errorf("got %v and %v", samples, err)
	}
}

func TestARequestCountsOnceForEachOfItsErrors(t *testing.T) {
	r := NewRegistry(false)
	produce := r.CountRequests(Kafka, []string{"Produce", "Fetch"})["Produce"]
	var errors Errors
	for _, code := range []errcode.Code{errcode.None, errcode.NotEnoughReplicas, errcode.MessageTooLarge, errcode.NotEnoughReplicas} {
		errors.Add(code)
	}
	produce.Answered(time.Second, errors)
	produce.Answered(time.Second, Errors{})
	produce.Refused(errcode.MessageTooLarge)
	wantSeries(t, r, Requests, "[kafka Fetch] 0", "[kafka Produce] 3")
	wantSeries(t, r, RequestErrors, "[kafka Produce MESSAGE_TOO_LARGE] 2", "[kafka Produce NOT_ENOUGH_REPLICAS] 1")
	wantSeries(t, r, RequestDuration, "[kafka Produce] 2")
}

func TestCountingARequestAllocatesNothing(t *testing.T) {
	var c RequestCounter
	if n := testing.AllocsPerRun(100, func() { c.Answered(Now().Sub(At(origin)), ErrorsOf(errcode.None)) }); n != 0 {
		t.Errorf("it allocates %v times", n)
	}
}
