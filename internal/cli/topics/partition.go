package topics

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

// An election is what happened to one partition, or would.
type election struct {
	Partition client.Partition `json:"partition"`
	Leader    client.BrokerID  `json:"leader"`
	Changed   bool             `json:"changed"`
	Error     string           `json:"error,omitempty"`

	topic     string
	preferred client.BrokerID
	end       client.Offset // of the new leader's log, if it is known
	err       error
}

func (el election) name() client.TopicPartition {
	return client.TopicPartition{Topic: el.topic, Partition: el.Partition}
}

// An electCommand holds the flags of sluice partition elect.
type electCommand struct {
	partitions   command.PartitionList
	unclean, yes bool
	all, dryRun  bool
	cluster      *connect.Target
	out          *command.Output
}

// NewPartitionCommand returns "sluice elect".
func NewPartitionCommand() *cobra.Command {
	elect := &cobra.Command{
		Use:   "elect [TOPIC]",
		Short: "Give partitions to their preferred leaders, or force a leader",
		Long: `Give each partition of a topic to its preferred leader, the first of its replicas,
if that is in sync. This loses nothing.

With --unclean, give each partition that has no leader to the best replica that
is running, in sync or not. Acknowledged records that this replica lacks are
lost for good, so the command says what is at stake and asks first.`,
		Example: `  sluice partition elect orders
  sluice partition elect --all --dry-run
  sluice partition elect orders --partition 3 --unclean`,
		Args: command.TakesAtMost("TOPIC"),
	}
	e := new(electCommand)
	flags := elect.Flags()
	flags.Var(&e.partitions, "partition", "only these partitions (default all)")
	flags.BoolVar(&e.all, "all", false, "all topics, of which only the partitions that need an election are shown")
	flags.BoolVar(&e.dryRun, "dry-run", false, "show who would lead, but change nothing")
	flags.BoolVar(&e.unclean, "unclean", false, "elect a replica that may lack acknowledged records")
	flags.BoolVarP(&e.yes, "yes", "y", false, "do not ask before an unclean election")
	e.cluster, e.out = connect.AddFlags(elect, connect.AnAnswer), command.AddOutputFlag(elect)
	elect.ValidArgsFunction = e.cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp)
	elect.RunE = e.run

	cmd := &cobra.Command{Use: "partition", Short: "Move partitions, and change their leaders"}
	cmd.AddCommand(elect, newPartitionReassignCommand(), newPartitionMovesCommand())
	return cmd
}

func (e *electCommand) run(cmd *cobra.Command, args []string) error {
	if e.all == (len(args) > 0) {
		return command.Usagef("give either TOPIC or --all")
	}
	if err := command.Exclusive(cmd, "all", "partition"); err != nil {
		return err
	}
	c, err := e.cluster.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	elections, err := connect.Within(cmd, e.cluster, func(ctx context.Context) ([]election, error) {
		if e.all {
			return e.lookUpAll(ctx, c.Admin())
		}
		return e.lookUp(ctx, c, args[0])
	})
	if err != nil {
		return err
	}
	wanted := func(i int) bool { return !e.unclean || e.needs(elections[i]) }
	if e.unclean && !e.dryRun {
		trials := slices.Clone(elections)
		e.hold(cmd, c.Admin(), trials, wanted, true)
		if err := e.confirm(cmd, trials); err != nil {
			return err
		}
		// Only what the user has been told of: another replica may come up while the question waits.
		wanted = func(i int) bool { return trials[i].Changed }
		for i, trial := range trials {
			elections[i].err = trial.err
		}
	}
	e.hold(cmd, c.Admin(), elections, wanted, e.dryRun)
	if e.unclean && e.dryRun {
		warnOfLoss(cmd, elections)
	}
	return e.report(cmd, elections)
}

func (e *electCommand) needs(el election) bool {
	return el.Leader == client.NoBroker || !e.unclean && el.Leader != el.preferred
}

// electionsOf returns an election that has changed nothing for each partition of a topic.
func electionsOf(topic client.Topic) []election {
	elections := make([]election, len(topic.Partitions))
	for i, p := range topic.Partitions {
		elections[i] = election{Partition: p.Partition, Leader: p.Leader, topic: topic.Name, preferred: p.Replicas[0]}
	}
	return elections
}

func (e *electCommand) lookUpAll(ctx context.Context, admin *client.Admin) (elections []election, _ error) {
	topics, err := admin.ListTopics(ctx)
	for _, topic := range topics {
		elections = append(elections, slices.DeleteFunc(electionsOf(topic), func(el election) bool { return !e.needs(el) })...)
	}
	return elections, err
}

