package topics

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
)

type topicAlterCommand struct {
	*reassign.Flags
	change               client.TopicChange
	settings             command.Pairs
	partitions, replicas int
	yes                  bool
}

func newTopicAlterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter NAME",
		Short: "Change a topic's settings or replica count, or add partitions",
		Long: `Change a topic's settings or replica count, or add partitions.

--dry-run shows the old and new values, and changes nothing. If the settings
would delete records or stop writes, the command warns. On a terminal it then
asks; with none, as in a script, it goes ahead.

Partitions cannot be removed. After some are added, a key may map to another
partition than before, so its new records are not ordered after its old ones.

--replicas goes alone. It adds or drops replicas while the topic is in use, and
waits until that is done. It cannot be below the topic's own
min.insync.replicas; one that the topic inherits follows the replica count.
--detach, --throttle and --stall-timeout are for --replicas.`,
		Example: `  sluice topic alter orders --set retention.ms=86400000 --dry-run
  sluice topic alter orders --set retention.ms=86400000 --reset max.message.bytes
  sluice topic alter orders --partitions 12
  sluice topic alter orders --replicas 3 --throttle 50MiB`,
		Args: command.Takes("NAME"),
	}
	a, flags := &topicAlterCommand{Flags: reassign.AddFlags(cmd)}, cmd.Flags()
	flags.Var(&a.settings, "set", "give the topic its own value of a setting; may be repeated")
	flags.StringSliceVar(&a.change.Reset, "reset", nil, "return the settings with these `keys` to their defaults")
	flags.Var(command.AtLeast(1, &a.partitions), "partitions", "grow to this many partitions, or slots if the topic has lanes")
	flags.Var(command.AtLeast(1, &a.replicas), "replicas", "give each partition this many copies")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before a change that deletes records or stops writes")
	flags.Lookup("dry-run").Usage = "show what would change, and change nothing"
	cmd.ValidArgsFunction = a.Cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = a.run
	return cmd
}

func (a *topicAlterCommand) run(cmd *cobra.Command, args []string) error {
	topic := args[0]
	if a.replicas > 0 {
		return setReplicaCount(cmd, a.Flags, topic, a.replicas)
	}
	if a.change.Set = a.settings.Settings(); !a.configures() && a.partitions == 0 {
		return command.Usagef("nothing to change; give --set, --reset, --partitions or --replicas")
	}
	for _, flag := range []string{"detach", "throttle", "stall-timeout"} {
		if cmd.Flags().Changed(flag) {
			return command.Usagef("--%s goes only with --replicas", flag)
		}
	}
	effects, growth, err := a.try(cmd, topic)
	if err != nil {
		return err
	}
	harmful := warnOfEffects(cmd, topic, effects)
	if a.DryRun {
		return a.printTrial(cmd, topic, effects, growth)
	}
	if harmful && !a.yes && terminal.Is(cmd.InOrStdin()) {
		if err := command.Ask(cmd, "Go ahead?"); err != nil {
			return err
		}
	}
	// This has a time limit of its own, so that none runs while the question waits.
	return a.Cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
		if err := a.apply(ctx, admin, topic); err != nil {
			return err
		}
		return a.report(ctx, cmd, admin, topic)
	})
}

func (a *topicAlterCommand) configures() bool { return len(a.change.Set)+len(a.change.Reset) > 0 }

// growthJSON counts what --partitions counts: partitions, or slots in a topic with lanes.
type growthJSON struct {
	From  int  `json:"from"`
	To    int  `json:"to"`
	Slots bool `json:"slots,omitempty"`
}

