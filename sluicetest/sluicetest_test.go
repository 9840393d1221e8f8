package sluicetest_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/golden"
	"github.com/sluicemq/sluice/sluicetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestTheGuideShowsTheExample(t *testing.T) {
	example := strings.TrimPrefix(read(t, "example_test.go"), "package sluicetest_test\n\n")
	golden.Section(t, "../docs/testing.md", "example", "```go\n"+example+"```\n")
}

func TestTheExampleRunsInAnotherModuleWithNothingOnThePath(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("..")
	must(t, err)
	const module = "github.com/sluicemq/sluice"
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod": strings.Replace(read(t, "../go.mod"), "module "+module, "module example.com/shop", 1) +
			fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", module, root),
		"go.sum":         read(t, "../go.sum"),
		"orders_test.go": read(t, "example_test.go"),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-o", "shop.test")
	run := exec.CommandContext(t.Context(), "./shop.test", "-test.v")
	run.Env = []string{"TMPDIR=" + t.TempDir()}
	var output []byte
	for _, cmd := range []*exec.Cmd{build, run} {
		cmd.Dir = dir
		if output, err = cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
	}
	if !strings.Contains(string(output), "--- PASS: TestOrders") {
		t.Errorf("it printed:\n%s", output)
	}
}

func TestFaultsTakeEffectAndTheClusterEndsWithItsTest(t *testing.T) {
	t.Parallel()
	var addresses []string
	t.Run("faults", func(t *testing.T) {
		cluster := sluicetest.Start(t, sluicetest.WithControllers(1), sluicetest.WithSetting("broker.session.timeout.ms", "1500"),
			sluicetest.WithSetting("auto.leader.rebalance.enable", "false"))
		addresses = append(cluster.GRPCAddresses(), cluster.KafkaAddresses()...)
		if got := fmt.Sprint(cluster.Brokers(), cluster.Controllers()); got != "[1 2 3] [101]" {
			t.Errorf("the nodes are %s", got)
		}
		send := func(topic string, options ...client.ProducerOption) error {
			p, err := cluster.Client().NewProducer(options...)
			must(t, err)
			_, err = p.Send(t.Context(), client.Record{Topic: topic, Value: []byte("x")})
			return err
		}
		must(t, send("orders"))

		const delay = 100 * time.Millisecond
		for _, broker := range cluster.Brokers() { // a stall may change the leader, or drop a follower
			cluster.Delay(broker, broker%3+1, delay)
		}
		began := time.Now()
		if must(t, send("orders")); time.Since(began) < delay {
			t.Errorf("a write took %s over a link of %s", time.Since(began), delay)
		}
		cluster.AwaitInSync("orders")
		leader := cluster.Leader("orders", 0)
		cluster.Isolate(leader)
		if must(t, send("orders")); cluster.Leader("orders", 0) == leader {
			t.Errorf("broker %d leads in isolation", leader)
		}
		cluster.Heal()
		cluster.AwaitInSync("orders")

		// With one replica, the lead cannot move away from the full disk.
		_, err := cluster.Client().Admin().CreateTopic(t.Context(), client.NewTopic{Name: "single", Partitions: 1, Replicas: 1})
		must(t, err)
		must(t, send("single"))
		leader = cluster.Leader("single", 0)
		cluster.Disk(leader, sluicetest.DiskFault{Full: true})
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			// A broker that was fenced for a stall refuses for that reason, until it is back.
			if err := send("single", client.WithRetries(0)); errors.Is(err, errcode.DiskFull) {
				break
			} else if err == nil || time.Now().After(deadline) {
				t.Fatalf("a full disk gave %v", err)
			}
		}
		cluster.FlipByte(leader, 1)
		cluster.Pause(cluster.Controllers()...)
	})
	for _, address := range addresses {
		if conn, err := net.Dial("tcp", address); err == nil {
			t.Errorf("%s is still open", address)
			_ = conn.Close()
		}
	}
}
