// Package reassign starts, prints and follows moves of partitions, for every command that makes some.
//
// The cluster carries a move out, so it goes on when the command ends.
package reassign

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/metadata"
)

const (
	defaultStallTimeout = 10 * time.Minute
	// maxNamedPartitions bounds the partitions that one message spells out.
	maxNamedPartitions = 10
)

// Flags are the flags of every command that moves partitions.
type Flags struct {
	DryRun, detach bool
	Throttle       throttle
	stallTimeout   time.Duration
	Cluster        *connect.Target
	Out            *command.Output
}

// AddFlags gives cmd the flags for making moves, with those for the connection and the output.
func AddFlags(cmd *cobra.Command) *Flags {
	f := AddFollowFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.DryRun, "dry-run", false, "check and show the moves, but change nothing")
	flags.BoolVar(&f.detach, "detach", false, "do not wait for the moves to end")
	flags.Var(&f.Throttle, "throttle", "bytes a second that each broker may send for moves from now on, such as 50MiB, or off")
	return f
}

// AddFollowFlags adds only the flags that [Flags.follow] needs.
func AddFollowFlags(cmd *cobra.Command) *Flags {
	f := &Flags{stallTimeout: defaultStallTimeout, Cluster: connect.AddFlags(cmd, connect.AnAnswer), Out: command.AddOutputFlag(cmd)}
	cmd.Flags().Var(command.PositiveDuration(&f.stallTimeout), "stall-timeout", "stop waiting for moves that have come no nearer to their end for this long")
	return f
}

// A Throttle is a flag that takes a rate.
type throttle struct {
	Given          bool
	bytesPerSecond int64
}

const unthrottled = math.MaxInt64

func (t *throttle) Type() string { return "RATE" }

func (t *throttle) String() string { return "" }

func (t *throttle) Set(text string) error {
	const least = 1 << 10 // below that, the unit was surely forgotten
	if *t = (throttle{true, unthrottled}); text == "off" {
		return nil
	}
	rate, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
	if err != nil || rate < least || rate > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("give at least 1KiB a second, such as 500KiB or 50MiB, or off")
	}
	t.bytesPerSecond = int64(rate)
	return nil
}

// SetThrottle changes the cluster's throttle if --throttle was given, or in a dry run checks the change.
func (f *Flags) SetThrottle(cmd *cobra.Command, admin *client.Admin) error {
	if !f.Throttle.Given {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), f.Cluster.Timeout)
	defer cancel()
	set := map[string]string{metadata.MoveRateSetting: strconv.FormatInt(f.Throttle.bytesPerSecond, 10)}
	if _, err := admin.AlterCluster(ctx, client.ClusterChange{Set: set, ValidateOnly: f.DryRun}); err != nil || f.DryRun {
		return err
	}
	if f.Throttle.bytesPerSecond == unthrottled {
		command.Notef(cmd, "Moves are no longer throttled.")
	} else {
		command.Notef(cmd, "Each broker now sends at most %s/s for moves, later ones too.", terminal.Bytes(f.Throttle.bytesPerSecond))
	}
	return nil
}

// CarryOut starts moves and concludes the command. It checks all of them first, so that a mistake starts none.
func (f *Flags) CarryOut(cmd *cobra.Command, admin *client.Admin, wanted []client.Reassignment) error {
	reassign := func(trial bool) ([]client.MoveResult, error) {
		return connect.Within(cmd, f.Cluster, func(ctx context.Context) ([]client.MoveResult, error) {
			return admin.Reassign(ctx, wanted, client.ReassignOptions{ValidateOnly: trial})
		})
	}
	results, err := reassign(true)
	if err != nil {
		return err
	}
	moves, refused := SortOut(results)
	if refused != nil {
		return fmt.Errorf("%w\nNothing was changed", refused)
	}
	if err := f.SetThrottle(cmd, admin); err != nil {
		return err
	}
	if !f.DryRun {
		if results, err = reassign(false); err != nil {
			return err
		}
		if moves, refused = SortOut(results); refused != nil {
			return fmt.Errorf("%w\n%s began all the same: see \"sluice partition moves\"", refused, terminal.Count(len(moves), "other move"))
		}
	}
	return f.conclude(cmd, admin, moves)
}

// SortOut returns the moves that were accepted, and an error that names those that were not.
func SortOut(results []client.MoveResult) (moves []client.Move, refused error) {
	var errs []error
	for _, r := range results {
		if r.Err == nil {
			moves = append(moves, r.Move)
		} else {
			errs = append(errs, fmt.Errorf("%s: %w", r.TopicPartition, r.Err))
		}
	}
	if more := len(errs) - maxNamedPartitions; more > 0 {
		errs = append(errs[:maxNamedPartitions], fmt.Errorf("and %d more", more))
	}
	return moves, errors.Join(errs...)
}

// conclude prints moves that have begun, or would, and follows them unless the flags say not to.
func (f *Flags) conclude(cmd *cobra.Command, admin *client.Admin, moves []client.Move) error {
	if err := f.Print(cmd, moves); err != nil {
		return err
	}
	switch {
	case f.DryRun:
		command.Notef(cmd, "This was a dry run: nothing was changed.")
	case len(moves) == 0:
		command.Notef(cmd, "Nothing has to move.")
	case f.detach:
		command.Notef(cmd, "%s.", movesGoOn)
	default:
		return f.Follow(cmd, admin, moves)
	}
	return nil
}

// Print writes moves to standard output.
func (f *Flags) Print(cmd *cobra.Command, moves []client.Move) error {
	if *f.Out == command.OutputJSON {
		return command.PrintJSON(cmd, struct {
			Moves  []MoveJSON `json:"moves"`
			DryRun bool       `json:"dryRun"`
		}{MovesAsJSON(moves), f.DryRun})
	}
	if len(moves) == 0 {
		return nil
	}
	return movesTable(moves).Print(cmd.OutOrStdout())
}

// MoveJSON is a move in JSON output.
type MoveJSON struct {
	Topic     string            `json:"topic"`
	Partition client.Partition  `json:"partition"`
	From      []client.BrokerID `json:"from"`
	To        []client.BrokerID `json:"to"`
}

// MoveAsJSON returns a move as JSON output has it.
func MoveAsJSON(m client.Move) MoveJSON { return MoveJSON{m.Topic, m.Partition, m.From, m.To} }

// MovesAsJSON returns moves as JSON output has them.
func MovesAsJSON(moves []client.Move) []MoveJSON {
	list := make([]MoveJSON, len(moves))
	for i, m := range moves {
		list[i] = MoveAsJSON(m)
	}
	return list
}

func movesTable(moves []client.Move) *terminal.Table {
	table := terminal.NewTable("TOPIC", "PARTITION", "FROM", "TO")
	for _, m := range moves {
		table.Add(m.Topic, command.Known(m.Partition), command.JoinBrokers(m.From), command.JoinBrokers(m.To))
	}
	return table
}

// nameSome lists the first few of some partitions.
func nameSome(partitions []client.TopicPartition) string {
	var names []string
	for _, tp := range partitions[:min(len(partitions), maxNamedPartitions)] {
		names = append(names, tp.String())
	}
	if more := len(partitions) - len(names); more > 0 {
		return fmt.Sprintf("%s and %s more", strings.Join(names, ", "), terminal.Number(more))
	}
	return strings.Join(names, ", ")
}
