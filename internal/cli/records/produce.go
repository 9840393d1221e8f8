// Package records has the commands that write and read records: produce, consume, resequence and bench.
package records

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/recordio"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

// A produceCommand holds the flags of sluice produce.
type produceCommand struct {
	input       *inputFlags
	producer    *producerFlags
	transaction *transactionFlags
	cluster     *connect.Target
	out         *command.Output

	journal, replay string
	skip            int64
	dryRun          bool

	settings client.Settings
}

// NewProduceCommand returns "sluice produce".
func NewProduceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]...",
		Short: "Write records from files or standard input",
		Long: `Write records from files or standard input (also named -).

With --format lines, each line is a record's value. With json, each JSON value
is, unless it is an envelope as "sluice consume -o json" prints them, which
gives the whole record. With csv, each row becomes a JSON object.

Line ends, byte-order marks, UTF-16, a table's delimiter and a title above its
header are found without being named. Input that could be read in two ways
stops the command, with the line and the number of records already written.

With --transactional-id, readers see all of the records or none: bad input, a
failed write or Ctrl-C aborts them. Until the end, readers of the same
partitions wait. A second load with the same id stops the first.`,
		Example: `  echo hello | sluice produce greetings
  sluice produce orders orders.csv --key-field customer --timestamp-field placed
  sluice produce events events.jsonl --compression zstd --failure-journal failed.jsonl
  sluice produce orders orders.csv --transactional-id nightly-load
  sluice produce --replay failed.jsonl
  sluice consume orders --until-end -o json | sluice produce orders-copy --format json --repartition`,
	}
	p := &produceCommand{input: addInputFlags(cmd), producer: addProducerFlags(cmd), transaction: addTransactionFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&p.journal, "failure-journal", "", "add the records that fail to this `file`, and go on with the others")
	flags.StringVar(&p.replay, "replay", "", "send the records of a failure journal `file` again, to their own topics unless TOPIC is given")
	flags.Var(command.Between(0, math.MaxInt64, &p.skip), "skip", "leave out the first N records, to go on where a run stopped")
	flags.BoolVar(&p.dryRun, "dry-run", false, "print the records as envelopes instead of writing them; needs no cluster")
	p.cluster, p.out = connect.AddFlags(cmd, "each record to be written, retries included"), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = p.cluster.CompleteTopic(cobra.ShellCompDirectiveDefault)
	cmd.RunE = p.run
	return cmd
}

func (p *produceCommand) run(cmd *cobra.Command, args []string) error {
	var topic string
	if len(args) > 0 {
		topic, args = args[0], args[1:]
	} else if p.replay == "" {
		return command.Usagef("TOPIC is missing")
	}
	if err := p.gatherSettings(cmd); err != nil {
		return err
	}
	source, err := p.source(cmd, topic, args)
	if err != nil {
		return err
	}
	if p.dryRun {
		return p.print(cmd, source)
	}
	if p.transaction.id != "" {
		return p.writeAllOrNothing(cmd, topic, source)
	}
	return p.write(cmd, topic, source)
}

func (p *produceCommand) gatherSettings(cmd *cobra.Command) (err error) {
	const journalSetting = "failure.journal"
	if p.settings, err = p.producer.gather(cmd, p.cluster.Timeout); err != nil {
		return err
	}
	p.journal = cmp.Or(p.journal, p.settings[journalSetting])
	p.settings[journalSetting] = p.journal
	return p.transaction.apply(cmd, p.settings)
}

func (p *produceCommand) source(cmd *cobra.Command, topic string, files []string) (*source, error) {
	if slices.ContainsFunc(files, func(file string) bool { return sameFile(file, p.journal) }) {
		return nil, command.Usagef("the failure journal %q is also an input; give the failures another file", p.journal)
	}
	if p.replay == "" {
		return p.input.source(cmd, topic, files)
	}
	if len(files) > 0 {
		return nil, command.Usagef("--replay reads only its journal, not %q too", files[0])
	}
	if err := command.Exclusive(cmd, "replay", p.input.names...); err != nil {
		return nil, err
	}
	if sameFile(p.replay, p.journal) {
		return nil, command.Usagef("--replay and --failure-journal name the same file; give the new failures another")
	}
	return journalSource(cmd, topic, p.replay)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// records returns those of the source that --skip leaves.
func (p *produceCommand) records(ctx context.Context, from *source) iter.Seq2[client.Record, error] {
	return func(yield func(client.Record, error) bool) {
		seen := int64(0)
		for r, err := range from.records(ctx) {
			if seen++; (err != nil || seen > p.skip) && !yield(r, err) {
				return
			}
		}
	}
}

func (p *produceCommand) print(cmd *cobra.Command, from *source) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	typed := from.typed()
	count := 0
	for r, err := range p.records(cmd.Context(), from) {
		if err != nil {
			return errors.Join(err, out.Flush())
		}
		partition := recordio.AnyPartition
		if chosen, ok := r.Partition.Get(); ok {
			partition = id.Partition(chosen)
		}
		envelope := recordio.Record{Partition: partition, Timestamp: timestampOf(r.Time), Untimed: r.Untimed, Key: r.Key, Value: r.Value, Headers: r.Headers}
		envelope.Priority = r.Priority
		_, err = out.Write(append(recordio.AppendEnvelope(out.AvailableBuffer(), r.Topic, record.NoOffset, envelope), '\n'))
		if err == nil && typed {
			err = out.Flush()
		}
		if count++; err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	command.Notef(cmd, "Read %s, and wrote nothing.", terminal.Count(count, "record"))
	return nil
}
