package gateway

import (
	"context"
	"sync"

	"github.com/sluicemq/sluice/auth"
)

// need is the rights that a call depends on. Every broker that the call reaches checks for itself. The gateway does too,
// since it holds records that were fetched earlier, and some calls reach nothing that needs the right.
type need struct {
	guard     *auth.Guard
	caller    *auth.Caller
	op        auth.Operation
	resources []auth.Resource
}

func (g *Gateway) need(ctx context.Context, op auth.Operation, resources ...auth.Resource) need {
	return need{g.config.Guard, auth.CallerOf(ctx), op, resources}
}

func (n need) check() error {
	for _, r := range n.resources {
		if err := n.guard.Check(n.caller, n.op, r); err != nil {
			return err
		}
	}
	return nil
}

// watch ends a stream with the refusal as soon as its caller loses a right, until stop is called.
func (g *Gateway) watch(ctx context.Context, n need, end context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	if n.guard.Enabled() {
		watcher.Go(func() {
			for ctx.Err() == nil {
				changed := g.config.RightsChanged()
				if err := n.check(); err != nil {
					end(err)
					return
				}
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
		})
	}
	return func() { cancel(); watcher.Wait() }
}
