package node

import (
	"context"
	"errors"
	"sync/atomic"
)

// Why a node is not ready.
var (
	errStarting   = errors.New("starting")
	errRecovering = errors.New("recovering its logs")
	errStopping   = errors.New("stopping")
)

// health is what a node tells whoever runs it. No method blocks.
type health struct {
	joined atomic.Bool
	// obstacle is the role's present test of readiness. Without one, a node is ready once it has joined.
	obstacle atomic.Pointer[func() error]
}

// judgeBy makes readiness depend on a test, in the place of any before.
func (h *health) judgeBy(obstacle func() error) { h.obstacle.Store(&obstacle) }

// serving returns why the node has not joined its cluster, or serves no longer.
func (h *health) serving(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return errStopping
	case !h.joined.Load():
		return errStarting
	}
	return nil
}

// ready returns why the node is not yet to be counted on, or no longer.
func (h *health) ready(ctx context.Context) error {
	if obstacle := h.obstacle.Load(); obstacle != nil && ctx.Err() == nil {
		if err := (*obstacle)(); err != nil {
			return err
		}
	}
	return h.serving(ctx)
}
