package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	transactionalIDSetting    = "transactional.id"
	transactionTimeoutSetting = "transaction.timeout.ms"
)

// transactionFlags make sluice produce load its input all or nothing.
type transactionFlags struct {
	id      string
	timeout time.Duration
}

func addTransactionFlags(cmd *cobra.Command) *transactionFlags {
	f := &transactionFlags{timeout: time.Minute}
	cmd.Flags().StringVar(&f.id, "transactional-id", "", "write all records or none, in one transaction under this `id`")
	cmd.Flags().Var(command.PositiveDuration(&f.timeout), "transaction-timeout", "how long that transaction may take before the cluster aborts it")
	return f
}

// apply adds the flags to the settings, and takes the id from those if no flag gave it.
func (f *transactionFlags) apply(cmd *cobra.Command, settings client.Settings) error {
	if cmd.Flags().Changed("transactional-id") && f.id == "" {
		return command.Usagef("--transactional-id is empty; name the load, or leave the flag out")
	}
	f.id = cmp.Or(f.id, strings.TrimSpace(settings[transactionalIDSetting]))
	if cmd.Flags().Changed("transaction-timeout") {
		if f.id == "" {
			return command.Usagef("--transaction-timeout needs --transactional-id")
		}
		settings[transactionTimeoutSetting] = wholeMilliseconds(f.timeout)
	}
	return nil
}

// writeAllOrNothing writes the records in one transaction, which it commits only at the end of the input.
func (p *produceCommand) writeAllOrNothing(cmd *cobra.Command, topic string, from *source) error {
	ctx := cmd.Context()
	c, err := p.cluster.Connect(p.settings, connect.WarnOn(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	defer c.Close()
	producer, err := c.NewTransactionalProducer(ctx, p.transaction.id, p.settings)
	if errors.Is(err, errcode.InvalidConfig) {
		return command.AsUsage(err)
	} else if err != nil {
		return fmt.Errorf("%w\nNothing was written", err)
	}
	t, err := producer.Begin(ctx)
	if err != nil {
		return err
	}

	var results tally
	progress := showWriting(cmd, from, &results)
	if err = p.send(ctx, t, from, &results); err == nil {
		err = t.Flush(ctx)
	}
	if err == nil {
		committing, cancel := context.WithTimeout(ctx, p.cluster.Timeout)
		err = t.Commit(committing)
		cancel()
	}
	progress.Stop()

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
	defer cancel()
	aborting := t.Abort(grace)
	if ended, ok := errors.AsType[*client.TransactionError](err); ok && ended.Remedy == client.RemedyWait {
		err = t.Commit(grace)
	} else if errors.Is(aborting, errcode.ProducerFenced) {
		err, results.first = aborting, failure{}
	}
	settled := producer.Close(grace) == nil
	if err == nil {
		defer warnOfExpiry(cmd, c, topic, &results)
	}
	return p.reportTransaction(cmd, topic, &results, err, settled)
}

// reportTransaction says what became of the transaction. Settled is whether the cluster has confirmed its end.
func (p *produceCommand) reportTransaction(cmd *cobra.Command, topic string, results *tally, err error, settled bool) error {
	count := results.written.Load() + results.notWritten.Load() + results.unknown.Load()
	ended, _ := errors.AsType[*client.TransactionError](err)
	var counts produceJSON
	switch {
	case err == nil:
		counts = produceJSON{Written: count, Complete: true, Transaction: "committed"}
	case ended != nil && ended.MaybeCommitted:
		counts = produceJSON{Unknown: count, Transaction: "unknown"}
		err = retoldError{err, fmt.Sprintf("%v\nThe commit was sent, and its outcome is not known: either all %s will be visible, or none.\n"+
			"Before you load them again, look at: sluice txn describe %s", ended.Err, terminal.Count(count, "record"), command.ShellWord(p.transaction.id))}
	default:
		counts = produceJSON{NotWritten: count, Transaction: "aborted"}
		err = p.explainAbort(err, results.first, settled)
	}
	if *p.out == command.OutputJSON {
		return cmp.Or(err, command.PrintJSON(cmd, counts))
	}
	if err == nil {
		command.Notef(cmd, "Wrote %s%s, in one transaction.", terminal.Count(count, "record"), toTopic(topic))
	}
	return err
}

func (p *produceCommand) explainAbort(err error, first failure, settled bool) error {
	interrupted := errors.Is(err, context.Canceled)
	if ended, ok := errors.AsType[*client.TransactionError](err); ok {
		err = ended.Err
	}
	var lines []string
	switch refused, ok := errors.AsType[*client.ProduceError](first.err); {
	case interrupted:
		lines = []string{"interrupted before the commit"}
	case ok:
		err, lines = refused, []string{refused.Err.Error(), fmt.Sprintf("The record that failed is from %s.", first.origin)}
	default:
		lines = []string{err.Error()}
	}
	lines[0] = strings.Replace(lines[0], " Nothing was written.", "", 1) // the broker speaks of one batch
	lines = append(lines, "The transaction was aborted: none of the records is visible, and the whole input can be loaded again.")
	if errors.Is(err, errcode.TransactionAbortable) || errors.Is(err, errcode.InvalidProducerEpoch) || errors.Is(err, errcode.InvalidTxnState) {
		lines = append(lines, "Unless somebody aborted it, it ran out of time: allow more with --transaction-timeout.")
	}
	if !settled {
		lines = append(lines, "The cluster has not confirmed that, so readers may wait until it times out, or until: sluice txn abort "+command.ShellWord(p.transaction.id))
	}
	return retoldError{err, strings.Join(lines, "\n")}
}
