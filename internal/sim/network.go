package sim

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// network knows which links are cut.
type network struct {
	cuts []cut
}

// cut holds up all that one node sends to another.
type cut struct {
	from, to id.Node
	until    time.Duration
}

func (w *world) cutLink(from, to id.Node, d time.Duration) {
	n := &w.network
	n.cuts = slices.DeleteFunc(n.cuts, func(c cut) bool { return c.until <= w.elapsed })
	n.cuts = append(n.cuts, cut{from, to, w.elapsed + d})
}

func (w *world) isCut(from, to id.Node) bool {
	return slices.ContainsFunc(w.network.cuts, func(c cut) bool { return c.from == from && c.to == to && c.until > w.elapsed })
}

func (w *world) linked(a, b id.Node) bool { return !w.isCut(a, b) && !w.isCut(b, a) }

// latency is how long a message takes, or a goroutine to be scheduled.
func (w *world) latency() time.Duration {
	if w.mishap() {
		return w.upTo(w.plan.sessionTimeout)
	}
	return w.between(w.plan.latency/10, w.plan.latency)
}

// mishap decides whether one message is late, lost or repeated.
func (w *world) mishap() bool { return w.stormy && w.chance(w.plan.mishaps) }

// socket is one end of a stream. Messages arrive in order, and none is missing unless all after it are.
// A message is the function that its receiver runs for it.
type socket struct {
	owner *actor
	lane  lane
	peer  *socket
	// ended is called if the stream ends other than by close.
	ended func()

	incoming  []func()
	heard     time.Duration
	heldUntil time.Duration
	deaf      bool // nothing arrives any more, and nothing says so
	closed    bool
}

// connect returns the two ends of a new stream.
func connect(from, to *actor, l lane) (near, far *socket) {
	near = &socket{owner: from, lane: l, heard: from.w.elapsed}
	far = &socket{owner: to, lane: l, heard: from.w.elapsed, peer: near}
	near.peer = far
	from.sockets, to.sockets = append(from.sockets, near), append(to.sockets, far)
	return near, far
}

func (s *socket) send(message func()) {
	if s.closed || s.owner.dead {
		return
	}
	to := s.peer
	if to.incoming = append(to.incoming, message); len(to.incoming) == 1 {
		s.owner.w.after(s.owner.w.latency(), to.arrive)
	}
}

func (s *socket) arrive() {
	w := s.owner.w
	switch {
	case s.closed || s.deaf || s.owner.dead:
		s.incoming = nil
	case w.elapsed < s.heldUntil || w.isCut(s.peer.owner.node, s.owner.node) || !s.owner.runs(s.lane):
		w.after(w.between(0, retryInterval), s.arrive)
	default:
		message := s.incoming[0]
		if s.incoming = slices.Delete(s.incoming, 0, 1); len(s.incoming) > 0 {
			w.after(w.latency()/4, s.arrive)
		}
		s.heard = w.elapsed
		message()
		s.owner.stepped()
	}
}

// close ends the stream here. The peer learns of it after all that was sent before.
func (s *socket) close() {
	s.send(s.peer.end)
	s.closed = true
	s.owner.sockets = slices.DeleteFunc(s.owner.sockets, func(other *socket) bool { return other == s })
}

// end closes the socket as after an error, and tells its owner.
func (s *socket) end() {
	if !s.closed {
		s.close()
		s.ended()
	}
}

func (s *socket) silence() time.Duration { return s.owner.w.elapsed - s.heard }
