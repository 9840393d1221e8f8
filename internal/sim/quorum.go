package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/controller/active"
	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// The controllers' ids. They matter only to the links that are cut.
const firstController, controllers = id.Node(101), 3

// quorum stands for Raft: one ordered log, and at most one term that can append to it.
type quorum struct {
	// image has every committed entry.
	image  *metadata.Image
	leader *term // nil between terms
	// terms holds the leader, and the deposed ones that have not noticed yet.
	terms []*term
}

// term drives one active controller.
type term struct {
	actor
	machine *active.Machine
	streams []*controlStream // stream n is at n-1
	// appending is the entry that is neither committed nor lost yet.
	appending *clusterv1.Entry
}

// controlStream is the controller's end of a broker's session.
type controlStream struct {
	*socket
	// deliver is run by the broker.
	deliver func(*clusterv1.SessionResponse)
}

func (w *world) startQuorum() {
	w.quorum.image = metadata.Empty()
	w.electController()
}

func (w *world) electController() {
	q := &w.quorum
	t := &term{actor: actor{w: w, node: firstController + id.Node(w.IntN(controllers)), stepped: func() {}}}
	t.machine = active.New(w.now(), active.Config{Node: t.node, Cluster: w.uuid(), RebalanceInterval: w.plan.rebalanceInterval}, q.image)
	q.leader, q.terms = t, append(q.terms, t)
	w.notef("controller %d is active", t.node)
	t.tick()
}

// deposeController ends the present term, and elects the next after an outage. The old controller goes on
// with its stale image for as long as it lingers.
func (w *world) deposeController(linger, outage time.Duration) {
	t := w.quorum.leader
	w.quorum.leader = nil
	switch {
	case t.appending == nil:
	case w.chance(0.5):
		w.counts[orphansCommitted]++
		w.commit(t.appending)
	default:
		w.counts[orphansDropped]++
	}
	w.admin.changing = false
	w.after(outage, w.electController)
	w.after(linger, func() {
		resigns := w.chance(0.7)
		if resigns {
			t.step(active.Resigned{})
		}
		t.die(resigns)
		w.quorum.terms = slices.DeleteFunc(w.quorum.terms, func(other *term) bool { return other == t })
	})
}

// commit appends an entry to the log.
func (w *world) commit(entry *clusterv1.Entry) {
	// Raft's own entries take indexes too.
	image, err := w.quorum.image.Apply(w.quorum.image.Version()+id.ImageVersion(1+w.IntN(2)), entry)
	if err != nil {
		w.failf("the controller logged an entry that cannot be applied: %v", err)
	}
	w.quorum.image = image
	w.followImage(image)
}

func (t *term) tick() {
	t.after(t.step(active.Tick{}).Sub(t.w.now()), controlLane, t.tick)
}

// accept takes a broker's new stream, and returns its number.
func (t *term) accept(s *socket, deliver func(*clusterv1.SessionResponse)) active.Stream {
	t.streams = append(t.streams, &controlStream{s, deliver})
	number := active.Stream(len(t.streams))
	s.ended = func() { t.step(active.Closed{Stream: number}) }
	return number
}

// step does what the machine asks, and returns when to wake it.
func (t *term) step(event active.Event) time.Time {
	w, before := t.w, t.machine.Image()
	actions := t.machine.Step(w.now(), event)
	for _, note := range actions.Notes {
		t.explain(note)
	}
	for _, send := range actions.Sends {
		s := t.streams[send.Stream-1]
		t.checkRefusals(send.Message.GetRefusals(), before, t.machine.Image())
		if send.Snapshot == nil {
			s.send(func() { s.deliver(send.Message) })
			continue
		}
		for part := range active.SnapshotParts(send.Snapshot) {
			s.send(func() { s.deliver(part) })
		}
	}
	for _, stream := range actions.Closes {
		t.streams[stream-1].close()
	}
	if len(actions.Replies) > 0 && t == w.quorum.leader {
		w.admin.changing = false
	}
	for _, probe := range actions.Probes {
		t.probe(probe)
	}
	if actions.Log != nil {
		t.log(actions.Log)
	}
	return actions.Wake
}

func (t *term) probe(probe active.Probe) {
	w := t.w
	w.after(w.latency(), func() {
		b, wait := w.broker(probe.Node), w.latency()
		refused := b.refuses() && w.linked(t.node, b.node)
		if !refused {
			wait += w.upTo(w.plan.sessionTimeout / 2)
		}
		t.after(wait, controlLane, func() { t.step(active.Probed{Probe: probe, Refused: refused}) })
	})
}

func (t *term) log(entry *clusterv1.Entry) {
	w := t.w
	t.appending = entry
	if w.stormy && w.quorum.leader == t && w.chance(w.plan.ambushes/10) {
		w.after(0, func() { w.failOver(nil) })
	}
	w.after(w.latency(), func() {
		if w.quorum.leader != t {
			return
		}
		t.appending = nil
		w.commit(entry)
		committed := active.Committed{Image: w.quorum.image}
		t.after(w.latency(), controlLane, func() { t.step(committed) })
	})
}

func (t *term) explain(note decide.Note) {
	if t.w.options.Trace == nil {
		return
	}
	subject := ""
	if note.Is != nil {
		subject = fmt.Sprintf(" version %d of %s/%d:", note.Is.Version, note.Topic, note.Partition)
	}
	t.w.notef("controller %d explains%s %s", t.node, subject, note.Reason)
}
