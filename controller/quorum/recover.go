package quorum

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
)

// ErrInUse is returned for the folder of a controller that is running.
var ErrInUse = errors.New("a controller is running on it; stop that first")

// Salvage returns the newest metadata in a stopped controller's folder, and changes nothing there. It includes
// entries that the controller did not know to be committed, since brokers may have acted on them. After damage
// it returns what came before, with the error. The image is empty if there was nothing.
func Salvage(disk vfs.FS, path string) (*metadata.Image, error) {
	f := &fsm{fail: func(error) {}}
	f.image.Store(metadata.Empty())
	saved := &snapshots{fs: disk, dir: path}
	var damage error
	for _, name := range snapshotFiles {
		if found, err := saved.read(name); err == nil {
			saved.keep(found)
		} else if !errors.Is(err, fs.ErrNotExist) {
			damage = fmt.Errorf("%s: %w", name, err)
		}
	}
	if saved.newest != nil {
		image, err := metadata.Unmarshal(saved.newest.image)
		if err != nil {
			return f.image.Load(), err
		}
		f.image.Store(image)
		damage = nil
	}
	err := replayLog(f, disk, filepath.Join(path, logFile), saved.covered())
	return f.image.Load(), errors.Join(damage, err)
}

func replayLog(f *fsm, disk vfs.FS, path string, covered uint64) error {
	if _, err := disk.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	log, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: lockTimeout, ReadOnly: true}})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return ErrInUse
	} else if err != nil {
		return fmt.Errorf("%s: %w", logFile, err)
	}
	defer log.Close()
	last, err := log.LastIndex()
	for index := covered + 1; index <= last && err == nil; index++ {
		var entry raft.Log
		if err = readEntry(log, index, &entry); err == nil && entry.Type == raft.LogCommand {
			f.Apply(&entry)
			err = f.broken
		}
	}
	return err
}

// Refound makes the folder at path that of the only controller of a new group, which goes on from a restored image.
// Whatever a controller had there is moved to the returned folder, if any. The new server has a new disk id, so no
// member of the lost group takes it for one of its own.
func Refound(disk vfs.FS, path string, node id.Node, image *metadata.Image) (aside string, err error) {
	dir, err := datadir.Open(disk, path, id.RoleController, node)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	// The log goes first: a folder without it does not start, so a crash leaves no half of the old server running.
	name := fmt.Sprintf("before-recovery-%d-%s", image.Recovery().Number(), dir.Disk())
	if aside, err = dir.StartAfresh(name, slices.Concat([]string{logFile}, snapshotFiles[:])); err != nil {
		return aside, err
	}
	s, err := openStore(dir, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return aside, err
	}
	// From here until the term is stored, the folder is refused at a start, and cannot found another cluster.
	if err := dir.SetCluster(image.Cluster()); err != nil {
		return aside, errors.Join(err, s.Close())
	}
	return aside, errors.Join(s.begin(identity{node: node, disk: dir.Disk()}, image), s.Close())
}

// begin stores an image as the snapshot of a group of one. Gossip supplies that server's address.
func (s *store) begin(self identity, image *metadata.Image) error {
	index, term := uint64(image.Version()), uint64(image.EpochFloor())
	alone := raft.Configuration{Servers: []raft.Server{{Suffrage: raft.Voter, ID: self.serverID(), Address: self.serverAddress()}}}
	sink, err := s.snapshots.Create(raft.SnapshotVersionMax, index, term, alone, index, nil)
	if err == nil {
		err = snapshot{image}.Persist(sink)
	}
	if err == nil {
		err = sink.Close()
	}
	if err != nil {
		return err
	}
	return s.SetUint64([]byte(termKey), term)
}

// checkSuperseded ends the member if what another controller says shows that its group was given up for lost.
func (m *Member) checkSuperseded(cluster id.Cluster, node id.Node, theirs id.Recovery) {
	if ours, blank := m.lineage(); !blank && !cluster.IsZero() && cluster == m.config.Dir.Cluster() && theirs.Number() > ours.Number() {
		m.fail(fmt.Errorf("the cluster's metadata has been recovered without this controller, and controller %d has it; "+
			"start this one with an empty data folder, and run sluice controller add %d", node, m.self.node))
	}
}
