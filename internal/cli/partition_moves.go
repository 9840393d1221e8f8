package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
)

type moveStatusJSON struct {
	moveJSON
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
		Args: takesAtMost("TOPIC"),
	}
	wait := cmd.Flags().Bool("wait", false, "follow the moves until they have ended")
	f := addFollowFlags(cmd)
	cmd.ValidArgsFunction = f.cluster.completeTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := f.cluster.connect()
		if err != nil {
			return err
		}
		defer c.Close()
		under, err := movesOf(cmd, f.cluster, c, args)
		if err != nil {
			return err
		}
		if err := printMoveStatuses(cmd, *f.out, under); err != nil || !*wait || len(under) == 0 {
			return err
		}
		moves := make([]client.Move, len(under))
		for i, m := range under {
			moves[i] = m.Move
		}
		return f.follow(cmd, c.Admin(), moves)
	}
	return cmd
}

// takesAtMost checks that a command has the named arguments, or only the first few of them.
func takesAtMost(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return takes(names[:min(len(args), len(names))]...)(cmd, args)
	}
}

// movesOf lists the moves of some topics, which must exist, or of all if none is named.
func movesOf(cmd *cobra.Command, cluster *target, c *client.Client, topics []string) ([]client.MoveStatus, error) {
	return within(cmd, cluster, func(ctx context.Context) ([]client.MoveStatus, error) {
		for _, topic := range topics {
			if _, err := c.Topic(ctx, topic); err != nil {
				return nil, err
			}
		}
		under, err := c.Admin().Reassignments(ctx)
		return slices.DeleteFunc(under, func(m client.MoveStatus) bool { return len(topics) > 0 && !slices.Contains(topics, m.Topic) }), err
	})
}

func printMoveStatuses(cmd *cobra.Command, out output, under []client.MoveStatus) error {
	list := make([]moveStatusJSON, len(under))
	table := terminal.NewTable("TOPIC", "PARTITION", "FROM", "TO", "LEADER", "LEFT", "STATE")
	for i, m := range under {
		row := moveStatusJSON{moveJSON: moveAsJSON(m.Move), Leader: m.Leader, BytesLeft: bytesLeft(m), Blocked: obstacle(m)}
		for _, t := range m.Targets {
			row.Targets = append(row.Targets, moveTargetJSON(t))
		}
		left := ""
		if list[i] = row; row.BytesLeft >= 0 {
			left = terminal.Bytes(row.BytesLeft)
		}
		table.Add(m.Topic, known(m.Partition), joinBrokers(m.From), joinBrokers(m.To), known(m.Leader), left, cmp.Or(row.Blocked, "copying"))
	}
	switch {
	case out == outputJSON:
		return printJSON(cmd, map[string][]moveStatusJSON{"moves": list})
	case len(under) == 0:
		notef(cmd, "No partition is being moved.")
		return nil
	default:
		return table.Print(cmd.OutOrStdout())
	}
}
