// Package exporter serves a node's metrics to Prometheus, with those of the Go runtime and the process.
package exporter

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluicemq/sluice/internal/metrics"
)

// Handler returns the handler of /metrics. It leaves authentication to its caller.
func Handler(registry *metrics.Registry, logger *slog.Logger) http.HandlerFunc {
	table := metrics.Table()
	descriptions := make([]*prometheus.Desc, len(table))
	for i, spec := range table {
		descriptions[i] = prometheus.NewDesc(spec.Name, spec.Help, spec.Labels, nil)
	}
	runtime, process := collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})
	options := promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelError),
	}
	return func(w http.ResponseWriter, r *http.Request) {
		samples, err := registry.Scrape(r.Context())
		if samples == nil {
			http.Error(w, "too many scrapes are under way; try again", http.StatusServiceUnavailable)
			return
		}
		if err != nil {
			logger.Error("a scrape is incomplete", "error", err)
		}
		// A registry for each request, since a collector is given no context.
		gatherer := prometheus.NewRegistry()
		gatherer.MustRegister(runtime, process, scrape{table, descriptions, samples})
		promhttp.HandlerFor(gatherer, options).ServeHTTP(w, r)
	}
}

// scrape is a collector of samples that have been taken.
type scrape struct {
	table        []metrics.Spec
	descriptions []*prometheus.Desc
	samples      []metrics.Sample
}

func (s scrape) Describe(to chan<- *prometheus.Desc) {
	for _, description := range s.descriptions {
		to <- description
	}
}

func (s scrape) Collect(to chan<- prometheus.Metric) {
	for _, sample := range s.samples {
		m, err := s.convert(sample)
		if err != nil {
			m = prometheus.NewInvalidMetric(s.descriptions[sample.Metric], err)
		}
		to <- m
	}
}

func (s scrape) convert(sample metrics.Sample) (prometheus.Metric, error) {
	description := s.descriptions[sample.Metric]
	switch s.table[sample.Metric].Kind {
	case metrics.Counter:
		return prometheus.NewConstMetric(description, prometheus.CounterValue, sample.Value, sample.Labels...)
	case metrics.Histogram:
		buckets, below := map[float64]uint64{}, uint64(0)
		for i, bound := range metrics.Bounds() {
			below += sample.Buckets[i]
			buckets[bound.Seconds()] = below
		}
		return prometheus.NewConstHistogram(description, sample.Count(), sample.Value, buckets, sample.Labels...)
	default:
		return prometheus.NewConstMetric(description, prometheus.GaugeValue, sample.Value, sample.Labels...)
	}
}
