package datadir_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *datadir.Dir {
	t.Helper()
	d, err := datadir.Open(vfs.OS{}, path, id.RoleBroker, 1)
	must(t, err)
	return d
}

func contents(t *testing.T, path string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(path)
	must(t, err)
	files := map[string]string{}
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(path, e.Name()))
		must(t, err)
		files[e.Name()] = string(data)
	}
	return files
}

func TestAFolderKeepsItsIdentity(t *testing.T) {
	path := filepath.Join(t.TempDir(), "not", "there")
	first, cluster := open(t, path), id.New[id.Cluster]()
	if first.Disk().IsZero() || !first.Cluster().IsZero() {
		t.Fatalf("a new folder has disk %s and cluster %s", first.Disk(), first.Cluster())
	}
	must(t, first.SetCluster(cluster))
	must(t, first.Close())

	again := open(t, path)
	defer again.Close()
	if again.Disk() != first.Disk() || again.Cluster() != cluster {
		t.Errorf("reopened as disk %s of %s, want %s of %s", again.Disk(), again.Cluster(), first.Disk(), cluster)
	}
	must(t, again.SetCluster(cluster))
	err := again.SetCluster(id.New[id.Cluster]())
	if err == nil || !strings.Contains(err.Error(), "belongs to cluster "+cluster.String()) || again.Cluster() != cluster {
		t.Errorf("joining another cluster gave %v", err)
	}
}

func TestANewVolumeCountsAsBlank(t *testing.T) {
	path := t.TempDir()
	must(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
	must(t, os.WriteFile(filepath.Join(path, ".DS_Store"), nil, 0o600))
	must(t, open(t, path).Close())
}

func TestARefusedFolderIsLeftAlone(t *testing.T) {
	ownedBy := func(role id.Role, node id.Node) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			d, err := datadir.Open(vfs.OS{}, path, role, node)
			must(t, err)
			must(t, d.Close())
		}
	}
	holding := func(name, text string) func(*testing.T, string) {
		return func(t *testing.T, path string) { must(t, os.WriteFile(filepath.Join(path, name), []byte(text), 0o600)) }
	}
	for want, prepare := range map[string]func(*testing.T, string){
		"in use by another process": func(t *testing.T, path string) {
			d := open(t, path)
			t.Cleanup(func() { must(t, d.Close()) })
		},
		"belongs to broker 2, and this is broker 1":     ownedBy(id.RoleBroker, 2),
		"belongs to controller 1, and this is broker 1": ownedBy(id.RoleController, 1),
		"format version 3":                              holding("identity.json", `{"version": 3, "node": "one"}`),
		`holds "thesis.tex" but no identity.json`:       holding("thesis.tex", "draft"),
		"identity.json is damaged (unexpected end":      holding("identity.json", ""),
		"identity.json is damaged (wrong checksum)": func(t *testing.T, path string) {
			ownedBy(id.RoleBroker, 3)(t, path)
			holding("identity.json", strings.Replace(contents(t, path)["identity.json"], `"node": 3`, `"node": 1`, 1))(t, path)
		},
	} {
		t.Run(want, func(t *testing.T) {
			path := t.TempDir()
			prepare(t, path)
			before := contents(t, path)
			_, err := datadir.Open(vfs.OS{}, path, id.RoleBroker, 1)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
			if after := contents(t, path); !maps.Equal(before, after) {
				t.Errorf("the folder went from %q to %q", before, after)
			}
		})
	}
}
