package integration

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
)

func expectNothingAt(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was written (%v)", path, err)
	}
}

// loneNode prepares one node on any free ports, outside a local cluster. Its only seed never answers, unless the
// settings name another.
func loneNode(t *testing.T, role, dir string, settings ...string) *program {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	listeners := "listeners=PEER://127.0.0.1:0,HTTP://127.0.0.1:0"
	if role == "broker" {
		listeners += ",GRPC://127.0.0.1:0,KAFKA://127.0.0.1:0"
	}
	args := []string{role, "run", "--set", "log.dirs=" + dir, "--set", listeners, "--set", "cluster.seeds=" + silent.Addr().String()}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return newProgram(t, args...)
}

// startLoneController founds a cluster of one, and returns the setting by which a broker joins it.
func startLoneController(t *testing.T, settings ...string) (seeds string) {
	p := loneNode(t, "controller", t.TempDir(), append(settings, "controller.quorum.size=1")...).start()
	p.awaitStderr("msg=ready")
	return "cluster.seeds=" + regexp.MustCompile(`PEER://([0-9.:]+)`).FindStringSubmatch(p.stderr.String())[1]
}

func terminate(t *testing.T, p *program) {
	t.Helper()
	must(t, p.Process.Signal(syscall.SIGTERM))
	p.wait().expect(t, 0, "msg=stopped")
}

func TestATakenPortIsNamedAndNothingIsWritten(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for _, name := range []string{"GRPC", "KAFKA", "PEER", "HTTP"} {
		dir := filepath.Join(t.TempDir(), "data")
		loneNode(t, "broker", dir, "listeners="+name+"://"+taken.Addr().String()).start().wait().
			expect(t, 1, taken.Addr().String(), "address already in use", "listeners="+name+"://")
		expectNothingAt(t, dir)
	}
}

func TestSettingsComeFromFileThenEnvironmentThenFlags(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "broker.yaml")
	must(t, os.WriteFile(file, []byte("node:\r\n  id: 5\r\n"), 0o600))
	run := func(want string, environment []string, settings ...string) {
		p := loneNode(t, "broker", t.TempDir(), settings...)
		p.Args, p.Env = append(p.Args, "--config", file), append(p.Env, environment...)
		p.start().awaitStderr("msg=starting " + want)
	}
	run("node=5", []string{"SLUICE_NODE_ID=9", "SLUICE_PORT=tcp://127.0.0.1:1"})
	run("node=6", []string{"SLUICE_SET_NODE_ID=6"})
	run("node=7", []string{"SLUICE_SET_NODE_ID=6"}, "node.id=7")

	dir := filepath.Join(t.TempDir(), "data")
	loneNode(t, "broker", dir, "broker.rak=a").start().wait().expect(t, 2, `the nearest is "broker.rack"`)
	expectNothingAt(t, dir)
}

func TestADataFolderServesOnlyItsOwnNode(t *testing.T) {
	t.Parallel()
	dir, seeds := t.TempDir(), startLoneController(t)
	const session = "broker.session.timeout.ms=10000" // an owner that is silent for so long gives way
	owner := loneNode(t, "broker", dir, seeds, session).start()
	owner.awaitStderr("msg=ready")
	loneNode(t, "broker", dir, seeds).start().wait().expect(t, 1, "in use by another process")
	loneNode(t, "broker", t.TempDir(), seeds, session).start().wait().expect(t, 1, "DUPLICATE_BROKER_REGISTRATION")
	terminate(t, owner)

	loneNode(t, "broker", dir, seeds, "node.id=2").start().wait().expect(t, 1, "belongs to broker 1, and this is broker 2")
	loneNode(t, "controller", dir).start().wait().expect(t, 1, "belongs to broker 1, and this is controller 101")
	loneNode(t, "broker", dir, startLoneController(t)).start().wait().expect(t, 1, "INCONSISTENT_CLUSTER_ID")

	// Its own node gets it back, on other ports.
	loneNode(t, "broker", dir, seeds).start().awaitStderr("msg=ready")
}

func TestANodeThatFindsNoClusterSaysSoAndStopsCleanly(t *testing.T) {
	t.Parallel()
	seeds := startLoneController(t, "cluster.name=other")
	for _, role := range []string{"broker", "controller"} {
		p := loneNode(t, role, t.TempDir(), seeds).start()
		p.awaitStderr(`has cluster.name \"other\", and this node \"sluice\"`)
		terminate(t, p)
	}
}
