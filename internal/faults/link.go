package faults

import (
	"context"
	"net"
	"time"

	"github.com/sluicemq/sluice/internal/peer"
)

// dialRoundTrips is what a dial takes: one for TCP, and one for the preambles.
const dialRoundTrips = 2

// BeforeDial is for [peer.Config]. A handshake needs both directions, so it hangs while either is cut, whether
// or not anything listens at the address.
func (h *Hooks) BeforeDial(ctx context.Context, address string) error {
	for began := time.Now(); ; {
		plan := h.current.Load()
		var due <-chan time.Time
		if l := plan.linkTo(address); !l.In.Cut && !l.Out.Cut {
			wait := dialRoundTrips*(l.In.Delay+l.Out.Delay) - time.Since(began)
			if wait <= 0 {
				return nil
			}
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-plan.replaced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Intercept is for [peer.Config], which gives it TCP connections.
func (h *Hooks) Intercept(link peer.Link, tcp net.Conn) net.Conn {
	return &conn{TCPConn: tcp.(*net.TCPConn), hooks: h, peer: link.Remote, closed: make(chan struct{}), moved: make(chan struct{})}
}
