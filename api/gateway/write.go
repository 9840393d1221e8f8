package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// maxParallelWrites is how many partitions one call writes to at a time.
const maxParallelWrites = 256

// write sends the shares to their leaders, and returns a result for each of the request's records.
func (a *agent) write(ctx context.Context, request *sluicev1.PublishRequest, shares []*share) []*sluicev1.PublishResult {
	results := make([]*sluicev1.PublishResult, len(request.GetRecords()))
	inParallel(shares, func(s *share) { a.writeShare(ctx, request, s, results) })
	return results
}

// inParallel does work for every share. A panic is raised again in the caller, where it fails only the call.
func inParallel(shares []*share, work func(*share)) {
	var workers errgroup.Group
	workers.SetLimit(maxParallelWrites)
	for _, s := range shares {
		workers.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				}
			}()
			work(s)
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		panic(err)
	}
}

// writeShare sends one batch at a time, and none after one has failed, so that the records keep their order.
func (a *agent) writeShare(ctx context.Context, request *sluicev1.PublishRequest, s *share, results []*sluicev1.PublishResult) {
	tp := client.TopicPartition{Topic: request.GetTopic(), Partition: s.partition}
	partition, places := &sluicev1.PublishResult_Partition{Partition: int32(s.partition)}, s.places
	for _, batch := range s.batches {
		n := int(batch.Count())
		receipt, err := a.client.WriteBatch(ctx, tp, batch, acksLevels[request.GetAcks()])
		if err != nil {
			outcome, failure := judge(err, request.GetPublisher())
			for i, place := range places {
				if i == n && outcome == sluicev1.Outcome_OUTCOME_UNKNOWN {
					outcome = sluicev1.Outcome_OUTCOME_NOT_WRITTEN
					failure = wire.NewError(errcode.New(errcode.OperationNotAttempted, "an earlier record for %s failed", tp))
				}
				results[place] = &sluicev1.PublishResult{Outcome: outcome, PartitionPresence: partition, Error: failure}
			}
			return
		}
		for i, place := range places[:n] {
			results[place] = &sluicev1.PublishResult{Outcome: sluicev1.Outcome_OUTCOME_WRITTEN, PartitionPresence: partition}
			if receipt.Offset != client.NoOffset {
				results[place].OffsetPresence = &sluicev1.PublishResult_Offset{Offset: int64(receipt.Offset) + int64(i)}
			}
		}
		places = places[n:]
	}
}

// judge says what a failed write means for its records.
func judge(err error, given *sluicev1.Publisher) (sluicev1.Outcome, *sluicev1.Error) {
	unknown := true
	if failed, ok := errors.AsType[*client.ProduceError](err); ok {
		unknown, err = failed.MaybeWritten, failed.Err
	}
	switch code := errcode.Of(err); {
	case given != nil && code == errcode.InvalidProducerEpoch:
		unknown, err = true, errcode.New(code, "sequence %d came after a higher one of the same publisher. "+
			"It was not written again, but the partition no longer knows whether it was before", given.GetSequence())
	case given != nil && code == errcode.OutOfOrderSequenceNumber:
		unknown, err = true, errcode.New(code, "sequence %d has been used with other records, or max.message.bytes has changed since. "+
			"They were not written again; give each new request a higher sequence", given.GetSequence())
	}
	failure := wire.NewError(err)
	if failure.OutcomeUnknown = unknown; unknown {
		return sluicev1.Outcome_OUTCOME_UNKNOWN, failure
	}
	return sluicev1.Outcome_OUTCOME_NOT_WRITTEN, failure
}

// summarize returns the Error of a whole call in which some records failed, or nil if none did.
func summarize(results []*sluicev1.PublishResult) *sluicev1.Error {
	var first *sluicev1.Error
	outcomes := make(map[sluicev1.Outcome]int)
	for _, r := range results {
		outcomes[r.GetOutcome()]++
		first = cmp.Or(first, r.GetError())
	}
	if first == nil {
		return nil
	}
	summary := proto.CloneOf(first)
	summary.OutcomeUnknown = outcomes[sluicev1.Outcome_OUTCOME_NOT_WRITTEN] < len(results)
	summary.Message += fmt.Sprintf(" (records: %d written, %d not written, %d unknown)", outcomes[sluicev1.Outcome_OUTCOME_WRITTEN],
		outcomes[sluicev1.Outcome_OUTCOME_NOT_WRITTEN], outcomes[sluicev1.Outcome_OUTCOME_UNKNOWN])
	return summary
}
