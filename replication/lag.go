package replication

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/isr"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// The search for an unread record reads one batch at first. It then passes over markers and aborted batches in up to
// maxSkips reads of skipBytes.
const (
	skipBytes = 64 << 10
	maxSkips  = 16
)

// Progress is how far a leader and its followers have got.
type Progress struct {
	Bounds
	Partition *metadata.Partition
	Followers []isr.Lag
}

// Progress describes the replica if it leads.
func (r *Replica) Progress(now time.Time) (_ Progress, leads bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader == nil {
		return Progress{}, false
	}
	bounds, err := r.bounds(record.NoLeaderEpoch)
	return Progress{bounds, r.meta, slices.Collect(r.leader.Lags(now))}, err == nil
}

// Extent is a leader's bounds, with what else decides which records lie between them.
type Extent struct {
	Bounds
	Epoch     record.LeaderEpoch
	Compacted record.Offset
}

// Extent fails unless the replica leads.
func (r *Replica) Extent() (Extent, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	bounds, err := r.bounds(record.NoLeaderEpoch)
	if err != nil {
		return Extent{}, err
	}
	return Extent{bounds, r.meta.LeaderEpoch, r.log.Compacted()}, nil
}

// Unread is where a reader would next be given a record.
type Unread struct {
	// Offset is that of the record. If none was Found, it is how far the search came: there is none before it.
	Offset record.Offset
	Found  bool
	// Timestamp is that of the record, or else of the last batch that was passed over, or [record.NoTimestamp].
	Timestamp record.Timestamp
	// Undecided says that the search went beyond the last stable offset, so an abort may yet change the answer.
	Undecided bool
}

// FirstUnread finds the first committed record at or after from that is neither a marker nor known to be aborted.
// What it reads does not count as traffic.
func (r *Replica) FirstUnread(now time.Time, from record.Offset) (Unread, error) {
	u := Unread{Offset: from, Timestamp: record.NoTimestamp}
	for reads, size := 0, 1; reads <= maxSkips; reads, size = reads+1, skipBytes {
		read, err := r.peek(now, &u, Limit{Bytes: size, AtLeastOne: true})
		if err == nil {
			err = u.search(read)
		}
		read.Batches.Release()
		if err != nil || u.Found {
			return u, err
		}
		if u.Offset = max(u.Offset, read.Next); u.Offset >= read.HighWatermark {
			break
		}
	}
	return u, nil
}

// peek reads from where a search stands, with the aborted transactions where those are known.
func (r *Replica) peek(now time.Time, u *Unread, limit Limit) (read ReadResult, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if read.Bounds, err = r.bounds(record.NoLeaderEpoch); err != nil {
		return read, err
	}
	switch read.Next = max(u.Offset, read.LogStart); {
	case read.Next >= read.HighWatermark:
	case read.Next < read.LastStable:
		u.Offset = read.Next
		err = r.readStable(now, limit, &read)
	default:
		u.Offset, u.Undecided = read.Next, true
		read.Batches, read.Next, err = r.readAsLeader(now, read.Next, read.HighWatermark, limit, nil)
	}
	return read, err
}

// search looks for the record among some batches.
func (u *Unread) search(read ReadResult) error {
	aborted := slices.Clone(read.Aborted)
	for _, part := range read.Batches {
		for data := part.Data; len(data) > 0; {
			batch, rest, err := record.Next(data)
			if err != nil {
				return err
			}
			data, u.Timestamp = rest, batch.MaxTimestamp()
			holds := func(t storage.AbortedTxn) bool {
				return t.Producer == batch.ProducerID() && t.First <= batch.BaseOffset()
			}
			switch {
			case batch.Control():
				aborted = slices.DeleteFunc(aborted, holds)
			case batch.Transactional() && slices.ContainsFunc(aborted, holds):
			default:
				if err := u.searchBatch(batch); err != nil || u.Found {
					return err
				}
			}
		}
	}
	return nil
}

func (u *Unread) searchBatch(batch record.Batch) error {
	for rec, err := range batch.Records() {
		if err != nil {
			return err
		}
		if rec.Offset >= u.Offset {
			u.Offset, u.Timestamp, u.Found = rec.Offset, rec.Timestamp, true
			break
		}
	}
	return nil
}
