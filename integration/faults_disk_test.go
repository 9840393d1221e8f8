package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
)

// faultsValues returns values of which a few fill the smallest segment.
func faultsValues(count int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("%0300d", i)
	}
	return values
}

func (c *cluster) flip(node id.Node, kind faults.FileKind, seed uint64) faults.Flip {
	c.t.Helper()
	flip, err := c.FlipByteIn(testContext(c.t), node, kind, seed)
	must(c.t, err)
	c.t.Logf("flipped %+v", flip)
	return flip
}

func TestFaultsAnUnfitDiskMovesLeadershipAndComesBack(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]devcluster.DiskFault{
		"full":           {Full: true},
		"stalled":        {Stalled: true},
		"too slow":       {Slow: 5 * time.Second},
		"failing writes": {FailWrites: true},
		"failing syncs":  {FailSyncs: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startFaultCluster(t, withControllers(1), withDiskHooks(), withoutRebalancing(),
				withSetting("disk.stall.timeout.ms", "1000"), withSetting("broker.session.timeout.ms", "3000"))
			// The broker leads one partition and follows two.
			topic := c.createTopic(3, 3, "flush.messages=1")
			writes := c.startLoad(topic, 3)
			c.disk(fault, 1)
			c.awaitOutOfSync(topic, 1)
			writes.awaitProgress()
			c.healDisk(1)
			writes.finish()
		})
	}
}

func TestFaultsTheOnlyDiskFillsUpAndServesReads(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, withBrokers(1), withControllers(1), withDiskHooks())
	topic := c.createTopic(1, 1)
	c.send(c.producer(), topic, "a", "b")
	refusesAndReads := func() {
		t.Helper()
		_, err := c.producer(client.WithRetries(0)).Send(testContext(t), client.Record{Topic: topic, Value: []byte("refused")})
		if failure, ok := errors.AsType[*client.ProduceError](err); !ok || !errors.Is(err, errcode.DiskFull) || failure.MaybeWritten {
			t.Fatalf("got %v, want a definite DISK_FULL", err)
		}
		c.expectValues(topic, "a", "b")
	}
	c.disk(devcluster.DiskFault{Full: true}, 1)
	refusesAndReads()
	refusesAndReads()
	for _, end := range []func(context.Context, id.Node) error{c.Kill, c.Stop} {
		_ = end(testContext(t), 1) // a broker that cannot mark its shutdown as clean says so
		c.start(1)
		c.awaitISR(topic, 1)
		refusesAndReads()
	}

	c.healDisk(1)
	c.send(c.producer(), topic, "c")
	c.expectValues(topic, "a", "b", "c")
	c.checkReplicas(topic)
}

func TestFaultsALeaderThatCannotReadGivesWay(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, withControllers(1), withDiskHooks(), withoutRebalancing())
	topic, values := c.createTopic(1, 3), faultsValues(5)
	c.send(c.producer(), topic, values...)
	for _, broker := range c.ids(id.RoleBroker) { // so that nothing is in memory
		c.stop(broker)
		c.start(broker)
		c.awaitISR(topic, 3)
	}
	leader, _ := c.roles(topic)
	c.disk(devcluster.DiskFault{FailReads: true}, leader)
	c.expectValues(topic, values...)
	c.healDisk(leader)
	c.checkReplicas(topic)
}

func TestFaultsBlankBrokersAreRebuilt(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, withControllers(1))
	topic := c.createTopic(3, 3, "segment.bytes=16384")
	writes := c.startLoad(topic, 3)
	for _, broker := range c.ids(id.RoleBroker) { // in the end no byte is where it was first written
		c.wipe(broker)
		c.awaitOutOfSync(topic, broker)
		c.start(broker)
		c.awaitISR(topic, 3)
	}
	writes.finish()
}

func TestFaultsDamagedBatchesAreFetchedAgain(t *testing.T) {
	t.Parallel()
	seed := uint64(time.Now().UnixNano())
	t.Log("seed", seed)
	c := startFaultCluster(t, withControllers(1), withoutRebalancing(), withSetting("log.scrub.bytes.per.second", "0"))
	topic, values := c.createTopic(1, 3, "segment.bytes=1024"), faultsValues(20)
	c.send(c.producer(), topic, values...)
	for _, broker := range c.ids(id.RoleBroker) { // so that nothing is in memory, and all is below the recovery point
		c.stop(broker)
		c.start(broker)
		c.awaitISR(topic, 3)
	}

	// A reader finds it, and never sees it. The second leader has the first one's repaired copy for a peer.
	for round := range uint64(2) {
		leader, _ := c.roles(topic)
		c.flip(leader, faults.Batches, seed+round)
		c.expectValues(topic, values...)
		c.checkReplicas(topic)
	}
}

