package integration

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

type printedPlan struct {
	Moves []struct{ From, To []int }
}

// awaitHoldings waits until the cluster lists exactly these brokers, each with so many replicas and leaders.
func (c *cluster) awaitHoldings(want map[client.BrokerID][2]int) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		status, err := admin.ClusterStatus(ctx)
		got := map[client.BrokerID][2]int{}
		for _, b := range status.Brokers {
			got[b.ID] = [2]int{b.Replicas, b.Leaders}
		}
		if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
			err = fmt.Errorf("replicas and leaders are %v, want %v", got, want)
		}
		return err
	})
}

// awaitRemovedAndRunning waits until a broker is, or is not, listed as removed and running.
func (c *cluster) awaitRemovedAndRunning(broker client.BrokerID, want bool) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		status, err := admin.ClusterStatus(ctx)
		if err == nil && slices.Contains(status.RemovedBrokers, broker) != want {
			err = fmt.Errorf("the removed brokers that run are %v", status.RemovedBrokers)
		}
		return err
	})
}

// calm keeps a busy machine from fencing a broker, which would change the plans, and leaves elections to the commands.
func calm(brokers int) []clusterOption {
	return []clusterOption{
		withBrokers(brokers), withControllers(1),
		withSetting("broker.session.timeout.ms", "60000"), withSetting("auto.leader.rebalance.enable", "false"),
	}
}

func TestScalingOutAndBackUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, calm(4)...)
	unregister := func(broker int32) int16 {
		return kafkaCall[*kmsg.UnregisterBrokerResponse](kafkaDial(t, c, 1), &kmsg.UnregisterBrokerRequest{BrokerID: broker}).ErrorCode
	}
	kafkaWantCode(t, unregister(4), errcode.None)
	kafkaWantCode(t, unregister(4), errcode.BrokerIDNotRegistered)
	awaitEveryBrokerLists(t, c, 3)
	topic := c.createTopic(4, 3)
	c.awaitISR(topic, 3)
	load := c.startLoad(topic, 4)
	c.sluice("", "broker", "decommission", "3").expect(t, 1, "INVALID_REPLICATION_FACTOR", "--replicas 2")
	c.sluice("", "cluster", "rebalance").expect(t, 0, "broker 4 was decommissioned and still runs", "Nothing more has to move")

	c.sluice("", "broker", "recommission", "4").expect(t, 0)
	even := map[client.BrokerID][2]int{1: {3, 1}, 2: {3, 1}, 3: {3, 1}, 4: {3, 1}}
	awaitEveryBrokerLists(t, c, 4)
	if plan := cliJSON[printedPlan](t, c.sluice("", "cluster", "rebalance", "--dry-run", "-o", "json")); len(plan.Moves) == 0 {
		t.Error("a dry run plans nothing for a new broker")
	}
	c.sluice("", "cluster", "rebalance").expect(t, 0, "copies 3 replicas")
	c.awaitHoldings(even)
	load.awaitProgress()

	c.sluice("", "broker", "decommission", "4", "--dry-run").expect(t, 0, "nothing was changed")
	c.awaitHoldings(even)
	c.sluice("", "broker", "decommission", "4").expect(t, 0, "copies 3 replicas", "Broker 4 is empty and removed")
	c.sluice("", "broker", "decommission", "4").expect(t, 0, "Broker 4 is empty and removed")
	load.finish()

	c.stop(4)
	c.awaitRemovedAndRunning(4, false)
	c.start(4)
	c.awaitRemovedAndRunning(4, true)
	awaitEveryBrokerLists(t, c, 3)
}

// awaitEveryBrokerLists waits until brokers 1 to 4, removed or not, all tell Kafka clients of that many brokers.
func awaitEveryBrokerLists(t *testing.T, c *cluster, brokers int) {
	t.Helper()
	for node := id.Node(1); node <= 4; node++ {
		conn := kafkaDial(t, c, node)
		eventually(t, func() error {
			got := kafkaCall[*kmsg.MetadataResponse](conn, &kmsg.MetadataRequest{Version: 12})
			if len(got.Brokers) != brokers || int(got.ControllerID) > brokers {
				return fmt.Errorf("broker %d lists %d brokers, and %d as the controller", node, len(got.Brokers), got.ControllerID)
			}
			return nil
		})
	}
}

func TestADeadBrokerIsDecommissionedAndReturnsBlank(t *testing.T) {
	t.Parallel()
	c := startCluster(t, calm(3)...)
	topic := c.createTopic(3, 1)
	c.awaitISR(topic, 1)
	c.send(c.producer(), topic, "a")
	c.sluice("", "topic", "alter", topic, "--replicas", "4").expect(t, 1, "INVALID_REPLICATION_FACTOR")
	c.sluice("", "topic", "alter", topic, "--replicas", "3").expect(t, 0, "copies 6 replicas", "min.insync.replicas goes from 1 to 2", "has 3 replicas")
	c.awaitHoldings(map[client.BrokerID][2]int{1: {3, 1}, 2: {3, 1}, 3: {3, 1}})
	c.checkReplicas(topic)
	c.sluice("", "topic", "alter", topic, "--replicas", "2").expect(t, 0, "copies 0 replicas", "has 2 replicas")
	c.awaitHoldings(map[client.BrokerID][2]int{1: {2, 1}, 2: {2, 1}, 3: {2, 1}})

	// Moves that wait for a paused broker can be cancelled.
	c.pause(2)
	first := "--brokers=" + c.node(1).GRPC
	c.sluice("", "broker", "decommission", "3", "--detach", first).expect(t, 0, "The moves go on")
	c.sluice("", "broker", "recommission", "3", first).expect(t, 0, "Cancelled")
	c.resume(2)
	c.sluice("", "cluster", "rebalance", first).expect(t, 0)
	c.checkReplicas(topic)

	must(t, c.Wipe(testContext(t), 3))
	c.sluice("", "broker", "decommission", "3", first).expect(t, 0, "Broker 3 is empty and removed")
	c.checkReplicas(topic)
	c.expectValues(topic, "a")

	c.start(3)
	c.sluice("", "cluster", "rebalance", "--brokers="+c.node(3).GRPC).expect(t, 0, "copies 2 replicas")
	c.awaitHoldings(map[client.BrokerID][2]int{1: {2, 1}, 2: {2, 1}, 3: {2, 1}})
	c.checkReplicas(topic)
}