func (e *electCommand) lookUp(ctx context.Context, c *client.Client, name string) ([]election, error) {
	topic, err := c.Topic(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, partition := range e.partitions {
		if int(partition) >= len(topic.Partitions) {
			return nil, errcode.New(errcode.UnknownTopicOrPartition, "topic %q has %s, so none is numbered %d",
				name, terminal.Count(len(topic.Partitions), "partition"), partition)
		}
	}
	return slices.DeleteFunc(electionsOf(topic), func(el election) bool {
		return len(e.partitions) > 0 && !slices.Contains(e.partitions, el.Partition)
	}), nil
}

// hold holds the wanted elections, or in a trial only finds who would win them. Once one has found nobody to
// answer it, the rest share its error.
func (e *electCommand) hold(cmd *cobra.Command, admin *client.Admin, elections []election, wanted func(int) bool, trial bool) {
	var done atomic.Int64
	progress := terminal.ShowProgress(cmd.ErrOrStderr(), func() string {
		return terminal.Number(done.Load()) + " of " + terminal.Count(len(elections), "partition")
	})
	defer progress.Stop()
	var unanswered error
	for i := range elections {
		el := &elections[i]
		if done.Store(int64(i)); !wanted(i) {
			continue
		}
		if el.err = unanswered; el.err != nil {
			continue
		}
		won, err := connect.Within(cmd, e.cluster, func(ctx context.Context) (client.Elected, error) {
			return admin.ElectLeader(ctx, el.name(), client.Election{Unclean: e.unclean, ValidateOnly: trial})
		})
		switch errcode.Of(err) {
		case errcode.None:
			el.Leader, el.end, el.Changed = won.Leader, won.EndOffset, true
		case errcode.ElectionNotNeeded:
		case errcode.PreferredLeaderNotAvailable, errcode.EligibleLeadersNotAvailable, errcode.UnknownTopicOrPartition, errcode.UnknownTopicID:
			el.err = err
		default:
			el.err, unanswered = err, err
		}
	}
}

// warnOfLoss says what unclean elections may lose, and reports whether any would be held.
func warnOfLoss(cmd *cobra.Command, trials []election) bool {
	if !slices.ContainsFunc(trials, func(t election) bool { return t.Changed }) {
		return false
	}
	for _, t := range trials {
		if t.Changed && t.end >= 0 {
			command.Notef(cmd, "%s would go to broker %d. Its log ends at offset %d: any record from there on is lost.", t.name(), t.Leader, t.end)
		} else if t.Changed {
			command.Notef(cmd, "%s would go to broker %d. Any record that it lacks is lost, and how many that is cannot be told.", t.name(), t.Leader)
		}
	}
	command.Notef(cmd, "Lost records are gone for good, even acknowledged ones, and their offsets are given to new records.")
	command.Notef(cmd, "To lose nothing, start the brokers that are down instead.")
	return true
}

// confirm returns an error unless the user accepts what the elections may lose.
func (e *electCommand) confirm(cmd *cobra.Command, trials []election) error {
	switch {
	case !warnOfLoss(cmd, trials), e.yes:
		return nil
	case !terminal.Is(cmd.InOrStdin()):
		return errors.New("there is no terminal to ask on, so nothing was changed; add --yes to accept the loss")
	default:
		return command.Ask(cmd, "Accept the loss?")
	}
}

type topicElectionsJSON struct {
	Topic      string     `json:"topic"`
	Partitions []election `json:"partitions"`
}

func (e *electCommand) report(cmd *cobra.Command, elections []election) error {
	firstColumn := 1 // TOPIC is left out where the user has named it
	if e.all {
		firstColumn = 0
	}
	table := terminal.NewTable([]string{"TOPIC", "PARTITION", "LEADER", "RESULT"}[firstColumn:]...)
	topics := []topicElectionsJSON{}
	var first error
	for _, el := range elections {
		result := "unchanged"
		switch {
		case el.Changed && e.dryRun:
			result = "would-be-elected"
		case el.Changed:
			result = "elected"
		case el.err != nil:
			result, el.Error, first = errcode.Of(el.err).String(), el.err.Error(), cmp.Or(first, el.err)
		}
		table.Add([]string{el.topic, command.Known(el.Partition), command.Known(el.Leader), result}[firstColumn:]...)
		if n := len(topics); n == 0 || topics[n-1].Topic != el.topic {
			topics = append(topics, topicElectionsJSON{Topic: el.topic})
		}
		topic := &topics[len(topics)-1]
		topic.Partitions = append(topic.Partitions, el)
	}
	switch {
	case *e.out == command.OutputJSON && e.all:
		return cmp.Or(first, command.PrintJSON(cmd, struct {
			Topics []topicElectionsJSON `json:"topics"`
			DryRun bool                 `json:"dryRun"`
		}{topics, e.dryRun}))
	case *e.out == command.OutputJSON:
		return cmp.Or(first, command.PrintJSON(cmd, struct {
			topicElectionsJSON
			DryRun bool `json:"dryRun"`
		}{topics[0], e.dryRun}))
	case len(elections) == 0:
		command.Notef(cmd, "No partition needs an election.")
		return nil
	default:
		return cmp.Or(first, table.Print(cmd.OutOrStdout()))
	}
}
