package chaos

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/storage"
)

// A loss is what a fault has destroyed on one node.
type loss struct {
	risk schedule.Risk
	node devcluster.Node
	// fault is its place in the history, and flipped the folder of a log that has had a byte flipped.
	fault   int
	flipped string
}

// admit counts a loss against the promise, if that has room for it.
func (in *injector) admit(l *loss) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	alike := slices.DeleteFunc(slices.Clone(in.losses), func(other *loss) bool { return other.risk != l.risk })
	if len(alike) >= in.promise.Allows(l.risk) {
		return false
	}
	in.losses = append(in.losses, l)
	return true
}

func (in *injector) forget(l *loss) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.losses = slices.DeleteFunc(in.losses, func(other *loss) bool { return other == l })
}

// awaitRepair returns once the node has back what it lost, which then no longer counts.
func (in *injector) awaitRepair(ctx context.Context, l *loss) error {
	err := workload.Until(ctx, func() error {
		if l.risk == schedule.Votes {
			return in.quorumIsWhole(ctx)
		}
		// In this order, because a broker repairs a log only after it has seen itself leave the ISR.
		if err := intact(l.flipped); err != nil {
			return fmt.Errorf("%s has not repaired a flipped byte: %w", l.node, err)
		}
		return in.watch.inSync(ctx, l.node.ID)
	})
	in.recorder.With(func(h *history.History) { h.Faults[l.fault].Whole = in.recorder.Now() })
	if err == nil {
		in.forget(l)
	}
	return err
}

// awaitRecovery returns once nothing is left of any fault. It comes after run.
func (in *injector) awaitRecovery(ctx context.Context) error {
	if err := in.awaitMoves(ctx); err != nil {
		return err
	}
	for _, l := range slices.Clone(in.losses) {
		if err := in.awaitRepair(ctx, l); err != nil {
			return err
		}
	}
	return workload.Until(ctx, func() error {
		errs := []error{in.quorumIsWhole(ctx)}
		for _, n := range withRole(in.cluster.Nodes(), id.RoleBroker) {
			errs = append(errs, in.watch.inSync(ctx, n.ID))
		}
		return errors.Join(errs...)
	})
}

// quorumIsWhole returns nil if every controller serves and votes. Their readiness comes first: until a blank
// one has been taken in, the voter under its id is its former self.
func (in *injector) quorumIsWhole(ctx context.Context) error {
	controllers := withRole(in.cluster.Nodes(), id.RoleController)
	for _, n := range controllers {
		if err := ready(ctx, in.cluster, n); err != nil {
			return fmt.Errorf("%s is not ready: %w", n, err)
		}
	}
	return in.watch.allVote(ctx, len(controllers))
}

func ready(ctx context.Context, cluster *devcluster.Cluster, n devcluster.Node) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return cluster.Security().Probe(ctx, n, "/readyz")
}

// intact returns nil if the segments in a log's folder have no bad place, or if there is no such folder,
// as after a move.
func intact(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	report, err := storage.Verify(vfs.OS{}, dir)
	for _, problem := range report.Problems {
		if !problem.Harmless || filepath.Ext(problem.File) == ".log" {
			return problem
		}
	}
	return err
}
