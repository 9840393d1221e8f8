package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/controller/active"
	"github.com/sluicemq/sluice/controller/quorum"
	"github.com/sluicemq/sluice/internal/peer"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// term drives one [active.Machine]. Everything in it but inbox and over belongs to the goroutine of run.
type term struct {
	machine *active.Machine
	member  *quorum.Member
	network *peer.Network
	logger  *slog.Logger
	scribe  *scribe
	tasks   sync.WaitGroup

	// inbox has no buffer, so a sender knows whether the machine got its event.
	inbox  chan envelope
	failed chan error
	over   chan struct{}

	outboxes map[active.Stream]*outbox
	callers  map[active.Request]chan<- *clusterv1.ChangeResponse
}

// envelope is an event, with the way back if it opens a stream or makes a request.
type envelope struct {
	event  active.Event
	outbox *outbox
	reply  chan<- *clusterv1.ChangeResponse
}

func newTerm(machine *active.Machine, member *quorum.Member, network *peer.Network, logger *slog.Logger, scribe *scribe) *term {
	return &term{
		machine: machine, member: member, network: network, logger: logger, scribe: scribe,
		inbox: make(chan envelope), failed: make(chan error, 1), over: make(chan struct{}),
		outboxes: map[active.Stream]*outbox{}, callers: map[active.Request]chan<- *clusterv1.ChangeResponse{},
	}
}

// post hands an event to the machine, and reports whether the term was still running.
func (t *term) post(e envelope) bool {
	select {
	case t.inbox <- e:
		return true
	case <-t.over:
		return false
	}
}

// run steps the machine until ctx ends or an entry fails.
func (t *term) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		close(t.over)
		t.step(ctx, active.Resigned{})
		for _, o := range t.outboxes {
			o.close()
		}
		cancel()
		t.tasks.Wait()
	}()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		event := active.Event(active.Tick{})
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-t.failed:
			return err
		case e := <-t.inbox:
			event = t.open(e)
		case <-timer.C:
		}
		timer.Reset(time.Until(t.step(ctx, event)))
	}
}

func (t *term) open(e envelope) active.Event {
	switch event := e.event.(type) {
	case active.Received:
		if e.outbox != nil {
			t.outboxes[event.Stream] = e.outbox
		}
	case active.Requested:
		t.callers[event.Request] = e.reply
	case active.Closed:
		t.closeStream(event.Stream)
	}
	return e.event
}

// step does what the machine asks, without waiting for any of it, and returns when to wake it.
func (t *term) step(ctx context.Context, event active.Event) time.Time {
	actions := t.machine.Step(time.Now(), event)
	for _, send := range actions.Sends {
		if o := t.outboxes[send.Stream]; o != nil && !o.offer(send) {
			t.logger.Warn("a broker reads its metadata too slowly, and must connect again", "broker", o.node, "waiting", outboxSize)
			t.closeStream(send.Stream)
		}
	}
	for _, stream := range actions.Closes {
		t.closeStream(stream)
	}
	for _, reply := range actions.Replies {
		t.callers[reply.Request] <- reply.Response
		delete(t.callers, reply.Request)
	}
	for _, probe := range actions.Probes {
		t.tasks.Go(func() {
			t.post(envelope{event: active.Probed{Probe: probe, Refused: t.network.Refuses(ctx, probe.Node, probe.Address)}})
		})
	}
	if actions.Log != nil {
		t.tasks.Go(func() { t.log(actions.Log) })
	}
	t.scribe.take(actions.Notes)
	return actions.Wake
}

func (t *term) log(entry *clusterv1.Entry) {
	image, err := t.member.Append(entry)
	if err != nil {
		t.failed <- err
		return
	}
	t.post(envelope{event: active.Committed{Image: image}})
}

func (t *term) closeStream(stream active.Stream) {
	if o := t.outboxes[stream]; o != nil {
		o.close()
		delete(t.outboxes, stream)
	}
}
