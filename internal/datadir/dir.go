// Package datadir guards a node's data folder.
//
// A folder is used by one process at a time, and only ever by one node of one cluster: its identity file says
// which, and is written before any data. A folder that is refused is left as it was found.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

const lockFile = "lock"

// Dir is a locked data folder. It is safe for concurrent use.
type Dir struct {
	fs   vfs.FS
	path string
	lock io.Closer

	mu       sync.Mutex
	identity identity
}

// Open locks the folder at path for a node. A missing or blank folder becomes that node's, under a new disk id.
func Open(disk vfs.FS, path string, role id.Role, node id.Node) (*Dir, error) {
	d := &Dir{fs: disk, path: path}
	if err := d.open(role, node); err != nil {
		return nil, d.named(err)
	}
	return d, nil
}

// Check returns the reason why [Open] would refuse the folder as another's, and changes nothing.
func Check(disk vfs.FS, path string, role id.Role, node id.Node) error {
	d := &Dir{fs: disk, path: path}
	if _, err := d.inspect(role, node); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return d.named(err)
	}
	return nil
}

func (d *Dir) open(role id.Role, node id.Node) (err error) {
	if entry, err := d.fs.Stat(d.path); err == nil && !entry.Dir {
		return errors.New("it is a file; set log.dirs to a folder")
	}
	if err := vfs.MkdirAll(d.fs, d.path); err != nil {
		return err
	}
	// Look before locking, so that a stranger's folder does not even gain a lock file.
	if _, err := d.inspect(role, node); err != nil {
		return err
	}
	d.lock, err = d.fs.Lock(filepath.Join(d.path, lockFile))
	if errors.Is(err, vfs.ErrLocked) {
		return errors.New("it is in use by another process; stop that one, or set log.dirs to another folder")
	}
	if err != nil {
		return err
	}
	if d.identity, err = d.inspect(role, node); err == nil && d.identity.Disk.IsZero() {
		err = d.store(identity{Version: formatVersion, Role: role, Node: node, Disk: id.New[id.Disk]()})
	}
	if err != nil {
		_ = d.lock.Close()
	}
	return err
}

// inspect returns the folder's identity if it is this node's, or the zero identity if the folder is blank.
func (d *Dir) inspect(role id.Role, node id.Node) (identity, error) {
	data, err := vfs.ReadFile(d.fs, filepath.Join(d.path, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return identity{}, d.checkBlank()
	}
	if err != nil {
		return identity{}, err
	}
	found, err := parseIdentity(data)
	if err == nil && (found.Role != role || found.Node != node) {
		err = fmt.Errorf("it belongs to %s %d, and this is %s %d; correct node.id or log.dirs",
			found.Role, found.Node, role, node)
	}
	return found, err
}

// checkBlank passes over what file systems and desktops put into a new folder, and over what a crash during
// the first start leaves behind.
func (d *Dir) checkBlank() error {
	entries, err := d.fs.List(d.path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Name == "lost+found" || e.Name == lockFile ||
			strings.HasPrefix(e.Name, ".") || strings.HasPrefix(e.Name, identityFile) {
			continue
		}
		return fmt.Errorf("it holds %q but no %s, so it is not known whose data that is; "+
			"set log.dirs to an empty folder, or put %[2]s back", e.Name, identityFile)
	}
	return nil
}

func (d *Dir) store(next identity) error {
	data, err := next.marshal()
	if err == nil {
		err = vfs.WriteAtomic(d.fs, filepath.Join(d.path, identityFile), data)
	}
	if err == nil {
		d.identity = next
	}
	return err
}

func (d *Dir) named(err error) error { return fmt.Errorf("cannot use data folder %q: %w", d.path, err) }

// Path is where the folder is.
func (d *Dir) Path() string { return d.path }

// FS is the file system that holds the folder.
func (d *Dir) FS() vfs.FS { return d.fs }

// Disk is the random id that the folder got when it was blank.
func (d *Dir) Disk() id.Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Disk
}

// Cluster is the cluster that the folder belongs to, or zero until the node has joined one.
func (d *Dir) Cluster() id.Cluster {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Cluster
}

// SetCluster binds the folder to a cluster, durably and for good. Naming the same cluster again does nothing.
func (d *Dir) SetCluster(cluster id.Cluster) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.identity
	if next.Cluster == cluster {
		return nil
	}
	if !next.Cluster.IsZero() {
		return d.named(fmt.Errorf("it belongs to cluster %s, and the controllers run cluster %s; "+
			"correct cluster.seeds or log.dirs", next.Cluster, cluster))
	}
	next.Cluster = cluster
	if err := d.store(next); err != nil {
		return d.named(err)
	}
	return nil
}

// Close unlocks the folder.
func (d *Dir) Close() error { return d.lock.Close() }
