package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

func TestCLITellsRefusedFromUnknown(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withSetting("broker.session.timeout.ms", "600000"), withSetting("replica.lag.time.max.ms", "600000"))
	topic := c.createTopic(1, 3)
	leader, followers := c.roles(topic)
	c.sluice("first\n", "produce", topic).expect(t, 0)

	at := "--brokers=" + c.node(leader).GRPC
	runWith := func(stdin string, args ...string) outcome { return c.sluice(stdin, append(args, at)...) }
	// On a starved machine the time may run out before the records have left, or while a refusal is on its way. The
	// command then rightly counts them otherwise, and is given more time.
	timesOut := func(stdin, counts string) outcome {
		for limit := 2 * time.Second; ; limit *= 2 {
			o := runWith(stdin, "produce", topic, "--timeout", limit.String(), "--linger", "1s").expect(t, 1)
			if strings.Contains(o.stderr, counts) && !strings.Contains(o.stderr, "BROKER_NOT_AVAILABLE") || limit > patience/8 {
				return o.expect(t, 1, counts)
			}
			t.Logf("within %s: %s", limit, o.stderr)
		}
	}

	// A follower that hangs is still in sync, so the leader appends and cannot acknowledge.
	c.pause(followers[0])
	timesOut("a\nb\n", "0 records written, 0 certainly not written, 2 unknown")

	c.kill(followers...)
	c.awaitISR(topic, 1)
	timesOut("c\nd\ne\n", "0 records written, 3 certainly not written, 0 unknown").expect(t, 1, "NOT_ENOUGH_REPLICAS", "1 in sync, 2 needed")
	runWith("f\n", "produce", topic, "--acks", "1").expect(t, 0)
	status := cliJSON[struct {
		Healthy    bool
		Partitions struct{ UnderMinISR int }
	}](t, runWith("", "cluster", "status", "-o", "json"))
	if status.Healthy || status.Partitions.UnderMinISR != 1 {
		t.Errorf("got %+v", status)
	}
}

func TestCLIElectsUncleanlyOnlyWithConsent(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withSetting("auto.leader.rebalance.enable", "false"))
	topic := c.createTopic(1, 2, "min.insync.replicas=1")
	leader, followers := c.roles(topic)
	c.sluice("kept\n", "produce", topic).expect(t, 0)
	c.stop(followers...)
	c.awaitISR(topic, 1)
	c.sluice("lost\n", "produce", topic).expect(t, 0)
	c.kill(leader)
	c.start(followers...)

	offline := func() error {
		p := cliJSON[cliDescription](t, c.sluice("", "topic", "describe", topic, "-o", "json")).Partitions[0]
		if p.Leader != -1 || p.EndOffset != -1 || p.ISR == nil {
			return fmt.Errorf("got %+v", p)
		}
		return nil
	}
	eventually(t, offline)
	c.awaitBrokersAgree()
	c.sluice("y\n", "partition", "elect", topic, "--unclean").expect(t, 1, fmt.Sprint("would go to broker ", followers[0]), "lost", "--yes")
	must(t, offline())
	c.sluice("", "partition", "elect", topic, "--unclean", "--yes").expect(t, 0, "lost")
	c.expectValues(topic, "kept")

	c.sluice("", "partition", "elect", topic).expect(t, 1, "PREFERRED_LEADER_NOT_AVAILABLE")
	c.start(leader)
	c.awaitISR(topic, 2)
	c.awaitBrokersAgree()
	cliExpectStdout(t, c.sluice("", "partition", "elect", topic, "-o", "json"),
		fmt.Sprintf(`{"topic":%q,"partitions":[{"partition":0,"leader":%d,"changed":true}],"dryRun":false}`+"\n", topic, leader))
}

func TestCLIFindsDamageOffline(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1))
	topic := c.createTopic(1, 1)
	c.send(c.producer(), topic, "first", "second", "th\x1bird")
	broker := c.ids(id.RoleBroker)[0]
	c.stop(broker)
	dir := c.node(broker).Dir
	if o := runSluice(t, "log", "verify", dir).expect(t, 0); !strings.Contains(o.stdout, "3 records") {
		t.Errorf("printed %q", o.stdout)
	}

	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".log" {
			return err
		}
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, bytes.Replace(data, []byte("second"), []byte("secont"), 1), 0o600))
	}))
	if o := runSluice(t, "log", "verify", dir, "-o", "json").expect(t, 1, "DAMAGED_LOG"); !strings.Contains(o.stdout, `"damaged":true`) {
		t.Errorf("printed %q", o.stdout)
	}
	dump := runSluice(t, "log", "dump", dir, "--records").expect(t, 1, "DAMAGED").stdout
	if !strings.Contains(dump, `value="first"`) || !strings.Contains(dump, `value="th\x1bird"`) || strings.Contains(dump, "secon") {
		t.Errorf("printed\n%s", dump)
	}
}

func TestCLIDemoLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, interrupt := range []bool{false, true} {
		temp := t.TempDir()
		demo := newProgram(t, "demo")
		demo.Env = append(demo.Env, "TMPDIR="+temp)
		demo.start()
		if interrupt {
			eventually(t, func() error {
				if !strings.Contains(demo.stdout.String(), "3/8") {
					return errors.New("the demo has not begun to write")
				}
				return nil
			})
			must(t, demo.Process.Signal(os.Interrupt))
			demo.wait().expect(t, 1, "Interrupted")
		} else if story := demo.wait().expect(t, 0).stdout; !strings.Contains(story, "NOT_ENOUGH_REPLICAS") || !strings.Contains(story, "byte for byte") {
			t.Errorf("printed\n%s", story)
		}
		if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
			t.Errorf("left %v behind, %v", left, err)
		}
	}
}
