package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

const defaultEventLimit = 50

type eventsJSON struct {
	Events []eventJSON `json:"events"`
}

type eventJSON struct {
	Time        time.Time          `json:"time"`
	Topic       string             `json:"topic"`
	Partition   client.Partition   `json:"partition"`
	OldLeader   client.BrokerID    `json:"oldLeader"`
	Leader      client.BrokerID    `json:"leader"`
	LeaderEpoch record.LeaderEpoch `json:"leaderEpoch"`
	OldISR      []client.BrokerID  `json:"oldIsr"`
	ISR         []client.BrokerID  `json:"isr"`
	Cause       client.EventCause  `json:"cause"`
	Reason      string             `json:"reason"`
}

func newEventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Show recent elections and ISR changes, with their reasons",
		Long: `Show recent elections and ISR changes with their reasons, the newest last.

Each broker remembers the last 10,000 that it has heard of since it started,
and this joins what they tell. It works with no controller. The controllers'
logs have every one.`,
		Example: `  sluice cluster events
  sluice cluster events --topic orders --limit 0`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	filter := client.EventFilter{Limit: defaultEventLimit}
	cmd.Flags().StringVar(&filter.Topic, "topic", "", "show only those of the topic with this `name`")
	cmd.Flags().Var(command.AtLeast(0, &filter.Limit), "limit", "show only so many of the newest; 0 shows all")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			events, err := admin.Events(ctx, filter)
			slices.Reverse(events)
			switch {
			case err != nil:
				return err
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, eventsAsJSON(events))
			case len(events) == 0:
				command.Notef(cmd, "The brokers know of no election or ISR change.")
				return nil
			case len(events) == filter.Limit:
				defer command.Notef(cmd, "These are the newest %s. Use --limit for more.", terminal.Number(filter.Limit))
			}
			return command.PrintTables(cmd, eventsTable(events))
		})
	}
	return cmd
}

func eventsAsJSON(events []client.PartitionEvent) eventsJSON {
	all := eventsJSON{make([]eventJSON, len(events))}
	for i, e := range events {
		all.Events[i] = eventJSON{e.Time.UTC(), e.Topic, e.Partition, e.OldLeader, e.Leader, e.LeaderEpoch, e.OldISR, e.ISR, e.Cause, e.Reason}
	}
	return all
}

func eventsTable(events []client.PartitionEvent) *terminal.Table {
	table := terminal.NewTable("TIME", "PARTITION", "LEADER", "ISR", "REASON")
	for _, e := range events {
		table.Add(e.Time.Format("2006-01-02 15:04:05.000"), fmt.Sprintf("%s/%d", e.Topic, e.Partition),
			brokerChange([]client.BrokerID{e.OldLeader}, []client.BrokerID{e.Leader}), brokerChange(e.OldISR, e.ISR), e.Reason)
	}
	return table
}

// brokerChange returns "1,2->1", or only "1,2" if that has stayed.
func brokerChange(was, is []client.BrokerID) string {
	words := func(brokers []client.BrokerID) string {
		if len(brokers) == 0 || brokers[0] == client.NoBroker {
			return "none"
		}
		return command.JoinBrokers(brokers)
	}
	if slices.Equal(was, is) {
		return words(is)
	}
	return words(was) + "->" + words(is)
}
