package storage

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

const (
	defaultMaxOpenFiles  = 1024
	defaultMaxIndexBytes = 32 << 20

	// probeHeadroom is the free space from which a disk that was full counts as having room again.
	probeHeadroom = 16 << 20
	probeBytes    = 4096
)

var errClosed = errcode.New(errcode.StorageError, "the broker has closed its logs")

// Options are a store's limits. The zero value is fine.
type Options struct {
	// Logger hears of torn tails, damage and rebuilt files. By default nobody does.
	Logger *slog.Logger
	// MaxOpenFiles bounds the segment files that are kept open. 0 means 1,024.
	MaxOpenFiles int
	// MaxIndexBytes bounds the memory for the indexes of sealed segments. 0 means 32 MiB.
	MaxIndexBytes int
	// Parallel is how many logs Open and Close work on at once, so that a disk can share its syncs among them.
	// With 0 or 1 they start no goroutine, and the store is deterministic.
	Parallel int
}

// Store holds the logs of one data folder. It is safe for concurrent use.
type Store struct {
	fs         vfs.FS
	root       string
	logger     *slog.Logger
	parallel   int
	cleanEpoch id.BrokerEpoch
	files      fileCache
	indexes    indexCache

	probing  sync.Mutex
	sweeping sync.Mutex
	// topicFolders is read-locked to make a folder in a topic's folder, and locked to remove a topic's folder.
	topicFolders sync.RWMutex

	mu      sync.Mutex
	logs    map[id.TopicPartition]*Log
	unswept map[id.Topic]bool // topics whose folders may hold removed logs, or nothing
	closed  bool
}

// Open recovers every log in a data folder, which the caller has locked.
func Open(fs vfs.FS, dir string, o Options) (*Store, error) {
	logger := cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	s := &Store{
		fs: fs, root: filepath.Join(dir, logsFolder), logger: logger, parallel: o.Parallel,
		files:   fileCache{fs: fs, logger: logger, limit: cmp.Or(o.MaxOpenFiles, defaultMaxOpenFiles)},
		indexes: indexCache{limit: cmp.Or(o.MaxIndexBytes, defaultMaxIndexBytes)},
		logs:    map[id.TopicPartition]*Log{}, unswept: map[id.Topic]bool{},
	}
	if err := s.open(); err != nil {
		return nil, diskError(s, "open", err)
	}
	return s, nil
}

func (s *Store) open() error {
	if err := vfs.MkdirAll(s.fs, s.root); err != nil {
		return err
	}
	// An earlier process may have made the folder and ended before it synced the parent.
	if err := s.fs.SyncDir(filepath.Dir(s.root)); err != nil {
		return err
	}
	marker, err := s.takeCleanMarker()
	if err != nil {
		return err
	}
	if err := s.findLogs(); err != nil {
		return err
	}
	var short atomic.Bool
	err = s.eachLog(func(l *Log) error {
		defer l.CloseFiles()
		whole, err := l.recover()
		if !whole {
			short.Store(true)
		}
		return diskError(l, "recover", err)
	})
	if err == nil && !short.Load() && s.matches(marker) {
		s.cleanEpoch = marker.epoch
	}
	return err
}

// findLogs passes over whatever it does not recognise.
func (s *Store) findLogs() error {
	topics, err := s.fs.List(s.root)
	if err != nil {
		return err
	}
	for _, topicEntry := range topics {
		topic, ok := parseTopicFolder(topicEntry.Name)
		if !ok || !topicEntry.Dir {
			continue
		}
		entries, err := s.fs.List(topicFolder(s.root, topic))
		if err != nil {
			return err
		}
		if len(entries) == 0 || slices.ContainsFunc(entries, isRemoved) {
			s.unswept[topic] = true
		}
		for _, entry := range entries {
			name, partition, ok := parsePartitionFolder(entry.Name)
			if !ok || !entry.Dir {
				continue
			}
			if l := s.Log(name, id.TopicPartition{Topic: topic, Partition: partition}); l.topicName != name {
				return fmt.Errorf("%q and %q beside it are folders for the same partition; move one away", l.folder(), entry.Name)
			}
		}
	}
	return nil
}

