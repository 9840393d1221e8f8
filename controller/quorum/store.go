package quorum

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/vfs"
)

const (
	logFile = "raft.db"
	// lockTimeout bounds the wait for Bolt's file lock.
	lockTimeout = time.Second
	// roomPause comes between two tries to store a term on a full disk.
	roomPause = 200 * time.Millisecond
	// termKey is where Raft keeps its term. Founding sets it to 1, and every election to more.
	termKey = "CurrentTerm"
)

// store is Raft's state in a data folder: raft.db and the snapshots.
type store struct {
	*raftboltdb.BoltStore
	snapshots  *snapshots
	path       string
	beforeDisk vfs.Hook
	// damaged, if set, is told of an entry that has failed its check.
	damaged func(error)
}

func openStore(dir *datadir.Dir, beforeDisk vfs.Hook, logger *slog.Logger) (*store, error) {
	path := filepath.Join(dir.Path(), logFile)
	snapshots, err := openSnapshots(dir.FS(), dir.Path(), logger)
	if err != nil {
		return nil, err
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		BoltOptions:             &bbolt.Options{Timeout: lockTimeout, NoFreelistSync: true},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", logFile, err)
	}
	s := &store{BoltStore: bolt, snapshots: snapshots, path: path, beforeDisk: beforeDisk}
	if err := errors.Join(dir.FS().SyncDir(dir.Path()), s.check(!dir.Cluster().IsZero())); err != nil {
		_ = bolt.Close()
		return nil, err
	}
	return s, nil
}

// check refuses a folder that has lost its Raft state, and undoes a founding that a crash cut short.
func (s *store) check(hasServed bool) error {
	term, err := s.GetUint64([]byte(termKey))
	if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	first, err := s.FirstIndex()
	if err != nil {
		return err
	}
	last, err := s.LastIndex()
	switch {
	case err != nil:
		return err
	case hasServed && term == 0:
		// Under its old id it could vote twice in a term, or against entries that it has acknowledged.
		return fmt.Errorf("the folder has been in use, but its %s is missing or empty", logFile)
	case first > s.snapshots.covered()+1:
		return fmt.Errorf("%s begins at entry %d, and the snapshot of those before it is missing", logFile, first)
	case term == 1 && last == 0:
		// Raft writes the term before the first entry, and will not found a cluster while it has one.
		return s.SetUint64([]byte(termKey), 0)
	}
	return s.checkEntries(last)
}

// hooked runs one of Bolt's transactions, each of which writes and syncs a file that Bolt has opened by itself.
func (s *store) hooked(transaction func() error) error {
	if s.beforeDisk != nil {
		for _, kind := range []vfs.OpKind{vfs.OpWrite, vfs.OpSync} {
			if err := s.beforeDisk(vfs.Op{Kind: kind, Path: s.path}); err != nil {
				return fmt.Errorf("%s %s: %w", kind, s.path, err)
			}
		}
	}
	return transaction()
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	return s.hooked(func() error { return s.BoltStore.StoreLogs(sealed(entries)) })
}

// SetUint64 leaves a value that is there already alone, so that a controller can start on a full disk.
func (s *store) SetUint64(key []byte, value uint64) error {
	if stored, err := s.GetUint64(key); stored == value && (err == nil || errors.Is(err, raftboltdb.ErrKeyNotFound)) {
		return nil
	}
	return s.hooked(func() error { return s.BoltStore.SetUint64(key, value) })
}

// termKeeper stands between Raft and its store, because Raft panics if it cannot store a term.
type termKeeper struct {
	*store
	member *Member
}

// SetUint64 waits for room for a term. After any other failure it ends Raft's goroutine and the member.
func (k termKeeper) SetUint64(key []byte, value uint64) error {
	for {
		err := k.store.SetUint64(key, value)
		if err == nil || string(key) != termKey {
			return err
		}
		if !vfs.IsFull(err) {
			k.member.fail(fmt.Errorf("cannot store Raft's term: %w; check the disk, and start this controller again", err))
			runtime.Goexit()
		}
		select {
		case <-time.After(roomPause):
		case <-k.member.life.Done():
			runtime.Goexit()
		}
	}
}
