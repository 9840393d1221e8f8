package storage_test

import (
	"math"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// produce does what a leader does with n records from producer 1, and returns their offset.
func (b *bench) produce(epoch record.ProducerEpoch, sequence record.Sequence, n int) (record.Offset, error) {
	next := sent(batch(b.End(), 1, n), 1, epoch, sequence)
	if dup, isDup, err := b.CheckSequence(next); isDup || err != nil {
		return dup.Base, err
	}
	return next.BaseOffset(), b.Append(noon, next)
}

func TestSequenceRules(t *testing.T) {
	story := []struct {
		what     string
		epoch    record.ProducerEpoch
		sequence record.Sequence
		n        int
		offset   record.Offset
		code     errcode.Code
	}{
		{"an unknown producer begins anywhere", 3, math.MaxInt32 - 2, 2, 0, errcode.None},
		{"a batch wraps", 3, math.MaxInt32, 2, 2, errcode.None},
		{"and is known again", 3, math.MaxInt32, 2, 2, errcode.None},
		{"a gap", 3, 2, 1, 0, errcode.OutOfOrderSequenceNumber},
		{"the next", 3, 1, 1, 4, errcode.None},
		{"the same start with another end", 3, 1, 2, 0, errcode.OutOfOrderSequenceNumber},
		{"fourth", 3, 2, 1, 5, errcode.None},
		{"fifth", 3, 3, 1, 6, errcode.None},
		{"the oldest of five", 3, math.MaxInt32 - 2, 2, 0, errcode.None},
		{"sixth", 3, 4, 1, 7, errcode.None},
		{"the oldest of six", 3, math.MaxInt32 - 2, 2, 0, errcode.OutOfOrderSequenceNumber},
		{"a new epoch that goes on", 4, 5, 1, 0, errcode.OutOfOrderSequenceNumber},
		{"a new epoch from 0", 4, 0, 2, 8, errcode.None},
		{"a duplicate in the old epoch", 3, 4, 1, 0, errcode.InvalidProducerEpoch},
		{"an old batch's sequence in the new epoch", 4, 2, 1, 10, errcode.None},
	}
	for _, between := range []func(*bench){func(*bench) {}, (*bench).restart, (*bench).kill} {
		b := newBench(t)
		for _, step := range story {
			offset, err := b.produce(step.epoch, step.sequence, step.n)
			wantCode(t, step.what, err, step.code)
			equal(t, step.what, offset, step.offset)
			between(b)
		}
	}
}

func TestZeroFollowsTheLastSequence(t *testing.T) {
	b := newBench(t)
	b.put(sent(batch(0, 1, 1), 1, 0, math.MaxInt32))
	offset, err := b.produce(0, 0, 1)
	must(t, err)
	equal(t, "offset", offset, 1)
}

func TestProducerStateOutlivesItsBatches(t *testing.T) {
	leader, follower := newBench(t), newBench(t)
	leader.fill(3, 24)
	leader.SetCommitted(24)
	must(t, leader.AdvanceStart(24))
	leader.restart()
	equal(t, "size", leader.Size(), 0)
	origin, err := leader.Origin()
	must(t, err)
	must(t, follower.Reset(origin))
	follower.kill()

	for _, b := range []*bench{leader, follower} {
		dup, isDup, err := b.CheckSequence(sent(batch(0, 0, 2), 1, 0, 14))
		must(t, err)
		equal(t, "is a duplicate", isDup, true)
		equal(t, "duplicate", dup, storage.Duplicate{Base: 14, Next: 16, Timestamp: 1015})
		equal(t, "last epoch", b.LastEpoch(), 3)
		equal(t, "end", b.End(), 24)
	}
}

func TestTheProducersThatWroteLongestAgoAreForgotten(t *testing.T) {
	b := newBench(t)
	b.SetConfig(storage.Config{})
	for producer := range record.ProducerID(storage.MaxProducers) {
		b.put(sent(batch(b.End(), 1, 1), producer, 0, 0))
	}
	b.put(sent(batch(b.End(), 1, 1), 0, 0, 1))
	full := b.Producers()
	equal(t, "producers", len(full), storage.MaxProducers)

	b.put(sent(batch(b.End(), 1, 1), 77_777, 0, 0))
	kept := b.Producers()
	equal(t, "producers", len(kept), storage.MaxProducers*9/10+1)
	equal(t, "the one that wrote again", kept[0].ID, 0)
	equal(t, "the oldest that is left", kept[1].ID, storage.MaxProducers/10+1)

	must(t, b.Truncate(b.End()-1))
	equal(t, "they are back after a truncation", slices.Equal(b.Producers(), full), true)
}
