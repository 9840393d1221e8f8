package replication

import (
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// Isolation says how a reader treats transactions.
type Isolation int8

// The values are Kafka's.
const (
	// ReadUncommitted reads up to the high watermark.
	ReadUncommitted Isolation = 0
	// ReadCommitted reads up to the last stable offset, and is told which transactions were aborted.
	ReadCommitted Isolation = 1
)

// Limit bounds a read.
type Limit struct {
	Isolation Isolation
	Bytes     int
	// AtLeastOne asks for the first batch however large it is, so that a reader always gets on.
	AtLeastOne bool
}

// Bounds is the part of a leader's log that may be read.
type Bounds struct {
	LogStart, HighWatermark record.Offset
	// LastStable is the first offset of the oldest transaction that has no committed marker, or the high watermark.
	LastStable record.Offset
	// Settled is false while a new leader's high watermark may be below one that a client has seen.
	Settled bool
}

// End returns the offset below which a reader may read.
func (b Bounds) End(isolation Isolation) record.Offset {
	if isolation == ReadCommitted {
		return b.LastStable
	}
	return b.HighWatermark
}

// ReadResult is committed batches, which the caller releases.
type ReadResult struct {
	Bounds
	Batches buffer.Chain
	// Next is the offset to read from next.
	Next record.Offset
	// Aborted lists, for [ReadCommitted], the aborted transactions that reach into the batches. Their records are
	// among the batches, and the reader skips them.
	Aborted []storage.AbortedTxn
}

// Bounds returns what may be read now, if the replica leads in epoch. [record.NoLeaderEpoch] means any.
func (r *Replica) Bounds(epoch record.LeaderEpoch) (Bounds, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bounds(epoch)
}

func (r *Replica) bounds(epoch record.LeaderEpoch) (Bounds, error) {
	if err := r.checkLeads(epoch); err != nil {
		return Bounds{}, err
	}
	return Bounds{r.log.Start(), r.leader.HighWatermark(), r.log.LastStable(), r.leader.Settled()}, nil
}

// Read appends to into the committed batches from the one that holds from. It never waits for more.
func (r *Replica) Read(now time.Time, epoch record.LeaderEpoch, from record.Offset, limit Limit, into buffer.Chain) (ReadResult, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	bounds, err := r.bounds(epoch)
	result := ReadResult{Bounds: bounds, Batches: into, Next: from}
	if err != nil {
		return result, err
	}
	// Between the watermark and the end lie offsets that an earlier leader may have let this reader pass.
	if from < bounds.LogStart || from > r.log.End() {
		return result, errcode.New(errcode.OffsetOutOfRange, "%s holds offsets %d up to %d, not %d",
			r, bounds.LogStart, bounds.HighWatermark, from)
	}
	switch {
	case from >= bounds.End(limit.Isolation):
	case limit.Isolation == ReadCommitted:
		err = r.readStable(now, limit, &result)
	default:
		result.Batches, result.Next, err = r.readAsLeader(now, from, bounds.HighWatermark, limit, into)
	}
	if err == nil && result.Next >= bounds.End(limit.Isolation) {
		r.tail.want()
	}
	return result, err
}

// readAsLeader reads from the tail or else from the disk. It lets go of r.mu while it waits for the disk,
// so that no reader holds back a writer, and succeeds only if the epoch is the same afterwards.
func (r *Replica) readAsLeader(now time.Time, from, below record.Offset, limit Limit, into buffer.Chain) (buffer.Chain, record.Offset, error) {
	if batches, next, found := r.tail.read(from, below, limit, into); found {
		return batches, next, nil
	}
	var data buffer.Slice
	var next record.Offset
	err := r.offLock(now, func() (err error) {
		data, next, err = r.log.Read(from, below, limit.Bytes, limit.AtLeastOne)
		return err
	})
	if err != nil {
		data.Release()
		return into, from, err
	}
	return chain(into, data), next, nil
}

// readStable reads on from result.Next, as readAsLeader does, and adds the aborted transactions.
func (r *Replica) readStable(now time.Time, limit Limit, result *ReadResult) error {
	from := result.Next
	if batches, next, found := r.tail.read(from, result.LastStable, limit, result.Batches); found {
		if aborted, known := r.log.RecentlyAborted(from, next); known {
			result.Batches, result.Next, result.Aborted = batches, next, aborted
			return nil
		}
		batches[len(result.Batches):].Release()
	}
	var data buffer.Slice
	var next record.Offset
	var aborted []storage.AbortedTxn
	below := result.LastStable
	err := r.offLock(now, func() (err error) {
		data, next, aborted, err = r.log.ReadStable(from, below, limit.Bytes, limit.AtLeastOne)
		return err
	})
	if err != nil {
		data.Release()
		return err
	}
	result.Batches, result.Next, result.Aborted = chain(result.Batches, data), next, aborted
	return nil
}

func chain(into buffer.Chain, data buffer.Slice) buffer.Chain {
	if len(data.Data) == 0 {
		data.Release()
		return into
	}
	return append(into, data)
}

// offLock runs a leader's read of its log without r.mu.
func (r *Replica) offLock(now time.Time, read func() error) error {
	epoch := r.meta.LeaderEpoch
	r.touched = true
	err := func() error {
		r.mu.Unlock()
		defer r.mu.Lock() // also on a panic, which a door contains only if the callers' deferred unlocks hold
		defer r.set.disk.begin(r.tp).end()
		return read()
	}()
	if r.checkLeads(epoch) != nil {
		return errcode.New(errcode.NotLeaderOrFollower, "the leader epoch of %s ended during the read", r)
	}
	if err != nil {
		return r.failed(now, err)
	}
	r.noticeDamage()
	return nil
}

// OffsetKind is a way to name an offset.
type OffsetKind int8

// The kinds of offset.
const (
	// Earliest is the start of the log.
	Earliest OffsetKind = iota
	// Latest is the high watermark, or for [ReadCommitted] the last stable offset.
	Latest
	// AtTime is the first record whose timestamp is at or after a given time.
	AtTime
	// NewestTimestamp is the record with the highest timestamp.
	NewestTimestamp
)

// OffsetQuery names an offset.
type OffsetQuery struct {
	Kind      OffsetKind
	Time      record.Timestamp
	Isolation Isolation
}

// Offset looks an offset up. If no record matches, the result's offset is [record.NoOffset].
func (r *Replica) Offset(now time.Time, epoch record.LeaderEpoch, q OffsetQuery) (storage.Found, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	none := storage.Found{Offset: record.NoOffset, Timestamp: record.NoTimestamp, LeaderEpoch: record.NoLeaderEpoch}
	bounds, err := r.bounds(epoch)
	if err != nil {
		return none, err
	}
	found, ok, end := none, false, bounds.End(q.Isolation)
	switch q.Kind {
	case Earliest:
		found.Offset, found.LeaderEpoch = bounds.LogStart, r.log.EpochAt(bounds.LogStart)
		return found, nil
	case Latest:
		found.Offset, found.LeaderEpoch, ok = end, r.meta.LeaderEpoch, true
		if end < r.log.End() {
			found.LeaderEpoch = r.log.EpochAt(end)
		}
	case AtTime:
		err = r.offLock(now, func() (err error) {
			found, ok, err = r.log.OffsetForTime(q.Time, end)
			return err
		})
	case NewestTimestamp:
		err = r.offLock(now, func() (err error) {
			found, ok, err = r.log.MaxTimestamp(end)
			return err
		})
	}
	// Only a record found by its time is the right answer wherever the watermark turns out to be.
	if err == nil && !bounds.Settled && (q.Kind != AtTime || !ok) {
		err = errcode.New(errcode.OffsetNotAvailable, "the new leader of %s has not yet confirmed where its committed records end", r)
	}
	if err != nil || !ok {
		return none, err
	}
	return found, nil
}

// EndOfEpoch returns the last epoch that is not above asked, and the offset at which it ends, so that a
// reader can tell whether what it has read is still in the log.
func (r *Replica) EndOfEpoch(current, asked record.LeaderEpoch) (record.LeaderEpoch, record.Offset, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.checkLeads(current)
	switch {
	case err != nil || asked == record.NoLeaderEpoch || asked > r.meta.LeaderEpoch:
		return record.NoLeaderEpoch, record.NoOffset, err
	case asked == r.meta.LeaderEpoch:
		return asked, r.log.End(), nil
	}
	if found, end := r.log.EndOfEpoch(asked); found != record.NoLeaderEpoch {
		return found, end, nil
	}
	return asked, r.log.Start(), nil
}
