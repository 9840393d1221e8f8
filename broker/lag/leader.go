package lag

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

const (
	// readingTime is how long a leader reads logs for one message. The remaining questions get only a count of offsets,
	// and their turn comes with the next message, as what has been read is remembered.
	readingTime = time.Second
	// memoryTime is how long that is, and maxMemories how many searches each of two generations holds.
	memoryTime  = 10 * time.Minute
	maxMemories = maxQuestions
)

// Log is the part of a [replication.Replica] that lag is measured with.
type Log interface {
	Extent() (replication.Extent, error)
	FirstUnread(now time.Time, from record.Offset) (replication.Unread, error)
}

// Leader answers questions about the partitions that a broker leads. It is safe for concurrent use.
type Leader struct {
	// Log returns a replica, or why there is none.
	Log func(id.TopicPartition) (Log, error)

	// A group that stands still asks the same again and again, and should not cost a read each time.
	mu           sync.Mutex
	young, older map[search]memory
	turned       time.Time
}

// search has all that can change which record comes first after an offset.
type search struct {
	partition       id.TopicPartition
	from, compacted record.Offset
	epoch           record.LeaderEpoch
}

type memory struct {
	replication.Unread
	at time.Time
}

// Answer answers each question.
func (l *Leader) Answer(questions *clusterv1.LagQuestions) *clusterv1.LagAnswers {
	answers, began := make([]*clusterv1.LagAnswer, len(questions.GetQuestions())), time.Now()
	for i, q := range questions.GetQuestions() {
		tp := id.TopicPartition{Topic: id.FromBytes[id.Topic](q.GetTopicId()), Partition: id.Partition(q.GetPartition())}
		now := time.Now()
		records, written, err := l.measure(now, tp, record.Offset(q.GetOffset()), now.Sub(began) < readingTime)
		if answers[i] = (&clusterv1.LagAnswer{Records: records, TimestampMs: int64(written)}); err != nil {
			answers[i].ErrorCode = int32(errcode.Of(err))
		}
	}
	return &clusterv1.LagAnswers{Answers: answers}
}

func (l *Leader) measure(now time.Time, tp id.TopicPartition, next record.Offset, mayRead bool) (records int64, oldest record.Timestamp, _ error) {
	log, err := l.Log(tp)
	if err != nil {
		return 0, record.NoTimestamp, err
	}
	extent, err := log.Extent()
	if err != nil {
		return 0, record.NoTimestamp, err
	}
	key, end := search{tp, max(next, extent.LogStart), extent.Compacted, extent.Epoch}, extent.HighWatermark
	if key.from >= end {
		return 0, record.NoTimestamp, nil
	}
	known := l.recall(now, key)
	if !known.Found && known.Offset < end {
		if !mayRead {
			return int64(end - known.Offset), record.NoTimestamp, errcode.RequestTimedOut
		}
		unread, err := log.FirstUnread(now, known.Offset)
		if err != nil {
			return int64(end - known.Offset), record.NoTimestamp, err
		}
		if known.Unread = unread; !unread.Undecided {
			l.remember(now, key, known)
		}
	}
	if known.Offset >= end {
		return 0, record.NoTimestamp, nil
	}
	return int64(end - known.Offset), known.Timestamp, nil
}

// recall returns how far a search has come, which may be nowhere.
func (l *Leader) recall(now time.Time, key search) memory {
	l.mu.Lock()
	m, young := l.young[key]
	if !young {
		m = l.older[key]
	}
	l.mu.Unlock()
	if now.Sub(m.at) > memoryTime {
		return memory{replication.Unread{Offset: key.from}, now}
	}
	if !young {
		l.remember(now, key, m)
	}
	return m
}

func (l *Leader) remember(now time.Time, key search, m memory) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.young) >= maxMemories || now.Sub(l.turned) > memoryTime/2 {
		l.young, l.older, l.turned = map[search]memory{}, l.young, now
	}
	l.young[key] = m
}
