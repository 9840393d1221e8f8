package integration

import (
	"testing"
)

func TestFaultsAnIsolatedLeaderIsReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withShortSilence())
	topic := c.createTopic(1, 3)
	writes := c.startLoad(topic, 1)
	leader, _ := c.roles(topic)
	must(t, c.Isolate(testContext(t), leader))
	writes.awaitProgress()
	c.awaitOutOfSync(topic, leader)
	c.heal()
	writes.finish()
}
