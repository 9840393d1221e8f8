package datadir

import (
	"errors"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

func TestARecoveryOutlastsTheProcess(t *testing.T) {
	path, recovery := t.TempDir(), id.NewRecovery(1)
	for _, want := range []id.Recovery{0, recovery} {
		dir, err := Open(vfs.OS{}, path, id.RoleBroker, 1)
		if err != nil {
			t.Fatal(err)
		}
		if got := dir.Recovery(); got != want {
			t.Errorf("the folder has recovery %x, want %x", got, want)
		}
		if err := errors.Join(dir.SetRecovery(recovery), dir.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