// eachLog does work for every log, and returns the error of the first for which it failed.
func (s *Store) eachLog(work func(*Log) error) error {
	logs := s.Logs()
	errs := make([]error, len(logs))
	var taken atomic.Int64
	drain := func() {
		for i := taken.Add(1) - 1; i < int64(len(logs)); i = taken.Add(1) - 1 {
			errs[i] = work(logs[i])
		}
	}
	var others sync.WaitGroup
	for range min(s.parallel, len(logs)) - 1 {
		others.Go(drain)
	}
	drain()
	others.Wait()
	return cmp.Or(errs...)
}

// String names the store for people.
func (s *Store) String() string { return fmt.Sprintf("the logs in %q", s.root) }

// CleanEpoch returns the epoch that the last process gave to Close, if every log still has all that it had then.
// Otherwise batches may be lost, and it returns [id.NoBrokerEpoch].
func (s *Store) CleanEpoch() id.BrokerEpoch { return s.cleanEpoch }

// Logs returns all logs, in the order of [id.TopicPartition.Compare].
func (s *Store) Logs() []*Log {
	s.mu.Lock()
	logs := slices.Collect(maps.Values(s.logs))
	s.mu.Unlock()
	slices.SortFunc(logs, func(a, b *Log) int { return a.partition.Compare(b.partition) })
	return logs
}

// Log returns a partition's log, which is empty if the store had none. It does no I/O: a log's folder appears
// at its first write.
func (s *Store) Log(topicName string, tp id.TopicPartition) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.logs[tp]
	if l == nil {
		l = &Log{store: s, topicName: topicName, partition: tp, config: Config{}.withDefaults()}
		if s.closed {
			l.gone = errClosed
		}
		s.logs[tp] = l
	}
	return l
}

// Usage returns the size of the store's disk, and the bytes that are free on it.
func (s *Store) Usage() (total, free int64, err error) {
	total, free, err = s.fs.Usage(s.root)
	return total, free, diskError(s, "measure the disk of", err)
}

// Probe returns nil if the disk has 16 MiB free, and takes a write and a sync.
func (s *Store) Probe() error {
	_, free, err := s.Usage()
	if err != nil {
		return err
	}
	if free < probeHeadroom {
		return errcode.New(errcode.DiskFull, "the disk of %s has %d bytes free, and needs %d; free some space on it",
			s, free, probeHeadroom)
	}
	s.probing.Lock()
	defer s.probing.Unlock()
	path := filepath.Join(s.root, probeFile)
	return diskError(s, "write to", errors.Join(vfs.WriteFile(s.fs, path, make([]byte, probeBytes)), vfs.RemoveAll(s.fs, path)))
}

// Close checkpoints every log that needs it and closes all files. If that went well and epoch is not
// [id.NoBrokerEpoch], it leaves the marker from which the next Open learns [Store.CleanEpoch].
func (s *Store) Close(epoch id.BrokerEpoch) error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.mu.Unlock()
	if again {
		return errClosed
	}
	if err := s.eachLog((*Log).close); err != nil || epoch == id.NoBrokerEpoch {
		return err
	}
	return diskError(s, "mark a clean shutdown of", s.leaveCleanMarker(epoch))
}

func (l *Log) close() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.disk.Lock()
	defer l.disk.Unlock()
	if l.removed {
		return nil
	}
	err := l.doChores()
	if err == nil {
		err = l.checkpointIfDirty()
	}
	l.end(errClosed)
	l.store.forget(l.segments)
	return diskError(l, "close", err)
}

// end makes every call fail with why, including the reads that are under way.
func (l *Log) end(why error) {
	l.update(func() {
		l.gone = why
		l.generation++
	})
}
