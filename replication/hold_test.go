package replication

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/metadata"
)

func TestTheHoldOfARecoverySuspendsRetentionAndCompaction(t *testing.T) {
	for left, c := range map[string]*cluster{"": newCluster(t, "retention.ms=1000"), "new": newCompactedCluster(t)} {
		hold := func(on string) {
			c.Change(func(e *metadata.Edit) { e.SetSettings(map[string]string{metadata.HoldSetting: on}) })
			c.tell(1, 2, 3)
		}
		hold("true")
		c.put(1, "k", "old")
		c.put(1, "k", "new")
		c.fetch(1, 2, 3)
		c.pass(2*time.Second, true)
		c.clean(1, 2, 3)
		c.expectLog("old new", 1, 2, 3)

		hold("false")
		c.clean(1, 2, 3)
		c.expectLog(left, 1, 2, 3)
	}
}
