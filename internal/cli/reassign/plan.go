package reassign

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

// A planner has the cluster make a plan and, unless it is a trial, begin it.
type planner func(ctx context.Context, trial bool) (client.Plan, error)

// Begin starts a plan and prints it. A plan that is refused leaves the throttle as it was.
func (f *Flags) Begin(cmd *cobra.Command, admin *client.Admin, plan planner) (client.Plan, error) {
	ask := func(trial bool) (client.Plan, error) {
		return connect.Within(cmd, f.Cluster, func(ctx context.Context) (client.Plan, error) { return plan(ctx, trial) })
	}
	if f.Throttle.Given {
		if _, err := ask(true); err != nil {
			return client.Plan{}, err
		}
		if err := f.SetThrottle(cmd, admin); err != nil {
			return client.Plan{}, err
		}
	}
	begun, err := ask(f.DryRun)
	if err != nil {
		return begun, err
	}
	// A reader that has left must not end the command with status 0 before its work is done.
	if err := f.printPlan(cmd, begun); err != nil && !command.ReaderLeft(err) {
		return begun, err
	}
	return begun, nil
}

// Await follows a plan's moves, and those that matter among the ones that an earlier command began. It reports
// whether they have all ended, which in a dry run they have not.
func (f *Flags) Await(cmd *cobra.Command, admin *client.Admin, plan client.Plan, matters func(client.Move) bool) (ended bool, _ error) {
	if f.DryRun {
		command.Notef(cmd, "This was a dry run: nothing was changed.")
		return false, nil
	}
	under, err := connect.Within(cmd, f.Cluster, admin.Reassignments)
	if err != nil {
		return false, fmt.Errorf("%w\n%s", err, movesGoOn)
	}
	moves, planned := slices.Clone(plan.Moves), map[client.TopicPartition]bool{}
	for _, m := range moves {
		planned[m.TopicPartition] = true
	}
	running := false
	for _, m := range under {
		if !planned[m.TopicPartition] && matters(m.Move) {
			moves = append(moves, m.Move)
		}
		running = running || planned[m.TopicPartition] || matters(m.Move)
	}
	switch {
	case len(moves) == 0:
		return true, nil
	case f.detach && running:
		command.Notef(cmd, "The moves go on. Run this command again without --detach to wait for them and finish.")
		return false, nil
	}
	err = f.Follow(cmd, admin, moves)
	return err == nil, err
}

type shiftJSON struct {
	ID     client.BrokerID `json:"id"`
	Before shareJSON       `json:"before"`
	After  shareJSON       `json:"after"`
}

type shareJSON struct {
	Replicas int `json:"replicas"`
	Leaders  int `json:"leaders"`
}

func (f *Flags) printPlan(cmd *cobra.Command, plan client.Plan) error {
	if *f.Out == command.OutputJSON {
		brokers := make([]shiftJSON, len(plan.Brokers))
		for i, b := range plan.Brokers {
			brokers[i] = shiftJSON{b.Broker, shareJSON(b.Before), shareJSON(b.After)}
		}
		return command.PrintJSON(cmd, struct {
			Moves   []MoveJSON  `json:"moves"`
			Brokers []shiftJSON `json:"brokers"`
			DryRun  bool        `json:"dryRun"`
		}{MovesAsJSON(plan.Moves), brokers, f.DryRun})
	}
	loads := terminal.NewTable("BROKER", "REPLICAS", "PREFERRED LEADERS")
	for _, b := range plan.Brokers {
		loads.Add(command.Known(b.Broker), fromTo(b.Before.Replicas, b.After.Replicas), fromTo(b.Before.Leaders, b.After.Leaders))
	}
	if len(plan.Moves) == 0 {
		return loads.Print(cmd.OutOrStdout())
	}
	if err := command.PrintTables(cmd, movesTable(plan.Moves), loads); err != nil {
		return err
	}
	command.Notef(cmd, "The plan changes %s, and copies %s.", terminal.Count(len(plan.Moves), "partition"), terminal.Count(copiesIn(plan), "replica"))
	return nil
}

func fromTo(before, after int) string {
	if before == after {
		return terminal.Number(before)
	}
	return terminal.Number(before) + " -> " + terminal.Number(after)
}

func copiesIn(plan client.Plan) (n int) {
	for _, m := range plan.Moves {
		for _, broker := range m.To {
			if !slices.Contains(m.From, broker) {
				n++
			}
		}
	}
	return n
}
