package replication

import (
	"strings"
	"testing"
	"time"
)

func TestALogThatHasGrownMuchIsCheckpointedBeforeItsTime(t *testing.T) {
	c := newCluster(t)
	b, log := c.brokers[1], c.replica(1).log
	b.config.CheckpointInterval, b.config.CheckpointBytes = time.Hour, 1000
	for i, wantSaved := range []bool{false, true, false, true} {
		c.writeOne(1, strings.Repeat("x", 500))
		b.Upkeep(c.clock, func() bool { return false })
		if saved := !log.NeedsCheckpoint(); saved != wantSaved {
			t.Fatalf("after write %d, saved is %t with %d bytes to recover", i, saved, log.UnsavedBytes())
		}
	}
}
