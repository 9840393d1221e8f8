package records

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
)

// resequenceSlack is how long a buffer may take to be written, before its transaction times out.
const resequenceSlack = 30 * time.Second

// A resequenceCommand holds the flags of sluice resequence.
type resequenceCommand struct {
	stage                client.Resequencer
	header               string
	descending, untilEnd bool
	cluster              *connect.Target
}

// NewResequenceCommand returns "sluice resequence".
func NewResequenceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resequence IN OUT",
		Short: "Copy a topic to another, sorting its records on the way",
		Long: `Copy a topic to another, sorting its records on the way.

It gathers records until it has --capacity or the first has waited for --wait,
sorts them, and writes them in one transaction. Equal records keep their order.
After a crash it goes on where it stood, and nothing is lost or repeated.

Headers that are decimal numbers sort by value, before other text. Records
without the header come last. For one order over all, give OUT one partition.`,
		Example: `  sluice resequence jobs jobs-sorted --header priority --descending
  sluice resequence events events-by-time --capacity 10000 --wait 5s`,
		Args: command.Takes("IN", "OUT"),
	}
	r := &resequenceCommand{stage: client.Resequencer{Capacity: 1000, Timeout: time.Second}}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.header, "header", "", "sort by the header with this `name` (default by timestamp)")
	flags.BoolVar(&r.descending, "descending", false, "put the highest first")
	flags.Var(command.AtLeast(1, &r.stage.Capacity), "capacity", "sort at most N records at a time")
	flags.Var(command.PositiveDuration(&r.stage.Timeout), "wait", "hold a record at most this long")
	flags.BoolVar(&r.untilEnd, "until-end", false, "stop at what was the end of IN when the command began")
	flags.StringVar(&r.stage.Group, "group", "", "the `name` of the group that remembers what was copied (default sluice-resequence:IN:OUT)")
	flags.StringVar(&r.stage.TransactionalID, "transactional-id", "", "a second run with this `id` stops the first (default the group's name)")
	r.cluster = connect.AddFlags(cmd, "a connection to the cluster")
	cmd.ValidArgsFunction = r.cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = r.run
	return cmd
}

func (r *resequenceCommand) run(cmd *cobra.Command, args []string) error {
	stage := r.stage
	if stage.From, stage.To = args[0], args[1]; stage.From == stage.To {
		return command.Usagef("IN and OUT must be different topics")
	}
	stage.Group = cmp.Or(stage.Group, "sluice-resequence:"+stage.From+":"+stage.To)
	stage.TransactionalID = cmp.Or(stage.TransactionalID, stage.Group)
	stage.ProducerOptions = []client.ProducerOption{client.WithTransactionTimeout(stage.Timeout + resequenceSlack)}
	if r.header != "" {
		stage.Compare = client.ByHeader(r.header, r.descending)
	} else if r.descending {
		stage.Compare = func(a, b client.Message) int { return b.Time.Compare(a.Time) }
	}
	if r.untilEnd {
		stage.ConsumerOptions = []client.ConsumerOption{client.UntilEnd()}
	}
	connection, err := r.cluster.Connect(connect.WarnOn(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	defer connection.Close()
	finding, cancel := context.WithTimeout(cmd.Context(), r.cluster.Timeout)
	defer cancel()
	for _, topic := range args {
		if _, err := connection.Topic(finding, topic); err != nil {
			return err
		}
	}
	if !r.untilEnd {
		command.Notef(cmd, "Sorting %s into %s, and waiting for more. Ctrl-C stops.", stage.From, stage.To)
	}
	if err := connection.Resequence(cmd.Context(), stage); err != nil || !r.untilEnd {
		return err
	}
	return cmd.Context().Err() // a script must not take part of the records for all
}
