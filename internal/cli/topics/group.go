package topics

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

// NewGroupCommand returns "sluice group".
func NewGroupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "group", Aliases: []string{"groups"}, Short: "List, describe, reset and delete consumer groups"}
	cmd.AddCommand(newGroupListCommand(), newGroupDescribeCommand(), newGroupResetCommand(), newGroupDeleteCommand())
	return cmd
}

func newGroupListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Show every group, with its lag",
		Long: `Show every group, with its lag: the records that it has yet to commit in all
of its partitions, and the age of the oldest among them.`,
		Args: command.Takes(),
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			groups, err := sumUpGroups(ctx, admin)
			switch {
			case err != nil:
				return err
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, struct {
					Groups []groupJSON `json:"groups"`
				}{groups})
			case len(groups) == 0:
				command.Notef(cmd, `There are no groups. "sluice consume TOPIC --group NAME" makes one.`)
				return nil
			default:
				return groupsTable(groups...).Print(cmd.OutOrStdout())
			}
		})
	}
	return cmd
}

func newGroupDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a group that has no members, and its offsets",
		Args:  command.Takes("NAME"),
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.CompleteGroup
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			if err := admin.DeleteGroup(ctx, args[0]); err != nil {
				return err
			}
			if *out == command.OutputJSON {
				return command.PrintJSON(cmd, struct {
					Name    string `json:"name"`
					Deleted bool   `json:"deleted"`
				}{args[0], true})
			}
			command.Notef(cmd, "Deleted the group %s.", args[0])
			return nil
		})
	}
	return cmd
}

type resetJSON struct {
	Name       string            `json:"name"`
	DryRun     bool              `json:"dryRun"`
	Partitions []offsetMovedJSON `json:"partitions"`
}

type offsetMovedJSON struct {
	Topic     string           `json:"topic"`
	Partition client.Partition `json:"partition"`
	From      client.Offset    `json:"from"`
	To        client.Offset    `json:"to"`
}

func newGroupResetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset NAME --to POSITION",
		Short: "Move a group's offsets, to read records again or to pass over them",
		Long: `Move a group's offsets, to read records again or to pass over them.

Stop the group's members first. Without --topic, every partition that the group
has an offset for is moved. An offset outside a partition means its nearer end.`,
		Example: `  sluice group reset billing --to 2h --dry-run
  sluice group reset billing --to earliest --topic orders
  sluice group reset billing --to 1500 --topic orders --partition 2`,
		Args: command.Takes("NAME"),
	}
	var reset client.GroupReset
	var partitions command.PartitionList
	to := command.AddPositionFlag(cmd, "to", "", "where to go on")
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&reset.Topic, "topic", "", "move only in the topic with this `name`, also where the group has no offset yet")
	flags.Var(&partitions, "partition", "move only these partitions of the topic (default all)")
	flags.BoolVar(&reset.ValidateOnly, "dry-run", false, "show what would change, and change nothing")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.CompleteGroup
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case to.Text == "":
			return command.Usagef("say where to go on with --to: earliest, latest, an offset, a time or a duration ago")
		case len(partitions) > 0 && reset.Topic == "":
			return command.Usagef("--partition needs --topic")
		}
		reset.To, reset.Partitions = to.Position, partitions
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			changes, err := admin.ResetGroup(ctx, args[0], reset)
			if err != nil {
				return err
			}
			result := resetJSON{Name: args[0], DryRun: reset.ValidateOnly}
			for _, c := range changes {
				result.Partitions = append(result.Partitions, offsetMovedJSON{c.Topic, c.Partition, c.From, c.To})
			}
			if *out == command.OutputJSON {
				return command.PrintJSON(cmd, result)
			}
			if reset.ValidateOnly {
				defer command.Notef(cmd, "This was a dry run: nothing was changed.")
			}
			return result.table().Print(cmd.OutOrStdout())
		})
	}
	return cmd
}

func (r resetJSON) table() *terminal.Table {
	table := terminal.NewTable("TOPIC", "PARTITION", "FROM", "TO", "EFFECT")
	for _, p := range r.Partitions {
		var effect string
		switch {
		case p.From == client.NoOffset:
		case p.To < p.From:
			effect = fmt.Sprintf("%s again", terminal.Number(p.From-p.To))
		case p.To > p.From:
			effect = fmt.Sprintf("%s passed over", terminal.Number(p.To-p.From))
		}
		table.Add(p.Topic, strconv.Itoa(int(p.Partition)), command.Known(p.From), command.Known(p.To), effect)
	}
	return table
}
