package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/cli/reassign"
	"github.com/sluicemq/sluice/internal/terminal"
)

// A reassignCommand holds the flags of sluice partition reassign.
type reassignCommand struct {
	*reassign.Flags
	partitions  command.PartitionList
	to          replicaList
	file        string
	cancel, all bool
}

func newPartitionReassignCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reassign [TOPIC]",
		Short: "Move partitions to other brokers, or cancel their moves",
		Long: `Move partitions to other brokers, and follow them until they have arrived.

A partition keeps its old replicas, and takes writes, until the new ones are in
sync. A partition that is moving already gets the new target. Ctrl-C stops only
the waiting. With --throttle alone, the command changes the pace of all moves.

--file takes the JSON of Kafka's kafka-reassign-partitions, or what a dry run
prints with -o json. If any partition in it is refused, none is moved:

  {"partitions": [{"topic": "orders", "partition": 0, "replicas": [2, 3, 4]}]}`,
		Example: `  sluice partition reassign orders --partition 0 --to 2,3,4 --throttle 50MiB
  sluice partition reassign --file moves.json --dry-run
  sluice partition reassign orders --cancel
  sluice partition reassign --throttle off`,
		Args: command.TakesAtMost("TOPIC"),
	}
	r := &reassignCommand{Flags: reassign.AddFlags(cmd)}
	flags := cmd.Flags()
	flags.Var(&r.partitions, "partition", "the partitions to move or, with --cancel, only these")
	flags.Var(&r.to, "to", "the brokers that shall hold them, with the preferred leader first")
	flags.StringVarP(&r.file, "file", "f", "", "read the moves from this JSON `FILE`, or with - from standard input")
	flags.BoolVar(&r.cancel, "cancel", false, "return moving partitions to the replicas that they had")
	flags.BoolVar(&r.all, "all", false, "with --cancel, those of all topics")
	cmd.ValidArgsFunction = r.Cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = r.run
	return cmd
}

func (r *reassignCommand) run(cmd *cobra.Command, args []string) error {
	if err := r.checkUsage(cmd, len(args) > 0); err != nil {
		return err
	}
	var wanted []client.Reassignment
	for _, p := range r.partitions {
		wanted = append(wanted, client.Reassignment{TopicPartition: client.TopicPartition{Topic: args[0], Partition: p}, Replicas: r.to})
	}
	var err error
	if r.file != "" {
		if wanted, err = readReassignments(cmd, r.file); err != nil {
			return err
		}
	}
	c, err := r.Cluster.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	switch {
	case r.cancel:
		return r.callOff(cmd, c, args, wanted)
	case len(wanted) > 0 || r.file != "":
		return r.CarryOut(cmd, c.Admin(), wanted)
	default:
		if err := r.SetThrottle(cmd, c.Admin()); err != nil {
			return err
		}
		return r.Print(cmd, nil)
	}
}

func (r *reassignCommand) checkUsage(cmd *cobra.Command, hasTopic bool) error {
	for _, err := range []error{
		command.Exclusive(cmd, "file", "partition", "to", "all"), command.Exclusive(cmd, "cancel", "to", "throttle"), command.Exclusive(cmd, "all", "partition"),
	} {
		if err != nil {
			return err
		}
	}
	switch chosen := hasTopic || r.all || r.file != ""; {
	case r.all && !r.cancel:
		return command.Usagef(`--all is for --cancel; "sluice cluster rebalance" plans moves for all topics`)
	case hasTopic && (r.all || r.file != ""):
		return command.Usagef("give only one of TOPIC, --file and --all")
	case !hasTopic && len(r.partitions)+len(r.to) > 0:
		return command.Usagef("TOPIC is missing")
	case r.cancel && !chosen:
		return command.Usagef("say what to cancel: TOPIC, --file or --all")
	case !r.cancel && hasTopic && (len(r.partitions) == 0 || len(r.to) == 0):
		return command.Usagef("say what goes where, as in --partition 0 --to 2,3,4")
	case !chosen && !r.Throttle.Given:
		return command.Usagef("give TOPIC with --partition and --to, or --file")
	}
	return nil
}

// callOff cancels the moves of the named partitions or else, if no file was to name them, those of the topics.
func (r *reassignCommand) callOff(cmd *cobra.Command, c *client.Client, topics []string, named []client.Reassignment) error {
	var partitions []client.TopicPartition
	for _, n := range named {
		partitions = append(partitions, n.TopicPartition)
	}
	if len(named) == 0 && r.file == "" {
		under, err := movesOf(cmd, r.Cluster, c, topics)
		if err != nil {
			return err
		}
		for _, m := range under {
			partitions = append(partitions, m.TopicPartition)
		}
	}
	results, err := connect.Within(cmd, r.Cluster, func(ctx context.Context) ([]client.MoveResult, error) {
		return c.Admin().CancelReassignments(ctx, partitions, client.ReassignOptions{ValidateOnly: r.DryRun})
	})
	if err != nil {
		return err
	}
	if len(r.partitions) == 0 { // of many, some will have arrived already
		results = slices.DeleteFunc(results, func(m client.MoveResult) bool { return errors.Is(m.Err, errcode.NoReassignmentInProgress) })
	}
	moves, refused := reassign.SortOut(results)
	if err := r.Print(cmd, moves); err != nil {
		return err
	}
	switch {
	case len(results) == 0:
		command.Notef(cmd, "There is no move to cancel.")
	case r.DryRun:
		command.Notef(cmd, "This was a dry run: nothing was changed.")
	case len(moves) > 0:
		command.Notef(cmd, "Cancelled %s. Each partition returns to the replicas under FROM, as soon as enough of them are in sync.", terminal.Count(len(moves), "move"))
	}
	return refused
}

// A replicaList is a flag that takes broker ids in order, with commas between them.
type replicaList []client.BrokerID

func (l *replicaList) Type() string { return "ID,..." }

func (l *replicaList) String() string { return "" }

func (l *replicaList) Set(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		var broker client.BrokerID
		if err := command.AtLeast(0, &broker).Set(strings.TrimSpace(part)); err != nil {
			return err
		}
		if slices.Contains(*l, broker) {
			return fmt.Errorf("broker %d is named twice", broker)
		}
		*l = append(*l, broker)
	}
	return nil
}
