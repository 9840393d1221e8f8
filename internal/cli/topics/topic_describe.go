package topics

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

type descriptionJSON struct {
	Name string         `json:"name"`
	ID   client.TopicID `json:"id"`
	// Settings has every value in force, and Overrides names those that are the topic's own.
	Settings   map[string]string `json:"settings"`
	Overrides  []string          `json:"overrides"`
	Partitions []partitionJSON   `json:"partitions"`
	Lanes      []topicLaneJSON   `json:"lanes,omitempty"`
}

type partitionJSON struct {
	Partition   client.Partition   `json:"partition"`
	Lane        string             `json:"lane,omitempty"`
	Leader      client.BrokerID    `json:"leader"`
	LeaderEpoch record.LeaderEpoch `json:"leaderEpoch"`
	Replicas    []client.BrokerID  `json:"replicas"`
	ISR         []client.BrokerID  `json:"isr"`
	StartOffset client.Offset      `json:"startOffset"`
	EndOffset   client.Offset      `json:"endOffset"`
	Error       string             `json:"error,omitempty"` // why the offsets are -1
	Move        *reassign.MoveJSON `json:"move,omitempty"`
}

func newTopicDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe NAME",
		Short: "Show a topic's partitions and settings",
		Long: `Show a topic's partitions and settings.

END is the offset after the last committed record. A partition that has no
leader is shown without offsets. For each priority lane, RECORDS counts the
offsets that it holds, read or not, and AGE is how old the first of them is.
The replicas of a partition that is moving are shown as FROM->TO.`,
		Example: `  sluice topic describe orders
  sluice topic describe orders -o json | jq '.partitions[0].leader'`,
		Args: command.Takes("NAME"),
	}
	all := cmd.Flags().Bool("all-settings", false, "show inherited settings too, as -o json always does")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			topic, err := admin.DescribeTopic(ctx, args[0])
			if err != nil {
				return err
			} else if *out == command.OutputJSON {
				return command.PrintJSON(cmd, describeAsJSON(topic))
			}
			if len(topic.Lanes.Levels) > 0 {
				return command.PrintTables(cmd, settingsTable(topic, *all), topicLanesTable(topic), partitionsTable(topic))
			}
			return command.PrintTables(cmd, settingsTable(topic, *all), partitionsTable(topic))
		})
	}
	return cmd
}

func sumUpDescription(topic client.TopicDescription) topicJSON {
	summary := topicJSON{Name: topic.Name, ID: topic.ID, Partitions: len(topic.Partitions), Slots: slotsOf(topic.Lanes, len(topic.Partitions))}
	if len(topic.Partitions) > 0 {
		summary.Replicas = topic.Partitions[0].ReplicaCount()
	}
	return summary
}

func describeAsJSON(topic client.TopicDescription) descriptionJSON {
	d := descriptionJSON{Name: topic.Name, ID: topic.ID, Settings: map[string]string{}, Overrides: []string{}, Lanes: topicLanes(topic)}
	for _, setting := range topic.Settings {
		if d.Settings[setting.Name] = setting.Value; setting.Source == client.SourceTopic {
			d.Overrides = append(d.Overrides, setting.Name)
		}
	}
	for _, p := range topic.Partitions {
		partition := partitionJSON{
			Partition: p.Partition, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas,
			ISR: append([]client.BrokerID{}, p.ISR...), StartOffset: p.StartOffset, EndOffset: p.EndOffset, Lane: topic.Lanes.Name(int(p.Partition)),
		}
		if p.Err != nil {
			partition.Error = p.Err.Error()
		}
		if p.Move != nil {
			partition.Move = new(reassign.MoveAsJSON(*p.Move))
		}
		d.Partitions = append(d.Partitions, partition)
	}
	return d
}

func settingsTable(topic client.TopicDescription, all bool) *terminal.Table {
	table := terminal.NewTable()
	table.Add("Topic", topic.Name)
	table.Add("ID", topic.ID.String())
	for _, setting := range topic.Settings {
		if setting.Source == client.SourceTopic {
			table.Add(setting.Name, setting.Value)
		} else if all || setting.Name == "min.insync.replicas" { // without it, the ISR says little
			table.Add(setting.Name, setting.Value+" (inherited)")
		}
	}
	return table
}

func partitionsTable(topic client.TopicDescription) *terminal.Table {
	table := terminal.NewTable("PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "START", "END", "STATE")
	for _, p := range topic.Partitions {
		name := strings.TrimSpace(command.Known(p.Partition) + " " + topic.Lanes.Name(int(p.Partition)))
		replicas := command.JoinBrokers(p.Replicas)
		if p.Move != nil {
			replicas = command.JoinBrokers(p.Move.From) + "->" + command.JoinBrokers(p.Move.To)
		}
		table.Add(name, command.Known(p.Leader), command.Known(p.LeaderEpoch), replicas, command.JoinBrokers(p.ISR),
			command.Known(p.StartOffset), command.Known(p.EndOffset), partitionState(p))
	}
	return table
}

func partitionState(p client.PartitionDescription) string {
	switch {
	case p.Leader == client.NoBroker:
		return "offline"
	case len(p.ISR) < p.MinISR:
		return "under-min-isr"
	case p.Err != nil:
		return "leader-not-answering"
	case p.UnderReplicated():
		return "under-replicated"
	case p.Move != nil:
		return "moving"
	default:
		return "ok"
	}
}
