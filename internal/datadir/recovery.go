package datadir

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

// Recovery is the last recovery of the cluster's metadata that a broker has taken part in, or 0.
func (d *Dir) Recovery() id.Recovery {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Recovery
}

// SetRecovery records that durably. Naming the same recovery again does nothing.
func (d *Dir) SetRecovery(recovery id.Recovery) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.identity
	if next.Recovery == recovery {
		return nil
	}
	next.Version, next.Recovery = recoveredVersion, recovery
	if err := d.store(next); err != nil {
		return d.named(err)
	}
	return nil
}

// StartAfresh moves the named files, in that order, to a hidden folder, which it returns if there were any.
// Then it gives the data folder a new disk id, and no cluster.
func (d *Dir) StartAfresh(name string, files []string) (aside string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, file := range files {
		from := filepath.Join(d.path, file)
		if _, err := d.fs.Stat(from); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		aside = filepath.Join(d.path, "."+name)
		if err = vfs.MkdirAll(d.fs, aside); err == nil {
			err = d.fs.Rename(from, filepath.Join(aside, file))
		}
		if err = errors.Join(err, d.fs.SyncDir(aside), d.fs.SyncDir(d.path)); err != nil {
			return aside, d.named(err)
		}
	}
	if err := d.store(identity{Version: formatVersion, Role: d.identity.Role, Node: d.identity.Node, Disk: id.New[id.Disk]()}); err != nil {
		return aside, d.named(err)
	}
	return aside, nil
}
