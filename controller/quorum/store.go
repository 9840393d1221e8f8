package quorum

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/vfs"
)

const (
	logFile = "raft.db"
	// lockTimeout bounds the wait for Bolt's file lock.
	lockTimeout   = time.Second
	keptSnapshots = 2
	// termKey is where Raft keeps its term. Founding sets it to 1, and every election to more.
	termKey = "CurrentTerm"
)

// store is Raft's state in a data folder: raft.db and snapshots/.
type store struct {
	*raftboltdb.BoltStore
	snapshots raft.SnapshotStore
}

func openStore(dir *datadir.Dir, logger hclog.Logger) (*store, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir.Path(), keptSnapshots, logger)
	if err != nil {
		return nil, err
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:                    filepath.Join(dir.Path(), logFile),
		BoltOptions:             &bbolt.Options{Timeout: lockTimeout, NoFreelistSync: true},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", logFile, err)
	}
	s := &store{BoltStore: bolt, snapshots: snapshots}
	if err := errors.Join(vfs.OS{}.SyncDir(dir.Path()), s.check(!dir.Cluster().IsZero())); err != nil {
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
	last, err := s.LastIndex()
	switch {
	case err != nil:
		return err
	case hasServed && term == 0:
		// Under its old id it could vote twice in a term, or against entries that it has acknowledged.
		return fmt.Errorf("the folder has been in use, but its %s is missing or empty", logFile)
	case term == 1 && last == 0:
		// Raft writes the term before the first entry, and will not found a cluster while it has one.
		return s.SetUint64([]byte(termKey), 0)
	}
	return nil
}
