package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

// topicsInLine is how many topics a line of text names.
const topicsInLine = 5

type clusterSettingJSON struct {
	Name   string               `json:"name"`
	Value  string               `json:"value"`
	Source client.SettingSource `json:"source"`
}

func newClusterSettingsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "settings",
		Short: "Show the settings that can be changed while the cluster runs",
		Long: `Show the settings that can be changed while the cluster runs.

A value's source is "default" if it is built in, "broker" if the brokers' own
settings give it, and "cluster" if "sluice cluster alter" has set it. Each
overrides those before it, and a topic's own value overrides them all.`,
		Example:           `  sluice cluster settings -o json | jq '.settings[] | select(.source == "cluster")'`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			settings, err := admin.ClusterSettings(ctx)
			if err != nil {
				return err
			}
			list, table := make([]clusterSettingJSON, len(settings)), terminal.NewTable("SETTING", "VALUE", "SOURCE")
			for i, s := range settings {
				list[i] = clusterSettingJSON{s.Name, s.Value, s.Source}
				table.Add(s.Name, s.Value, string(s.Source))
			}
			if *out == command.OutputJSON {
				return command.PrintJSON(cmd, map[string][]clusterSettingJSON{"settings": list})
			}
			return table.Print(cmd.OutOrStdout())
		})
	}
	return cmd
}

type clusterAlterCommand struct {
	cluster  *connect.Target
	out      *command.Output
	change   client.ClusterChange
	settings command.Pairs
	yes      bool
}

func newClusterAlterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter",
		Short: "Change settings for the whole cluster, without a restart",
		Long: `Change settings for the whole cluster, without a restart.

They go by their broker-level names, override what the brokers' own settings say,
and apply at once to every topic that has no value of its own. If the change
would delete records or stop writes, the command asks first.`,
		Example: `  sluice cluster alter --set log.retention.ms=259200000 --dry-run
  sluice cluster alter --set num.partitions=6 --reset auto.create.topics.enable`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	a, flags := new(clusterAlterCommand), cmd.Flags()
	flags.Var(&a.settings, "set", "give the cluster its own value of a setting; may be repeated")
	flags.StringSliceVar(&a.change.Reset, "reset", nil, "return the settings with these `keys` to the brokers' values")
	flags.BoolVar(&a.change.ValidateOnly, "dry-run", false, "show what would change, and change nothing")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before a change that deletes records or stops writes")
	a.cluster, a.out = connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = a.run
	return cmd
}

func (a *clusterAlterCommand) run(cmd *cobra.Command, _ []string) error {
	if a.change.Set = a.settings.Settings(); len(a.change.Set)+len(a.change.Reset) == 0 {
		return command.Usagef(`nothing to change; give --set or --reset ("sluice cluster settings" lists the names)`)
	}
	effects, err := a.send(cmd, true)
	if err != nil {
		return err
	}
	harmful := warnOfEffects(cmd, effects)
	if !a.change.ValidateOnly {
		if err := a.confirm(cmd, harmful); err != nil {
			return err
		}
		if effects, err = a.send(cmd, false); err != nil {
			return err
		}
	}
	return a.report(cmd, effects)
}

// send has a time limit of its own, so that none runs while a question waits.
func (a *clusterAlterCommand) send(cmd *cobra.Command, trial bool) (effects client.ClusterEffects, err error) {
	change := a.change
	change.ValidateOnly = trial
	err = a.cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) (err error) {
		effects, err = admin.AlterCluster(ctx, change)
		return err
	})
	return effects, err
}

func warnOfEffects(cmd *cobra.Command, e client.ClusterEffects) (harmful bool) {
	if e.KeepingLess.Count > 0 {
		command.Notef(cmd, "Warning: this can delete records of %s. Those past the new limits go within seconds, for good.", nameTopics(e.KeepingLess))
	}
	if e.UnderMinISR.Count > 0 {
		command.Notef(cmd, "Warning: too few replicas are in sync for the new minimum in %s. Writes with acks=all fail until more are.", nameTopics(e.UnderMinISR))
	}
	return e.KeepingLess.Count+e.UnderMinISR.Count > 0
}

func (a *clusterAlterCommand) confirm(cmd *cobra.Command, harmful bool) error {
	switch {
	case !harmful || a.yes:
		return nil
	case !terminal.Is(cmd.InOrStdin()):
		return errors.New("there is no terminal to ask on, so nothing was changed; add --yes to go ahead")
	default:
		return command.Ask(cmd, "Go ahead?")
	}
}

// nameTopics gives words such as "2 topics (audit, orders)".
func nameTopics(s client.TopicSet) string {
	if s.Count == 0 {
		return ""
	}
	names := strings.Join(s.Names[:min(len(s.Names), topicsInLine)], ", ")
	if s.Count > topicsInLine {
		names += ", ..."
	}
	return fmt.Sprintf("%s (%s)", terminal.Count(s.Count, "topic"), names)
}

type topicSetJSON struct {
	Count int      `json:"count"`
	Names []string `json:"names"`
}

func topicSetAsJSON(s client.TopicSet) topicSetJSON {
	return topicSetJSON{s.Count, append([]string{}, s.Names...)}
}

func (a *clusterAlterCommand) report(cmd *cobra.Command, e client.ClusterEffects) error {
	type changeJSON struct {
		clusterSettingJSON
		Previous string       `json:"previous"`
		Topics   topicSetJSON `json:"topics"`
	}
	changes, table := make([]changeJSON, len(e.Changes)), terminal.NewTable("SETTING", "FROM", "TO", "SOURCE", "TOUCHES")
	for i, c := range e.Changes {
		changes[i] = changeJSON{clusterSettingJSON{c.Name, c.Value, c.Source}, c.Previous, topicSetAsJSON(c.Topics)}
		table.Add(c.Name, c.Previous, c.Value, string(c.Source), nameTopics(c.Topics))
	}
	switch {
	case *a.out == command.OutputJSON:
		return command.PrintJSON(cmd, struct {
			DryRun      bool         `json:"dryRun"`
			Changes     []changeJSON `json:"changes"`
			KeepingLess topicSetJSON `json:"keepingLess"`
			UnderMinISR topicSetJSON `json:"underMinIsr"`
		}{a.change.ValidateOnly, changes, topicSetAsJSON(e.KeepingLess), topicSetAsJSON(e.UnderMinISR)})
	case len(changes) == 0:
		command.Notef(cmd, "The cluster has these settings already.")
		return nil
	case a.change.ValidateOnly:
		defer command.Notef(cmd, "This was a dry run: nothing was changed.")
	default:
		defer command.Notef(cmd, "Changed %s.", terminal.Count(len(changes), "setting"))
	}
	return table.Print(cmd.OutOrStdout())
}
