package devcluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

const (
	layoutFile    = "layout.json"
	layoutVersion = 1

	usualCount      = 3
	firstBroker     = 1
	firstController = 101
)

// layout is what stays the same each time a folder is opened.
type layout struct {
	Version int `json:"version"`
	// Name is random, so that clusters which use the same ports one after another never mix.
	Name  string  `json:"name"`
	Nodes []place `json:"nodes"` // in order of id
	// Secure is set once the cluster has run with [Options.Secure].
	Secure bool `json:"secure,omitempty"`
}

// place is one node's part of a layout.
type place struct {
	ID    id.Node                 `json:"id"`
	Role  id.Role                 `json:"role"`
	Ports map[config.Listener]int `json:"ports"`
}

// address returns "" for a listener that the node does not have.
func (p place) address(listener config.Listener) string {
	if p.Ports[listener] == 0 {
		return ""
	}
	return loopback(p.Ports[listener]).String()
}

// loadLayout returns the folder's layout, grown to the wanted counts. New nodes have no ports yet.
func loadLayout(dir string, brokers, controllers int) (layout, error) {
	l, err := readLayout(filepath.Join(dir, layoutFile))
	if err != nil {
		return layout{}, err
	}
	hadBrokers, hadControllers := l.count(id.RoleBroker), l.count(id.RoleController)
	brokers, controllers = cmp.Or(brokers, hadBrokers, usualCount), cmp.Or(controllers, hadControllers, usualCount)
	if brokers < hadBrokers || hadControllers != 0 && controllers != hadControllers {
		return layout{}, fmt.Errorf("the cluster in %q was made with --num-brokers %d --num-controllers %d, "+
			"and can only gain brokers; leave those flags out, or give another --dir", dir, hadBrokers, hadControllers)
	}
	for i := hadBrokers; i < brokers; i++ {
		l.Nodes = append(l.Nodes, place{ID: id.Node(firstBroker + i), Role: id.RoleBroker})
	}
	for i := hadControllers; i < controllers; i++ {
		l.Nodes = append(l.Nodes, place{ID: id.Node(firstController + i), Role: id.RoleController})
	}
	slices.SortFunc(l.Nodes, func(a, b place) int { return cmp.Compare(a.ID, b.ID) })
	return l, nil
}

func readLayout(path string) (l layout, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return layout{Version: layoutVersion, Name: "dev-" + id.New[id.Cluster]().String()}, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &l)
	}
	if err == nil && l.Version != layoutVersion {
		err = fmt.Errorf("it has format version %d, and this release reads %d", l.Version, layoutVersion)
	}
	if err != nil {
		return layout{}, fmt.Errorf("cannot read %q: %w; give another --dir", path, err)
	}
	return l, nil
}

func (l layout) save(dir string) error {
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return vfs.WriteAtomic(vfs.OS{}, filepath.Join(dir, layoutFile), append(data, '\n'))
}

func (l layout) find(node id.Node) (place, error) {
	var known []id.Node
	for _, p := range l.Nodes {
		if p.ID == node {
			return p, nil
		}
		known = append(known, p.ID)
	}
	return place{}, fmt.Errorf("the cluster has no node %d, only %v", node, known)
}

func (l layout) count(role id.Role) int { return len(l.addresses(role, config.Peer)) }

func (l layout) addresses(role id.Role, listener config.Listener) []string {
	var addresses []string
	for _, p := range l.Nodes {
		if p.Role == role {
			addresses = append(addresses, p.address(listener))
		}
	}
	return addresses
}
