package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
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
	Move        *moveJSON          `json:"move,omitempty"`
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
		Args: takes("NAME"),
	}
	all := cmd.Flags().Bool("all-settings", false, "show inherited settings too, as -o json always does")
	cluster, out := addTargetFlags(cmd, anAnswer), addOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.completeTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			topic, err := admin.DescribeTopic(ctx, args[0])
			if err != nil {
				return err
			} else if *out == outputJSON {
				return printJSON(cmd, describeAsJSON(topic))
			}
			if len(topic.Lanes.Levels) > 0 {
				return printTables(cmd, settingsTable(topic, *all), topicLanesTable(topic), partitionsTable(topic))
			}
			return printTables(cmd, settingsTable(topic, *all), partitionsTable(topic))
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
			partition.Move = new(moveAsJSON(*p.Move))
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
		name := strings.TrimSpace(known(p.Partition) + " " + topic.Lanes.Name(int(p.Partition)))
		replicas := joinBrokers(p.Replicas)
		if p.Move != nil {
			replicas = joinBrokers(p.Move.From) + "->" + joinBrokers(p.Move.To)
		}
		table.Add(name, known(p.Leader), known(p.LeaderEpoch), replicas, joinBrokers(p.ISR),
			known(p.StartOffset), known(p.EndOffset), partitionState(p))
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

// known returns a number as a table's cell, which is empty for the -1 that stands for none.
func known[N ~int | ~int32 | ~int64](n N) string {
	if n < 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func joinBrokers(brokers []client.BrokerID) string {
	ids := make([]string, len(brokers))
	for i, broker := range brokers {
		ids[i] = known(broker)
	}
	return strings.Join(ids, ",")
}

// printTables prints tables with an empty line between them.
func printTables(cmd *cobra.Command, tables ...*terminal.Table) error {
	var text strings.Builder
	for i, table := range tables {
		if i > 0 {
			text.WriteByte('\n')
		}
		if err := table.Print(&text); err != nil {
			return err
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text.String())
	return err
}
