package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// devNode is a node as an outside script reads it from cluster.json.
type devNode struct {
	ID    int    `json:"id"`
	Role  string `json:"role"`
	PID   int    `json:"pid"`
	Dir   string `json:"dir"`
	GRPC  string `json:"grpc"`
	Kafka string `json:"kafka"`
	HTTP  string `json:"http"`
	State string `json:"state"`
}

// devRun is a running "sluice dev".
type devRun struct {
	*program
	dir string
}

func newDevRun(t *testing.T, dir string, args ...string) devRun {
	p := newProgram(t, append([]string{"dev", "--free-ports", "--dir", dir}, args...)...)
	p.Cancel = func() error { return p.Process.Signal(syscall.SIGTERM) }
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // as a shell would start it
	checkLogsAtEnd(t, dir)
	return devRun{program: p, dir: dir}
}

func (d devRun) up() devRun {
	d.t.Helper()
	d.start().awaitStderr("Sluice is ready")
	return d
}

var devSmallest = []string{"--num-brokers", "1", "--num-controllers", "1"}

func (d devRun) nodes() []devNode {
	d.t.Helper()
	data, err := os.ReadFile(filepath.Join(d.dir, "cluster.json"))
	must(d.t, err)
	var file struct {
		Nodes []devNode `json:"nodes"`
	}
	must(d.t, json.Unmarshal(data, &file))
	return file.Nodes
}

func (d devRun) do(action, node string) outcome {
	d.t.Helper()
	return runSluice(d.t, "dev", action, node, "--dir", d.dir)
}

func (n devNode) exists() bool { return syscall.Kill(n.PID, 0) == nil }

func (n devNode) ready() error {
	response, err := http.Get("http://" + n.HTTP + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("node %d answers %s", n.ID, response.Status)
	}
	return nil
}

func TestDevRunsSixProcessesAndReopensThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := newDevRun(t, dir).up()
	before := first.nodes()
	var names []string
	for _, n := range before {
		names = append(names, fmt.Sprint(n.Role, " ", n.ID))
		eventually(t, n.ready)
		if group, _ := syscall.Getpgid(n.PID); group == first.Process.Pid {
			t.Errorf("Ctrl-C would reach node %d directly", n.ID)
		}
		if _, err := os.Stat(n.Dir); err != nil || (n.GRPC != "" && n.Kafka != "") != (n.Role == "broker") {
			t.Errorf("cluster.json has %+v (%v)", n, err)
		}
	}
	if got := strings.Join(names, ","); got != "broker 1,broker 2,broker 3,controller 101,controller 102,controller 103" {
		t.Errorf("the nodes are %s", got)
	}
	write := newProgram(t, "produce", "kept", "--brokers", before[0].GRPC)
	write.Stdin = strings.NewReader("hello\n")
	write.start().wait().expect(t, 0)
	runSluice(t, "dev", "--dir", dir).expect(t, 1, "already running")

	must(t, syscall.Kill(-first.Process.Pid, syscall.SIGINT))
	first.wait().expect(t, 0)
	if slices.ContainsFunc(before, devNode.exists) {
		t.Error("a node outlived sluice dev")
	}
	if _, err := os.Stat(filepath.Join(dir, "cluster.json")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("cluster.json outlived the cluster: %v", err)
	}
	first.do("kill", "1").expect(t, 1, "no cluster is running")
	runSluice(t, "dev", "--dir", dir, "--num-controllers", "1").expect(t, 1, "--num-controllers 3")

	after := newDevRun(t, dir).up().nodes()
	if !slices.EqualFunc(before, after, func(a, b devNode) bool { a.PID = b.PID; return a == b }) {
		t.Errorf("the cluster was %+v, and reopened as %+v", before, after)
	}
	read := runSluice(t, "consume", "kept", "--from", "earliest", "--count", "1", "--brokers", after[0].GRPC).expect(t, 0)
	if read.stdout != "hello\n" {
		t.Errorf("read %q after reopening", read.stdout)
	}
}

