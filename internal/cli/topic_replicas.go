package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
)

// setReplicaCount is "topic alter --replicas".
func setReplicaCount(cmd *cobra.Command, f *moveFlags, topic string, replicas int) error {
	if err := exclusive(cmd, "replicas", "set", "reset", "partitions"); err != nil {
		return err
	}
	c, err := f.cluster.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	admin := c.Admin()
	var change client.ReplicaCountChange
	plan, err := f.begin(cmd, admin, func(ctx context.Context, trial bool) (_ client.Plan, err error) {
		change, err = admin.SetReplicaCount(ctx, topic, replicas, client.ReassignOptions{ValidateOnly: trial})
		return change.Plan, err
	})
	if err != nil {
		return err
	}
	if change.MinISRBefore != change.MinISRAfter {
		notef(cmd, "min.insync.replicas goes from %d to %d with the replica count.", change.MinISRBefore, change.MinISRAfter)
	}
	switch change.MinISRAfter {
	case replicas:
		notef(cmd, "With min.insync.replicas at %d of %d, a partition takes no acks=all writes while any of its brokers is down.", replicas, replicas)
	case 1:
		notef(cmd, "With min.insync.replicas at 1, a write may be acknowledged with a single copy.")
	}
	if ended, err := f.await(cmd, admin, plan, func(m client.Move) bool { return m.Topic == topic }); !ended {
		return err
	}
	notef(cmd, "Topic %s has %s.", topic, terminal.Count(replicas, "replica"))
	return nil
}
