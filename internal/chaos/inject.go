package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// aimInterval passes before a step that could not begin tries again.
const aimInterval = 50 * time.Millisecond

// An injector carries a schedule out. A step whose nodes another fault has, or that would go beyond the promise,
// waits; if the time for faults ends first, it is left out.
type injector struct {
	cluster  *devcluster.Cluster
	admin    *client.Admin
	nodes    *keeper
	watch    *watch
	recorder *history.Recorder
	promise  schedule.Promise
	until    time.Duration
	tell     func(history.Fault)

	mu sync.Mutex
	// losses are the faults that have destroyed something, until it is seen to be rebuilt.
	losses []*loss
}

// run returns when the time for faults is over and all are undone.
func (in *injector) run(parent context.Context, steps []schedule.Step) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	window, closeWindow := context.WithTimeout(ctx, in.until-in.recorder.Now())
	defer closeWindow()
	var tasks sync.WaitGroup
	for _, step := range steps {
		if !workload.Sleep(window, step.At-in.recorder.Now()) {
			break
		}
		tasks.Go(func() {
			if err := in.carryOut(ctx, window, step); err != nil {
				fail(fmt.Errorf("cannot inject a %s fault: %w", step.Kind, err))
			}
		})
	}
	<-window.Done()
	tasks.Wait()
	if parent.Err() != nil {
		return parent.Err()
	}
	return context.Cause(ctx)
}

// carryOut does and undoes one fault. The window ends with the time for faults.
func (in *injector) carryOut(ctx, window context.Context, step schedule.Step) error {
	b, lost := in.prepare(window, step)
	for b == nil {
		if !workload.Sleep(window, aimInterval) {
			return nil
		}
		b, lost = in.prepare(window, step)
	}
	fault := history.Fault{Kind: string(step.Kind), Label: b.label, Text: b.text, Nodes: idsOf(b.nodes), Start: in.recorder.Now()}
	var index int
	in.recorder.With(func(h *history.History) { index, h.Faults = len(h.Faults), append(h.Faults, fault) })
	in.tell(fault)

	err := b.strike(ctx)
	if errors.Is(err, errMissed) {
		in.recorder.With(func(h *history.History) { h.Faults[index].Text += ", but " + b.missed })
	} else if err != nil {
		return err
	}
	workload.Sleep(window, step.For)
	if ctx.Err() != nil {
		return nil // the cluster is about to be killed
	}
	if b.undo != nil {
		if err := b.undo(ctx); err != nil {
			return err
		}
	}
	in.nodes.release(b.parts, b.undo == nil)
	end := in.recorder.Now()
	in.recorder.With(func(h *history.History) { h.Faults[index].End, h.Faults[index].Whole = end, end })
	if lost != nil {
		lost.fault, lost.flipped = index, b.flipped
		_ = in.awaitRepair(window, lost) // or else awaitRecovery goes on with it
	}
	return nil
}

// prepare takes what a step needs, if all of it can be had now.
func (in *injector) prepare(ctx context.Context, step schedule.Step) (*blow, *loss) {
	nodes := in.cluster.Nodes()
	view, internal := in.watch.latest()
	m := aim(step, nodes, view, internal)
	if len(m.nodes) == 0 {
		return nil, nil
	}
	b := in.blowOf(step, m)
	if step.Risk == schedule.NoRisk {
		if !in.nodes.take(b.parts, nil) {
			return nil, nil
		}
		return b, nil
	}

	// The room is taken first: the look at the quorum would be out of date if a wipe could end after it.
	lost := &loss{risk: step.Risk, node: m.nodes[0]}
	if !in.admit(lost) {
		return nil, nil
	}
	var alsoFree []part
	healthy := true
	if step.Risk == schedule.Votes {
		alsoFree = []part{{kind: network}}
		for _, n := range withRole(nodes, id.RoleController) {
			alsoFree = append(alsoFree, part{process, n.ID}, part{disk, n.ID})
		}
		healthy = in.quorumIsWhole(ctx) == nil
	}
	if !healthy || ctx.Err() != nil || !in.nodes.take(b.parts, alsoFree) {
		in.forget(lost)
		return nil, nil
	}
	return b, lost
}
