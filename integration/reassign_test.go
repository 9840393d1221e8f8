package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
)

// createSlowToMove makes a topic of one partition that takes far longer than any test to copy at 1KiB a second.
func (c *cluster) createSlowToMove(replicas ...client.BrokerID) string {
	c.t.Helper()
	topic := c.createTopicAs(client.NewTopic{Name: topicName(c.t), Placement: [][]client.BrokerID{replicas}})
	producer := c.producer()
	for range 64 {
		c.send(producer, topic, strings.Repeat("x", 64<<10))
	}
	return topic
}

func (c *cluster) awaitDeleted(topic string, broker id.Node) {
	c.t.Helper()
	eventually(c.t, func() error {
		if left, err := filepath.Glob(filepath.Join(c.node(broker).Dir, "logs", "*", topic+"-*")); err != nil || len(left) > 0 {
			return fmt.Errorf("broker %d still has %v (%w)", broker, left, err)
		}
		return nil
	})
}

// awaitSluice runs a command until it ends with a status and prints a text.
func (c *cluster) awaitSluice(status int, text string, args ...string) {
	c.t.Helper()
	eventually(c.t, func() error {
		if o := c.sluice("", args...); o.status != status || !strings.Contains(o.stdout+o.stderr, text) {
			return fmt.Errorf("%v gave %+v", args, o)
		}
		return nil
	})
}

func (c *cluster) awaitReplicas(topic string, want ...client.BrokerID) {
	c.t.Helper()
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return p.Move == nil && slices.Equal(p.Replicas, want) })
}

func TestAThrottledMoveSurvivesAControllerFailover(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(4))
	slow, busy := c.createSlowToMove(1, 2, 3), c.createTopic(2, 3)
	load := c.startLoad(busy, 2)
	file := fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":[4,2,3]},
		{"topic":%q,"partition":0,"replicas":[4,2,3]},{"topic":%[2]q,"partition":1,"replicas":[2,3,4]}]}`, slow, busy)
	c.sluice(file, "partition", "reassign", "--file=-", "--throttle=1KiB", "--detach").expect(t, 0, "The moves go on")
	c.awaitBrokersAgree()
	follower := cliProgram(t, c, "partition", "moves", "--wait").start()

	var status client.ClusterStatus
	c.administer(func(ctx context.Context, admin *client.Admin) (err error) {
		status, err = admin.ClusterStatus(ctx)
		return err
	})
	active := slices.IndexFunc(status.Controllers, func(s client.ControllerStatus) bool { return s.Active })
	if active >= 0 { // or else a failover is under way already
		c.kill(id.Node(status.Controllers[active].ID))
	}
	load.awaitProgress()
	heldUp := func(p client.PartitionDescription) bool { return p.Move != nil && !slices.Contains(p.ISR, 4) }
	c.awaitPartitions(slow, heldUp)

	c.awaitSluice(0, "no longer throttled", "partition", "reassign", "--throttle=off")
	follower.wait().expect(t, 0)
	c.awaitReplicas(slow, 4, 2, 3)
	load.finish()
	c.checkReplicas(slow)
	c.awaitDeleted(slow, 1)
	c.awaitDeleted(busy, 1)
}

func TestCLIStartsListsAndCancelsAMove(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	topic := c.createSlowToMove(1, 2)
	reassign := func(args ...string) outcome {
		return c.sluice("", append([]string{"partition", "reassign", topic}, args...)...)
	}

	plan := reassign("--partition=0", "--to=3,2", "--dry-run", "-o=json")
	cliExpectStdout(t, plan, fmt.Sprintf(`{"moves":[{"topic":%q,"partition":0,"from":[1,2],"to":[3,2]}],"dryRun":true}`+"\n", topic))
	reassign("--partition=0,1", "--to=3,2").expect(t, 1, "none is numbered 1", "Nothing was changed")
	reassign("--partition=0", "--to=9").expect(t, 1, "INVALID_REPLICA_ASSIGNMENT")
	reassign("--partition=0", "--cancel").expect(t, 1, "NO_REASSIGNMENT_IN_PROGRESS")

	waiting := cliProgram(t, c, "partition", "reassign", topic, "--partition=0", "--to=3,2", "--throttle=1KiB").start()
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return p.Move != nil && !p.UnderReplicated() })
	eventually(t, func() error {
		listed := cliJSON[struct{ Moves []struct{ BytesLeft int64 } }](t, c.sluice("", "partition", "moves", "-o=json")).Moves
		described := c.sluice("", "topic", "describe", topic).stdout
		if len(listed) != 1 || listed[0].BytesLeft <= 0 || !strings.Contains(described, "1,2->3,2") || !strings.Contains(described, "moving") {
			return fmt.Errorf("listed %+v and described %s", listed, described)
		}
		return nil
	})
	c.stop(3)
	waiting.awaitStderr("cannot finish: broker 3 is out of service")
	must(t, waiting.Process.Signal(os.Interrupt))
	waiting.wait().expect(t, 1, "The moves go on", "--cancel")

	reassign("--cancel").expect(t, 0, "Cancelled 1 move")
	c.awaitReplicas(topic, 1, 2)
	c.awaitBrokersAgree()
	c.start(3)
	c.awaitDeleted(topic, 3)

	c.sluice(plan.stdout, "partition", "reassign", "--file=-", "--throttle=off").expect(t, 0, "Moved 1 partition")
	c.awaitReplicas(topic, 3, 2)
	c.checkReplicas(topic)
	c.awaitDeleted(topic, 1)
}

func TestCLIKnowsWhenABrokerIsSafeToStop(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	topic := c.createTopic(1, 3)
	safeToStop := func(args ...string) outcome {
		return c.sluice("", append([]string{"broker", "safe-to-stop"}, args...)...)
	}
	safeToStop("1", "--wait=1m").expect(t, 0, "safe to stop")
	safeToStop("9", "--wait=1m").expect(t, 1, "there is no broker 9")

	c.stop(3)
	c.awaitISR(topic, 2)
	c.awaitSluice(0, "out of service already", "broker", "safe-to-stop", "3")
	waiting := cliProgram(t, c, "broker", "safe-to-stop", "1", "--wait=2m").start()
	waiting.awaitStderr("needed by 1 partition")
	c.awaitSluice(1, topic, "broker", "safe-to-stop", "1")
	c.start(3)
	waiting.wait().expect(t, 0)

	alone, _ := c.roles(c.createTopic(1, 1))
	safeToStop(fmt.Sprint(alone), "--wait=1m").expect(t, 1, "--ignore-unavoidable")
	safeToStop(fmt.Sprint(alone), "--wait=1m", "--ignore-unavoidable").expect(t, 0)

	c.kill(c.ids(id.RoleController)...)
	safeToStop("1", "--ignore-unavoidable").expect(t, 1, "NO_CONTROLLER")
}
