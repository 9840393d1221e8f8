package integration

import (
	"slices"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
)

// withoutCheckpoints keeps the timer from syncing what a power cut is to take.
func withoutCheckpoints() clusterOption {
	return withSetting("log.flush.offset.checkpoint.interval.ms", "3600000")
}

func TestFaultsTheLastInSyncReplicaLosesPowerAndNoRecord(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, withControllers(1), withDiskHooks(), withoutRebalancing(), withoutCheckpoints())
	topic := c.createTopic(1, 3)
	c.send(c.producer(), topic, "a", "b")
	leader, followers := c.roles(topic)
	c.kill(followers[0])
	c.send(c.producer(), topic, "c") // on the leader and followers[1] only
	c.kill(followers[1])
	c.awaitISR(topic, 1)

	c.powerOff(leader)
	if left := c.storedBytes(leader, topic); left != 0 {
		t.Fatalf("the power cut left %d bytes that were never synced", left)
	}
	c.start(leader, followers[0])
	_, err := c.producer(client.WithDeliveryTimeout(faultsRefusalWait)).Send(testContext(t), client.Record{Topic: topic, Value: []byte("early")})
	if err == nil {
		t.Fatal("a replica that lacks an acknowledged record was elected")
	}
	c.start(followers[1])
	c.send(c.producer(), topic, "d")
	c.expectValues(topic, "a", "b", "c", "d")
	c.checkReplicas(topic)
}

func TestFaultsPowerLossEverywhereSparesWhatIsFlushed(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, withDiskHooks(), withoutCheckpoints())
	flushed, unflushed := c.createTopic(2, 3, "flush.messages=1"), c.createTopic(1, 3)
	c.send(c.producer(), unflushed, "in memory only")
	writes := c.startLoad(flushed, 2)
	all := slices.Concat(c.ids(id.RoleBroker), c.ids(id.RoleController))

	// What a killed process had not synced is still lost with the power, though the next one has read it.
	c.kill(1)
	c.start(1)
	c.awaitISR(unflushed, 3)
	for range 2 {
		c.powerOff(all...)
		c.start(all...)
		writes.awaitProgress()
	}
	writes.finish()
	c.expectValues(unflushed)
}
