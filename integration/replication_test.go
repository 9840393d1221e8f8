package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

func TestEveryAcksLevelReachesAllReplicas(t *testing.T) {
	t.Parallel()
	for name, level := range map[string]struct {
		acks       client.Acks
		lastOffset client.Offset
	}{"0": {client.AcksNone, -1}, "1": {client.AcksLeader, 2}, "all": {client.AcksAll, 2}} {
		t.Run(name, func(t *testing.T) {
			c := sharedCluster(t)
			topic := c.createTopic(1, 3)
			c.awaitISR(topic, 3) // with acks=0, a leader that has not heard of the topic yet would drop the write
			if got := c.send(c.producer(client.WithAcks(level.acks)), topic, "a", "b", "c").Offset; got != level.lastOffset {
				t.Errorf("the last receipt has offset %d, want %d", got, level.lastOffset)
			}
			c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return p.EndOffset == 3 })
			c.expectValues(topic, "a", "b", "c")
			c.checkReplicas(topic)
		})
	}
}

func TestAcksAllWaitsForTheWholeISR(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	topic := c.createTopic(1, 3)
	all, one := c.producer(), c.producer(client.WithAcks(client.AcksLeader))
	c.send(all, topic, "a")
	c.send(one, topic, "b")
	_, followers := c.roles(topic)

	c.pause(followers[0])
	waiting := all.SendAsync(testContext(t), client.Record{Topic: topic, Value: []byte("held")})
	c.awaitOnDisk(followers[1], topic, "held")
	c.send(one, topic, "passed")
	c.awaitOnDisk(followers[1], topic, "passed")
	select {
	case <-waiting.Done():
		t.Fatal("acks=all was answered while an in-sync replica lacked the record")
	default:
	}

	c.resume(followers[0])
	if receipt, err := waiting.Wait(testContext(t)); err != nil || receipt.Offset != 2 {
		t.Fatalf("got %+v, %v; want offset 2", receipt, err)
	}
	c.checkReplicas(topic)
}

func (c *cluster) awaitOnDisk(broker id.Node, topic, value string) {
	c.t.Helper()
	eventually(c.t, func() error {
		batches, _, err := c.storedBatches(broker, topic, 0)
		if err == nil && !bytes.Contains(batches, []byte(value)) {
			err = errors.New(value + " is not on disk")
		}
		return err
	})
}

func TestKillingTheLeaderUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{"unsynced": {"segment.bytes=16384"}, "synced": {"flush.messages=1"}} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			topic := c.createTopic(3, 3, settings...)
			writes := c.startLoad(topic, 3)
			for range 2 {
				leader, _ := c.roles(topic)
				c.kill(leader)
				writes.awaitProgress()
				c.start(leader)
				c.awaitISR(topic, 3)
			}
			writes.finish()
		})
	}
}

func TestAPausedLeaderIsReplacedAndRejoins(t *testing.T) {
	c := startCluster(t, withControllers(1), withSetting("broker.session.timeout.ms", "2000"))
	topic := c.createTopic(1, 3)
	writes := c.startLoad(topic, 1)
	leader, _ := c.roles(topic)
	c.pause(leader)
	writes.awaitProgress()
	c.resume(leader)
	writes.finish()
}

func TestTwoBrokersDownRefuseAcksAllAndTakeAcksOne(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	topic := c.createTopic(1, 3)
	all := c.producer(client.WithRetries(0))
	c.send(c.producer(), topic, "before")
	_, followers := c.roles(topic)
	c.kill(followers...)
	c.awaitISR(topic, 1)

	_, err := all.Send(testContext(t), client.Record{Topic: topic, Value: []byte("refused")})
	if failure, ok := errors.AsType[*client.ProduceError](err); !ok || !errors.Is(err, errcode.NotEnoughReplicas) || failure.MaybeWritten {
		t.Fatalf("acks=all gave %v, want a definite NOT_ENOUGH_REPLICAS", err)
	}
	if got := c.send(c.producer(client.WithAcks(client.AcksLeader)), topic, "taken").Offset; got != 1 {
		t.Errorf("acks=1 got offset %d, want 1", got)
	}
	c.expectValues(topic, "before") // what only one replica has is not readable yet

	c.start(followers...)
	c.awaitISR(topic, 3)
	c.send(c.producer(), topic, "after")
	c.expectValues(topic, "before", "taken", "after")
	c.checkReplicas(topic)
}

func TestAFormerLeadersUncommittedTailIsCut(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	topic := c.createTopic(1, 3)
	c.send(c.producer(), topic, "committed")
	leader, followers := c.roles(topic)
	c.stop(followers[0])
	c.stop(followers[1])
	c.awaitISR(topic, 1)
	c.send(c.producer(client.WithAcks(client.AcksLeader)), topic, "tail 1", "tail 2", "tail 3")
	c.kill(leader)
	c.awaitOnDisk(leader, topic, "tail 3")

	// The others write less than the tail, so the former leader's log is the longest when it returns.
	c.start(followers...)
	c.send(c.producer(), topic, "new")
	c.start(leader)
	c.checkReplicas(topic)
	c.expectValues(topic, "committed", "new")
}

func TestStoppedBrokersHandOverAndGetTheirPartitionsBack(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withSetting("leader.imbalance.check.interval.seconds", "1"))
	topic := c.createTopic(3, 3)
	writes := c.startLoad(topic, 3)
	for _, broker := range c.ids(id.RoleBroker) {
		c.stop(broker)
		// Writes would go on after a crash too, so look for the marks of a hand-over.
		log, err := os.ReadFile(c.node(broker).Log)
		must(t, err)
		if _, err := os.Stat(filepath.Join(c.node(broker).Dir, "logs", "clean-shutdown")); err != nil || bytes.Contains(log, []byte("without a hand-over")) {
			t.Fatalf("broker %d did not stop cleanly (%v)", broker, err)
		}
		eventually(t, func() error {
			if !strings.Contains(logTails(c.Dir()), fmt.Sprintf("broker %d is stopping", broker)) {
				return errors.New("no controller has heard that the broker is stopping")
			}
			return nil
		})
		writes.awaitProgress()
		c.start(broker)
		c.awaitISR(topic, 3)
	}
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return p.Leader == p.Replicas[0] })
	writes.finish()
}

func TestTheWholeClusterKilledReopensWithEveryRecord(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	topic := c.createTopic(3, 3, "segment.bytes=16384")
	writes := c.startLoad(topic, 3)
	everyNode := append(c.ids(id.RoleController), c.ids(id.RoleBroker)...)
	c.kill(everyNode...)
	c.start(everyNode...)
	writes.finish()

	// And once more with nothing in flight, under a new supervisor.
	before := len(c.readAll(topic))
	c.kill(everyNode...)
	must(t, c.Close())
	reopened := startCluster(t, withDir(c.Dir()))
	reopened.checkReplicas(topic)
	if after := len(reopened.readAll(topic)); after != before {
		t.Errorf("read %d records after reopening, want %d", after, before)
	}
}
