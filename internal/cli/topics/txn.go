package topics

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/doctor"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

// stateOrphaned stands for a transaction that is open in partitions, and that no coordinator knows of.
const stateOrphaned = "Orphaned"

type transactionJSON struct {
	TransactionalID string               `json:"transactionalId"` // empty for an orphan
	State           string               `json:"state"`
	ProducerID      record.ProducerID    `json:"producerId"`
	ProducerEpoch   record.ProducerEpoch `json:"producerEpoch"`
	TimeoutMs       int64                `json:"timeoutMs"`
	// OpenMs is -1 for a finished transaction. For an orphan it counts from its last write.
	OpenMs int64      `json:"openMs"`
	Holds  []holdJSON `json:"holds"`
}

// A holdJSON is a partition that a transaction holds back. The offsets are -1 if its leader did not report them.
type holdJSON struct {
	Topic       string           `json:"topic"`
	Partition   client.Partition `json:"partition"`
	FirstOffset client.Offset    `json:"firstOffset"`
	EndOffset   client.Offset    `json:"endOffset"`
}

func (h holdJSON) String() string { return fmt.Sprintf("%s/%d", h.Topic, h.Partition) }

// NewTxnCommand returns "sluice txn".
func NewTxnCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "txn", Aliases: []string{"transaction", "transactions"}, Short: "List, describe and abort transactions"}
	cmd.AddCommand(newTxnListCommand(), newTxnDescribeCommand(), newTxnAbortCommand())
	return cmd
}

func newTxnListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Show the unfinished transactions, and the partitions that they hold back",
		Long: `Show the unfinished transactions, and the partitions that they hold back.

Readers of committed records stop at a partition's earliest open transaction.
One that no coordinator knows of any more is shown as Orphaned, with the time
since its last write. It never times out: see "sluice txn abort".`,
		Example: `  sluice txn list
  sluice txn list --topic orders      # who is holding orders back?`,
		Args: command.Takes(),
	}
	all := cmd.Flags().Bool("all", false, "show the transactional ids that have nothing open too")
	topic := cmd.Flags().String("topic", "", "show only the transactions that hold back a partition of the topic with this `name`")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			found, err := surveyTransactions(ctx, admin)
			if err != nil {
				return err
			}
			shown := slices.DeleteFunc(found.rows(time.Now()), func(t transactionJSON) bool {
				inTopic := slices.ContainsFunc(t.Holds, func(h holdJSON) bool { return h.Topic == *topic })
				return t.OpenMs < 0 && !*all || *topic != "" && !inTopic
			})
			switch {
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, map[string][]transactionJSON{"transactions": shown})
			case len(shown) == 0:
				command.Notef(cmd, "There is no transaction to show.")
				return nil
			default:
				return transactionsTable(shown...).Print(cmd.OutOrStdout())
			}
		})
	}
	return cmd
}

func newTxnDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe ID",
		Short: "Show a transactional id's latest transaction, and where it holds readers back",
		Long: `Show a transactional id's latest transaction, and where it holds readers back.

FIRST is the offset of its first record in a partition, and HELD counts the
offsets from there to the partition's end, whoever wrote them.`,
		Example: "  sluice txn describe nightly-load",
		Args:    command.Takes("ID"),
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			info, err := admin.DescribeTransaction(ctx, args[0])
			if err != nil {
				return err
			}
			var open []client.OpenTransaction
			if !info.Started.IsZero() {
				if open, err = admin.OpenTransactions(ctx); err != nil {
					command.Notef(cmd, "The offsets are not known: %v", err)
				}
			}
			t := describeTransaction(info, open, time.Now())
			switch {
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, t)
			case len(t.Holds) == 0:
				return transactionsTable(t).Print(cmd.OutOrStdout())
			default:
				return command.PrintTables(cmd, transactionsTable(t), holdsTable(t.Holds))
			}
		})
	}
	return cmd
}

// A transactionSurvey is what the coordinators and the partitions know.
type transactionSurvey struct {
	known         []client.TransactionInfo
	open, orphans []client.OpenTransaction
}

