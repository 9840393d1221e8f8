package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/storage"
)

// MaxReadBytes bounds one read of one partition, its first batch apart.
const MaxReadBytes = 8 << 20

// What the doors need of the packages below.
type (
	// ReadResult is committed batches, which the caller releases, and the bounds of the log.
	ReadResult = replication.ReadResult
	// Watch tells a reader which of its partitions are worth reading again.
	Watch = replication.Watch
	// OffsetKind is a way to name an offset.
	OffsetKind = replication.OffsetKind
	// OffsetQuery names an offset.
	OffsetQuery = replication.OffsetQuery
	// OffsetResult is an offset, with the time and the leader epoch of its record where they are known.
	OffsetResult = storage.Found
	// Isolation says how a reader treats transactions.
	Isolation = replication.Isolation
	// AbortedTxn names a transaction whose records a reader skips.
	AbortedTxn = storage.AbortedTxn
	// ProducerState is what a partition remembers of one producer.
	ProducerState = storage.ProducerState
)

// The kinds of offset.
const (
	Earliest        = replication.Earliest
	Latest          = replication.Latest
	AtTime          = replication.AtTime
	NewestTimestamp = replication.NewestTimestamp
)

// The levels of isolation.
const (
	ReadUncommitted = replication.ReadUncommitted
	ReadCommitted   = replication.ReadCommitted
)

// Read is a request for a partition's committed batches, from the one that holds Offset.
type Read struct {
	Caller    *auth.Caller
	Partition id.TopicPartition
	// LeaderEpoch is the epoch that the caller takes to be current, or [record.NoLeaderEpoch].
	LeaderEpoch record.LeaderEpoch
	Offset      record.Offset
	MaxBytes    int
	// AtLeastOne asks for the first batch even if it is larger than MaxBytes.
	AtLeastOne bool
	Isolation  Isolation
}

// Read appends batches to into. It never waits for more: see [Broker.NewWatch].
func (b *Broker) Read(read Read, into buffer.Chain) (ReadResult, error) {
	r, err := b.replicaFor(read.Caller, auth.Read, read.Partition)
	if err != nil {
		return ReadResult{Batches: into, Next: read.Offset}, err
	}
	limit := replication.Limit{Isolation: read.Isolation, Bytes: min(max(read.MaxBytes, 0), MaxReadBytes), AtLeastOne: read.AtLeastOne}
	result, err := r.Read(time.Now(), read.LeaderEpoch, read.Offset, limit, into)
	if err == nil {
		r.CountServed(result.Batches[len(into):])
	}
	return result, err
}

// NewWatch returns a watch of no partitions. It must be closed. It tells only when to read again, which is
// also whenever rights change.
func (b *Broker) NewWatch() *Watch { return b.replicas.NewWatch() }

// Offset looks an offset up. If no record matches, the result's offset is [record.NoOffset].
func (b *Broker) Offset(caller *auth.Caller, tp id.TopicPartition, epoch record.LeaderEpoch, q OffsetQuery) (OffsetResult, error) {
	r, err := b.replicaFor(caller, auth.Describe, tp)
	if err != nil {
		return OffsetResult{Offset: record.NoOffset, Timestamp: record.NoTimestamp, LeaderEpoch: record.NoLeaderEpoch}, err
	}
	return r.Offset(time.Now(), epoch, q)
}

// EndOfEpoch returns the last leader epoch that is not above asked, and the offset at which it ends.
func (b *Broker) EndOfEpoch(caller *auth.Caller, tp id.TopicPartition, current, asked record.LeaderEpoch) (record.LeaderEpoch, record.Offset, error) {
	r, err := b.replicaFor(caller, auth.Describe, tp)
	if err != nil {
		return record.NoLeaderEpoch, record.NoOffset, err
	}
	return r.EndOfEpoch(current, asked)
}

// Producers returns what this broker's replica remembers of its producers.
func (b *Broker) Producers(caller *auth.Caller, tp id.TopicPartition) ([]ProducerState, error) {
	r, err := b.replicaFor(caller, auth.Read, tp)
	if err != nil {
		return nil, err
	}
	return r.Log().Producers(), nil
}

// DeleteRecords drops the records below before, or all committed ones for [record.NoOffset]. It returns the
// log's new start once every in-sync replica has it.
func (b *Broker) DeleteRecords(ctx context.Context, tp id.TopicPartition, before record.Offset) (_ record.Offset, err error) {
	r, err := b.replicaFor(auth.CallerOf(ctx), auth.Delete, tp)
	if err != nil {
		return record.NoOffset, err
	}
	defer b.audit(ctx, fmt.Sprintf("delete the records of partition %d before offset %d", tp.Partition, before), auth.Topic(r.Topic()), false, &err)
	if err := refuseInternal(r.Topic(), "delete records of"); err != nil {
		return record.NoOffset, err
	}
	config, err := r.LeaderConfig()
	if err != nil {
		return record.NoOffset, err
	}
	if !config.Delete {
		return record.NoOffset, errcode.New(errcode.PolicyViolation, "the cleanup.policy of %s does not include delete", r.Topic())
	}
	watch := b.NewWatch()
	defer watch.Close()
	watch.Add(tp)
	start, epoch, err := r.DeleteBefore(time.Now(), before)
	if err != nil {
		return record.NoOffset, err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	for {
		if done, err := r.StartReplicated(epoch, start); done || err != nil {
			return start, err
		}
		select {
		case <-watch.C():
		case <-ctx.Done():
			return start, errcode.New(errcode.RequestTimedOut, "not every in-sync replica of %s has confirmed the deletion", r)
		}
	}
}
