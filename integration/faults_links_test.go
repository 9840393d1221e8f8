package integration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// pinnedProducer tries each record once, and can reach only one broker, so it hears no news from the others.
func (c *cluster) pinnedProducer(broker id.Node, options ...client.ProducerOption) *client.Producer {
	c.t.Helper()
	only := c.node(broker).GRPC
	sdk := c.client(client.WithBrokers(only), client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if address != only {
			return nil, errors.New("pinned to another broker")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}))
	p, err := sdk.NewProducer(append(options, client.WithIdempotence(false), client.WithRetries(0))...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = p.Close(c.t.Context()) })
	return p
}

func TestFaultsAPausedLeaderWakesAndAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withShortSilence(), withoutRebalancing())
	topic := c.createTopic(1, 3)
	leader, _ := c.roles(topic)
	stale := map[string]*client.Producer{
		"acks=all": c.pinnedProducer(leader),
		"acks=1":   c.pinnedProducer(leader, client.WithAcks(client.AcksLeader)),
	}
	c.send(stale["acks=1"], topic, "a")
	c.send(stale["acks=all"], topic, "b")

	// These wait in the frozen leader's sockets, and are the first thing that it sees.
	c.pause(leader)
	var writers sync.WaitGroup
	defer writers.Wait()
	for name, p := range stale {
		writers.Go(func() {
			if receipt, err := p.Send(testContext(t), client.Record{Topic: topic, Value: []byte(name)}); err == nil {
				t.Errorf("the deposed leader gave a write with %s offset %d", name, receipt.Offset)
			}
		})
	}
	c.awaitOutOfSync(topic, leader)
	c.send(c.producer(), topic, "c")
	c.resume(leader)
	writers.Wait()
	c.checkReplicas(topic)
	c.expectValues(topic, "a", "b", "c")
}

func TestFaultsAnIsolatedLeaderStopsTakingWrites(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withShortSilence(), withoutRebalancing())
	topic := c.createTopic(1, 3)
	writes := c.startLoad(topic, 1)
	leader, _ := c.roles(topic)
	stale := c.pinnedProducer(leader, client.WithAcks(client.AcksLeader))
	must(t, c.Isolate(testContext(t), leader))
	writes.awaitProgress()
	eventually(t, func() error {
		if _, err := stale.Send(testContext(t), client.Record{Topic: topic, Value: []byte("doomed")}); err == nil {
			return errors.New("it takes acks=1")
		}
		return nil
	})
	c.heal()
	writes.finish()
}

func TestFaultsALeaderCutOffFromItsFollowersGivesWay(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(c *cluster, leader, follower id.Node) error{
		"they do not hear it":   func(c *cluster, leader, follower id.Node) error { return c.Cut(testContext(c.t), leader, follower) },
		"it does not hear them": func(c *cluster, leader, follower id.Node) error { return c.Cut(testContext(c.t), follower, leader) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, withControllers(1), withShortSilence(), withoutRebalancing())
			topic := c.createTopic(1, 3)
			writes := c.startLoad(topic, 1)
			leader, followers := c.roles(topic)
			must(t, errors.Join(cut(c, leader, followers[0]), cut(c, leader, followers[1])))
			writes.awaitProgress()
			c.awaitBrokersAgree()
			if now, _ := c.roles(topic); now == leader {
				t.Errorf("writes go on under broker %d, which has no followers", now)
			}
			c.heal()
			writes.finish()
		})
	}
}

func TestFaultsACutIsSilenceAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withSetting("replica.lag.time.max.ms", "1000"), withoutRebalancing())
	topic := c.createTopic(1, 3)
	leader, followers := c.roles(topic)
	c.cut(followers[0], leader)
	c.kill(followers[0])
	c.start(followers[0])
	c.send(c.producer(), topic, "a")
	if got := c.storedBytes(followers[0], topic); got != 0 {
		t.Errorf("%d bytes crossed a link that was cut", got)
	}

	// The controller cannot tell a death behind a cut from the cut, and so waits for the session to end.
	c.cut(followers[1], c.ids(id.RoleController)...)
	c.kill(followers[1])
	time.Sleep(faultsRefusalWait)
	if isr := c.partition(topic, 0).ISR; !slices.Contains(isr, client.BrokerID(followers[1])) {
		t.Errorf("the ISR is %v: the end of broker %d was seen through a cut", isr, followers[1])
	}
	c.heal()
	c.start(followers[1])
	c.checkReplicas(topic)
}

func TestFaultsAnActiveControllerThatIsCutOffIsReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withSetting("broker.session.timeout.ms", "3000"))
	topic := c.createTopic(1, 3)
	writes := c.startLoad(topic, 1)
	deposed := c.activeController()
	others := slices.DeleteFunc(c.ids(id.RoleController), func(n id.Node) bool { return n == deposed })
	c.cut(deposed, others...) // brokers still reach it
	writes.failOver()
	if now := c.activeController(); now == deposed {
		t.Errorf("controller %d decides alone", now)
	}
	c.heal()
	writes.finish()
}

