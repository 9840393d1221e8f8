package broker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/quota"
)

// timings is where the time of writes and of throttled clients has gone.
type timings struct {
	appending, replicating, syncing metrics.Durations
	// throttled is in microseconds.
	throttled [len(quota.Rates{})]atomic.Int64
}

// stopwatch times the stages of one [Produce], with one or two readings of the clock.
type stopwatch struct {
	timings                *timings
	began, appended, ended metrics.Instant
	// wrote says that some batch was taken, and replicates that the request waits for the ISR.
	wrote, replicates bool
}

func (s *stopwatch) start(t *timings, now time.Time, acks Acks) {
	*s = stopwatch{timings: t, began: metrics.At(now), replicates: acks == AcksAll}
}

func (s *stopwatch) noteAppended() { s.appended = metrics.Now() }

// stop ends the request. Unless it waited, that was when its last batch was appended.
func (s *stopwatch) stop(waited bool) {
	if s.ended = s.appended; waited {
		s.ended = metrics.Now()
	}
	if !s.wrote {
		return
	}
	s.timings.appending.Observe(s.appended.Sub(s.began))
	if s.replicates {
		s.timings.replicating.Observe(s.ended.Sub(s.appended))
	}
}

// Took returns how long the broker had the request, once Done has been called.
func (p *Produce) Took() time.Duration { return p.watch.ended.Sub(p.watch.began) }

// reportTraffic is the source of the metrics about what passes through the broker.
func (b *Broker) reportTraffic(_ context.Context, s *metrics.Scrape) {
	s.PutDurations(metrics.AppendDuration, &b.timings.appending)
	s.PutDurations(metrics.ReplicationWait, &b.timings.replicating)
	s.PutDurations(metrics.SyncDuration, &b.timings.syncing)
	for key := range b.timings.throttled {
		s.Put(metrics.ThrottleTime, float64(b.timings.throttled[key].Load())/1e6, quota.Key(key).String())
	}
	for _, t := range b.replicas.Traffic() {
		s.Put(metrics.TopicBytesIn, float64(t.BytesIn), t.Topic)
		s.Put(metrics.TopicRecordsIn, float64(t.RecordsIn), t.Topic)
		s.Put(metrics.TopicBytesOut, float64(t.BytesOut), t.Topic)
		s.Put(metrics.TopicRecordsOut, float64(t.RecordsOut), t.Topic)
		s.Put(metrics.ReplicationBytesIn, float64(t.ReplicationBytesIn), t.Topic)
		s.Put(metrics.ReplicationBytesOut, float64(t.ReplicationBytesOut), t.Topic)
	}
}
