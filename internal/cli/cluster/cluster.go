// Package cluster has the commands that operate a cluster and its nodes: cluster, broker and controller.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

type statusJSON struct {
	ClusterID        string              `json:"clusterId"`
	Healthy          bool                `json:"healthy"`
	ActiveController client.ControllerID `json:"activeController"`
	ControllerError  string              `json:"controllerError,omitempty"`
	Controllers      []controllerJSON    `json:"controllers"`
	Brokers          []brokerJSON        `json:"brokers"`
	RemovedBrokers   []client.BrokerID   `json:"removedBrokers,omitempty"`
	RecoveryHold     bool                `json:"recoveryHold,omitempty"`
	Topics           int                 `json:"topics"`
	Partitions       partitionCountsJSON `json:"partitions"`
}

type controllerJSON struct {
	ID    client.ControllerID `json:"id"`
	Alive bool                `json:"alive"`
	Voter bool                `json:"voter"`
	Peer  string              `json:"peer"`
}

type brokerJSON struct {
	ID       client.BrokerID    `json:"id"`
	State    client.BrokerState `json:"state"`
	Alive    bool               `json:"alive"`
	Rack     string             `json:"rack"`
	GRPC     string             `json:"grpc"`
	Kafka    string             `json:"kafka"`
	HTTP     string             `json:"http"`
	Leaders  int                `json:"leaders"`
	Replicas int                `json:"replicas"`
	Leaving  bool               `json:"leaving"`
}

type partitionCountsJSON struct {
	Total           int `json:"total"`
	Offline         int `json:"offline"`
	UnderReplicated int `json:"underReplicated"`
	UnderMinISR     int `json:"underMinIsr"`
}

// NewCommand returns "sluice status".
func NewCommand() *cobra.Command {
	status := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, and the health of the partitions",
		Long: `Show the nodes, and the health of the partitions, as one broker sees them. This
works with no controller. The exit status is 0 whenever a broker answers.

A fenced broker leads nothing. It is "down" once the other nodes have stopped
hearing from it, which takes some seconds; if it stays "fenced", it is running
but cut off from the controller.`,
		Example: `  sluice cluster status
  sluice cluster status -o json | jq -e .healthy`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cluster, out := connect.AddFlags(status, connect.AnAnswer), command.AddOutputFlag(status)
	status.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			s, err := admin.ClusterStatus(ctx)
			if err != nil {
				return err
			} else if *out == command.OutputJSON {
				return command.PrintJSON(cmd, statusAsJSON(s))
			}
			return command.PrintTables(cmd, overviewTable(s), brokersTable(s.Brokers), controllersTable(s.Controllers))
		})
	}
	cmd := &cobra.Command{Use: "cluster", Short: "Show, configure and upgrade the cluster"}
	cmd.AddCommand(newRebalanceCommand())
	cmd.AddCommand(newClusterSettingsCommand(), newClusterAlterCommand(), newClusterVersionCommand(), newClusterUpgradeCommand())
	cmd.AddCommand(status, newDoctorCommand(), newEventsCommand())
	return cmd
}

// troubles lists what keeps the cluster from being healthy.
func troubles(s client.ClusterStatus) []string {
	var found []string
	if s.ControllerErr != nil {
		found = append(found, "no active controller")
	}
	if s.RecoveryHold {
		found = append(found, "on hold after a recovery")
	}
	for _, c := range s.Controllers {
		if !c.Alive {
			found = append(found, fmt.Sprintf("controller %d down", c.ID))
		}
	}
	for _, b := range s.Brokers {
		if b.State != client.BrokerActive || !b.Alive {
			found = append(found, fmt.Sprintf("broker %d %s", b.ID, brokerState(b)))
		}
	}
	for _, partitions := range []struct {
		count int
		state string
	}{
		{s.Partitions.Offline, "offline"},
		{s.Partitions.UnderMinISR, "under min.insync.replicas"},
		{s.Partitions.UnderReplicated, "under-replicated"},
	} {
		if partitions.count > 0 {
			found = append(found, terminal.Count(partitions.count, "partition")+" "+partitions.state)
		}
	}
	return found
}

func statusAsJSON(s client.ClusterStatus) statusJSON {
	status := statusJSON{
		ClusterID: s.ClusterID, Healthy: len(troubles(s)) == 0, ActiveController: -1, Controllers: []controllerJSON{},
		Brokers: []brokerJSON{}, RemovedBrokers: s.RemovedBrokers, Topics: s.Topics, Partitions: partitionCountsJSON(s.Partitions),
		RecoveryHold: s.RecoveryHold,
	}
	if s.ControllerErr != nil {
		status.ControllerError = s.ControllerErr.Error()
	}
	for _, c := range s.Controllers {
		if status.Controllers = append(status.Controllers, controllerJSON{c.ID, c.Alive, c.Voter, c.PeerAddress}); c.Active {
			status.ActiveController = c.ID
		}
	}
	for _, b := range s.Brokers {
		status.Brokers = append(status.Brokers,
			brokerJSON{b.ID, b.State, b.Alive, b.Rack, b.GRPCAddress, b.KafkaAddress, b.HTTPAddress, b.Leaders, b.Replicas, b.Leaving})
	}
	return status
}

func overviewTable(s client.ClusterStatus) *terminal.Table {
	table := terminal.NewTable()
	table.Add("Cluster", s.ClusterID)
	table.Add("Topics", fmt.Sprintf("%s, with %s", terminal.Number(s.Topics), terminal.Count(s.Partitions.Total, "partition")))
	table.Add("Health", cmp.Or(strings.Join(troubles(s), "; "), "ok"))
	if s.RecoveryHold {
		table.Add("Hold", holdAdvice)
	}
	for _, node := range s.RemovedBrokers {
		table.Add("Removed", stillRuns(node))
	}
	if s.ControllerErr != nil {
		table.Add("Quorum", s.ControllerErr.Error())
	}
	return table
}

func brokersTable(brokers []client.BrokerStatus) *terminal.Table {
	table := terminal.NewTable("BROKER", "STATE", "LEADERS", "REPLICAS", "GRPC", "KAFKA", "RACK")
	for _, b := range brokers {
		state := brokerState(b)
		if b.Leaving {
			state += ", leaving"
		}
		table.Add(command.Known(b.ID), state, command.Known(b.Leaders), command.Known(b.Replicas), b.GRPCAddress, b.KafkaAddress, b.Rack)
	}
	return table
}

func brokerState(b client.BrokerStatus) string {
	switch {
	case b.Alive:
		return string(b.State)
	case b.State == client.BrokerFenced:
		return "down"
	default:
		return "unreachable"
	}
}

func controllersTable(controllers []client.ControllerStatus) *terminal.Table {
	table := terminal.NewTable("CONTROLLER", "STATE", "PEER")
	for _, c := range controllers {
		state := "up" // whether it votes is not known, or it is catching up
		switch {
		case c.Active:
			state = "active"
		case !c.Alive:
			state = "down"
		case c.Voter:
			state = "standby"
		}
		table.Add(command.Known(c.ID), state, c.PeerAddress)
	}
	return table
}
