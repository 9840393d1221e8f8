package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
)

// A safeToStopCommand holds the flags of sluice broker safe-to-stop.
type safeToStopCommand struct {
	broker            client.BrokerID
	wait              time.Duration
	ignoreUnavoidable bool
	cluster           *connect.Target
	out               *command.Output
}

type partitionAtRiskJSON struct {
	Topic       string            `json:"topic"`
	Partition   client.Partition  `json:"partition"`
	Replicas    []client.BrokerID `json:"replicas"`
	ISR         []client.BrokerID `json:"isr"`
	MinISR      int               `json:"minIsr"`
	Remaining   []client.BrokerID `json:"remaining"`
	Unavoidable bool              `json:"unavoidable"`
}

func newSafeToStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "safe-to-stop ID",
		Short: "Check that a broker can stop without making a partition unwritable",
		Long: `Exit with 0 if every partition, of internal topics too, would keep its
min.insync.replicas without this broker. Otherwise name those that would not.

Without a quorum of controllers no stop is safe, because the broker could hand
nothing over. The answer reserves nothing: stop one broker at a time.

A partition with no replica to spare, such as one with a single replica, is
"unavoidable": waiting does not help it.`,
		Example: `  sluice broker safe-to-stop 2
  sluice broker safe-to-stop 2 --wait 10m && systemctl restart sluice-broker`,
		Args:              command.Takes("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	s := &safeToStopCommand{cluster: connect.AddFlags(cmd, connect.AnAnswer), out: command.AddOutputFlag(cmd)}
	cmd.Flags().Var(command.PositiveDuration(&s.wait), "wait", "wait up to this long until it is safe")
	cmd.Flags().BoolVar(&s.ignoreUnavoidable, "ignore-unavoidable", false, "accept that partitions with no replica to spare take no writes meanwhile")
	cmd.RunE = s.run
	return cmd
}

func (s *safeToStopCommand) run(cmd *cobra.Command, args []string) error {
	if err := command.AtLeast(0, &s.broker).Set(args[0]); err != nil {
		return command.Usagef("%q is no broker id: %w", args[0], err)
	}
	c, err := s.cluster.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	check, err := s.await(cmd, c.Admin())
	if err != nil {
		return err
	}
	blocking := s.blocking(check)
	// A failure to print must not hide a refusal: a reader that has left would turn it into status 0.
	if printed := s.print(cmd, check, len(blocking) == 0); len(blocking) == 0 {
		return printed
	}
	remedy := "Start the brokers that are down, and let them catch up; --wait waits for that"
	if slices.ContainsFunc(blocking, isUnavoidable) {
		remedy = "Give the unavoidable ones more replicas, move them off the broker, or accept their pause with --ignore-unavoidable"
	}
	return fmt.Errorf("broker %d is not safe to stop: %s would take no writes\n%s", s.broker, terminal.Count(len(blocking), "partition"), remedy)
}

// await asks until the stop is safe, waiting cannot make it so, or --wait is over.
func (s *safeToStopCommand) await(cmd *cobra.Command, admin *client.Admin) (client.StopCheck, error) {
	for began, told := time.Now(), ""; ; {
		check, err := connect.Within(cmd, s.cluster, func(ctx context.Context) (client.StopCheck, error) { return admin.SafeToStop(ctx, s.broker) })
		blocking := s.blocking(check)
		final := err == nil && len(blocking) == 0 || slices.ContainsFunc(blocking, isUnavoidable) ||
			errcode.Of(err) == errcode.BrokerIDNotRegistered || errcode.Of(err) == errcode.UnsupportedVersion
		if final || time.Since(began) >= s.wait || cmd.Context().Err() != nil {
			return check, err
		}
		reason := fmt.Sprintf("broker %d is needed by %s", s.broker, terminal.Count(len(blocking), "partition"))
		if err != nil {
			reason = errcode.Message(err)
		}
		if reason != told {
			told = reason
			command.Notef(cmd, "Waiting: %s.", reason)
		}
		if !reassign.PauseAfter(cmd.Context(), began) {
			return check, cmd.Context().Err()
		}
	}
}

func isUnavoidable(p client.PartitionAtRisk) bool { return p.Unavoidable }

// blocking returns the partitions at risk that the user has not accepted.
func (s *safeToStopCommand) blocking(check client.StopCheck) []client.PartitionAtRisk {
	if s.ignoreUnavoidable {
		return slices.DeleteFunc(slices.Clone(check.AtRisk), isUnavoidable)
	}
	return check.AtRisk
}

func (s *safeToStopCommand) print(cmd *cobra.Command, check client.StopCheck, safe bool) error {
	list := make([]partitionAtRiskJSON, len(check.AtRisk))
	table := terminal.NewTable("TOPIC", "PARTITION", "REPLICAS", "ISR", "MIN-ISR", "WOULD-BE")
	for i, p := range check.AtRisk {
		list[i] = partitionAtRiskJSON{p.Topic, p.Partition, p.Replicas, p.ISR, p.MinISR, p.Remaining, p.Unavoidable}
		outcome := "under-min-isr"
		if len(p.Remaining) == 0 {
			outcome = "offline"
		}
		if p.Unavoidable {
			outcome += " (unavoidable)"
		}
		table.Add(p.Topic, command.Known(p.Partition), command.JoinBrokers(p.Replicas), command.JoinBrokers(p.ISR), command.Known(p.MinISR), outcome)
	}
	switch {
	case *s.out == command.OutputJSON:
		return command.PrintJSON(cmd, struct {
			Broker     client.BrokerID       `json:"broker"`
			State      client.BrokerState    `json:"state"`
			Safe       bool                  `json:"safe"`
			Partitions []partitionAtRiskJSON `json:"partitions"`
		}{s.broker, check.State, safe, list})
	case check.State == client.BrokerFenced:
		command.Notef(cmd, "Broker %d is out of service already, so stopping it changes nothing.", s.broker)
	case check.Safe():
		command.Notef(cmd, "Broker %d is safe to stop.", s.broker)
	default:
		return table.Print(cmd.OutOrStdout())
	}
	return nil
}
