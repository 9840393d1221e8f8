package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// A lone controller has no peer to be rebuilt from, and its log no longer reaches back before the snapshot.
func TestFaultsAControllersDamagedSnapshotIsMended(t *testing.T) {
	t.Parallel()
	const controller id.Node = 101
	c := startFaultCluster(t, withBrokers(1), withControllers(1), withDiskHooks(),
		withSetting("metadata.log.max.entries.between.snapshots", "16"))
	topic, admin := c.createTopic(1, 1), c.client().Admin()
	c.send(c.producer(), topic, "a")
	copies := []string{filepath.Join(c.node(controller).Dir, "metadata-a.snapshot"), filepath.Join(c.node(controller).Dir, "metadata-b.snapshot")}
	// The log is cut a moment after a snapshot is written, and only the next one shows that this has been done.
	for round := range 2 {
		former, _ := os.ReadFile(copies[1])
		for change := range 20 {
			must(t, admin.AlterTopic(testContext(t), topic, client.TopicChange{Set: map[string]string{"segment.ms": strconv.Itoa(1e9 + 100*round + change)}}))
		}
		eventually(t, func() error {
			if now, err := os.ReadFile(copies[1]); err != nil || bytes.Equal(now, former) {
				return errors.Join(err, errors.New("there is no new snapshot"))
			}
			return nil
		})
	}
	damage := func(path string) {
		data, err := os.ReadFile(path)
		must(t, err)
		data[len(data)/2]++
		must(t, os.WriteFile(path, data, 0o600))
	}

	for _, path := range copies { // the second start works only if the first has mended its copy
		c.kill(controller)
		damage(path)
		c.start(controller)
		c.powerOff(controller)
		c.start(controller)
		c.activeController()
		c.createTopic(1, 1)
	}
	c.expectValues(topic, "a")

	c.kill(controller)
	damage(copies[0])
	damage(copies[1])
	if err := c.Start(testContext(t), controller); err == nil || !strings.Contains(err.Error(), "metadata-b.snapshot: it is damaged") {
		t.Errorf("with both copies damaged, the start gave %v", err)
	}
	must(t, errors.Join(os.Remove(copies[0]), os.Remove(copies[1])))
	if err := c.Start(testContext(t), controller); err == nil || !strings.Contains(err.Error(), "the snapshot of those before it is missing") {
		t.Errorf("with both copies gone, the start gave %v", err)
	}
}

func TestFaultsTheActiveControllersDiskFails(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]devcluster.DiskFault{"full": {Full: true}, "failing": {FailSyncs: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startFaultCluster(t, withBrokers(1), withDiskHooks(), withSetting("broker.session.timeout.ms", "3000"))
			create := func() {
				c.administer(func(ctx context.Context, admin *client.Admin) error {
					_, err := admin.CreateTopic(ctx, client.NewTopic{Name: topicName(t)})
					return err
				})
			}
			ailing := c.activeController()
			c.disk(fault, ailing)
			create()
			if !fault.Full { // room can come back, but a failed sync is not to be tried again
				eventually(t, func() error {
					if n := c.node(ailing); n.State != devcluster.Down {
						return fmt.Errorf("%s is %s", n, n.State)
					}
					return nil
				})
			}
			c.healDisk(ailing)
			c.start(ailing)

			// It is needed for the quorum now.
			c.kill(101 + (ailing-100)%3)
			create()
		})
	}
}
