package topics

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
)

type moveStatusJSON struct {
	reassign.MoveJSON
	Leader    client.BrokerID  `json:"leader"`
	BytesLeft int64            `json:"bytesLeft"`
	Targets   []moveTargetJSON `json:"targets"`
	Blocked   string           `json:"blocked,omitempty"`
}

type moveTargetJSON struct {
	Broker      client.BrokerID    `json:"broker"`
	State       client.BrokerState `json:"state"`
	InSync      bool               `json:"inSync"`
	RecordsLeft int64              `json:"recordsLeft"`
	BytesLeft   int64              `json:"bytesLeft"`
}

func newPartitionMovesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "moves [TOPIC]",
		Short: "List the moves under way, or follow them to their end",
		Long: `List the partitions that are being moved.

LEFT is what the new replicas have yet to copy. STATE is "copying", or says
what keeps the move from finishing.`,
		Example: `  sluice partition moves
  sluice partition moves orders --wait`,
		Args: command.TakesAtMost("TOPIC"),
	}
	wait := cmd.Flags().Bool("wait", false, "follow the moves until they have ended")
	f := reassign.AddFollowFlags(cmd)
	cmd.ValidArgsFunction = f.Cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := f.Cluster.Connect()
		if err != nil {
			return err
		}
		defer c.Close()
		under, err := movesOf(cmd, f.Cluster, c, args)
		if err != nil {
			return err
		}
		if err := printMoveStatuses(cmd, *f.Out, under); err != nil || !*wait || len(under) == 0 {
			return err
		}
		moves := make([]client.Move, len(under))
		for i, m := range under {
			moves[i] = m.Move
		}
		return f.Follow(cmd, c.Admin(), moves)
	}
	return cmd
}

// movesOf lists the moves of some topics, which must exist, or of all if none is named.
func movesOf(cmd *cobra.Command, cluster *connect.Target, c *client.Client, topics []string) ([]client.MoveStatus, error) {
	return connect.Within(cmd, cluster, func(ctx context.Context) ([]client.MoveStatus, error) {
		for _, topic := range topics {
			if _, err := c.Topic(ctx, topic); err != nil {
				return nil, err
			}
		}
		under, err := c.Admin().Reassignments(ctx)
		return slices.DeleteFunc(under, func(m client.MoveStatus) bool { return len(topics) > 0 && !slices.Contains(topics, m.Topic) }), err
	})
}

func printMoveStatuses(cmd *cobra.Command, out command.Output, under []client.MoveStatus) error {
	list := make([]moveStatusJSON, len(under))
	table := terminal.NewTable("TOPIC", "PARTITION", "FROM", "TO", "LEADER", "LEFT", "STATE")
	for i, m := range under {
		row := moveStatusJSON{MoveJSON: reassign.MoveAsJSON(m.Move), Leader: m.Leader, BytesLeft: reassign.BytesLeft(m), Blocked: reassign.Obstacle(m)}
		for _, t := range m.Targets {
			row.Targets = append(row.Targets, moveTargetJSON(t))
		}
		left := ""
		if list[i] = row; row.BytesLeft >= 0 {
			left = terminal.Bytes(row.BytesLeft)
		}
		table.Add(m.Topic, command.Known(m.Partition), command.JoinBrokers(m.From), command.JoinBrokers(m.To), command.Known(m.Leader), left, cmp.Or(row.Blocked, "copying"))
	}
	switch {
	case out == command.OutputJSON:
		return command.PrintJSON(cmd, map[string][]moveStatusJSON{"moves": list})
	case len(under) == 0:
		command.Notef(cmd, "No partition is being moved.")
		return nil
	default:
		return table.Print(cmd.OutOrStdout())
	}
}
