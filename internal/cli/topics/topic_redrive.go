package topics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

type redrivenJSON struct {
	Topic   string         `json:"topic"`
	DryRun  bool           `json:"dryRun"`
	Sent    map[string]int `json:"sent"`
	Foreign int            `json:"foreign"`
}

func newTopicRedriveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redrive DEAD_LETTER_TOPIC",
		Short: "Send dead letters back to the partitions that they came from",
		Long: `Send dead letters back to the partitions that they came from.

It goes on from where the last redrive ended, and stops at the topic's present
end, so a record that fails again waits for the next one. Every group that reads
those partitions sees the records again.`,
		Example: `  sluice topic redrive orders.dead --dry-run
  sluice topic redrive orders.dead --count 10`,
		Args: command.Takes("DEAD_LETTER_TOPIC"),
	}
	var redrive client.Redrive
	cmd.Flags().Var(command.AtLeast(1, &redrive.Limit), "count", "send back at most N records")
	cmd.Flags().StringVar(&redrive.Group, "group", "", "the `name` of the group that remembers what was sent back (default sluice-redrive.TOPIC)")
	cmd.Flags().BoolVar(&redrive.ValidateOnly, "dry-run", false, "count the records, and send none")
	cluster, out := connect.AddFlags(cmd, "a connection to the cluster"), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		connection, err := cluster.Connect(connect.WarnOn(cmd.ErrOrStderr()))
		if err != nil {
			return err
		}
		defer connection.Close()
		redrive.Topic = args[0]
		done, err := connection.Redrive(cmd.Context(), redrive)
		if *out == command.OutputJSON {
			return cmp.Or(err, command.PrintJSON(cmd, redrivenJSON{redrive.Topic, redrive.ValidateOnly, done.Sent, done.Foreign}))
		}
		verb := "Sent"
		if redrive.ValidateOnly {
			verb = "Would send"
		}
		for _, topic := range slices.Sorted(maps.Keys(done.Sent)) {
			command.Notef(cmd, "%s %s back to %s.", verb, terminal.Count(done.Sent[topic], "record"), topic)
		}
		if done.Foreign > 0 {
			command.Notef(cmd, "Passed over %s with no origin.", terminal.Count(done.Foreign, "record"))
		} else if len(done.Sent) == 0 && err == nil {
			command.Notef(cmd, "%s has nothing new to send back.", redrive.Topic)
		}
		return err
	}
	return cmd
}