func TestFaultsNoHealthyBrokerIsFencedOnBusyCores(t *testing.T) {
	const session = 3 * time.Second
	c := startCluster(t, withSetting("broker.session.timeout.ms", "3000"), withSetting("replica.lag.time.max.ms", "10000"))
	const partitions = 6
	topic := c.createTopic(partitions, 3)
	before := c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return len(p.ISR) == 3 })
	brokers := func() []client.BrokerStatus {
		c.awaitBrokersAgree()
		status, err := c.client().Admin().ClusterStatus(testContext(t))
		must(t, err)
		for i := range status.Brokers {
			status.Brokers[i].Alive = true // gossip may be late to meet a broker or quick to suspect it, and fences nobody
		}
		return status.Brokers
	}
	were := brokers()

	busy, rest := context.WithTimeout(t.Context(), session+session/2)
	defer rest()
	var hogs sync.WaitGroup
	for range runtime.NumCPU() {
		hogs.Go(func() {
			for busy.Err() == nil {
			}
		})
	}
	p, value := c.producer(), []byte(strings.Repeat("x", 100))
	for busy.Err() == nil {
		must(t, p.Post(t.Context(), client.Record{Topic: topic, Value: value}))
	}
	hogs.Wait()
	must(t, p.Flush(testContext(t)))

	if are := brokers(); !slices.Equal(are, were) {
		t.Errorf("the brokers went from %+v to %+v", were, are)
	}
	for i, now := range c.awaitPartitions(topic, func(client.PartitionDescription) bool { return true }) {
		if now.LeaderEpoch != before[i].LeaderEpoch || len(now.ISR) != 3 {
			t.Errorf("a partition went from %+v to %+v", before[i], now)
		}
	}
}

func TestFaultsDevPartitionsAndHeals(t *testing.T) {
	t.Parallel()
	d := newDevRun(t, t.TempDir(), "--num-brokers", "2", "--num-controllers", "1", "--set", "broker.session.timeout.ms=1000").up()
	dev := func(args ...string) outcome {
		return runSluice(t, slices.Concat([]string{"dev"}, args, []string{"--dir", d.dir})...)
	}
	sdk, err := client.New(client.WithBrokers(d.nodes()[0].GRPC))
	must(t, err)
	defer sdk.Close()
	await := func(broker int, state client.BrokerState) {
		t.Helper()
		eventually(t, func() error {
			status, err := sdk.Admin().ClusterStatus(testContext(t))
			if err == nil && status.Brokers[broker-1].State != state {
				err = fmt.Errorf("the brokers are %+v", status.Brokers)
			}
			return err
		})
	}

	dev("partition", "2").expect(t, 0, "1 <-> 2 is cut", "2 <-> 101 is cut")
	await(2, client.BrokerFenced)
	alone, err := client.New(client.WithBrokers(d.nodes()[1].GRPC))
	must(t, err)
	defer alone.Close()
	eventually(t, func() error { // clients still reach it
		status, err := alone.Admin().ClusterStatus(testContext(t))
		if err == nil && !errors.Is(status.ControllerErr, errcode.NoController) {
			err = fmt.Errorf("broker 2 says %+v", status)
		}
		return err
	})
	dev("heal", "2", "--from", "101").expect(t, 0, "1 <-> 2 is cut")
	await(2, client.BrokerActive)
	dev("heal").expect(t, 0, "No link is cut or delayed")

	dev("partition", "2", "--from", "1", "--one-way").expect(t, 0, "2 -> 1 is cut")
	cliExpectStdout(t, dev("partition", "1", "--from", "101", "--one-way", "--delay", "20ms", "-o", "json"),
		`{"links":[{"from":1,"to":101,"cut":false,"delayMs":20},{"from":2,"to":1,"cut":true,"delayMs":0}]}`+"\n")

	dev("partition").expect(t, 2, "ID")
	dev("partition", "one").expect(t, 2, "not a node id")
	dev("partition", "1", "--delay", "-1s").expect(t, 2, "--delay")
	dev("partition", "7").expect(t, 1, "no node 7")
	dev("partition", "1", "--from", "1").expect(t, 1, "no link to itself")
}

func TestFaultsANodeTakesHooksOnlyFromASupervisor(t *testing.T) {
	t.Parallel()
	runSluice(t, "broker", "run", "--supervisor-fd", "0").expect(t, 2, "does not come from a supervisor")
	runSluice(t, "broker", "run", "--set", "supervisor-fd=0").expect(t, 2, "supervisor-fd")
	if help := runSluice(t, "broker", "run", "--help").stdout; strings.Contains(help, "supervisor") {
		t.Errorf("the help offers the flag:\n%s", help)
	}
}
