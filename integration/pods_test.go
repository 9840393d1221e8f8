package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// healthIs returns a check that a route answers with the status, and says the text.
func healthIs(address, route string, status int, text string) func() error {
	return func() error {
		response, err := http.Get("http://" + address + route)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != status || !strings.Contains(string(body), text) {
			return fmt.Errorf("%s answers %s %q, want %d %q", route, response.Status, body, status, text)
		}
		return err
	}
}

func TestABrokerIsReadyOnceBackInItsISRsAndThenWhateverOthersDo(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, withControllers(1), withDiskHooks())
	topic := c.createTopic(1, 3)
	leader, followers := c.roles(topic)
	late, web := followers[0], c.node(followers[0]).HTTP
	c.stop(late)
	c.awaitOutOfSync(topic, late)
	c.send(c.producer(), topic, "a")
	c.wipe(late)
	c.cut(late, leader, followers[1])
	c.start(late)
	eventually(t, healthIs(web, "/readyz", http.StatusServiceUnavailable, topic+"/0"))
	must(t, healthIs(web, "/livez", http.StatusOK, "ok")())
	c.heal()
	eventually(t, healthIs(web, "/readyz", http.StatusOK, "ok"))

	c.disk(devcluster.DiskFault{Full: true}, late)
	c.send(c.producer(), topic, "b")
	eventually(t, healthIs(web, "/readyz", http.StatusServiceUnavailable, "disk"))
	c.kill(append(c.ids(id.RoleController), leader, followers[1])...)
	c.healDisk(late)
	eventually(t, healthIs(web, "/readyz", http.StatusOK, "ok"))
}

// newVolume is a folder as a new file system has it.
func newVolume(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0))
	return dir
}

// startPod starts a node as a StatefulSet would, on new ports. Its external addresses are those spelled "localhost".
func startPod(t *testing.T, name, volume string, settings ...string) *program {
	role, _, _ := strings.Cut(name, "-")
	if role == "broker" {
		settings = append([]string{
			"node.id=1+" + name, "listeners=EXTERNAL_GRPC://localhost:0,EXTERNAL_KAFKA://localhost:0", "broker.session.timeout.ms=30000",
		}, settings...)
	} else {
		settings = append(settings, "node.id=101+"+name, "controller.quorum.size=1")
	}
	p := loneNode(t, role, volume, settings...)
	p.Env = append(p.Env, "SLUICE_PORT=tcp://127.0.0.1:1", "SLUICE_SET_SERVICE_HOST=127.0.0.1", "SLUICE_SET_PORT=tcp://127.0.0.1:1")
	return p.start()
}

// bound returns the address of one of a node's listeners, once the node is ready.
func (p *program) bound(listener string) string {
	p.t.Helper()
	p.awaitStderr("msg=ready")
	return regexp.MustCompile(`\b` + listener + `://([^,"\s]+)`).FindStringSubmatch(p.stderr.String())[1]
}

func (p *program) client(listener string) *client.Client {
	sdk, err := client.New(client.WithBrokers(p.bound(listener)))
	must(p.t, err)
	p.t.Cleanup(func() { _ = sdk.Close() })
	return sdk
}

func TestPodsReturnAtNewAddressesAndAnOldProcessGivesWay(t *testing.T) {
	// The old process is refused once its successor is heard from, which must be while it still waits for an answer.
	const shortSession, successorsSession = "broker.session.timeout.ms=2000", "broker.session.timeout.ms=6000"
	volumes := []string{newVolume(t), newVolume(t), newVolume(t)}
	startAll := func() (pods []*program, seeds string) {
		controller := startPod(t, "controller-0", volumes[2])
		seeds = "cluster.seeds=" + controller.bound("PEER")
		pods = []*program{startPod(t, "broker-0", volumes[0], seeds), startPod(t, "broker-1", volumes[1], seeds, shortSession), controller}
		pods[1].bound("GRPC")
		return pods, seeds
	}
	// Both replicas must take the write.
	write := func(through *program, want client.Offset) {
		t.Helper()
		producer, err := through.client("GRPC").NewProducer()
		must(t, err)
		defer producer.Close(t.Context())
		receipt, err := producer.Send(testContext(t), client.Record{Topic: "orders", Value: []byte("v")})
		must(t, err)
		kafkaEqual(t, "offset", receipt.Offset, want)
	}
	pods, _ := startAll()
	_, err := pods[0].client("GRPC").Admin().CreateTopic(testContext(t), client.NewTopic{
		Name: "orders", Partitions: 1, Replicas: 2, Settings: map[string]string{"min.insync.replicas": "2"},
	})
	must(t, err)
	write(pods[0], 0)
	for _, p := range pods {
		must(t, p.Process.Kill())
	}
	for _, p := range pods {
		p.wait()
	}
	pods, seeds := startAll()
	write(pods[0], 1)

	// A pod that is force-deleted on a silent machine comes back with a blank volume. Then the machine wakes.
	old := pods[1]
	must(t, old.Process.Signal(syscall.SIGSTOP))
	pods[2].awaitStderr("broker 2 was fenced: no heartbeat")
	successor := startPod(t, "broker-1", newVolume(t), seeds, successorsSession)
	successor.bound("GRPC")
	must(t, old.Process.Signal(syscall.SIGCONT))
	old.wait().expect(t, 1, "DUPLICATE_BROKER_REGISTRATION")
	write(successor, 2)
}