func TestFaultsTheScrubFindsDamageThatNobodyReads(t *testing.T) {
	t.Parallel()
	seed := uint64(time.Now().UnixNano())
	t.Log("seed", seed)
	c := startFaultCluster(t, withControllers(1))
	topic := c.createTopic(1, 3, "segment.bytes=1024")
	c.send(c.producer(), topic, faultsValues(20)...)
	_, followers := c.roles(topic)
	c.stop(followers[0])
	c.flip(followers[0], faults.Batches, seed)
	c.start(followers[0])
	c.checkReplicas(topic)
	eventually(t, func() error {
		if aside, _ := filepath.Glob(filepath.Join(c.node(followers[0]).Dir, "logs/*/*/*.damaged")); len(aside) > 0 {
			return fmt.Errorf("%q are still there", aside)
		}
		return nil
	})
}

// With one replica there is no peer to lean on: each of these files must come from the log.
func TestFaultsDamagedIndexesCheckpointsAndSnapshotsAreRebuilt(t *testing.T) {
	t.Parallel()
	seed := uint64(time.Now().UnixNano())
	t.Log("seed", seed)
	c := startFaultCluster(t, withBrokers(1), withControllers(1), withSetting("log.flush.offset.checkpoint.interval.ms", "100"))
	topic, values := c.createTopic(1, 1, "segment.bytes=1024"), faultsValues(20)
	p := c.producer() // whose sequence must be remembered throughout
	c.send(p, topic, values...)
	flipped := map[string]string{}
	for _, kinds := range [][]faults.FileKind{
		{faults.Index}, {faults.Snapshot}, {faults.Checkpoint}, {faults.Index, faults.Snapshot, faults.Checkpoint},
	} {
		c.stop(1)
		for _, kind := range kinds {
			seed++
			path := c.flip(1, kind, seed).Path
			damaged, err := os.ReadFile(path)
			must(t, err)
			flipped[path] = cmp.Or(flipped[path], string(damaged))
		}
		c.start(1)
		values = append(values, "after "+strconv.Itoa(len(values)))
		c.send(p, topic, values[len(values)-1])
		c.expectValues(topic, values...)
	}
	for path, damaged := range flipped {
		eventually(t, func() error {
			now, err := os.ReadFile(path)
			if string(now) == damaged {
				return fmt.Errorf("%s has not been rebuilt", path)
			}
			return err
		})
	}
}

func TestFaultsABrokerHoldsMoreSegmentsThanItMayOpenFiles(t *testing.T) {
	t.Parallel()
	const fileLimit, partitions, perPartition = 96, 120, 6
	limited := filepath.Join(t.TempDir(), "limited")
	script := fmt.Sprintf("#!/bin/sh\nulimit -n %d\nexec '%s' \"$@\"\n", fileLimit, sluiceBinary)
	syscall.ForkLock.RLock() // a child that inherits the open file would make it too busy to run
	err := os.WriteFile(limited, []byte(script), 0o755)
	syscall.ForkLock.RUnlock()
	must(t, err)
	c := startFaultCluster(t, withBrokers(2), withControllers(1), func(o *devcluster.Options) { o.Binary = limited })
	topic := c.createTopic(partitions, 2, "segment.bytes=1024")
	p, value := c.producer(), []byte(strings.Repeat("x", 600))
	for range perPartition {
		for partition := range client.Partition(partitions) {
			must(t, p.Post(t.Context(), client.Record{Topic: topic, Partition: client.InPartition(partition), Value: value}))
		}
		must(t, p.Flush(testContext(t)))
	}
	if segments, _ := filepath.Glob(filepath.Join(c.node(1).Dir, "logs/*/*/*.log")); len(segments) != partitions*perPartition {
		t.Fatalf("there are %d segments", len(segments))
	}

	// One is closed and opened again, and the other is recovered and then copied from.
	c.stop(1)
	c.start(1)
	c.awaitISR(topic, 2)
	c.kill(2)
	c.start(2)
	if got := len(c.readAll(topic)); got != partitions*perPartition {
		t.Errorf("read %d records", got)
	}
	c.checkReplicas(topic)
	for _, broker := range c.ids(id.RoleBroker) {
		if log, _ := os.ReadFile(c.node(broker).Log); strings.Contains(string(log), "too many open files") {
			t.Errorf("broker %d ran out of files", broker)
		}
	}
}
