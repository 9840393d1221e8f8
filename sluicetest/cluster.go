// Package sluicetest gives a Go test a Sluice cluster of real processes, and the means to break it.
//
//	cluster := sluicetest.Start(t)
//	app := newApp(cluster.GRPCAddresses())
//	cluster.Kill(cluster.Leader("orders", 0))
//
// Nothing need be installed, and nothing needs root. Each node is the test binary, started again: this package's
// init function sees that, and runs the node in place of the tests and TestMain. The init functions of other
// packages may run in each node too.
//
// A method returns once its fault is in force. It ends the test if it fails, so call it from the test's goroutine.
package sluicetest

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

const (
	// patience bounds each call.
	patience = 2 * time.Minute
	// shownLines is how much of each node's log a failed test gets.
	shownLines = 30
)

func init() {
	if devcluster.RunsNode(os.Args) {
		os.Exit(cli.Sluice())
	}
}

// Node is the id of a node. Brokers count from 1, and controllers from 101.
type Node int

// Option changes the cluster that [Start] starts.
type Option func(*options)

type options struct{ cluster devcluster.Options }

// WithBrokers sets the number of brokers. The default is 3.
func WithBrokers(n int) Option { return func(o *options) { o.cluster.Brokers = n } }

// WithControllers sets the number of controllers: 1, 3 or 5. The default is 3.
func WithControllers(n int) Option { return func(o *options) { o.cluster.Controllers = n } }

// WithSetting gives a setting to every node whose role has it. The defaults are those of sluice dev, so topics are
// created on first use.
func WithSetting(name, value string) Option {
	return func(o *options) { o.cluster.Settings[name] = value }
}

// Cluster is a running cluster that belongs to one test.
type Cluster struct {
	t     testing.TB
	nodes *devcluster.Cluster
}

// Start returns a new cluster, on free loopback ports, once it takes writes. When the test ends the nodes are
// killed and their data is deleted. If it has failed, the end of each node's log is shown.
func Start(t testing.TB, with ...Option) *Cluster {
	t.Helper()
	o := options{devcluster.Options{Dir: t.TempDir(), FreePorts: true, Faults: true, Settings: map[string]string{}}}
	for _, option := range with {
		option(&o)
	}
	c := &Cluster{t: t}
	c.do(func(ctx context.Context) (err error) {
		c.nodes, err = devcluster.Start(ctx, o.cluster)
		return err
	})
	t.Cleanup(c.close)
	return c
}

func (c *Cluster) close() {
	if c.t.Failed() {
		for _, n := range c.nodes.Nodes() {
			log, _ := os.ReadFile(n.Log)
			lines := strings.SplitAfter(string(log), "\n")
			c.t.Logf("%s is %s. Its log ends:\n%s", n, n.State, strings.Join(lines[max(0, len(lines)-shownLines):], ""))
		}
	}
	c.Kill(slices.Concat(c.Brokers(), c.Controllers())...)
	c.do(func(context.Context) error { return c.nodes.Close() })
}

// do does not use the test's context, so that a cleanup function can use the cluster too.
func (c *Cluster) do(act func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := act(ctx); err != nil {
		c.t.Fatalf("sluicetest: %v", err)
	}
}

// GRPCAddresses returns what [client.WithBrokers] needs. A node keeps its addresses when it is started again.
func (c *Cluster) GRPCAddresses() []string { return c.nodes.GRPCAddresses() }

// KafkaAddresses returns the bootstrap servers for a Kafka client.
func (c *Cluster) KafkaAddresses() []string { return c.nodes.KafkaAddresses() }

// Client returns a new client of the cluster, which is closed when the test ends.
func (c *Cluster) Client(with ...client.Option) (sdk *client.Client) {
	c.t.Helper()
	c.do(func(context.Context) (err error) {
		sdk, err = client.New(append([]client.Option{client.WithBrokers(c.GRPCAddresses()...)}, with...)...)
		return err
	})
	c.t.Cleanup(func() { _ = sdk.Close() })
	return sdk
}

// Brokers returns every broker, up or not.
func (c *Cluster) Brokers() []Node { return c.withRole(id.RoleBroker) }

// Controllers returns every controller, up or not.
func (c *Cluster) Controllers() []Node { return c.withRole(id.RoleController) }

func (c *Cluster) withRole(role id.Role) (nodes []Node) {
	for _, n := range c.nodes.Nodes() {
		if n.Role == role {
			nodes = append(nodes, Node(n.ID))
		}
	}
	return nodes
}
