package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
)

func newDecommissionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decommission ID",
		Short: "Empty a broker and remove it from the cluster",
		Long: `Keep new replicas from a broker, move away those that it has, and remove it
from the cluster. The broker may be up or down. Exit status 0 without --detach
or --dry-run means that it is removed, and can be stopped for good.

After an interruption, run the command again. "sluice broker recommission"
cancels it.

A removed broker that runs on, or is restarted, is given nothing. One that
starts under its id with a blank data folder joins as a new broker.`,
		Example: `  sluice broker decommission 4 --dry-run
  sluice broker decommission 4 --throttle 50MiB`,
		Args:              command.Takes("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := reassign.AddFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withBroker(f.Cluster, args[0], func(admin *client.Admin, broker client.BrokerID) error {
			plan, err := f.Begin(cmd, admin, func(ctx context.Context, trial bool) (client.Plan, error) {
				return admin.DecommissionBroker(ctx, broker, client.ReassignOptions{ValidateOnly: trial})
			})
			if err != nil {
				return err
			}
			if ended, err := f.Await(cmd, admin, plan, func(m client.Move) bool { return slices.Contains(m.From, broker) }); err != nil {
				return fmt.Errorf("%w\nBroker %d still takes no new replicas. Run the command again to go on, or \"sluice broker recommission %[2]d\" to keep the broker", err, broker)
			} else if !ended {
				return nil
			}
			return awaitRemoval(cmd, f.Cluster, admin, broker)
		})
	}
	return cmd
}

// awaitRemoval waits for the controller to remove a broker whose moves have ended.
func awaitRemoval(cmd *cobra.Command, cluster *connect.Target, admin *client.Admin, broker client.BrokerID) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), cluster.Timeout)
	defer cancel()
	for began := time.Now(); ; {
		status, err := admin.ClusterStatus(ctx)
		i := slices.IndexFunc(status.Brokers, func(b client.BrokerStatus) bool { return b.ID == broker })
		switch {
		case err != nil:
		case i < 0:
			command.Notef(cmd, "Broker %d is empty and removed from the cluster. It can be stopped for good.", broker)
			return nil
		case !status.Brokers[i].Leaving:
			return fmt.Errorf("broker %d was recommissioned meanwhile, and stays in the cluster", broker)
		default:
			err = fmt.Errorf("broker %d still holds %s", broker, terminal.Count(status.Brokers[i].Replicas, "replica"))
		}
		if !reassign.PauseAfter(ctx, began) {
			return fmt.Errorf("%w\nThe broker is not known to be removed; run the command again", err)
		}
	}
}

func newRecommissionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recommission ID",
		Short: "Cancel a decommission, or take a removed broker back",
		Long: `Let a broker take replicas again. If it is being decommissioned, the moves that
empty it are cancelled. If it has been removed, it is in the cluster again, with
no replicas. For any other broker this does nothing, and succeeds.

Replicas that have left it already stay where they are until
"sluice cluster rebalance".`,
		Example:           `  sluice broker recommission 4 && sluice cluster rebalance`,
		Args:              command.Takes("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "show the moves that would be cancelled, but change nothing")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withBroker(cluster, args[0], func(admin *client.Admin, broker client.BrokerID) error {
			cancelled, err := connect.Within(cmd, cluster, func(ctx context.Context) ([]client.Move, error) {
				return admin.RecommissionBroker(ctx, broker, client.ReassignOptions{ValidateOnly: *dryRun})
			})
			switch {
			case err != nil:
				return err
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, struct {
					Broker    client.BrokerID     `json:"broker"`
					Cancelled []reassign.MoveJSON `json:"cancelled"`
					DryRun    bool                `json:"dryRun"`
				}{broker, reassign.MovesAsJSON(cancelled), *dryRun})
			case *dryRun:
				command.Notef(cmd, "%s would be cancelled. This was a dry run: nothing was changed.", terminal.Count(len(cancelled), "move"))
				return nil
			case len(cancelled) > 0:
				command.Notef(cmd, "Cancelled %s.", terminal.Count(len(cancelled), "move"))
			}
			command.Notef(cmd, `Broker %d takes new replicas. "sluice cluster rebalance" gives it its share.`, broker)
			return nil
		})
	}
	return cmd
}

// withBroker runs work for the broker that an argument names.
func withBroker(cluster *connect.Target, arg string, work func(*client.Admin, client.BrokerID) error) error {
	var broker client.BrokerID
	if err := command.AtLeast(0, &broker).Set(arg); err != nil {
		return command.Usagef("%q is no broker id: %w", arg, err)
	}
	c, err := cluster.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	return work(c.Admin(), broker)
}

func stillRuns(broker client.BrokerID) string {
	return fmt.Sprintf(`broker %d was decommissioned and still runs; stop it, or run "sluice broker recommission %[1]d"`, broker)
}