// surveyTransactions asks the partitions both before and after the coordinators, so that a transaction which only
// began or ended in between is not taken for an orphan.
func surveyTransactions(ctx context.Context, admin *client.Admin) (s transactionSurvey, err error) {
	before, err := admin.OpenTransactions(ctx)
	if err != nil {
		return s, err
	}
	if s.known, err = admin.ListTransactions(ctx); err != nil {
		return s, err
	}
	s.open, err = admin.OpenTransactions(ctx)
	s.orphans = doctor.Orphans(before, s.known, s.open)
	return s, err
}

func (s transactionSurvey) rows(now time.Time) []transactionJSON {
	rows := make([]transactionJSON, 0, len(s.known))
	for _, info := range s.known {
		rows = append(rows, describeTransaction(info, s.open, now))
	}
	for _, o := range s.orphans {
		idle := max(0, now.Sub(o.LastWrite).Milliseconds())
		at := slices.IndexFunc(rows, func(t transactionJSON) bool { return t.State == stateOrphaned && t.ProducerID == o.ProducerID })
		if at < 0 {
			at, rows = len(rows), append(rows, transactionJSON{State: stateOrphaned, ProducerID: o.ProducerID, ProducerEpoch: o.ProducerEpoch, OpenMs: idle})
		}
		rows[at].OpenMs, rows[at].Holds = min(rows[at].OpenMs, idle), append(rows[at].Holds, holdOf(o))
	}
	return rows
}

func describeTransaction(info client.TransactionInfo, open []client.OpenTransaction, now time.Time) transactionJSON {
	t := transactionJSON{
		TransactionalID: info.TransactionalID, State: info.State, ProducerID: info.ProducerID, ProducerEpoch: info.ProducerEpoch,
		TimeoutMs: info.Timeout.Milliseconds(), OpenMs: -1, Holds: []holdJSON{},
	}
	if !info.Started.IsZero() {
		t.OpenMs = max(0, now.Sub(info.Started).Milliseconds())
	}
	for _, tp := range info.Partitions {
		hold := holdJSON{tp.Topic, tp.Partition, client.NoOffset, client.NoOffset}
		if at := slices.IndexFunc(open, func(o client.OpenTransaction) bool { return o.TopicPartition == tp && o.ProducerID == info.ProducerID }); at >= 0 {
			hold = holdOf(open[at])
		}
		t.Holds = append(t.Holds, hold)
	}
	return t
}

func holdOf(o client.OpenTransaction) holdJSON {
	return holdJSON{o.Topic, o.Partition, o.FirstOffset, o.EndOffset}
}

func transactionsTable(transactions ...transactionJSON) *terminal.Table {
	const mostNamed = 4
	span := func(ms int64) string {
		return (time.Duration(ms) * time.Millisecond).Round(100 * time.Millisecond).String()
	}
	table := terminal.NewTable("ID", "STATE", "PRODUCER", "OPEN", "TIMEOUT", "HOLDS")
	for _, t := range transactions {
		var open, timeout string
		if t.OpenMs >= 0 {
			open = span(t.OpenMs)
		}
		if t.TimeoutMs > 0 {
			timeout = span(t.TimeoutMs)
		}
		var names []string
		for _, h := range t.Holds[:min(len(t.Holds), mostNamed)] {
			names = append(names, h.String())
		}
		if more := len(t.Holds) - mostNamed; more > 0 {
			names = append(names, fmt.Sprintf("+%d", more))
		}
		table.Add(t.TransactionalID, t.State, command.Known(t.ProducerID), open, timeout, strings.Join(names, ","))
	}
	return table
}

func holdsTable(holds []holdJSON) *terminal.Table {
	table := terminal.NewTable("PARTITION", "FIRST", "END", "HELD")
	for _, h := range holds {
		held := client.NoOffset
		if h.FirstOffset != client.NoOffset {
			held = h.EndOffset - h.FirstOffset
		}
		table.Add(h.String(), command.Known(h.FirstOffset), command.Known(h.EndOffset), command.Known(held))
	}
	return table
}