// try checks both halves of the change before either is made, so that a refusal of one leaves the other undone too.
// Growth is nil unless this is a dry run that adds partitions.
func (a *topicAlterCommand) try(cmd *cobra.Command, topic string) (effects client.TopicEffects, growth *growthJSON, err error) {
	if !a.configures() && !a.DryRun {
		return effects, nil, nil
	}
	c, err := a.Cluster.Connect()
	if err != nil {
		return effects, nil, err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), a.Cluster.Timeout)
	defer cancel()
	if a.configures() {
		effects, err = c.Admin().PreviewAlterTopic(ctx, topic, a.change)
	}
	if err == nil && a.partitions > 0 {
		err = c.Admin().CheckAddPartitions(ctx, topic, a.partitions)
	}
	if err != nil || a.partitions == 0 || !a.DryRun {
		return effects, nil, err
	}
	now, err := c.Topic(ctx, topic)
	summary := sumUpTopic(now)
	return effects, &growthJSON{From: cmp.Or(summary.Slots, summary.Partitions), To: a.partitions, Slots: summary.Slots > 0}, err
}

func warnOfEffects(cmd *cobra.Command, topic string, e client.TopicEffects) (harmful bool) {
	if e.KeepsLess {
		command.Notef(cmd, "Warning: this can delete records of %s. Those past the new limits go within seconds, for good.", topic)
	}
	if e.UnderMinISR {
		command.Notef(cmd, "Warning: too few replicas of %s are in sync for the new minimum. Writes with acks=all fail until more are.", topic)
	}
	return e.KeepsLess || e.UnderMinISR
}

func (a *topicAlterCommand) printTrial(cmd *cobra.Command, topic string, e client.TopicEffects, growth *growthJSON) error {
	type changeJSON struct {
		Name     string               `json:"name"`
		Value    string               `json:"value"`
		Source   client.SettingSource `json:"source"`
		Previous string               `json:"previous"`
	}
	changes, table := make([]changeJSON, len(e.Changes)), terminal.NewTable("SETTING", "FROM", "TO", "SOURCE")
	for i, c := range e.Changes {
		changes[i] = changeJSON{c.Name, c.Value, c.Source, c.Previous}
		table.Add(c.Name, c.Previous, c.Value, string(c.Source))
	}
	if *a.Out == command.OutputJSON {
		return command.PrintJSON(cmd, struct {
			Name        string       `json:"name"`
			DryRun      bool         `json:"dryRun"`
			Changes     []changeJSON `json:"changes"`
			Growth      *growthJSON  `json:"growth,omitempty"`
			KeepsLess   bool         `json:"keepsLess"`
			UnderMinISR bool         `json:"underMinIsr"`
		}{topic, true, changes, growth, e.KeepsLess, e.UnderMinISR})
	}
	if growth != nil {
		unit := "partitions"
		if growth.Slots {
			unit = "slots"
		}
		table.Add(unit, command.Known(growth.From), command.Known(growth.To), "")
	} else if len(changes) == 0 {
		command.Notef(cmd, "Topic %s has these settings already.", topic)
		return nil
	}
	defer command.Notef(cmd, "This was a dry run: nothing was changed.")
	return table.Print(cmd.OutOrStdout())
}

func (a *topicAlterCommand) apply(ctx context.Context, admin *client.Admin, topic string) error {
	if a.partitions == 0 {
		return admin.AlterTopic(ctx, topic, a.change)
	}
	if err := admin.AddPartitions(ctx, topic, a.partitions); err != nil || !a.configures() {
		return err
	}
	if err := admin.AlterTopic(ctx, topic, a.change); err != nil {
		return fmt.Errorf("the partitions were added, but the settings failed: %w", err)
	}
	return nil
}

func (a *topicAlterCommand) report(ctx context.Context, cmd *cobra.Command, admin *client.Admin, topic string) error {
	if *a.Out == command.OutputText {
		command.Notef(cmd, "Altered topic %s.", topic)
		return nil
	}
	described, err := admin.DescribeTopic(ctx, topic)
	if err != nil {
		return fmt.Errorf("%w\nThe topic was altered, but could not be described afterwards", err)
	}
	return command.PrintJSON(cmd, describeAsJSON(described))
}
