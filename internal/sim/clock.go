package sim

import (
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// maxSteps ends a run in which something spins. An ordinary one takes under a fiftieth of them.
const maxSteps = 3_000_000

// clock is the simulated time, and the events that lie ahead of it.
type clock struct {
	elapsed time.Duration
	steps   int
	events  []event // a binary heap, by hand because container/heap allocates for each event
}

type event struct {
	at time.Duration
	do func()
}

func (c *clock) now() time.Time { return time.Unix(1_800_000_000, int64(c.elapsed)) }

func (c *clock) after(d time.Duration, do func()) {
	e, i := event{c.elapsed + d, do}, len(c.events)
	c.events = append(c.events, e)
	for ; i > 0 && c.events[(i-1)/2].at > e.at; i = (i - 1) / 2 {
		c.events[i] = c.events[(i-1)/2]
	}
	c.events[i] = e
}

func (c *clock) every(d time.Duration, do func()) {
	var again func()
	again = func() {
		c.after(d, again)
		do()
	}
	c.after(d, again)
}

func (c *clock) pop() event {
	first, n := c.events[0], len(c.events)-1
	last, i := c.events[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && c.events[child+1].at < c.events[child].at {
			child++
		}
		if last.at <= c.events[child].at {
			break
		}
		c.events[i] = c.events[child]
	}
	c.events[i] = last
	c.events = c.events[:n]
	return first
}

// pass runs the events of the next d. An event may call it too, and so take time itself.
func (w *world) pass(d time.Duration) {
	end := w.elapsed + d
	for len(w.events) > 0 && w.events[0].at <= end {
		if w.steps++; w.steps > maxSteps {
			w.failf("something spins: the run has taken %d steps", maxSteps)
		}
		e := w.pop()
		w.elapsed = e.at
		e.do()
	}
	w.elapsed = max(w.elapsed, end)
}

// lane says what a piece of a process's work can be held up by.
type lane int8

const (
	// controlLane is for work that never waits for a disk or a replica.
	controlLane lane = iota
	dataLane
)

// retryInterval is the longest that work which was held up takes to notice that it can go on. As each piece
// notices by itself, a process that wakes up meets its timers and streams in any order.
const retryInterval = 120 * time.Millisecond

// actor is a process, as far as time and the network are concerned.
type actor struct {
	w    *world
	node id.Node
	// stepped is called after each piece of work.
	stepped func()
	sockets []*socket

	dead        bool
	stalled     bool // it waits for its disk
	pausedUntil time.Duration
}

func (a *actor) runs(l lane) bool {
	return a.w.elapsed >= a.pausedUntil && (!a.stalled || l == controlLane)
}

// after does a piece of work once d has passed and the process runs, or never if that dies first.
func (a *actor) after(d time.Duration, l lane, do func()) { a.w.after(d, a.attempt(l, do)) }

// every repeats a piece of work, with a pause of d, for as long as the process lives.
func (a *actor) every(d time.Duration, l lane, do func()) {
	var again func()
	again = a.attempt(l, func() {
		do()
		a.w.after(d, again)
	})
	a.w.after(a.w.between(0, d), again)
}

func (a *actor) attempt(l lane, do func()) (try func()) {
	return func() {
		switch {
		case a.dead:
		case !a.runs(l):
			a.w.after(a.w.between(0, retryInterval), try)
		default:
			do()
			a.stepped()
		}
	}
}

// die ends the process. Its peers hear of that only if the machine lives on to close its sockets.
func (a *actor) die(closeSockets bool) {
	for len(a.sockets) > 0 && closeSockets {
		a.sockets[0].close()
	}
	a.dead = true
}
