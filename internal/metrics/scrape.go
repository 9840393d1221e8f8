package metrics

import (
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"
)

// MaxSeries is the most series that one metric has in a scrape. Clients name topics and groups, so without it they
// could make a scrape as large as they liked.
const MaxSeries = 50_000

// Sample is the value of one series.
type Sample struct {
	Metric Metric
	// Labels has the values, in the order of the metric's labels.
	Labels []string
	// Value is a histogram's sum.
	Value float64
	// Buckets has a histogram's counts: one for each of [Bounds], and one for what is above. They are not cumulative.
	Buckets []uint64
}

// Count returns the number of a histogram's observations.
func (s Sample) Count() (n uint64) {
	for _, count := range s.Buckets {
		n += count
	}
	return n
}

// Scrape gathers samples. Its methods are safe for concurrent use.
type Scrape struct {
	byPartition bool

	mu      sync.Mutex
	samples []Sample
	series  [metricCount]int
	omitted int
}

// ByPartition reports whether the series by partition are wanted. If not, Put drops them.
func (s *Scrape) ByPartition() bool { return s.byPartition }

// Put gives the value of a counter or a gauge, with the values of its labels in the table's order. They may be any
// bytes. Each series is put once.
func (s *Scrape) Put(m Metric, value float64, labels ...string) {
	s.put(Sample{Metric: m, Labels: labels, Value: value})
}

// PutFlag gives a gauge that is 1 or 0.
func (s *Scrape) PutFlag(m Metric, set bool, labels ...string) {
	if set {
		s.Put(m, 1, labels...)
	} else {
		s.Put(m, 0, labels...)
	}
}

func (s *Scrape) put(sample Sample) {
	if !s.byPartition && table[sample.Metric].ByPartition() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.series[sample.Metric] == MaxSeries {
		s.omitted++
		return
	}
	s.series[sample.Metric]++
	sample.Labels = slices.Clone(sample.Labels)
	for i, value := range sample.Labels {
		if !utf8.ValidString(value) { // quoting keeps two such names apart, as a replacement character would not
			sample.Labels[i] = strconv.Quote(value)
		}
	}
	s.samples = append(s.samples, sample)
}

// close returns the samples so far. Later ones go nowhere.
func (s *Scrape) close() []Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(slices.Clip(s.samples), Sample{Metric: SeriesOmitted, Value: float64(s.omitted)})
}
