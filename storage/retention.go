package storage

import (
	"time"

	"github.com/sluicemq/sluice/record"
)

// Retention says which of a log's oldest segments are deleted. A negative value is no limit.
type Retention struct {
	// Age is how long a segment is kept after its latest timestamp.
	Age time.Duration
	// Bytes is how much is kept at least: a segment goes if the rest of the log is still as large.
	Bytes int64
}

// Expire deletes the oldest segments that lie wholly below LastStable and that retention does not keep, the active
// one too, and reports whether there were any. It does no I/O if there are none. See [Log.AdvanceStart].
func (l *Log) Expire(now time.Time, keep Retention) (expired bool, err error) {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	to := l.expiredBelow(record.TimestampOf(now), keep)
	if to <= l.Start() {
		return false, nil
	}
	return true, diskError(l, "delete records from", l.advanceStart(to))
}

func (l *Log) expiredBelow(now record.Timestamp, keep Retention) (to record.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stable, size := l.lastStable(), l.size
	for _, s := range l.segments {
		size -= s.size
		tooOld := keep.Age >= 0 && s.age(now) > keep.Age.Milliseconds()
		if s.size == 0 || s.end > stable || !tooOld && (keep.Bytes < 0 || size < keep.Bytes) {
			break
		}
		to = s.end
	}
	return to
}

// age returns the milliseconds since the segment's latest timestamp. If it has none, they count from the first call
// since its last append.
func (s *segment) age(now record.Timestamp) int64 {
	if s.newest >= 0 {
		return int64(now - s.newest)
	}
	if s.noticed == 0 {
		s.noticed = now
	}
	return int64(now - s.noticed)
}

// RollAfter seals the active segment if its first append is at least a time ago, so that it can be compacted though
// nothing more is written.
func (l *Log) RollAfter(now time.Time, age time.Duration) error {
	at := record.TimestampOf(now)
	return diskError(l, "begin a segment of", l.rollIf(func(s *segment) bool {
		if s.begun == record.NoTimestamp {
			s.begun = at
		}
		return int64(at-s.begun) >= age.Milliseconds() && l.damage == nil
	}))
}

// rollIf begins a new segment if the active one has batches and is due, which it is asked under mu.
func (l *Log) rollIf(due func(active *segment) bool) error {
	isDue := func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.gone == nil && l.active() != nil && l.active().size > 0 && due(l.active())
	}
	if !isDue() {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if !isDue() {
		return nil
	}
	if locked(l, func() bool { return l.chores.pending() }) {
		if err := l.tidy(); err != nil {
			return err
		}
	}
	_, err := l.roll()
	return err
}
