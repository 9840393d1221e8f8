package cluster

import "github.com/spf13/cobra"

// NewBrokerCommand returns "sluice broker", with run as its command that runs one.
func NewBrokerCommand(run *cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: "broker", Short: "Run, safely stop and remove the brokers, which hold the partitions"}
	cmd.AddCommand(run, newDecommissionCommand(), newRecommissionCommand(), newSafeToStopCommand())
	return cmd
}