func TestDevActsOnNodes(t *testing.T) {
	t.Parallel()
	// The folder's path is too long for a Unix socket.
	d := newDevRun(t, filepath.Join(t.TempDir(), strings.Repeat("long ", 30)), devSmallest...).up()
	step := func(action, node string, index int, state string) devNode {
		t.Helper()
		d.do(action, node).expect(t, 0)
		n := d.nodes()[index]
		if n.State != state || n.exists() == (state == "down") {
			t.Fatalf("after %s, cluster.json has %+v", action, n)
		}
		return n
	}
	killed := step("kill", "1", 0, "down")
	d.do("pause", "1").expect(t, 1, "broker 1 is down")
	started := step("start", "1", 0, "running")
	must(t, healthIs(started.HTTP, "/joinedz", http.StatusOK, "")())
	eventually(t, started.ready)
	if started.PID == killed.PID || started.GRPC != killed.GRPC {
		t.Errorf("%+v came back as %+v", killed, started)
	}

	step("pause", "1", 0, "paused")
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", started.PID)); err == nil && !strings.Contains(string(stat), ") T ") {
		t.Errorf("the paused process is %s", stat)
	}
	d.do("start", "1").expect(t, 1, "resume it")
	step("resume", "1", 0, "running")
	step("stop", "1", 0, "down")

	// A node that dies by another hand is noted and left down. Nodes can then be started in any order.
	must(t, syscall.Kill(d.nodes()[1].PID, syscall.SIGKILL))
	d.awaitStderr("controller 101 is down (signal: killed)")
	broker := step("start", "1", 0, "running")
	step("start", "101", 1, "running")
	eventually(t, broker.ready)

	d.do("kill", "7").expect(t, 1, "no node 7, only [1 101]")
	d.do("kill", "one").expect(t, 2, "not a node id")
}

func TestDevTakesItsNodesAlongWhenKilled(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux signals the children of a killed process")
	}
	d := newDevRun(t, t.TempDir(), devSmallest...).up()
	nodes := d.nodes()
	d.do("pause", "1").expect(t, 0)
	must(t, d.Process.Kill())
	d.wait()
	for _, n := range nodes {
		eventually(t, func() error {
			if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.PID)); err == nil && !strings.Contains(string(stat), ") Z ") {
				return fmt.Errorf("node %d still runs", n.ID)
			}
			return nil
		})
	}
	d.do("kill", "1").expect(t, 1, "no cluster is running")
	if reopened := newDevRun(t, d.dir).up().nodes(); len(reopened) != len(nodes) {
		t.Errorf("reopened as %+v", reopened)
	}
}

func TestDevGivesSettingsToTheRolesThatHaveThem(t *testing.T) {
	t.Parallel()
	d := newDevRun(t, t.TempDir(), append(devSmallest, "--set", "auto.leader.rebalance.enable=false")...)
	d.Env = append(d.Env, "SLUICE_SET_NUM_PARTITIONS=4")
	address := d.up().nodes()[0].GRPC
	runSluice(t, "topic", "create", "t", "--brokers", address).expect(t, 0)
	described := runSluice(t, "topic", "describe", "t", "-o", "json", "--brokers", address).expect(t, 0)
	if got := strings.Count(described.stdout, `"leaderEpoch"`); got != 4 {
		t.Errorf("the topic has %d partitions, want 4: %s", got, described.stdout)
	}
}

func TestDevRefusesBadOptionsBeforeItWritesAnything(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--set num.partition=3":       `the nearest is "num.partitions"`,
		"--set min.insync.replicas=0": "from 1 to",
		"--set node.id=5":             "chooses node.id itself",
		"--num-controllers 2":         "1, 3 or 5",
		"--num-brokers 0":             "at least 1",
		"kil":                         `did you mean "kill"`,
	} {
		dir := filepath.Join(t.TempDir(), "dev")
		runSluice(t, append([]string{"dev", "--free-ports", "--dir", dir}, strings.Fields(args)...)...).expect(t, 2, want)
		expectNothingAt(t, dir)
	}
}

func TestDevSaysWhyItCannotStart(t *testing.T) {
	d := newDevRun(t, t.TempDir(), devSmallest...).up()
	broker := d.nodes()[0]
	d.do("stop", "1").expect(t, 0)
	squatter, err := net.Listen("tcp", broker.Kafka)
	must(t, err)
	defer squatter.Close()
	d.do("start", "1").expect(t, 1, "broker 1 ended", "KAFKA listener", "address already in use")
	must(t, d.Cancel())
	d.wait().expect(t, 0)
	runSluice(t, "dev", "--dir", d.dir).expect(t, 1, broker.Kafka, "--free-ports")

	must(t, squatter.Close())
	must(t, os.Remove(filepath.Join(broker.Dir, "identity.json")))
	must(t, os.WriteFile(filepath.Join(broker.Dir, "data"), nil, 0o600))
	runSluice(t, "dev", "--dir", d.dir).expect(t, 1, "broker 1 ended", "no identity.json")
}
