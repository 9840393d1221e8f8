// Package bench puts load on a cluster through the SDK, and measures throughput and latency.
//
// A record counts only once its result has come. With a fixed rate, latency runs from the moment at which a
// record was due, so that a stall counts against every record that it delayed and not just against one. The
// package allocates nothing for each record, to leave the CPU to what it measures.
package bench

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// The histogram counts microseconds to three digits. A longer latency counts as the longest.
const (
	longestLatency = time.Hour
	latencyDigits  = 3
)

// A Result is what a run has measured so far.
type Result struct {
	Records, Bytes int64 // bytes of values
	Elapsed        time.Duration
	Latency        Latency
}

// Latency sums up the times that were taken. They are zero if there are no samples.
type Latency struct {
	Samples             int64
	P50, P99, P999, Max time.Duration
}

// PerSecond returns the rate of a count over the run.
func (r Result) PerSecond(count int64) float64 {
	if r.Elapsed <= 0 {
		return 0
	}
	return float64(count) / r.Elapsed.Seconds()
}

// A Meter holds the measurements of one run. It may be read while the run goes on.
type Meter struct {
	records, bytes atomic.Int64

	mu         sync.Mutex
	began, end time.Time
	latencies  *hdrhistogram.Histogram
}

// NewMeter returns a meter that has measured nothing.
func NewMeter() *Meter {
	return &Meter{latencies: hdrhistogram.New(1, longestLatency.Microseconds(), latencyDigits)}
}

func (m *Meter) start() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began = time.Now()
	return m.began
}

func (m *Meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.end = time.Now()
}

func (m *Meter) count(records, bytes int64) {
	m.records.Add(records)
	m.bytes.Add(bytes)
}

func (m *Meter) observe(latency time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.latencies.RecordValue(min(max(latency, 0), longestLatency).Microseconds()) // fails only out of range
}

// Result returns what has been measured.
func (m *Meter) Result() Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Result{Records: m.records.Load(), Bytes: m.bytes.Load(), Elapsed: m.end.Sub(m.began)}
	if m.end.IsZero() && !m.began.IsZero() {
		r.Elapsed = time.Since(m.began)
	}
	at := func(percentile float64) time.Duration {
		return time.Duration(m.latencies.ValueAtPercentile(percentile)) * time.Microsecond
	}
	if samples := m.latencies.TotalCount(); samples > 0 {
		r.Latency = Latency{Samples: samples, P50: at(50), P99: at(99), P999: at(99.9), Max: at(100)}
	}
	return r
}
