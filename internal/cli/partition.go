package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/terminal"
)

// An election is what happened to one partition, or would.
type election struct {
	Partition client.Partition `json:"partition"`
	Leader    client.BrokerID  `json:"leader"`
	Changed   bool             `json:"changed"`
	Error     string           `json:"error,omitempty"`

	end client.Offset // of the new leader's log, if it is known
	err error
}

// An electCommand holds the flags of sluice partition elect.
type electCommand struct {
	partitions   partitionList
	unclean, yes bool
	cluster      *target
	out          *output
}

func newPartitionCommand() *cobra.Command {
	elect := &cobra.Command{
		Use:   "elect TOPIC",
		Short: "Give partitions to their preferred leaders, or force a leader",
		Long: `Give each partition of a topic to its preferred leader, the first of its replicas,
if that is in sync. This loses nothing.

With --unclean, give each partition that has no leader to the best replica that
is running, in sync or not. Acknowledged records that this replica lacks are
lost for good, so the command says what is at stake and asks first.`,
		Example: `  sluice partition elect orders
  sluice partition elect orders --partition 3 --unclean`,
		Args: takes("TOPIC"),
	}
	e := new(electCommand)
	flags := elect.Flags()
	flags.Var(&e.partitions, "partition", "only these partitions (default all)")
	flags.BoolVar(&e.unclean, "unclean", false, "elect a replica that may lack acknowledged records")
	flags.BoolVarP(&e.yes, "yes", "y", false, "do not ask before an unclean election")
	e.cluster, e.out = addTargetFlags(elect, anAnswer), addOutputFlag(elect)
	elect.ValidArgsFunction = e.cluster.completeTopic(cobra.ShellCompDirectiveNoFileComp)
	elect.RunE = e.run

	cmd := &cobra.Command{Use: "partition", Short: "Change a partition's leader"}
	cmd.AddCommand(elect)
	return cmd
}

func (e *electCommand) run(cmd *cobra.Command, args []string) error {
	topic := args[0]
	c, err := e.cluster.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	elections, err := e.lookUp(cmd.Context(), c.Admin(), topic)
	if err != nil {
		return err
	}
	wanted := func(el election) bool { return !e.unclean || el.Leader == client.NoBroker }
	if e.unclean {
		trials := slices.Clone(elections)
		e.hold(cmd.Context(), c.Admin(), topic, trials, wanted, true)
		if err := e.confirm(cmd, topic, trials); err != nil {
			return err
		}
		// Only what the user has been told of: another replica may come up while the question waits.
		wanted = func(el election) bool {
			return slices.ContainsFunc(trials, func(t election) bool { return t.Partition == el.Partition && t.Changed })
		}
		for i, trial := range trials {
			elections[i].err = trial.err
		}
	}
	e.hold(cmd.Context(), c.Admin(), topic, elections, wanted, false)
	return e.report(cmd, topic, elections)
}

// lookUp returns an election that has changed nothing for each chosen partition.
func (e *electCommand) lookUp(ctx context.Context, admin *client.Admin, topic string) ([]election, error) {
	ctx, cancel := context.WithTimeout(ctx, e.cluster.timeout)
	defer cancel()
	described, err := admin.DescribeTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	for _, partition := range e.partitions {
		if int(partition) >= len(described.Partitions) {
			return nil, errcode.New(errcode.UnknownTopicOrPartition, "topic %q has %s, so none is numbered %d",
				topic, terminal.Count(len(described.Partitions), "partition"), partition)
		}
	}
	var elections []election
	for _, p := range described.Partitions {
		if len(e.partitions) == 0 || slices.Contains(e.partitions, p.Partition) {
			elections = append(elections, election{Partition: p.Partition, Leader: p.Leader})
		}
	}
	return elections, nil
}

// hold holds the wanted elections, or in a trial only finds who would win them.
func (e *electCommand) hold(ctx context.Context, admin *client.Admin, topic string, elections []election, wanted func(election) bool, trial bool) {
	ctx, cancel := context.WithTimeout(ctx, e.cluster.timeout)
	defer cancel()
	for i := range elections {
		el := &elections[i]
		if !wanted(*el) {
			continue
		}
		partition := client.TopicPartition{Topic: topic, Partition: el.Partition}
		won, err := admin.ElectLeader(ctx, partition, client.Election{Unclean: e.unclean, ValidateOnly: trial})
		if err == nil {
			el.Leader, el.end, el.Changed = won.Leader, won.EndOffset, true
		} else if !errors.Is(err, errcode.ElectionNotNeeded) {
			el.err = err
		}
	}
}

// confirm says what the elections may lose, and returns an error unless the user accepts that.
func (e *electCommand) confirm(cmd *cobra.Command, topic string, trials []election) error {
	if !slices.ContainsFunc(trials, func(t election) bool { return t.Changed }) {
		return nil
	}
	for _, t := range trials {
		if t.Changed && t.end >= 0 {
			notef(cmd, "%s/%d would go to broker %d. Its log ends at offset %d: any record from there on is lost.", topic, t.Partition, t.Leader, t.end)
		} else if t.Changed {
			notef(cmd, "%s/%d would go to broker %d. Any record that it lacks is lost, and how many that is cannot be told.", topic, t.Partition, t.Leader)
		}
	}
	notef(cmd, "Lost records are gone for good, even acknowledged ones, and their offsets are given to new records.")
	notef(cmd, "To lose nothing, start the brokers that are down instead.")
	switch {
	case e.yes:
		return nil
	case !terminal.Is(cmd.InOrStdin()):
		return errors.New("there is no terminal to ask on, so nothing was changed; add --yes to accept the loss")
	default:
		return ask(cmd, "Accept the loss?")
	}
}

// ask returns an error unless the user answers yes.
func ask(cmd *cobra.Command, question string) error {
	_, _ = fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	answers := make(chan string, 1)
	go func() { // a read from a terminal cannot be called off, so this may last until the process exits
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("the answer was not yes, so nothing was changed")
		}
		return nil
	}
}

func (e *electCommand) report(cmd *cobra.Command, topic string, elections []election) error {
	table := terminal.NewTable("PARTITION", "LEADER", "RESULT")
	var first error
	for i, el := range elections {
		result := "unchanged"
		if el.Changed {
			result = "elected"
		} else if el.err != nil {
			result, elections[i].Error, first = errcode.Of(el.err).String(), el.err.Error(), cmp.Or(first, el.err)
		}
		table.Add(known(el.Partition), known(el.Leader), result)
	}
	if *e.out == outputText {
		return cmp.Or(first, table.Print(cmd.OutOrStdout()))
	}
	return cmp.Or(first, printJSON(cmd, struct {
		Topic      string     `json:"topic"`
		Partitions []election `json:"partitions"`
	}{topic, elections}))
}