func TestAClientGetsTheAddressesOfItsListener(t *testing.T) {
	t.Parallel()
	seeds := startLoneController(t)
	const few = "offsets.topic.replication.factor=2"
	pods := []*program{startPod(t, "broker-0", t.TempDir(), seeds, few), startPod(t, "broker-1", t.TempDir(), seeds, few)}
	pods[1].bound("GRPC")
	ctx := testContext(t)
	for prefix, host := range map[string]string{"": "127.0.0.1", "EXTERNAL_": "localhost"} {
		want := func(broker int32, listener string) string {
			_, port, _ := net.SplitHostPort(pods[broker-1].bound(prefix + listener))
			return net.JoinHostPort(host, port)
		}
		conn, err := grpc.NewClient(want(1, "GRPC"), grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		logs, admin := sluicev1.NewLogServiceClient(conn), sluicev1.NewAdminServiceClient(conn)
		// Its only replica is on the other broker, so that this one gives hints.
		created, err := admin.CreateTopic(ctx, &sluicev1.CreateTopicRequest{Topic: host, Placement: []*sluicev1.Placement{{Replicas: []int32{2}}}})
		must(t, err)
		described, err := logs.Metadata(ctx, &sluicev1.MetadataRequest{})
		must(t, err)
		kafkaEqual(t, "Metadata", described.GetBrokers()[1].GetAddress(), want(2, "GRPC"))
		status, err := admin.ClusterStatus(ctx, &sluicev1.ClusterStatusRequest{})
		must(t, err)
		kafkaEqual(t, "ClusterStatus", status.GetBrokers()[1].GetBroker().GetKafkaAddress(), want(2, "KAFKA"))
		stream, err := logs.Produce(ctx)
		must(t, err)
		refused := grpcProducer{stream, t, created.GetTopic()}.write(0, grpcBatch("v"))
		kafkaEqual(t, "gRPC hint", refused.GetError().GetLeader().GetAddress(), want(2, "GRPC"))
		var found *sluicev1.FindCoordinatorResponse
		eventually(t, func() (err error) {
			found, err = sluicev1.NewGroupServiceClient(conn).FindCoordinator(ctx,
				&sluicev1.FindCoordinatorRequest{Kind: sluicev1.CoordinatorKind_COORDINATOR_KIND_GROUP, Key: "g"})
			return err
		})
		kafkaEqual(t, "gRPC coordinator", found.GetAddress(), want(found.GetBroker(), "GRPC"))
		published, err := sluicev1.NewGatewayServiceClient(conn).Publish(ctx, &sluicev1.PublishRequest{
			Topic: host, Records: []*sluicev1.Record{{}},
		})
		must(t, err)
		kafkaEqual(t, "the gateway's error", published.GetResults()[0].GetError().GetMessage(), "")

		socket, err := net.Dial("tcp", want(1, "KAFKA"))
		must(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		k := &kafkaConn{Conn: socket, t: t}
		expect := func(what string, broker int32, host string, port int32) {
			t.Helper()
			kafkaEqual(t, what, net.JoinHostPort(host, fmt.Sprint(port)), want(broker, "KAFKA"))
		}
		listed := kafkaCall[*kmsg.MetadataResponse](k, &kmsg.MetadataRequest{Version: 12}).Brokers[1]
		expect("Kafka's Metadata", 2, listed.Host, listed.Port)
		member := kafkaCall[*kmsg.DescribeClusterResponse](k, &kmsg.DescribeClusterRequest{}).Brokers[1]
		expect("DescribeCluster", 2, member.Host, member.Port)
		coordinator := kafkaCall[*kmsg.FindCoordinatorResponse](k, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"})
		expect("FindCoordinator", coordinator.NodeID, coordinator.Host, coordinator.Port)
		hint := kafkaCall[*kmsg.ProduceResponse](k, kafkaTopic{name: host}.produceRequest(10, -1, kafkaBatch("v"))).Brokers[0]
		expect("Kafka's hint", 2, hint.Host, hint.Port)
	}
}

func TestTheSDKLeavesABrokerThatAStaleNameLedTo(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	leader, followers := c.roles(topic)
	var misled atomic.Bool
	sdk := c.client(client.WithBrokers(c.node(followers[1]).GRPC), client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if address == c.node(leader).GRPC && !misled.Swap(true) {
			address = c.node(followers[0]).GRPC
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}))
	producer, err := sdk.NewProducer()
	must(t, err)
	defer producer.Close(t.Context())
	c.send(producer, topic, "a")
	c.expectValues(topic, "a")
}
