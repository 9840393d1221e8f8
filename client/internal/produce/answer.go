package produce

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// freeDetours is how many refusals in a row that are only about leadership are retried briskly, and without
// counting as retries. They span about an eighth of a second.
const freeDetours = 6

func (part *partition) String() string {
	return fmt.Sprintf("%s/%d", part.topic.layout.Load().Name, part.index)
}

// written settles a batch in flight as a success.
func (part *partition) written(now time.Time, b *batch, base record.Offset, appendTime record.Timestamp) {
	part.land(b)
	b.stage, b.outcome.Base, b.outcome.AppendTime = settled, base, appendTime
	// A broker that does not know the producer accepts any sequence, so only a success shows that it will
	// keep later batches in order.
	if (b.first || now.Before(part.steadyUntil)) && (!b.numbered || b.run == part.numbers.run) {
		part.steadyUntil = now.Add(trustFor)
		part.trouble, part.setbacks, part.detours = nil, 0, 0
	}
}

// refused decides what becomes of a batch in flight whose try has failed.
func (part *partition) refused(now time.Time, b *batch, err error) {
	p, code, from := part.pipeline, errcode.Of(err), b.request.link.address
	if code == errcode.DuplicateSequenceNumber {
		part.written(now, b, record.NoOffset, record.NoTimestamp)
		return
	}
	part.land(b)
	part.steadyUntil = time.Time{}
	if code.OutcomeUnknown() && b.doubt == nil {
		b.doubt = err
	}
	err = p.cluster.View().Explain(part.topic.layout.Load().Topic, err)
	code = errcode.Of(err)
	misnumbered := b.numbered &&
		(code == errcode.OutOfOrderSequenceNumber || code == errcode.InvalidProducerEpoch || code == errcode.UnknownProducerID)
	tooLarge := code == errcode.MessageTooLarge || code == errcode.RecordListTooLarge

	switch {
	case misnumbered && !b.first: // it only followed a batch that failed
		p.retries++
	case misnumbered && b.doubt == nil && b.transaction == nil:
		if b.run == part.numbers.run {
			p.config.Logger.Warn("A partition has lost track of this producer's earlier records", "partition", part.String(), "error", err)
		}
		part.numbers.abandon(b)
		part.retry(now, b, from, err)
	case tooLarge && b.count > 1 && b.doubt == nil && !part.overtaken(b):
		part.split(b)
	case code.Retriable():
		part.retry(now, b, from, err)
	default:
		part.fail(now, b, err)
	}
}

func (part *partition) retry(now time.Time, b *batch, from string, err error) {
	config := &part.pipeline.config
	part.trouble = err
	detour := cluster.Misrouted(err) && part.detours < freeDetours && config.Retries > 0
	if !detour || errcode.Of(err).OutcomeUnknown() {
		b.failures++
	}
	if b.failures > config.Retries {
		part.fail(now, b, err)
		return
	}
	part.pipeline.retries++
	switch {
	case from != part.leader || now.Before(part.retryAt):
	case detour:
		part.detours++
		part.retryAt = now.Add(cluster.Brisk.After(part.detours))
	default:
		part.setbacks++
		part.retryAt = now.Add(config.Backoff.After(part.setbacks))
	}
}

// overtaken reports whether a later batch may be written although b was not.
func (part *partition) overtaken(b *batch) bool {
	later := part.queue[slices.Index(part.queue, b)+1:]
	return !b.numbered && slices.ContainsFunc(later, func(l *batch) bool { return l.stage == flying || l.stage == settled })
}

// split replaces a batch that was certainly not written by its halves, so that in the end only a record that
// is too large by itself fails.
func (part *partition) split(b *batch) {
	p := part.pipeline
	part.numbers.abandon(b)
	halves := b.halve()
	at := slices.Index(part.queue, b)
	part.queue = slices.Replace(part.queue, at, at+1, halves[:]...)
	p.count(b, 1)
	p.retries++
	for _, half := range halves {
		p.pack(half)
	}
}

// fail settles a batch as a failure, at whatever stage it is.
func (part *partition) fail(now time.Time, b *batch, cause error) {
	switch b.stage {
	case filling:
		b.finish()
	case flying:
		part.land(b)
		if b.doubt == nil {
			b.doubt = cause
		}
	default:
	}
	part.numbers.abandon(b)
	part.steadyUntil = time.Time{}
	b.outcome.Err, b.outcome.MaybeWritten = conclude(b.doubt, cause), b.doubt != nil
	if b.outcome.TimedOut || b.failures > 1 {
		b.outcome.RetriedFor = now.Sub(b.created)
	}
	if b.stage != packing {
		b.stage = settled
	}
	if b.transaction != nil {
		b.transaction.fail(cause)
	}
}

func (part *partition) failAll(now time.Time, cause error) {
	for _, b := range part.queue {
		if b.stage != settled && b.outcome.Err == nil {
			part.fail(now, b, cause)
		}
	}
	part.advance(now)
}

// conclude returns the error of a write whose last try failed with last. If an earlier try left doubt, the
// code stays that try's, so that nobody takes a later refusal to mean "not written".
func conclude(doubt, last error) error {
	switch code := errcode.Of(last); {
	case doubt == nil || code.OutcomeUnknown():
		return last
	default:
		return fmt.Errorf("%w; after that, %s", doubt, last.Error())
	}
}
