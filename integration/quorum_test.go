package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// startExtraController runs a blank controller that the local cluster does not know of.
func (c *cluster) startExtraController(t *testing.T, node int) *program {
	t.Helper()
	var name struct {
		Name string `json:"name"`
	}
	layout, err := os.ReadFile(filepath.Join(c.Dir(), "layout.json"))
	must(t, err)
	must(t, json.Unmarshal(layout, &name))
	return loneNode(t, "controller", t.TempDir(), fmt.Sprint("node.id=", node), "cluster.name="+name.Name,
		"cluster.seeds="+c.node(1).Peer, "controller.quorum.size=3").start()
}

// controller repeats a subcommand of "sluice controller" until it ends with that status and text. On a busy
// machine, a controller may miss a survey or an election.
func (c *cluster) controller(status int, text string, args ...string) {
	c.t.Helper()
	eventually(c.t, func() error {
		if o := c.sluice("", append([]string{"controller"}, args...)...); o.status != status || !strings.Contains(o.stderr, text) {
			return fmt.Errorf("controller %q gave status %d: %s", args, o.status, o.stderr)
		}
		return nil
	})
}

// removeController repeats a removal whose outcome was unknown, so the controller may be out already.
func (c *cluster) removeController(node string) {
	c.t.Helper()
	eventually(c.t, func() error {
		if o := c.sluice("", "controller", "remove", node); o.status != 0 && !strings.Contains(o.stderr, "is not one of the controllers") {
			return errors.New(o.stderr)
		}
		return nil
	})
}

func (c *cluster) awaitVoters(want ...client.ControllerID) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		quorum, err := admin.DescribeQuorum(ctx)
		var members []client.ControllerID
		for _, controller := range quorum.Controllers {
			if controller.Member != controller.Voter {
				return fmt.Errorf("%+v has no vote", controller)
			} else if controller.Member {
				members = append(members, controller.ID)
			}
		}
		if err == nil && !slices.Equal(members, want) {
			return fmt.Errorf("the voters are %v, want %v", members, want)
		}
		return err
	})
}

func TestTheQuorumGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	audit := t.TempDir()
	c := startCluster(t, withControllers(1), withBrokers(1), withSetting("audit.log.dir", audit))
	topic := c.createTopic(1, 1)
	c.controller(1, "the only one with a vote", "remove", "101")
	c.controller(1, "reaches no controller with the id 102", "add", "102")
	c.controller(2, "not a controller's id", "add", "one")
	extra := map[int]*program{}
	for node := 102; node <= 105; node++ {
		extra[node] = c.startExtraController(t, node)
	}
	c.controller(0, "Nothing was changed", "add", "102", "--dry-run")
	c.awaitVoters(101)
	for node := 102; node <= 105; node++ {
		c.controller(0, "has a vote", "add", strconv.Itoa(node))
		extra[node].awaitStderr("msg=ready")
	}
	c.awaitVoters(101, 102, 103, 104, 105)

	// The order names the heir that was chosen, so that a repeat of it cannot hand the lead on, or back.
	c.controller(0, "is the active one", "transfer")
	eventually(t, func() error {
		if changes, err := os.ReadFile(filepath.Join(audit, "changes.log")); !strings.Contains(string(changes), "transfer control to controller 10") {
			return fmt.Errorf("the changes are %s (%w)", changes, err)
		}
		return nil
	})
	c.controller(0, "105 is the active one", "transfer", "105")
	c.removeController("105")
	c.removeController("104")
	c.awaitVoters(101, 102, 103)

	terminate(t, extra[103])
	c.controller(1, "the quorum would be lost", "remove", "102", "--dry-run")
	c.removeController("103")
	c.removeController("101")
	c.awaitVoters(102)

	// Three removed controllers still run, and 102 decides alone.
	c.stop(1)
	c.start(1)
	c.send(c.producer(), topic, "a")
	c.expectValues(topic, "a")
	c.awaitVoters(102)
}

func (c *cluster) recoverController(node id.Node, args ...string) outcome {
	c.t.Helper()
	return runSluice(c.t, append([]string{"controller", "recover", "--dir", c.node(node).Dir, "--node-id", fmt.Sprint(node)}, args...)...)
}

// launchController starts a controller without waiting for it to join, which it may never do.
func (c *cluster) launchController(node id.Node) {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	cancel()
	_ = c.Start(ctx, node) // its log tells what became of it
}

func (c *cluster) awaitLogged(node id.Node, text string) {
	c.t.Helper()
	eventually(c.t, func() error {
		log, err := os.ReadFile(c.node(node).Log)
		if err == nil && !strings.Contains(string(log), text) {
			return fmt.Errorf("node %d has not logged %q", node, text)
		}
		return err
	})
}

