package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
)

func newGroupCommand() *cobra.Command {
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
		Args: takes(),
	}
	cluster, out := addTargetFlags(cmd, anAnswer), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			groups, err := sumUpGroups(ctx, admin)
			switch {
			case err != nil:
				return err
			case *out == outputJSON:
				return printJSON(cmd, struct {
					Groups []groupJSON `json:"groups"`
				}{groups})
			case len(groups) == 0:
				notef(cmd, `There are no groups. "sluice consume TOPIC --group NAME" makes one.`)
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
		Args:  takes("NAME"),
	}
	cluster, out := addTargetFlags(cmd, anAnswer), addOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.completeGroup
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			if err := admin.DeleteGroup(ctx, args[0]); err != nil {
				return err
			}
			if *out == outputJSON {
				return printJSON(cmd, struct {
					Name    string `json:"name"`
					Deleted bool   `json:"deleted"`
				}{args[0], true})
			}
			notef(cmd, "Deleted the group %s.", args[0])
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
		Args: takes("NAME"),
	}
	var reset client.GroupReset
	var partitions partitionList
	to := addPositionFlag(cmd, "to", "", "where to go on")
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&reset.Topic, "topic", "", "move only in the topic with this `name`, also where the group has no offset yet")
	flags.Var(&partitions, "partition", "move only these partitions of the topic (default all)")
	flags.BoolVar(&reset.ValidateOnly, "dry-run", false, "show what would change, and change nothing")
	cluster, out := addTargetFlags(cmd, anAnswer), addOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.completeGroup
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case to.text == "":
			return usagef("say where to go on with --to: earliest, latest, an offset, a time or a duration ago")
		case len(partitions) > 0 && reset.Topic == "":
			return usagef("--partition needs --topic")
		}
		reset.To, reset.Partitions = to.position, partitions
		return cluster.administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			changes, err := admin.ResetGroup(ctx, args[0], reset)
			if err != nil {
				return err
			}
			result := resetJSON{Name: args[0], DryRun: reset.ValidateOnly}
			for _, c := range changes {
				result.Partitions = append(result.Partitions, offsetMovedJSON{c.Topic, c.Partition, c.From, c.To})
			}
			if *out == outputJSON {
				return printJSON(cmd, result)
			}
			if reset.ValidateOnly {
				defer notef(cmd, "This was a dry run: nothing was changed.")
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
		table.Add(p.Topic, strconv.Itoa(int(p.Partition)), known(p.From), known(p.To), effect)
	}
	return table
}

// completeGroup completes a command's one argument with the cluster's groups.
func (t *target) completeGroup(cmd *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	t.timeout = completionTimeout
	_ = t.administer(cmd, func(ctx context.Context, admin *client.Admin) error { // a cluster that is down offers nothing
		groups, err := admin.ListGroups(ctx)
		for _, g := range groups {
			// A group's name can be any text, and a shell would act on some of it.
			if strings.HasPrefix(g.Name, typed) && shellWord(g.Name) == g.Name {
				names = append(names, g.Name)
			}
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
