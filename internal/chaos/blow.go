package chaos

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
)

// errMissed means that a fault found nothing to act on.
var errMissed = errors.New("the fault missed")

// A blow is a step that has found its nodes.
type blow struct {
	mark
	label, text string
	// missed says what it means if strike returns [errMissed].
	missed string
	parts  []part
	strike func(context.Context) error
	// undo ends the fault. Where it is nil and the parts are processes, they are started again.
	undo func(context.Context) error
	// flipped is the folder of the log that has had a byte flipped.
	flipped string
}

func (in *injector) blowOf(step schedule.Step, m mark) *blow {
	b := &blow{mark: m, label: cmp.Or(string(step.Form), string(step.Kind))}
	c, node := in.cluster, m.nodes[0].ID
	for _, n := range m.nodes {
		b.parts = append(b.parts, part{process, n.ID})
	}
	switch step.Kind {
	case schedule.Kill:
		b.text = "kill -9 " + m.text
		b.strike = func(ctx context.Context) error { return in.kill(ctx, idsOf(m.nodes)) }
	case schedule.Term:
		b.text = "stop " + m.text + " with SIGTERM"
		b.strike = func(ctx context.Context) error { return in.terminate(ctx, node) }
	case schedule.Pause:
		// These fail only for a process that has ended, which is the keeper's business.
		b.text = "freeze " + m.text
		b.strike = func(ctx context.Context) error { _ = c.Pause(ctx, node); return nil }
		b.undo = func(ctx context.Context) error { _ = c.Resume(ctx, node); return nil }
	case schedule.Wipe:
		b.text = "wipe the disk of " + m.text
		b.strike = func(ctx context.Context) error { return c.Wipe(ctx, node) }
	case schedule.Power:
		b.text = "cut the power of " + m.text
		b.strike = func(ctx context.Context) error { return c.PowerOff(ctx, idsOf(m.nodes)...) }
	case schedule.Partition:
		var links []devcluster.Link
		links, b.text = linksOf(step, m, c.Nodes())
		flow := devcluster.Flow{Cut: step.Form != schedule.Delay, Delay: step.Lag}
		b.parts, b.undo = []part{{kind: network}}, c.Heal
		b.strike = func(ctx context.Context) error { return c.SetLinks(ctx, flow, links...) }
	case schedule.Disk:
		b.parts = []part{{disk, node}}
		b.undo = func(ctx context.Context) error { return c.HealDisk(ctx, node) }
		in.harmDisk(step, b)
	case schedule.Reassign:
		in.reassign(step, b)
	}
	return b
}

func (in *injector) harmDisk(step schedule.Step, b *blow) {
	var fault devcluster.DiskFault
	node, whose := b.nodes[0].ID, b.mark.text
	b.strike = func(ctx context.Context) error { return in.cluster.Disk(ctx, node, fault) }
	switch step.Form {
	case schedule.Full:
		fault.Full, b.text = true, "fill the disk of "+whose
	case schedule.Slow:
		fault.Slow, b.text = step.Lag, "slow the disk of "+whose+" by "+step.Lag.String()
	case schedule.Stalled:
		fault.Stalled, b.text = true, "stall the disk of "+whose
	case schedule.Failing:
		what := []string{"writes", "syncs", "reads", "everything"}[step.Seed%4]
		all := what == "everything"
		fault.FailWrites, fault.FailSyncs, fault.FailReads = all || what == "writes", all || what == "syncs", all || what == "reads"
		b.text = "fail " + what + " on the disk of " + whose
	default:
		b.text, b.missed = "flip a byte in a log of "+whose, "it had none"
		b.strike = func(ctx context.Context) error {
			flip, err := in.cluster.FlipByte(ctx, node, step.Seed)
			if errors.Is(err, faults.ErrNothingToFlip) || errors.Is(err, fs.ErrNotExist) { // the log has just moved away
				return errMissed
			}
			b.flipped = filepath.Dir(flip.Path)
			return err
		}
	}
}

func (in *injector) kill(ctx context.Context, nodes []id.Node) error {
	errs := make([]error, len(nodes))
	var kills sync.WaitGroup
	for i, node := range nodes {
		kills.Go(func() { errs[i] = in.cluster.Kill(ctx, node) })
	}
	kills.Wait()
	return errors.Join(errs...)
}

func (in *injector) terminate(ctx context.Context, node id.Node) error {
	if err := in.cluster.Stop(ctx, node); err != nil && ctx.Err() == nil && !in.nodes.isExcused(node) {
		in.recorder.Trouble(history.Crash, "after SIGTERM: %v", err)
	}
	return ctx.Err()
}
