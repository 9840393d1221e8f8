package quorum

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// loggedFolder returns a folder whose last entry creates the topic "orders". Its first entry has no seal.
func loggedFolder(t *testing.T) (*datadir.Dir, *metadata.Image) {
	t.Helper()
	dir := must(datadir.Open(vfs.OS{}, t.TempDir(), id.RoleController, 101))
	c := metadatatest.New(1, 2)
	c.CreateTopic("orders", 1, 1)
	s := must(openStore(dir, nil, slog.New(slog.DiscardHandler)))
	err := s.SetUint64([]byte(termKey), 2)
	for i, committed := range c.Log() {
		put := s.StoreLog
		if i == 0 {
			put = s.BoltStore.StoreLog
		}
		err = errors.Join(err, put(&raft.Log{Index: committed.GetVersion(), Term: 2, Data: must(proto.Marshal(committed.GetEntry()))}))
	}
	if err := errors.Join(err, s.Close()); err != nil {
		t.Fatal(err)
	}
	return dir, c.Image()
}

func TestAFlippedByteInTheLogDoesNotBecomeMetadata(t *testing.T) {
	dir, whole := loggedFolder(t)
	defer dir.Close()
	_ = must(openStore(dir, nil, slog.New(slog.DiscardHandler))).Close()
	if got := must(Salvage(vfs.OS{}, dir.Path())); !bytes.Equal(got.Marshal(), whole.Marshal()) {
		t.Fatalf("an intact folder gave version %d of %d", got.Version(), whole.Version())
	}

	path := filepath.Join(dir.Path(), logFile)
	if err := os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte("orders"), []byte("orderr")), 0o600); err != nil {
		t.Fatal(err)
	}
	if s, err := openStore(dir, nil, slog.New(slog.DiscardHandler)); err == nil {
		_ = s.Close()
		t.Error("the damaged log was opened")
	}
	if got, err := Salvage(vfs.OS{}, dir.Path()); err == nil || !strings.Contains(err.Error(), "is damaged") || got.Version() != whole.Version()-1 {
		t.Errorf("salvaged version %d of %d, with %v", got.Version(), whole.Version(), err)
	}
}

func TestRefoundingKeepsTheOldLogAndTakesANewName(t *testing.T) {
	old, image := loggedFolder(t)
	_ = old.Close()
	restored := must(image.Restore(metadata.Restoration{Recovery: id.NewRecovery(1)}))
	aside := must(Refound(vfs.OS{}, old.Path(), 101, restored))
	for path, want := range map[string]*metadata.Image{aside: image, old.Path(): restored} {
		if got := must(Salvage(vfs.OS{}, path)); !bytes.Equal(got.Marshal(), want.Marshal()) {
			t.Errorf("%s has version %d, want %d", path, got.Version(), want.Version())
		}
	}
	dir := must(datadir.Open(vfs.OS{}, old.Path(), id.RoleController, 101))
	defer dir.Close()
	if dir.Disk() == old.Disk() || dir.Cluster() != image.Cluster() {
		t.Errorf("the folder is disk %s of cluster %s", dir.Disk(), dir.Cluster())
	}

	g := group{image: restored}
	former := &clusterv1.Standing{Node: 102, ClusterId: image.Cluster().Bytes(), LastIndex: 3}
	g.standings = append(g.standings, former)
	if _, err := g.joiner(102); err == nil || !strings.Contains(err.Error(), "empty data folder") {
		t.Errorf("adding a controller of the lost quorum gave %v", err)
	}
}
