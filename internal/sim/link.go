package sim

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/broker/link"
	"github.com/sluicemq/sluice/controller/active"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// beatsPerTimeout is how often in a session timeout a broker looks whether a heartbeat is due.
	beatsPerTimeout = 6
	// redialPause is the longest that a broker waits before it tries the controllers again.
	redialPause = 100 * time.Millisecond
)

// controlLink is a process's stream to a controller, and the news that its replicas have not had yet.
type controlLink struct {
	socket *socket // nil between streams
	term   *term
	stream active.Stream
	off    bool

	image    *metadata.Image
	refusals []*clusterv1.Refusals
	applying bool
}

func (p *process) status() link.Status {
	now := p.w.now()
	status := link.Status{Applied: p.set.Applied(), Unreachable: p.set.Unreachable(now)}
	if p.set.CheckDisk(now) != nil {
		status.Drain = clusterv1.DrainReason_DRAIN_REASON_DISK
	}
	if p.stopping {
		status.Drain = clusterv1.DrainReason_DRAIN_REASON_STOPPING
	}
	return status
}

// dialController tries any controller that takes itself to be the active one.
func (p *process) dialController() {
	w, c := p.w, &p.control
	if c.off {
		return
	}
	if len(w.quorum.terms) == 0 {
		p.redialController()
		return
	}
	t := pick(w.dice, w.quorum.terms...)
	if !w.linked(p.node, t.node) || !t.runs(controlLane) {
		p.after(w.plan.sessionTimeout/4, controlLane, p.dialController)
		return
	}
	near, far := connect(&p.actor, &t.actor, controlLane)
	near.ended = p.redialController
	c.socket, c.term, c.stream = near, t, t.accept(far, p.hear)
	p.tellController(p.session.Open(w.now(), p.status()))
}

func (p *process) redialController() {
	p.control.socket = nil
	p.after(p.w.between(redialPause/10, redialPause), controlLane, p.dialController)
}

func (p *process) tellController(message *clusterv1.SessionRequest) {
	t, stream := p.control.term, p.control.stream
	if p.control.socket == nil {
		return
	}
	if p.w.options.Messages {
		p.w.notef("broker %d to controller %d: %v", p.node, t.node, message)
	}
	p.control.socket.send(func() { t.step(active.Received{Stream: stream, Message: message}) })
}

// beat sends the heartbeat and the partition requests that are due.
func (p *process) beat() {
	w, status := p.w, p.status()
	if p.control.socket == nil {
		return
	}
	heartbeat, err := p.session.Tick(w.now(), status)
	if err != nil {
		w.notef("broker %d hangs up on controller %d: %v", p.node, p.control.term.node, err)
		p.control.socket.end()
		return
	}
	if heartbeat != nil {
		p.tellController(heartbeat)
	}
	for p.session.Registered() {
		requests := p.set.Requests(w.now())
		if requests == nil {
			return
		}
		p.checkProposals(requests.GetProposals())
		message := &clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Partitions{Partitions: requests}}
		if !w.mishap() {
			p.tellController(message)
		}
		if w.mishap() {
			p.after(w.outage(), controlLane, func() { p.tellController(message) })
		}
	}
}

func (p *process) hear(message *clusterv1.SessionResponse) {
	w, c := p.w, &p.control
	news, err := p.session.Receive(w.now(), message)
	if rejection, ok := errors.AsType[*link.Rejection](err); ok {
		c.socket.end()
		if rejection.Final() {
			w.notef("broker %d is turned away: %v", p.node, err)
			c.off = true
			p.after(0, dataLane, p.shutDown)
		}
		return
	}
	if err != nil {
		w.failf("broker %d cannot follow its controller: %v", p.node, err)
	}
	if !news.Joined.IsZero() {
		p.set.RepeatRequests()
	}
	if !news.Heard.IsZero() {
		p.set.ControllerHeard(news.Heard)
	}
	if news.Image != nil {
		c.image = news.Image
	}
	if news.Refusals != nil && !w.mishap() {
		w.counts[refusedProposals] += len(news.Refusals.GetProposals())
		c.refusals = append(c.refusals, news.Refusals)
	}
	if !c.applying && (c.image != nil || c.refusals != nil) {
		c.applying = true
		p.after(w.latency(), dataLane, p.applyNews)
	}
}

func (p *process) applyNews() {
	w, c := p.w, &p.control
	image, refusals := c.image, c.refusals
	c.image, c.refusals, c.applying = nil, nil, false
	if image != nil {
		p.set.Apply(w.now(), image)
		if p.dead {
			return
		}
		for _, r := range p.broker.replicas {
			r.takeRole(p.set)
		}
	}
	for _, r := range refusals {
		w.notef("broker %d hears of refusals: %v", p.node, r)
		p.set.Refused(w.now(), r)
		for _, refused := range r.GetProposals() {
			p.broker.replicaNamed(refused).proposed = nil
		}
	}
}