func TestALostQuorumIsRecoveredFromItsSurvivor(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	topic := c.createTopic(2, 3)
	writes := c.startLoad(topic, 2)
	survivor := c.activeController()
	lost := slices.DeleteFunc(c.ids(id.RoleController), func(n id.Node) bool { return n == survivor })
	c.kill(lost...)
	backup := filepath.Join(t.TempDir(), "now.backup")
	c.controller(0, "Saved", "backup", backup)
	c.recoverController(survivor).expect(t, 1, "a controller is running on it")
	c.kill(survivor)
	c.recoverController(survivor, "--dry-run", "--node-id", fmt.Sprint(lost[0])).expect(t, 1, fmt.Sprint("it belongs to controller ", survivor))
	c.recoverController(survivor, "--dry-run").expect(t, 0, "wait for brokers [1 2 3]. Nothing was changed")
	c.recoverController(survivor, "--from", backup).expect(t, 0, "as recovery 1")
	c.start(survivor)
	c.awaitVoters(client.ControllerID(survivor))
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return p.LeaderEpoch > 1<<24 && len(p.ISR) == 3 })
	writes.awaitProgress()

	for _, node := range lost {
		c.launchController(node)
		c.awaitLogged(node, "has been recovered without this controller")
		eventually(t, func() error {
			if c.node(node).State != devcluster.Down {
				return fmt.Errorf("controller %d goes on with its old log", node)
			}
			return nil
		})
		c.wipe(node)
		c.launchController(node)
		c.controller(0, "has a vote", "add", fmt.Sprint(node))
	}
	c.kill(survivor)
	c.activeController()
	writes.finish()
}

func TestABackupOlderThanTheBrokersLosesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withoutRebalancing())
	ctx, admin := testContext(t), c.client().Admin()
	for name, replicas := range map[string][]client.BrokerID{"led": {1, 2, 3}, "moved": {1}, "grown": {2}} {
		c.createTopicAs(client.NewTopic{Name: name, Placement: [][]client.BrokerID{replicas}})
	}
	producer := c.producer()
	c.send(producer, "led", "a")
	c.send(producer, "moved", "a")
	backup := filepath.Join(t.TempDir(), "old.backup")
	c.controller(0, "with 3 brokers, 3 topics", "backup", backup)
	if file, err := os.Stat(backup); err != nil || file.Mode().Perm() != 0o600 {
		t.Fatalf("the backup is %v (%v)", file, err)
	}

	c.sluice("", "partition", "reassign", "moved", "--partition", "0", "--to", "3").expect(t, 0)
	must(t, admin.AddPartitions(ctx, "grown", 3))
	c.awaitBrokersAgree()
	_, err := c.producer().Send(ctx, client.Record{Topic: "grown", Partition: client.InPartition(2), Value: []byte("a")})
	must(t, err)
	later := c.createTopic(1, 3)
	c.send(producer, later, "a")
	c.awaitISR(later, 3)
	cliExpectStdout(t, c.sluice("", "consume", "led", "--group", "g", "--from", "earliest", "--count", "1"), "a\n")
	// The backup has broker 1 as the leader, and in sync.
	c.stop(1)
	c.send(producer, "led", "b")
	c.send(producer, "moved", "b")
	kept := c.logBytes(2, later)

	c.kill(101)
	c.wipe(101)
	c.kill(3)
	c.recoverController(101, "--from", backup).expect(t, 0)
	c.start(101, 1, 3)
	c.awaitPartitions("led", func(p client.PartitionDescription) bool { return p.LeaderEpoch > 1<<24 && len(p.ISR) == 3 })
	c.awaitBrokersAgree()
	c.send(producer, "led", "c")
	c.send(c.producer(), "led", "d")
	c.expectValues("led", "a", "b", "c", "d")
	c.partition("moved", 0)
	c.partition("grown", 2)
	c.expectValues("moved", "a", "b")
	c.expectValues("grown", "a")
	c.checkReplicas("led")
	// The topic of group offsets is younger than the backup too, but it comes back.
	cliExpectStdout(t, c.sluice("", "consume", "led", "--group", "g", "--from", "earliest", "--count", "1"), "b\n")
	c.awaitLogged(101, "kept on its disk")
	if o := c.sluice("", "cluster", "status"); !strings.Contains(o.stdout, "--reset recovery.hold") {
		t.Errorf("the status does not tell of the hold: %s", o.stdout)
	}
	c.sluice("", "cluster", "alter", "--reset", "recovery.hold").expect(t, 1, "this can delete records")
	c.sluice("", "cluster", "alter", "--reset", "recovery.hold", "--yes").expect(t, 0)
	if now := c.logBytes(2, later); now != kept || kept == 0 {
		t.Errorf("a topic that the backup lacks had %d bytes, and has %d", kept, now)
	}
}

// logBytes returns the size of the batches that a broker has of a topic.
func (c *cluster) logBytes(broker id.Node, topic string) int {
	c.t.Helper()
	batches, _, err := c.storedBatches(broker, topic, 0)
	must(c.t, err)
	return len(batches)
}

func checkDescribeQuorum(t *testing.T, p kafkaTopic, v int16) {
	ask := func(topic string) *kmsg.DescribeQuorumResponse {
		return kafkaCall[*kmsg.DescribeQuorumResponse](p.kafkaConn, &kmsg.DescribeQuorumRequest{
			Version: v, Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}},
		})
	}
	kafkaWantCode(t, ask(p.name).Topics[0].Partitions[0].ErrorCode, errcode.UnknownTopicOrPartition)
	eventually(t, func() error {
		answer := ask("__cluster_metadata")
		got := answer.Topics[0].Partitions[0]
		leader := slices.IndexFunc(got.CurrentVoters, func(s kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
			return s.ReplicaID == got.LeaderID
		})
		if got.ErrorCode != 0 || leader < 0 || got.HighWatermark < 1 || got.CurrentVoters[leader].LogEndOffset < got.HighWatermark ||
			v >= 1 && got.CurrentVoters[leader].LastCaughtUpTimestamp <= 0 || v >= 2 && len(answer.Nodes) != len(got.CurrentVoters) {
			return fmt.Errorf("got %+v", answer)
		}
		return nil
	})
}
