package topics

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

// groupsAtOnce bounds the groups whose lag is being measured at a time.
const groupsAtOnce = 16

// lagJSON is -1 in both fields where the lag is not known.
type lagJSON struct {
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lagSeconds"`
}

func (l lagJSON) age() string {
	if l.LagSeconds < 0 {
		return ""
	}
	return time.Duration(l.LagSeconds * float64(time.Second)).Round(time.Second).String()
}

// groupJSON is a group in a few numbers.
type groupJSON struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	State       string `json:"state"`
	MemberCount int    `json:"memberCount"`
	lagJSON
}

type groupDescriptionJSON struct {
	groupJSON
	Assignor   string               `json:"assignor"`
	Members    []memberJSON         `json:"members"`
	Partitions []groupPartitionJSON `json:"partitions"`
	Lanes      []groupLaneJSON      `json:"lanes,omitempty"`
}

type memberJSON struct {
	ID         string   `json:"id"`
	InstanceID string   `json:"instanceId"`
	ClientID   string   `json:"clientId"`
	Host       string   `json:"host"`
	Topics     []string `json:"topics"`
	Pattern    string   `json:"pattern"`
	Partitions int      `json:"partitions"`
}

type groupPartitionJSON struct {
	Topic     string           `json:"topic"`
	Partition client.Partition `json:"partition"`
	Lane      string           `json:"lane,omitempty"`
	Member    string           `json:"member"`
	Committed client.Offset    `json:"committed"`
	EndOffset client.Offset    `json:"endOffset"`
	lagJSON
	Error string `json:"error,omitempty"`
}

func newGroupDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe NAME",
		Short: "Show a group's members, offsets and lag",
		Long: `Show a group's members, offsets and lag.

LAG counts the offsets from the oldest unconsumed record to the partition's end,
and AGE is how old that record is, by its timestamp. Where a member has committed
nothing yet, that is the partition's first record.`,
		Args: command.Takes("NAME"),
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.CompleteGroup
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			found, err := admin.DescribeGroup(ctx, args[0])
			if err != nil {
				return err
			}
			g := describeGroup(found)
			if *out == command.OutputJSON {
				return command.PrintJSON(cmd, g)
			}
			return command.PrintTables(cmd, g.tables()...)
		})
	}
	return cmd
}

func describeGroup(d client.GroupDescription) groupDescriptionJSON {
	g := groupDescriptionJSON{
		groupJSON: groupJSON{d.Name, d.Type, d.State, len(d.Members), lagJSON{client.UnknownLag, client.UnknownLag}},
		Assignor:  d.Assignor, Members: []memberJSON{}, Partitions: []groupPartitionJSON{},
	}
	for _, m := range d.Members {
		g.Members = append(g.Members, memberJSON{m.ID, m.InstanceID, m.ClientID, m.Host, append([]string{}, m.Topics...), m.Pattern, len(m.Partitions)})
	}
	complete := true
	for _, p := range d.Partitions {
		row := groupPartitionJSON{
			Topic: p.Topic, Partition: p.Partition, Lane: p.Lane, Member: p.Member, Committed: p.Committed, EndOffset: p.EndOffset,
			lagJSON: lagJSON{p.Lag, client.UnknownLag},
		}
		if p.LagTime != client.UnknownLag {
			row.LagSeconds = p.LagTime.Round(time.Millisecond).Seconds()
		}
		if p.Err != nil {
			row.Error, complete = p.Err.Error(), false
		}
		if p.Lag != client.UnknownLag {
			g.Lag, g.LagSeconds = max(g.Lag, 0)+p.Lag, max(g.LagSeconds, row.LagSeconds)
		}
		g.Partitions = append(g.Partitions, row)
	}
	g.Lanes = groupLanes(g.Partitions)
	if !complete { // a sum of some partitions would pass for a small lag
		g.lagJSON = lagJSON{client.UnknownLag, client.UnknownLag}
	}
	return g
}

// sumUpGroups returns every group with its lag, but for those that are deleted meanwhile.
func sumUpGroups(ctx context.Context, admin *client.Admin) ([]groupJSON, error) {
	listed, err := admin.ListGroups(ctx)
	if err != nil {
		return nil, err
	}
	groups := make([]groupJSON, len(listed))
	measuring, ctx := errgroup.WithContext(ctx)
	measuring.SetLimit(groupsAtOnce)
	for i, g := range listed {
		measuring.Go(func() error {
			d, err := admin.DescribeGroup(ctx, g.Name)
			if errors.Is(err, errcode.GroupIDNotFound) {
				return nil
			}
			groups[i] = describeGroup(d).groupJSON
			return err
		})
	}
	err = measuring.Wait()
	return slices.DeleteFunc(groups, func(g groupJSON) bool { return g.State == "" }), err
}

func groupsTable(groups ...groupJSON) *terminal.Table {
	table := terminal.NewTable("GROUP", "TYPE", "STATE", "MEMBERS", "LAG", "AGE")
	for _, g := range groups {
		table.Add(g.Name, g.Type, g.State, strconv.Itoa(g.MemberCount), command.Known(g.Lag), g.age())
	}
	return table
}

func (g groupDescriptionJSON) tables() []*terminal.Table {
	members := terminal.NewTable("MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS", "SUBSCRIBES")
	for _, m := range g.Members {
		subscribes := strings.TrimSpace(strings.Join(m.Topics, ",") + " " + m.Pattern)
		members.Add(m.ID, m.InstanceID, m.ClientID, m.Host, strconv.Itoa(m.Partitions), subscribes)
	}
	partitions := terminal.NewTable("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "AGE", "MEMBER", "PROBLEM")
	for _, p := range g.Partitions {
		partitions.Add(p.Topic, strconv.Itoa(int(p.Partition)), command.Known(p.Committed), command.Known(p.EndOffset), command.Known(p.Lag), p.age(), p.Member, p.Error)
	}
	tables := []*terminal.Table{groupsTable(g.groupJSON)}
	if len(g.Lanes) > 0 {
		tables = append(tables, groupLanesTable(g.Lanes))
	}
	if len(g.Members) > 0 {
		tables = append(tables, members)
	}
	if len(g.Partitions) > 0 {
		tables = append(tables, partitions)
	}
	return tables
}
