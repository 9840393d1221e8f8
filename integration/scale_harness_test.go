package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/devcluster"
)

// withDefaults takes back the settings that make tests patient. Records with fixed timestamps are still kept.
func withDefaults() clusterOption {
	return func(o *devcluster.Options) { o.Settings = map[string]string{"log.retention.ms": "3153600000000"} }
}

// startMeasuredCluster starts a cluster with the product's own time-outs, which decide how often its nodes wake.
func startMeasuredCluster(b *testing.B, options ...clusterOption) *cluster {
	b.Helper()
	if runtime.GOOS != "linux" {
		b.Skip("the figures come from /proc")
	}
	c := startCluster(b, append([]clusterOption{withDefaults()}, options...)...)
	c.t = unlogged{b}
	return c
}

// usage is what the kernel has counted for some processes.
type usage struct {
	cpu time.Duration
	// switches is how often a thread was given a core.
	switches int64
	// memory is in bytes, and leaves out the page cache and the program file.
	memory int64
	// read is the bytes that came from sockets and files.
	read int64
}

func (u usage) since(before usage) usage {
	return usage{u.cpu - before.cpu, u.switches - before.switches, u.memory - before.memory, u.read - before.read}
}

// usage adds up the nodes that are running.
func (c *cluster) usage() (u usage) {
	for _, n := range c.Nodes() {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", n.PID))
		for _, path := range threads {
			var ran, waited, switches int64
			text, _ := os.ReadFile(path)
			_, _ = fmt.Sscan(string(text), &ran, &waited, &switches)
			u.cpu, u.switches = u.cpu+time.Duration(ran), u.switches+switches
		}
		if len(threads) > 0 {
			u.memory += c.procField(n.PID, "status", "RssAnon:") << 10
			u.read += c.procField(n.PID, "io", "rchar:")
		}
	}
	return u
}

func (c *cluster) procField(pid int, file, name string) (value int64) {
	c.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	must(c.t, err)
	_, rest, _ := strings.Cut(string(text), name)
	_, err = fmt.Sscan(rest, &value)
	must(c.t, err)
	return value
}

// awaitQuiet waits until the nodes tell each other little more than their heartbeats, and returns their usage then.
func (c *cluster) awaitQuiet() (now usage) {
	c.t.Helper()
	const window, heartbeatBytes = 200 * time.Millisecond, 8 << 10
	eventually(c.t, func() error {
		before := c.usage()
		time.Sleep(window)
		if now = c.usage(); now.since(before).read > heartbeatBytes {
			return fmt.Errorf("the nodes read %d bytes in %v", now.since(before).read, window)
		}
		return nil
	})
	return now
}

func inMiB(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func inMillis(d time.Duration) float64 { return d.Seconds() * 1000 }
