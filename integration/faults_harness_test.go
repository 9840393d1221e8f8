package integration

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

// withDiskHooks allows disk faults and power cuts.
func withDiskHooks() clusterOption { return func(o *devcluster.Options) { o.Faults = true } }

// withShortSilence has silence noticed soon. A starved machine may then fence a healthy broker, which tests that
// use it must allow for.
func withShortSilence() clusterOption {
	return func(o *devcluster.Options) {
		o.Settings["broker.session.timeout.ms"] = "3000"
		o.Settings["replica.lag.time.max.ms"] = "3000"
	}
}

// withoutRebalancing keeps leaders where faults have put them.
func withoutRebalancing() clusterOption { return withSetting("auto.leader.rebalance.enable", "false") }

// cut silences both ways the links between a node and each of the others.
func (c *cluster) cut(node id.Node, others ...id.Node) {
	c.t.Helper()
	c.t.Log("cut", node, others)
	must(c.t, c.SetBorder(testContext(c.t), devcluster.Flow{Cut: true}, devcluster.Border{Inside: []id.Node{node}, Outside: others}))
}

func (c *cluster) heal() { c.t.Helper(); c.t.Log("heal"); must(c.t, c.Heal(testContext(c.t))) }

func (c *cluster) disk(fault devcluster.DiskFault, nodes ...id.Node) {
	c.t.Helper()
	c.t.Logf("disk %+v", fault)
	c.act("disk", func(ctx context.Context, node id.Node) error { return c.Disk(ctx, node, fault) }, nodes)
}

func (c *cluster) healDisk(nodes ...id.Node) { c.t.Helper(); c.act("heal disk", c.HealDisk, nodes) }
func (c *cluster) wipe(nodes ...id.Node)     { c.t.Helper(); c.act("wipe", c.Wipe, nodes) }

func (c *cluster) powerOff(nodes ...id.Node) {
	c.t.Helper()
	c.t.Log("power off", nodes)
	must(c.t, c.PowerOff(testContext(c.t), nodes...))
}

// awaitOutOfSync waits until a broker is in no ISR of the topic, and so leads none of its partitions.
func (c *cluster) awaitOutOfSync(topic string, broker id.Node) {
	c.t.Helper()
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return !slices.Contains(p.ISR, client.BrokerID(broker)) })
}

// storedBytes is how much of the topic's first partition is in a broker's files.
func (c *cluster) storedBytes(broker id.Node, topic string) int {
	c.t.Helper()
	batches, _, err := c.storedBatches(broker, topic, 0)
	must(c.t, err)
	return len(batches)
}

// faultsRefusalWait is how long a write that must not succeed is given the chance.
const faultsRefusalWait = 500 * time.Millisecond

// startFaultCluster is like [startCluster], but keeps the data in memory if the machine has room for that. What a
// power cut spares is decided by the hooks, so waiting for thousands of real syncs would show nothing more.
func startFaultCluster(t *testing.T, options ...clusterOption) *cluster {
	t.Helper()
	const memory, room = "/dev/shm", 48 << 20
	if _, free, err := (vfs.OS{}).Usage(memory); err != nil || free < room {
		return startCluster(t, options...)
	}
	dir, err := os.MkdirTemp(memory, "sluice-test-") //nolint:usetesting // t.TempDir is on the disk
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	checkLogsAtEnd(t, dir)
	return startCluster(t, append(options, withDir(dir))...)
}
