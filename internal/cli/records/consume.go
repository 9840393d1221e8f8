package records

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/recordio"
	"github.com/sluicemq/sluice/internal/terminal"
)

// A consumeCommand holds the flags of sluice consume.
type consumeCommand struct {
	from       *command.PositionFlag
	group      string
	partitions command.PartitionList
	count      int64
	untilEnd   bool
	isolation  isolationFlag
	order      orderFlags
	ordering   []client.ReadOption // what order comes to
	cluster    *connect.Target
	out        *command.Output
}

// A messageSource is where the command gets its records.
type messageSource interface {
	begin(ctx context.Context, topics []string, partitions []client.Partition) error
	next(ctx context.Context) ([]client.Message, error)
	printed(messages []client.Message)
	end() error
}

// NewConsumeCommand returns "sluice consume".
func NewConsumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC...",
		Short: "Print a topic's records",
		Long: `Print a topic's records, one value a line, or with -o json one envelope a line.

It begins at the earliest record, and then waits for new ones until Ctrl-C,
--count or --until-end stops it. Records are in order within each partition.
A terminal gets control characters escaped; a pipe gets the bytes as they are.

With --group it shares the partitions with the group's other members, goes on
from the group's offsets, and commits exactly the records that it has printed.
--from then applies only where the group has no offset.

Under backlog, a topic's priority lanes are served in the ratio of their
weights. --weights and --strict rank several topics likewise, highest first.`,
		Example: `  sluice consume orders                       # all so far, then each new one
  sluice consume orders --from latest         # only new ones
  sluice consume orders --from 15m --until-end -o json
  sluice consume orders --group billing --count 100
  sluice consume orders --partition 2 --from 1500 --count 1
  sluice consume urgent routine --strict
  sluice consume clicks views --align 1m`,
	}
	c := &consumeCommand{from: command.AddPositionFlag(cmd, "from", "earliest", "where to begin")}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.group, "group", "", "read as a member of the group with this `name`")
	flags.Var(&c.partitions, "partition", "read only these partitions (default all); with --group, use its offsets without joining it")
	flags.Var(command.Between(1, math.MaxInt64, &c.count), "count", "stop after N records")
	flags.BoolVar(&c.untilEnd, "until-end", false, "stop at what was the end of each partition when the command began")
	c.isolation.addTo(cmd)
	c.order.addTo(cmd)
	c.cluster, c.out = connect.AddFlags(cmd, "a partition that cannot be read; without --count or --until-end, only if it is given"), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = c.cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = c.run
	return cmd
}

func (c *consumeCommand) run(cmd *cobra.Command, args []string) (err error) {
	if len(args) == 0 {
		return command.Usagef("TOPIC is missing")
	}
	if c.ordering, err = c.order.options(cmd, args); err != nil {
		return err
	}
	if c.group == "" && cmd.Flags().Changed("group") {
		return command.Usagef("--group needs a name")
	}
	connection, err := c.cluster.Connect(connect.WarnOn(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	defer connection.Close()
	newSource := c.newReaderSource
	if c.group != "" {
		newSource = c.newGroupSource
	}
	source, err := newSource(cmd, connection)
	if err != nil {
		return err
	}
	err = c.read(cmd, source, args)
	return cmp.Or(source.end(), err)
}

func (c *consumeCommand) readOptions(cmd *cobra.Command) []client.ReadOption {
	options := append([]client.ReadOption{client.WithIsolation(c.isolation.level())}, c.ordering...)
	if c.untilEnd {
		options = append(options, client.UntilEnd())
	}
	if c.bounded() || cmd.Flags().Changed("timeout") {
		options = append(options, client.WithUnavailableTimeout(c.cluster.Timeout))
	}
	return options
}

func (c *consumeCommand) read(cmd *cobra.Command, source messageSource, topics []string) error {
	ctx, stop := whileRead(cmd.Context(), cmd.OutOrStdout())
	defer stop()
	beginning, cancel := context.WithTimeout(ctx, c.cluster.Timeout)
	defer cancel()
	err := source.begin(beginning, topics, c.partitions)
	if err == nil {
		if !c.bounded() && terminal.Is(cmd.OutOrStdout()) {
			how := "from " + c.from.Text
			if c.group != "" {
				how = "in the group " + c.group
			}
			command.Notef(cmd, "Reading %s %s, and waiting for more. Ctrl-C stops.", strings.Join(topics, ", "), how)
		}
		err = c.copy(ctx, source, newMessagePrinter(cmd.OutOrStdout(), *c.out))
	}
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case c.bounded() && cmd.Context().Err() != nil: // a script must not take part of the records for all
		return cmd.Context().Err()
	default:
		if terminal.Is(cmd.OutOrStdout()) {
			command.Notef(cmd, "") // to end the line that shows ^C
		}
		return nil
	}
}

func (c *consumeCommand) bounded() bool { return c.untilEnd || c.count > 0 }

func (c *consumeCommand) copy(ctx context.Context, source messageSource, printer *messagePrinter) error {
	for left := cmp.Or(c.count, math.MaxInt64); left > 0; {
		messages, err := source.next(ctx)
		if errors.Is(err, io.EOF) && !errors.As(err, new(*client.ReadError)) {
			return nil
		} else if err != nil {
			return err
		}
		messages = messages[:min(int64(len(messages)), left)]
		left -= int64(len(messages))
		if err := printer.print(messages); err != nil {
			return err
		}
		source.printed(messages)
	}
	return nil
}

// A messagePrinter prints each message on a line.
type messagePrinter struct {
	out    *bufio.Writer
	format func(dst []byte, m *client.Message) []byte
	line   []byte
}

func newMessagePrinter(w io.Writer, out command.Output) *messagePrinter {
	p := &messagePrinter{out: bufio.NewWriterSize(w, command.OutputBufferSize)}
	switch {
	case out == command.OutputJSON:
		p.format = func(dst []byte, m *client.Message) []byte {
			return recordio.AppendEnvelope(dst, m.Topic, m.Offset, recordio.Record{
				Partition: id.Partition(m.Partition), Timestamp: timestampOf(m.Time), Key: m.Key, Value: m.Value, Headers: m.Headers,
				Priority: m.Priority,
			})
		}
	case terminal.Is(w):
		p.format = func(dst []byte, m *client.Message) []byte { return terminal.AppendEscaped(dst, m.Value) }
	default:
		p.format = func(dst []byte, m *client.Message) []byte { return append(dst, m.Value...) }
	}
	return p
}

// print holds nothing back, so that whoever reads sees a record as soon as it has come.
func (p *messagePrinter) print(messages []client.Message) error {
	for i := range messages {
		p.line = append(p.format(p.line[:0], &messages[i]), '\n')
		if _, err := p.out.Write(p.line); err != nil {
			return err
		}
	}
	return p.out.Flush()
}
