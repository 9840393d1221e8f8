// Package topics has the commands that manage topics and those who use them: topic, partition, group and txn.
package topics

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/priority"
)

// NewTopicCommand returns "sluice topic".
func NewTopicCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "topic", Aliases: []string{"topics"}, Short: "Create, list, describe, alter and delete topics"}
	cmd.AddCommand(newTopicCreateCommand(), newTopicListCommand(), newTopicDescribeCommand(),
		newTopicAlterCommand(), newTopicDeleteCommand(), newTopicRedriveCommand())
	return cmd
}

// topicJSON is a topic in a few numbers.
type topicJSON struct {
	Name       string         `json:"name"`
	ID         client.TopicID `json:"id"`
	Partitions int            `json:"partitions"`
	Replicas   int            `json:"replicas"`
	// Slots is there only for a topic with lanes, and Partitions then counts every lane of each.
	Slots int `json:"slots,omitempty"`
}

func slotsOf(lanes priority.Lanes, partitions int) int {
	if len(lanes.Levels) == 0 {
		return 0
	}
	return partitions / lanes.Width()
}

func (t topicJSON) size() string {
	if t.Slots == 0 {
		return terminal.Count(t.Partitions, "partition")
	}
	return fmt.Sprintf("%s of %s: %s", terminal.Count(t.Slots, "slot"), terminal.Count(t.Partitions/t.Slots, "lane"), terminal.Count(t.Partitions, "partition"))
}

func sumUpTopic(topic client.Topic) topicJSON {
	summary := topicJSON{Name: topic.Name, ID: topic.ID, Partitions: len(topic.Partitions), Slots: slotsOf(topic.Lanes, len(topic.Partitions))}
	if len(topic.Partitions) > 0 {
		summary.Replicas = topic.Partitions[0].ReplicaCount()
	}
	return summary
}

func newTopicCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic",
		Example: `  sluice topic create orders
  sluice topic create orders --partitions 6 --replicas 3 --set min.insync.replicas=2
  sluice topic create jobs --partitions 4 --set priority.lanes=high:6,normal:3,low:1`,
		Args:              command.Takes("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var (
		wanted      client.NewTopic
		settings    command.Pairs
		ifNotExists bool
	)
	flags := cmd.Flags()
	flags.Var(command.AtLeast(1, &wanted.Partitions), "partitions", "number of partitions, or with priority.lanes of slots (default the brokers' num.partitions)")
	flags.Var(command.AtLeast(1, &wanted.Replicas), "replicas", "copies of each partition (default the brokers' default.replication.factor)")
	flags.Var(&settings, "set", "a topic setting, by Kafka's name; may be repeated")
	flags.BoolVar(&ifNotExists, "if-not-exists", false, "succeed, and change nothing, if the topic exists")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wanted.Name, wanted.Settings = args[0], settings.Settings()
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			topic, err := admin.CreateTopic(ctx, wanted)
			summary, verb := sumUpTopic(topic), "Created topic %s with"
			if ifNotExists && errors.Is(err, errcode.TopicAlreadyExists) {
				var existing client.TopicDescription
				existing, err = admin.DescribeTopic(ctx, wanted.Name)
				summary, verb = sumUpDescription(existing), "Topic %s exists already, with"
			}
			if err != nil {
				return err
			}
			if *out == command.OutputJSON {
				return command.PrintJSON(cmd, summary)
			}
			command.Notef(cmd, verb+" %s of %s.", summary.Name, summary.size(), terminal.Count(summary.Replicas, "replica"))
			return nil
		})
	}
	return cmd
}

func newTopicListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List the topics",
		Example:           `  sluice topic list -o json | jq -r '.topics[].name'`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			topics, err := admin.ListTopics(ctx)
			if err != nil {
				return err
			}
			return printTopics(cmd, *out, topics)
		})
	}
	return cmd
}

func printTopics(cmd *cobra.Command, out command.Output, topics []client.Topic) error {
	type listed struct {
		topicJSON
		Offline         int `json:"offline"`
		UnderReplicated int `json:"underReplicated"`
	}
	list := make([]listed, len(topics))
	table := terminal.NewTable("NAME", "PARTITIONS", "REPLICAS", "OFFLINE", "UNDER-REPLICATED")
	for i, topic := range topics {
		row := listed{topicJSON: sumUpTopic(topic)}
		for _, p := range topic.Partitions {
			if p.Leader == client.NoBroker {
				row.Offline++
			}
			if p.UnderReplicated() {
				row.UnderReplicated++
			}
		}
		list[i] = row
		table.Add(row.Name, command.Known(row.Partitions), command.Known(row.Replicas), command.Known(row.Offline), command.Known(row.UnderReplicated))
	}
	switch {
	case out == command.OutputJSON:
		return command.PrintJSON(cmd, map[string][]listed{"topics": list})
	case len(topics) == 0:
		command.Notef(cmd, `There are no topics. "sluice topic create NAME" makes one.`)
		return nil
	default:
		return table.Print(cmd.OutOrStdout())
	}
}

func newTopicDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a topic and all its records",
		Example: `  sluice topic delete orders`,
		Args:    command.Takes("NAME"),
	}
	ifExists := cmd.Flags().Bool("if-exists", false, "succeed if there is no such topic")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			err := admin.DeleteTopic(ctx, args[0])
			switch absent := *ifExists && errors.Is(err, errcode.UnknownTopicOrPartition); {
			case err != nil && !absent:
				return err
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, struct {
					Name    string `json:"name"`
					Deleted bool   `json:"deleted"`
				}{args[0], !absent})
			case absent:
				command.Notef(cmd, "There is no topic %s.", args[0])
			default:
				command.Notef(cmd, "Deleted topic %s.", args[0])
			}
			return nil
		})
	}
	return cmd
}
