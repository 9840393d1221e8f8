package quorum

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/internal/vfs"
)

func TestOnlyItsOwnerCanReadASnapshot(t *testing.T) {
	s := &snapshots{fs: vfs.OS{}, dir: t.TempDir()}
	if err := s.write(&savedSnapshot{}, "snapshot"); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(s.dir, "snapshot")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}
