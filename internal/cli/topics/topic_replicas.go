package topics

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
)

// setReplicaCount is "topic alter --replicas".
func setReplicaCount(cmd *cobra.Command, f *reassign.Flags, topic string, replicas int) error {
	if err := command.Exclusive(cmd, "replicas", "set", "reset", "partitions"); err != nil {
		return err
	}
	c, err := f.Cluster.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	admin := c.Admin()
	var change client.ReplicaCountChange
	plan, err := f.Begin(cmd, admin, func(ctx context.Context, trial bool) (_ client.Plan, err error) {
		change, err = admin.SetReplicaCount(ctx, topic, replicas, client.ReassignOptions{ValidateOnly: trial})
		return change.Plan, err
	})
	if err != nil {
		return err
	}
	if change.MinISRBefore != change.MinISRAfter {
		command.Notef(cmd, "min.insync.replicas goes from %d to %d with the replica count.", change.MinISRBefore, change.MinISRAfter)
	}
	switch change.MinISRAfter {
	case replicas:
		command.Notef(cmd, "With min.insync.replicas at %d of %d, a partition takes no acks=all writes while any of its brokers is down.", replicas, replicas)
	case 1:
		command.Notef(cmd, "With min.insync.replicas at 1, a write may be acknowledged with a single copy.")
	}
	if ended, err := f.Await(cmd, admin, plan, func(m client.Move) bool { return m.Topic == topic }); !ended {
		return err
	}
	command.Notef(cmd, "Topic %s has %s.", topic, terminal.Count(replicas, "replica"))
	return nil
}
