package cli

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
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/metadata"
)

const (
	defaultStallTimeout = 10 * time.Minute
	// maxNamedPartitions bounds the partitions that one message spells out.
	maxNamedPartitions = 10
)

// moveFlags are the flags of every command that moves partitions.
type moveFlags struct {
	dryRun, detach bool
	throttle       throttle
	stallTimeout   time.Duration
	cluster        *target
	out            *output
}

func addMoveFlags(cmd *cobra.Command) *moveFlags {
	f := addFollowFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "check and show the moves, but change nothing")
	flags.BoolVar(&f.detach, "detach", false, "do not wait for the moves to end")
	flags.Var(&f.throttle, "throttle", "bytes a second that each broker may send for moves from now on, such as 50MiB, or off")
	return f
}

// addFollowFlags adds only the flags that [moveFlags.follow] needs.
func addFollowFlags(cmd *cobra.Command) *moveFlags {
	f := &moveFlags{stallTimeout: defaultStallTimeout, cluster: addTargetFlags(cmd, anAnswer), out: addOutputFlag(cmd)}
	cmd.Flags().Var(positiveDuration{&f.stallTimeout}, "stall-timeout", "stop waiting for moves that have come no nearer to their end for this long")
	return f
}

// A throttle is a flag that takes a rate.
type throttle struct {
	given          bool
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

// within makes one call under the command's time-out.
func within[Answer any](cmd *cobra.Command, cluster *target, call func(context.Context) (Answer, error)) (Answer, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), cluster.timeout)
	defer cancel()
	return call(ctx)
}

// setThrottle changes the cluster's throttle if --throttle was given, or in a dry run checks the change.
func (f *moveFlags) setThrottle(cmd *cobra.Command, admin *client.Admin) error {
	if !f.throttle.given {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), f.cluster.timeout)
	defer cancel()
	set := map[string]string{metadata.MoveRateSetting: strconv.FormatInt(f.throttle.bytesPerSecond, 10)}
	if _, err := admin.AlterCluster(ctx, client.ClusterChange{Set: set, ValidateOnly: f.dryRun}); err != nil || f.dryRun {
		return err
	}
	if f.throttle.bytesPerSecond == unthrottled {
		notef(cmd, "Moves are no longer throttled.")
	} else {
		notef(cmd, "Each broker now sends at most %s/s for moves, later ones too.", terminal.Bytes(f.throttle.bytesPerSecond))
	}
	return nil
}

// carryOut starts moves and concludes the command. It checks all of them first, so that a mistake starts none.
func (f *moveFlags) carryOut(cmd *cobra.Command, admin *client.Admin, wanted []client.Reassignment) error {
	reassign := func(trial bool) ([]client.MoveResult, error) {
		return within(cmd, f.cluster, func(ctx context.Context) ([]client.MoveResult, error) {
			return admin.Reassign(ctx, wanted, client.ReassignOptions{ValidateOnly: trial})
		})
	}
	results, err := reassign(true)
	if err != nil {
		return err
	}
	moves, refused := sortOut(results)
	if refused != nil {
		return fmt.Errorf("%w\nNothing was changed", refused)
	}
	if err := f.setThrottle(cmd, admin); err != nil {
		return err
	}
	if !f.dryRun {
		if results, err = reassign(false); err != nil {
			return err
		}
		if moves, refused = sortOut(results); refused != nil {
			return fmt.Errorf("%w\n%s began all the same: see \"sluice partition moves\"", refused, terminal.Count(len(moves), "other move"))
		}
	}
	return f.conclude(cmd, admin, moves)
}

// sortOut returns the moves that were accepted, and an error that names those that were not.
func sortOut(results []client.MoveResult) (moves []client.Move, refused error) {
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
func (f *moveFlags) conclude(cmd *cobra.Command, admin *client.Admin, moves []client.Move) error {
	if err := f.print(cmd, moves); err != nil {
		return err
	}
	switch {
	case f.dryRun:
		notef(cmd, "This was a dry run: nothing was changed.")
	case len(moves) == 0:
		notef(cmd, "Nothing has to move.")
	case f.detach:
		notef(cmd, "%s.", movesGoOn)
	default:
		return f.follow(cmd, admin, moves)
	}
	return nil
}

func (f *moveFlags) print(cmd *cobra.Command, moves []client.Move) error {
	if *f.out == outputJSON {
		return printJSON(cmd, struct {
			Moves  []moveJSON `json:"moves"`
			DryRun bool       `json:"dryRun"`
		}{movesAsJSON(moves), f.dryRun})
	}
	if len(moves) == 0 {
		return nil
	}
	return movesTable(moves).Print(cmd.OutOrStdout())
}

type moveJSON struct {
	Topic     string            `json:"topic"`
	Partition client.Partition  `json:"partition"`
	From      []client.BrokerID `json:"from"`
	To        []client.BrokerID `json:"to"`
}

func moveAsJSON(m client.Move) moveJSON { return moveJSON{m.Topic, m.Partition, m.From, m.To} }

func movesAsJSON(moves []client.Move) []moveJSON {
	list := make([]moveJSON, len(moves))
	for i, m := range moves {
		list[i] = moveAsJSON(m)
	}
	return list
}

func movesTable(moves []client.Move) *terminal.Table {
	table := terminal.NewTable("TOPIC", "PARTITION", "FROM", "TO")
	for _, m := range moves {
		table.Add(m.Topic, known(m.Partition), joinBrokers(m.From), joinBrokers(m.To))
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
