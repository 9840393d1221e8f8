package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// cluster is a running cluster as one test sees it. Its methods end that test when they fail.
type cluster struct {
	*devcluster.Cluster
	t testing.TB
}

type clusterOption func(*devcluster.Options)

func withBrokers(n int) clusterOption     { return func(o *devcluster.Options) { o.Brokers = n } }
func withControllers(n int) clusterOption { return func(o *devcluster.Options) { o.Controllers = n } }

func withSetting(name, value string) clusterOption {
	return func(o *devcluster.Options) { o.Settings[name] = value }
}

// withDir reopens the folder of a cluster that has been closed.
func withDir(dir string) clusterOption { return func(o *devcluster.Options) { o.Dir = dir } }

func launch(dir string, options ...clusterOption) (*devcluster.Cluster, error) {
	dependOnSources()
	o := devcluster.Options{Dir: dir, Binary: sluiceBinary, FreePorts: true, Settings: map[string]string{
		// A starved machine must not pass for a silent broker. Tests of silence shorten these.
		"broker.session.timeout.ms": "30000",
		"replica.lag.time.max.ms":   "30000",
		// Records with fixed timestamps are older than the default retention. Tests of cleaning shorten this.
		"log.retention.check.interval.ms": "3600000",
	}}
	for _, option := range options {
		option(&o)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return devcluster.Start(ctx, o)
}

// startCluster gives the test a cluster of its own, by default of three brokers and three controllers.
func startCluster(t testing.TB, options ...clusterOption) *cluster {
	t.Helper()
	dir := t.TempDir()
	checkLogsAtEnd(t, dir)
	running, err := launch(dir, options...)
	must(t, err)
	t.Cleanup(func() {
		if err := running.Close(); err != nil {
			t.Error(err)
		}
	})
	return &cluster{Cluster: running, t: t}
}

// lazyCluster is started by the first test that wants it, and lasts for the whole run.
type lazyCluster struct {
	once    sync.Once
	cluster *devcluster.Cluster
	err     error
}

var shared, sharedSecure lazyCluster

func (l *lazyCluster) get(t testing.TB, dir string, options ...clusterOption) *cluster {
	t.Helper()
	l.once.Do(func() { l.cluster, l.err = launch(dir, options...) })
	must(t, l.err)
	return &cluster{Cluster: l.cluster, t: t}
}

// sharedCluster is for tests that inject no faults and touch only topics named by [topicName].
func sharedCluster(t testing.TB) *cluster {
	t.Helper()
	return shared.get(t, filepath.Join(scratch, "shared"))
}

func closeSharedCluster(failed bool) error {
	return errors.Join(shared.close(failed), sharedSecure.close(failed))
}

func (l *lazyCluster) close(failed bool) error {
	if l.cluster == nil {
		return nil
	}
	err := errors.Join(l.cluster.Close(), findCrashes(l.cluster.Dir()))
	if failed || err != nil {
		fmt.Fprintf(os.Stderr, "The logs of the cluster %q:\n%s", filepath.Base(l.cluster.Dir()), logTails(l.cluster.Dir()))
	}
	return err
}

var (
	topicCount  atomic.Int64
	notForTopic = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// topicName returns a name that no other call gives, and that tells which test it belongs to.
func topicName(t testing.TB) string {
	return fmt.Sprintf("%.100s-%d", notForTopic.ReplaceAllString(t.Name(), "-"), topicCount.Add(1))
}

// testContext returns a context that ends with the test, or when patience runs out.
func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func (c *cluster) node(node id.Node) devcluster.Node {
	c.t.Helper()
	for _, n := range c.Nodes() {
		if n.ID == node {
			return n
		}
	}
	c.t.Fatalf("there is no node %d", node)
	return devcluster.Node{}
}

func (c *cluster) ids(role id.Role) []id.Node {
	var ids []id.Node
	for _, n := range c.Nodes() {
		if n.Role == role {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

func (c *cluster) kill(nodes ...id.Node)   { c.t.Helper(); c.act("kill", c.Kill, nodes) }
func (c *cluster) stop(nodes ...id.Node)   { c.t.Helper(); c.act("stop", c.Stop, nodes) }
func (c *cluster) pause(nodes ...id.Node)  { c.t.Helper(); c.act("pause", c.Pause, nodes) }
func (c *cluster) resume(nodes ...id.Node) { c.t.Helper(); c.act("resume", c.Resume, nodes) }
func (c *cluster) start(nodes ...id.Node)  { c.t.Helper(); c.act("start", c.Start, nodes) }

// act does one thing to all the nodes at once.
func (c *cluster) act(name string, do func(context.Context, id.Node) error, nodes []id.Node) {
	c.t.Helper()
	c.t.Log(name, nodes)
	ctx, errs := testContext(c.t), make([]error, len(nodes))
	var all sync.WaitGroup
	for i, node := range nodes {
		all.Go(func() { errs[i] = do(ctx, node) })
	}
	all.Wait()
	must(c.t, errors.Join(errs...))
}

// checkLogsAtEnd fails the test if a node in dir crashed, and shows the nodes' logs if the test has failed.
func checkLogsAtEnd(t testing.TB, dir string) {
	t.Cleanup(func() {
		if err := findCrashes(dir); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log("the nodes' logs:\n" + logTails(dir))
		}
	})
}

// shownLines bounds what is shown of one log.
const shownLines = 60

var crashMark = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|goroutine \d+ \[running\]`)

func findCrashes(dir string) error {
	var errs []error
	for _, path := range nodeLogs(dir) {
		text, err := os.ReadFile(path)
		if at := crashMark.FindIndex(text); at != nil {
			lines := strings.SplitAfter(string(text[at[0]:]), "\n")
			err = fmt.Errorf("%s shows a crash:\n%s", filepath.Base(path), strings.Join(lines[:min(len(lines), shownLines)], ""))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func logTails(dir string) string {
	var all strings.Builder
	for _, path := range nodeLogs(dir) {
		text, _ := os.ReadFile(path)
		lines := strings.SplitAfter(string(text), "\n")
		fmt.Fprintf(&all, "--- %s\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-shownLines):], ""))
	}
	return all.String()
}

func nodeLogs(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".out" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}
