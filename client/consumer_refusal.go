package client

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

// refusalPause is how long a consumer that lacks a right waits before it tries again.
const refusalPause = 500 * time.Millisecond

// lacksRight reports whether err says that a consumer may not use a topic or its group. A grant mends that.
func lacksRight(err error) bool {
	return errors.Is(err, errcode.TopicAuthorizationFailed) || errors.Is(err, errcode.GroupAuthorizationFailed)
}

// retryRefused lets a claim that was stopped for lack of a right go on from where it was, after a pause. If the right
// is still missing, it is stopped again.
func (c *Consumer) retryRefused(cl *claim) {
	if cl.ended() {
		return
	}
	turn := cl.turn
	c.tasks.Go(func() {
		if c.client.cluster.Await(cl.ctx, nil, refusalPause) != nil {
			return
		}
		c.update(func() {
			switch {
			case cl.turn != turn || cl.ended():
			case cl.placed:
				c.place(cl, c.handedOut(cl))
			default:
				c.forgetStops(cl)
				c.locate([]*claim{cl})
			}
		})
	})
}
