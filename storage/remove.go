package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	iofs "io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

// Remove takes a partition's log out of the store, if there is one. It only renames the folder and syncs nothing:
// until [Store.Sweep] has run, a loss of power can bring the log back, whole.
func (s *Store) Remove(tp id.TopicPartition) error {
	s.mu.Lock()
	l := s.logs[tp]
	s.mu.Unlock()
	if l == nil {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	l.disk.Lock()
	defer l.disk.Unlock()
	if l.removed {
		return nil
	}
	if l.gone != nil {
		return l.gone
	}

	// Readers must hear of it before the files move, or they would take a missing file for damage.
	l.end(errcode.New(errcode.NotLeaderOrFollower, "this broker no longer holds %s", l))
	if l.hasFolder {
		if err := l.moveAway(); err != nil {
			l.update(func() { l.gone = nil })
			return diskError(l, "remove", err)
		}
	}
	l.update(func() { l.removed = true })
	s.forget(l.segments)

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, tp)
	if l.hasFolder {
		s.unswept[tp.Topic] = true
	}
	return nil
}

func (l *Log) moveAway() error {
	fs, folder := l.store.fs, l.folder()
	for n := 1; ; n++ {
		away := filepath.Join(filepath.Dir(folder), fmt.Sprintf("%d.%d%s", l.partition.Partition, n, removedSuffix))
		switch _, err := fs.Stat(away); {
		case errors.Is(err, iofs.ErrNotExist):
			if err := fs.Rename(folder, away); !errors.Is(err, iofs.ErrNotExist) {
				return err
			}
			return nil
		case err != nil:
			return err
		}
	}
}

func isRemoved(entry vfs.Entry) bool {
	return entry.Dir && strings.HasSuffix(entry.Name, removedSuffix)
}

// Sweep makes removals last and deletes their files, also those that an earlier process left. It may be slow,
// and does no I/O if there is nothing to delete.
func (s *Store) Sweep() error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.mu.Lock()
	topics := slices.SortedFunc(maps.Keys(s.unswept), func(a, b id.Topic) int { return bytes.Compare(a[:], b[:]) })
	clear(s.unswept)
	s.mu.Unlock()

	var first error
	for _, topic := range topics {
		if err := s.sweep(topicFolder(s.root, topic)); err != nil && !errors.Is(err, iofs.ErrNotExist) {
			s.mu.Lock()
			s.unswept[topic] = true
			s.mu.Unlock()
			first = cmp.Or(first, err)
		}
	}
	return diskError(s, "delete removed partitions from", first)
}

func (s *Store) sweep(folder string) error {
	entries, err := s.fs.List(folder)
	if err != nil {
		return err
	}
	// Without this, a crash could bring a log back with half of its files.
	if err := s.fs.SyncDir(folder); err != nil {
		return err
	}
	for _, entry := range entries {
		if isRemoved(entry) {
			if err := vfs.RemoveAll(s.fs, filepath.Join(folder, entry.Name)); err != nil {
				return err
			}
		}
	}
	s.topicFolders.Lock()
	defer s.topicFolders.Unlock()
	if entries, err = s.fs.List(folder); err != nil || len(entries) > 0 {
		return err
	}
	return s.fs.Remove(folder)
}
