package storage

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"sort"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

const (
	defaultSegmentBytes  = 1 << 30
	defaultIndexInterval = 4096
	maxIndexInterval     = 1 << 20
)

// Config holds the topic's settings that shape a log's files.
type Config struct {
	// SegmentBytes is the size that a segment does not grow past, unless one append alone is larger. 0 means 1 GiB.
	SegmentBytes int64
	// SegmentAge is how long after its first append a segment takes more. 0 means for ever.
	SegmentAge time.Duration
	// IndexInterval is the bytes between index entries, at most 1 MiB. 0 means 4 KiB.
	IndexInterval int
}

func (c Config) withDefaults() Config {
	return Config{
		SegmentBytes:  cmp.Or(c.SegmentBytes, defaultSegmentBytes),
		SegmentAge:    cmp.Or(c.SegmentAge, math.MaxInt64),
		IndexInterval: min(cmp.Or(c.IndexInterval, defaultIndexInterval), maxIndexInterval),
	}
}

// Log is one replica of a partition.
//
// The caller serialises Append, CheckSequence, Truncate, Reset and Repair. Everything else may run
// beside them, and neither an append nor a getter waits for another call's read or sync.
type Log struct {
	store     *Store
	topicName string
	partition id.TopicPartition

	// The mutexes are taken in this order.
	reshaping sync.Mutex // held to take batches away
	writing   sync.Mutex // held to change the log's end, so that Remove and Close can wait for that
	disk      sync.Mutex // held to sync, and to change any file other than by appending
	mu        sync.Mutex // guards what follows, and is never held during I/O

	config    Config
	segments  []*segment
	size      int64
	history   history
	marks     marks
	compacted compacted
	synced    record.Offset
	damage    *damage
	hasAside  bool  // Repair has put files aside
	gone      error // set once the log is closed or removed
	removed   bool
	hasFolder bool
	hasGaps   bool // a file says that an append has skipped offsets; changed only under writing

	generation      uint64 // counts the times that batches were taken away
	cuts            uint64 // counts those of them that moved the end
	unsyncedFolders int    // how many folders, from the log's own upward, have names that may not last
	chores          chores
	saved           marks // by the last checkpoint
	unsaved         int64 // the bytes that were appended since then
	due             bool  // a checkpoint has something to save even if the marks have not moved

	// Compaction's files that are in no segment, and yet must stay.
	drafting string
	replaced []string // until a checkpoint no longer lists them
}

// marks are the offsets that a checkpoint saves.
type marks struct{ start, end, committed record.Offset }

// folderDepth counts a log's folder, its topic's, and the one that holds all topics.
const folderDepth = 3

// String names the log for people: its topic's name and its partition's number.
func (l *Log) String() string { return fmt.Sprintf("%q/%d", l.topicName, l.partition.Partition) }

// TopicName is the name that the log's topic had when the log was made.
func (l *Log) TopicName() string { return l.topicName }

func (l *Log) folder() string {
	return filepath.Join(topicFolder(l.store.root, l.partition.Topic), partitionFolder(l.topicName, l.partition.Partition))
}

func (l *Log) path(name string) string { return filepath.Join(l.folder(), name) }

func (l *Log) logger() *slog.Logger {
	return l.store.logger.With("topic", l.topicName, "partition", l.partition.Partition)
}

// locked returns what get finds under the log's mutex. It may allocate, so it is not for the path of a write.
func locked[T any](l *Log, get func() T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return get()
}

// update runs change under the log's mutex.
func (l *Log) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// active returns the last segment, or nil. The caller holds mu.
func (l *Log) active() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// segmentFor returns the number of the last segment whose base is not above offset, or -1. The caller holds mu.
func (l *Log) segmentFor(offset record.Offset) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > offset }) - 1
}

// segmentsFrom returns the segment for offset and all after it. The caller holds mu.
func (l *Log) segmentsFrom(offset record.Offset) []*segment {
	return l.segments[max(l.segmentFor(offset), 0):]
}

// Partition returns the partition of which this is a replica.
func (l *Log) Partition() id.TopicPartition { return l.partition }

// SetConfig changes the settings, from the next append on.
func (l *Log) SetConfig(c Config) { l.update(func() { l.config = c.withDefaults() }) }

// Start returns the first offset that is not deleted. It is above End only between a [Log.Reset] to a start that
// lies inside a batch and the append of that batch.
func (l *Log) Start() record.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.marks.start
}

// End returns the offset that follows the last batch.
func (l *Log) End() record.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.marks.end
}

// Synced returns the offset below which every batch survives a loss of power.
func (l *Log) Synced() record.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.synced
}

// Committed returns the high watermark as it was last set, or after Open as it was last saved. It is never
// above End.
func (l *Log) Committed() record.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.marks.committed
}

// SetCommitted notes the high watermark for the next checkpoint to save.
func (l *Log) SetCommitted(offset record.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marks.committed = min(offset, l.marks.end)
	l.history.txns.settle(l.marks.committed)
}

// Size returns the bytes in the log's segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

// SizeFrom returns about how many of those bytes lie at or above offset. It does no I/O: within a segment, it takes
// every offset to be of the same size.
func (l *Log) SizeFrom(offset record.Offset) (size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segmentsFrom(offset) {
		switch {
		case offset <= s.base:
			size += s.size
		case offset < s.end:
			size += int64(float64(s.size) * float64(s.end-offset) / float64(s.end-s.base))
		}
	}
	return size
}

// LastEpoch returns the leader epoch of the last batch, even once that is deleted, or [record.NoLeaderEpoch].
func (l *Log) LastEpoch() record.LeaderEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.epochs.last()
}

// EpochAt returns the last leader epoch that began at or below offset, or [record.NoLeaderEpoch].
func (l *Log) EpochAt(offset record.Offset) record.LeaderEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.epochs.at(min(offset, l.marks.end))
}

// EndOfEpoch returns the highest epoch not above the given one that has had batches, or
// [record.NoLeaderEpoch], and the offset at which the next began, or End if none has.
func (l *Log) EndOfEpoch(epoch record.LeaderEpoch) (found record.LeaderEpoch, end record.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.epochs.endOf(epoch, l.marks.end)
}

// CloseFiles closes the log's files that are not in use. It syncs nothing and loses nothing: they are opened
// again when they are needed.
func (l *Log) CloseFiles() {
	var open []*cachedFile
	l.update(func() {
		for _, s := range l.segments {
			if s.file.isOpen() {
				open = append(open, s.file)
			}
		}
	})
	for _, f := range open {
		f.closeIfIdle()
	}
}

// forget lets go of what the store holds for segments that are no longer in a log.
func (s *Store) forget(segments []*segment) {
	for _, old := range segments {
		old.file.retire()
		s.indexes.drop(old)
	}
}
