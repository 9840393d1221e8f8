package cluster

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
)

func newRebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas and leaders over the brokers",
		Long: `Even out replicas and leaders over the active brokers, and spread each partition
over the racks, copying as few replicas as possible. It counts replicas, not
their bytes or traffic. Once the moves have ended, each partition is handed to
its preferred leader.

An even cluster is left as it is. After an interruption, run it again.`,
		Example: `  sluice cluster rebalance --dry-run
  sluice cluster rebalance --throttle 50MiB`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := reassign.AddFlags(cmd)
	leadersOnly := cmd.Flags().Bool("leaders-only", false, "even out only the leaders, which copies nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := f.Cluster.Connect()
		if err != nil {
			return err
		}
		defer c.Close()
		admin := c.Admin()
		if err := noteLeftOut(cmd, f.Cluster, admin); err != nil {
			return err
		}
		plan, err := f.Begin(cmd, admin, func(ctx context.Context, trial bool) (client.Plan, error) {
			return admin.Rebalance(ctx, client.RebalanceOptions{LeadersOnly: *leadersOnly, ValidateOnly: trial})
		})
		if err != nil {
			return err
		}
		if len(plan.Moves) == 0 {
			command.Notef(cmd, "Nothing more has to move.")
		}
		if f.DryRun && len(plan.Moves) == 0 {
			if err := restoreLeaders(cmd, f, admin); err != nil {
				return err
			}
		}
		if ended, err := f.Await(cmd, admin, plan, func(client.Move) bool { return !*leadersOnly }); !ended {
			return err
		}
		return restoreLeaders(cmd, f, admin)
	}
	return cmd
}

// noteLeftOut names the brokers that an operator might expect a rebalance to use, and that it will not.
func noteLeftOut(cmd *cobra.Command, cluster *connect.Target, admin *client.Admin) error {
	status, err := connect.Within(cmd, cluster, admin.ClusterStatus)
	for _, b := range status.Brokers {
		if b.Leaving {
			command.Notef(cmd, "Broker %d is being decommissioned, and is left out.", b.ID)
		} else if b.State != client.BrokerActive {
			command.Notef(cmd, "Broker %d is %s, and is left out.", b.ID, brokerState(b))
		}
	}
	for _, broker := range status.RemovedBrokers {
		command.Notef(cmd, "Left out: %s.", stillRuns(broker))
	}
	return err
}

func restoreLeaders(cmd *cobra.Command, f *reassign.Flags, admin *client.Admin) error {
	done, err := connect.Within(cmd, f.Cluster, func(ctx context.Context) (client.RestoredLeaders, error) {
		return admin.RestoreLeaders(ctx, client.ReassignOptions{ValidateOnly: f.DryRun})
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w\nThe replicas are in place, but not every leader is; run the command again", err)
	case done.Elected > 0 && f.DryRun:
		command.Notef(cmd, "%s would go to the preferred leader.", terminal.Count(done.Elected, "partition"))
	case done.Elected > 0:
		command.Notef(cmd, "Handed %s to the preferred leader.", terminal.Count(done.Elected, "partition"))
	}
	if done.NotInSync > 0 {
		command.Notef(cmd, "The preferred leader of %s is not in sync. Run the command again once it is.", terminal.Count(done.NotInSync, "partition"))
	}
	return nil
}
