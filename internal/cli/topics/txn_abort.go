package topics

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

type abortJSON struct {
	TransactionalID string `json:"transactionalId"` // empty for an orphan
	// Complete is true once no partition is held back any more.
	Complete bool `json:"complete"`
}

func newTxnAbortCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort ID | --producer N",
		Short: "Abort an open transaction, so that readers can go on",
		Long: `Abort an open transaction, so that readers can go on.

None of its records or offsets will ever count. If its producer is alive, its
commit fails and it may begin another. A transaction whose commit has been
decided cannot be aborted.

An orphaned transaction has no id: name its producer from "sluice txn list".`,
		Example: `  sluice txn abort nightly-load
  sluice txn abort --producer 2041`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("producer") {
				return command.Takes()(cmd, args)
			}
			return command.Takes("ID")(cmd, args)
		},
	}
	producer := int64(record.NoProducerID)
	cmd.Flags().Var(command.Between(0, math.MaxInt64, &producer), "producer", "abort the orphaned transaction of this producer id")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) (err error) {
			result, whose := abortJSON{Complete: true}, fmt.Sprintf("producer %d", producer)
			if len(args) == 0 {
				err = abortOrphan(ctx, admin, record.ProducerID(producer))
			} else {
				result.TransactionalID, whose = args[0], fmt.Sprintf("%q", args[0])
				result.Complete, err = admin.AbortTransaction(ctx, args[0])
			}
			switch {
			case err != nil:
				return err
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, result)
			case result.Complete:
				command.Notef(cmd, "Aborted the transaction of %s.", whose)
			default:
				command.Notef(cmd, "Aborted the transaction of %s. Partitions that cannot be written to stay held back until they can.", whose)
			}
			return nil
		})
	}
	return cmd
}

// abortOrphan refuses a transaction that a coordinator knows, since that may yet commit its other partitions.
func abortOrphan(ctx context.Context, admin *client.Admin, producer record.ProducerID) error {
	found, err := surveyTransactions(ctx, admin)
	if err != nil {
		return err
	}
	for _, t := range found.known {
		if t.ProducerID == producer && !t.Started.IsZero() {
			return fmt.Errorf("the transaction of producer %d is no orphan, so nothing was changed; run: sluice txn abort %s",
				producer, command.ShellWord(t.TransactionalID))
		}
	}
	aborted := 0
	for _, o := range found.orphans {
		if o.ProducerID != producer {
			continue
		}
		if err := admin.AbortInPartition(ctx, o); err != nil {
			return fmt.Errorf("%s: %w\nIt was aborted in %s before that", o.TopicPartition, err, terminal.Count(aborted, "partition"))
		}
		aborted++
	}
	if aborted == 0 {
		return fmt.Errorf(`producer %d has no orphaned transaction; "sluice txn list" shows those that are open`, producer)
	}
	return nil
}
