package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

const offsetFileVersion = 1

// FileStore is an [OffsetStore] in one JSON file, for the consumers of one process. Each change replaces the
// file atomically and syncs it, so a crash leaves the old offsets or the new.
type FileStore struct {
	fs   vfs.FS
	path string

	mu      sync.Mutex
	lock    io.Closer // nil once closed
	entries map[storeKey]offsetEntry
	owners  map[storeKey]int64 // no owner outlives the lock, so these need not last
}

type storeKey struct {
	group string
	TopicPartition
}

type offsetFile struct {
	Version int           `json:"version"`
	Offsets []offsetEntry `json:"offsets"`
}

type offsetEntry struct {
	Group       string             `json:"group"`
	Topic       string             `json:"topic"`
	Partition   Partition          `json:"partition"`
	TopicID     TopicID            `json:"topicId"`
	Offset      Offset             `json:"offset"`
	LeaderEpoch record.LeaderEpoch `json:"leaderEpoch"`
}

// OpenFileStore reads the file at path, if there is one. Until it is closed, it keeps others out with a lock on a
// second file, whose name ends in ".lock". The folder must exist.
func OpenFileStore(path string) (*FileStore, error) { return openFileStore(vfs.OS{}, path) }

func openFileStore(disk vfs.FS, path string) (*FileStore, error) {
	path = filepath.Clean(path)
	lock, err := disk.Lock(path + ".lock")
	if err != nil {
		return nil, fmt.Errorf("open the offset file %q: %w", path, err)
	}
	s := &FileStore{fs: disk, path: path, lock: lock, entries: map[storeKey]offsetEntry{}, owners: map[storeKey]int64{}}
	if err := s.read(); err != nil {
		return nil, errors.Join(fmt.Errorf("open the offset file %q: %w", path, err), lock.Close())
	}
	return s, nil
}

func (s *FileStore) read() error {
	text, err := vfs.ReadFile(s.fs, s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var file offsetFile
	err = json.Unmarshal(text, &file)
	switch {
	case file.Version > offsetFileVersion:
		return fmt.Errorf("it has version %d, and this SDK knows only %d: use a newer one", file.Version, offsetFileVersion)
	case err != nil || file.Version != offsetFileVersion:
		return fmt.Errorf("it is damaged or something else (%w): restore it, or remove it to begin without offsets",
			cmp.Or(err, errors.New("it names no version")))
	}
	for _, e := range file.Offsets {
		s.entries[storeKey{e.Group, TopicPartition{e.Topic, e.Partition}}] = e
	}
	return nil
}

// Claim implements [OffsetStore].
func (s *FileStore) Claim(_ context.Context, group string, partitions []TopicPartition) ([]Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil, fmt.Errorf("the offset file %q is %w", s.path, ErrClosed)
	}
	checkpoints := make([]Checkpoint, len(partitions))
	for i, tp := range partitions {
		key := storeKey{group, tp}
		s.owners[key]++
		e, ok := s.entries[key]
		if !ok {
			e = offsetEntry{Offset: NoOffset, LeaderEpoch: record.NoLeaderEpoch}
		}
		checkpoints[i] = Checkpoint{TopicPartition: tp, TopicID: e.TopicID, Offset: e.Offset, LeaderEpoch: e.LeaderEpoch, Owner: s.owners[key]}
	}
	return checkpoints, nil
}

// Save implements [OffsetStore].
func (s *FileStore) Save(_ context.Context, group string, checkpoints []Checkpoint) (fenced []TopicPartition, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil, fmt.Errorf("the offset file %q is %w", s.path, ErrClosed)
	}
	entries := maps.Clone(s.entries)
	for _, c := range checkpoints {
		if key := (storeKey{group, c.TopicPartition}); c.Owner == s.owners[key] {
			entries[key] = offsetEntry{group, c.Topic, c.Partition, c.TopicID, c.Offset, c.LeaderEpoch}
		} else {
			fenced = append(fenced, c.TopicPartition)
		}
	}
	text, err := json.MarshalIndent(offsetFile{offsetFileVersion, slices.SortedFunc(maps.Values(entries), func(a, b offsetEntry) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})}, "", "  ")
	if err == nil {
		err = vfs.WriteAtomic(s.fs, s.path, append(text, '\n'))
	}
	if err != nil {
		return nil, fmt.Errorf("write the offset file %q: %w", s.path, err)
	}
	s.entries = entries
	return fenced, nil
}

// Close releases the lock. Close the consumers first.
func (s *FileStore) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	lock := s.lock
	if s.lock = nil; lock == nil {
		return nil
	}
	return lock.Close()
}
