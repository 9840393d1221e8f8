package produce

import (
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// stream is a link's connection for as long as it lasts.
type stream struct {
	*cluster.Stream
	ended chan struct{}
}

// connect opens a stream. If it cannot, the partitions that wait for it back off, and no try is counted.
func (l *link) connect() bool {
	p := l.pipeline
	opened, err := p.cluster.Open(p.ctx, l.address, cluster.Produce)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		s := &stream{opened, make(chan struct{})}
		l.stream, l.failures = s, 0
		p.tasks.Go(func() { l.receive(s) })
		return true
	}
	l.failures++
	now, listed := time.Now(), l.listed
	retryAt := now.Add(p.config.Backoff.After(l.failures) + time.Millisecond)
	l.listed = nil
	for _, part := range listed {
		if part.listedAt == l {
			part.listedAt, part.trouble, part.retryAt = nil, err, retryAt
			if cluster.Denied(err) {
				part.failAll(now, err)
			}
			part.advance(now)
		}
	}
	return false
}

func (l *link) receive(s *stream) {
	defer close(s.ended)
	defer s.Close()
	p := l.pipeline
	var response sluicev1.ProduceResponse
	for {
		if err := s.RecvMsg(&response); err != nil {
			p.locked(func(now time.Time) {
				if l.stream == s {
					l.drop(now, broken(l.address, p.config.Acks, s.Explain(err)))
				}
			})()
			return
		}
		if pause := time.Duration(response.GetThrottleTimeMs()) * time.Millisecond; pause > 0 {
			p.locked(func(now time.Time) { l.throttled(now, pause) })()
		}
		p.cluster.Follow(l.answer(response.GetResults())...)
	}
}

// answer applies results to their batches, and returns the leader hints among them.
func (l *link) answer(results []*sluicev1.ProduceResult) (hints []cluster.Hint) {
	l.pipeline.mu.Lock()
	defer l.pipeline.mu.Unlock()
	now := time.Now()
	for _, result := range results {
		b, refusal := l.find(result), result.GetError()
		switch {
		case b == nil:
			if refusal != nil && l.pipeline.config.Acks == sluicev1.Acks_ACKS_NONE {
				l.pipeline.config.Logger.Warn("A batch sent with acks=0 was refused", "error", cluster.ItemError(refusal))
			}
			continue
		case refusal == nil:
			b.part.written(now, b, record.Offset(result.GetBaseOffset()), record.Timestamp(result.GetAppendTimeMs()))
		default:
			if refusal.GetLeader() != nil {
				hints = append(hints, cluster.Hint{Topic: b.part.topic.layout.Load().Topic, Partition: b.part.index, Leader: refusal.GetLeader()})
			}
			b.part.refused(now, b, cluster.ItemError(refusal))
		}
		b.part.advance(now)
	}
	return hints
}

func (l *link) find(result *sluicev1.ProduceResult) *batch {
	for _, r := range l.requests {
		if slot := int(result.GetIndex()); r.id == result.GetRequestId() && slot >= 0 && slot < len(r.batches) {
			return r.batches[slot]
		}
	}
	return nil
}

// drop gives up the stream, and fails the tries that are in flight on it.
func (l *link) drop(now time.Time, cause error) {
	l.stream.Break()
	l.stream = nil
	for len(l.requests) > 0 {
		l.requests[0].each(now, func(b *batch) { b.part.refused(now, b, cause) })
	}
	l.nudge()
}

// drainLinks waits until the brokers have taken everything that was sent without asking for an answer.
func (p *Pipeline) drainLinks(ctx context.Context) error {
	streams := map[*link]*stream{}
	p.mu.Lock()
	p.eachPartition(func(part *partition) {
		if l := p.links[part.leader]; l != nil && l.stream != nil {
			streams[l] = l.stream
		}
	})
	p.mu.Unlock()
	p.stopSending()
	began := time.Now()
	for l, s := range streams {
		if err := l.awaitEnd(ctx, s, began); err != nil {
			return errors.Join(errors.New("a broker may not have received the last records"), err)
		}
	}
	return nil
}

// awaitEnd waits for a stream to end, for the request timeout from began or from the broker's last throttling.
func (l *link) awaitEnd(ctx context.Context, s *stream, began time.Time) error {
	for p := l.pipeline; ; {
		p.mu.Lock()
		left := time.Until(later(began, l.throttledUntil).Add(p.config.RequestTimeout))
		p.mu.Unlock()
		if left <= 0 {
			return context.DeadlineExceeded
		}
		select {
		case <-s.ended:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(left):
		}
	}
}
