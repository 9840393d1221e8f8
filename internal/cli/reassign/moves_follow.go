package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	// The pause between two looks at the cluster grows from the first of these to the second.
	shortestLookPause = 50 * time.Millisecond
	longestLookPause  = time.Second
	// logInterval passes between two lines of progress where no line can be redrawn.
	logInterval = 10 * time.Second

	movesGoOn = `The moves go on. "sluice partition moves --wait" follows them, and "sluice partition reassign --cancel --all" cancels them`
)

// PauseAfter waits before the next look, and reports whether ctx has outlasted that.
func PauseAfter(ctx context.Context, began time.Time) bool {
	const share = 4 // of the time so far, which bounds how late an end is noticed
	select {
	case <-time.After(min(max(time.Since(began)/share, shortestLookPause), longestLookPause)):
		return true
	case <-ctx.Done():
		return false
	}
}

// Follow shows the progress of moves on standard error, and returns nil once all have arrived.
func (f *Flags) Follow(cmd *cobra.Command, admin *client.Admin, moves []client.Move) error {
	began := time.Now()
	if err := f.awaitMoves(cmd, admin, newJourney(began, moves)); cmd.Context().Err() != nil {
		return fmt.Errorf("interrupted\n%s", movesGoOn)
	} else if err != nil {
		return fmt.Errorf("%w\n%s", err, movesGoOn)
	}
	topics, err := connect.Within(cmd, f.Cluster, admin.ListTopics)
	if err != nil {
		return fmt.Errorf("the moves have ended, but where could not be checked: %w", err)
	}
	if astray := notArrived(moves, topics); len(astray) > 0 {
		return fmt.Errorf("%s did not arrive: a move was cancelled or given another target, or its topic was deleted", nameSome(astray))
	}
	moved := slices.DeleteFunc(slices.Clone(moves), func(m client.Move) bool { return slices.Equal(m.From, m.To) })
	if len(moved) == 0 {
		command.Notef(cmd, "Nothing had to be copied: the partitions are where they should be.")
	} else {
		command.Notef(cmd, "Moved %s in %s.", terminal.Count(len(moved), "partition"), terminal.Duration(time.Since(began)))
	}
	return nil
}

// awaitMoves returns once none of the journey's moves is under way. It outlasts brokers that fail meanwhile.
func (f *Flags) awaitMoves(cmd *cobra.Command, admin *client.Admin, j *journey) error {
	var status atomic.Pointer[string]
	status.Store(new(string))
	progress := terminal.ShowProgress(cmd.ErrOrStderr(), func() string { return *status.Load() })
	defer progress.Stop()
	began := time.Now()
	for answered, logged := began, began; ; {
		under, err := connect.Within(cmd, f.Cluster, admin.Reassignments)
		now := time.Now()
		if err != nil && now.Sub(answered) >= f.Cluster.Timeout {
			return err
		}
		if err == nil {
			answered = now
			for _, warning := range j.see(now, under) {
				progress.Println(warning)
			}
			if j.left == 0 {
				return nil
			}
			if now.Sub(j.advanced) >= f.stallTimeout {
				return errors.New("no move has come nearer to its end for " + f.stallTimeout.String())
			}
			status.Store(new(j.status(now)))
		}
		if !terminal.Animates(cmd.ErrOrStderr()) && now.Sub(logged) >= logInterval {
			logged = now
			progress.Println(*status.Load())
		}
		if !PauseAfter(cmd.Context(), began) {
			return cmd.Context().Err()
		}
	}
}

// notArrived returns the partitions that are not where their moves were to take them.
func notArrived(moves []client.Move, topics []client.Topic) (astray []client.TopicPartition) {
	partitions := make(map[string][]client.PartitionInfo, len(topics))
	for _, t := range topics {
		partitions[t.Name] = t.Partitions
	}
	for _, m := range moves {
		all := partitions[m.Topic]
		if int(m.Partition) >= len(all) {
			astray = append(astray, m.TopicPartition)
			continue
		}
		settled := all[m.Partition].Replicas
		if next := all[m.Partition].Move; next != nil {
			settled = next.From
		}
		if !slices.Equal(settled, m.To) {
			astray = append(astray, m.TopicPartition)
		}
	}
	return astray
}
