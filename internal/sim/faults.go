package sim

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// fault does some harm to a replica, its broker or its partition, or to whatever else it likes.
type fault func(*world, *replica)

func faults() []fault {
	return []fault{
		(*world).kill, (*world).killSeveral, (*world).stop, (*world).pause,
		(*world).cutPower, (*world).cutPowerToSeveral, (*world).wipe,
		(*world).fillDisk, (*world).failDisk, (*world).slowDisk, (*world).stallDisk, (*world).failSync,
		func(_ *world, r *replica) { r.flipByte() },
		(*world).cutOneLink, (*world).isolate, (*world).harmStream,
		(*world).failOver, (*world).pauseController, (*world).lull,
		(*world).changeMinISR, (*world).changeFlush, (*world).electPreferred, (*world).deleteRecords, (*world).deleteTopic,
	}
}

func (w *world) injectFaults() {
	w.pass(calmTime - w.elapsed)
	w.stormy = true
	var next func()
	next = func() {
		if !w.stormy {
			return
		}
		w.after(w.between(0, w.plan.faultInterval), next)
		w.createMissingTopic()
		if live := slices.DeleteFunc(slices.Clone(w.partitions), func(p *partition) bool { return p.deleted }); len(live) > 0 {
			w.strike(pick(w.dice, live...))
		}
	}
	w.after(0, next)
	w.pass(stormTime)
	w.stormy = false
}

// ambush may follow a decision about a partition with a fault, while the brokers are still acting on it.
func (w *world) ambush(p *partition) {
	if w.stormy && w.chance(w.plan.ambushes) {
		w.after(w.upTo(10*w.plan.latency+w.plan.writeInterval), func() { w.strike(p) })
	}
}

func (w *world) strike(p *partition) {
	if !w.stormy || p.deleted {
		return
	}
	victim := pick(w.dice, p.replicas...)
	if p.meta.Leader != id.NoNode && w.chance(0.3) {
		victim = p.replicaOn(p.meta.Leader)
	}
	pick(w.dice, w.plan.faults...)(w, victim)
}

// outage is how long a fault lasts.
func (w *world) outage() time.Duration { return w.upTo(w.plan.outage) }

// several returns the broker, with some or all of the others.
func (w *world) several(b *broker) []*broker {
	share := pick(w.dice, 0.5, 1)
	return slices.DeleteFunc(slices.Clone(w.brokers), func(other *broker) bool { return other != b && !w.chance(share) })
}

// soon lets a crash happen now, or else amid the broker's next changes to its disk.
func (w *world) soon(b *broker, crash func()) {
	if w.chance(0.6) {
		crash()
		return
	}
	b.disk.trap, b.disk.fuse = crash, w.IntN(pick(w.dice, 3, 20))
}

func (w *world) kill(r *replica) { w.soon(r.broker, r.broker.kill) }

func (w *world) killSeveral(r *replica) {
	for _, b := range w.several(r.broker) {
		b.kill()
	}
}

func (b *broker) kill() {
	if !b.process.dead {
		b.w.notef("FAULT broker %d is killed", b.node)
		b.process.exit(b.w.chance(0.8))
	}
}

func (w *world) stop(r *replica) {
	if b := r.broker; b.up() {
		w.notef("FAULT broker %d is told to stop", b.node)
		b.process.after(0, controlLane, b.process.stop)
	}
}

func (w *world) pause(r *replica) {
	if b, d := r.broker, w.outage(); b.up() {
		w.notef("FAULT broker %d pauses for %s", b.node, d)
		b.process.pausedUntil = w.elapsed + d
	}
}

func (w *world) cutPower(r *replica) { w.soon(r.broker, func() { w.losePower(r.broker) }) }

func (w *world) cutPowerToSeveral(r *replica) {
	w.soon(r.broker, func() { w.losePower(w.several(r.broker)...) })
}

func (w *world) losePower(brokers ...*broker) {
	var victims []*replica
	for _, b := range brokers {
		victims = append(victims, b.replicas...)
	}
	if !w.loseUnsynced(victims) {
		brokers[0].kill()
		return
	}
	for _, b := range brokers {
		w.counts[powerLosses]++
		w.notef("FAULT broker %d loses power", b.node)
		b.process.exit(false)
		b.disk.Crash(w.Rand)
	}
	if len(brokers) == len(w.brokers) {
		w.counts[blackouts]++
		w.failOver(nil)
	}
}

func (w *world) wipe(r *replica) {
	if b := r.broker; w.lose(b.replicas) {
		w.counts[wipedDisks]++
		w.notef("FAULT broker %d loses its disk", b.node)
		b.process.exit(w.chance(0.5))
		b.replaceDisk()
	}
}

// trouble notes a fault of a disk that lasts for a while, and returns when it ends.
func (w *world) trouble(b *broker, what string) time.Duration {
	d := w.outage()
	w.notef("FAULT the disk of broker %d is %s for %s", b.node, what, d)
	return w.elapsed + d
}

func (w *world) fillDisk(r *replica) { r.broker.disk.fullUntil = w.trouble(r.broker, "full") }

func (w *world) slowDisk(r *replica) { r.broker.disk.slowUntil = w.trouble(r.broker, "slow") }

func (w *world) failDisk(r *replica) {
	r.broker.disk.failingUntil, r.broker.disk.failures = w.trouble(r.broker, "failing"), pick(w.dice, 0.05, 0.3, 1)
}

func (w *world) stallDisk(r *replica) { r.broker.disk.stall = w.outage() }

func (w *world) failSync(r *replica) { r.broker.disk.failSync = true }

func (w *world) cutOneLink(r *replica) {
	other := pick(w.dice, w.brokers...).node
	if other == r.broker.node && w.quorum.leader != nil {
		other = w.quorum.leader.node
	}
	w.cutOff(r.broker.node, other)
}

// isolate cuts a broker off from the other brokers, the controllers, or both.
func (w *world) isolate(r *replica) {
	var brokers, quorum []id.Node
	for _, b := range w.brokers {
		brokers = append(brokers, b.node)
	}
	for i := range id.Node(controllers) {
		quorum = append(quorum, firstController+i)
	}
	w.cutOff(r.broker.node, pick(w.dice, brokers, quorum, slices.Concat(brokers, quorum))...)
}

func (w *world) cutOff(node id.Node, others ...id.Node) {
	d, way := w.outage(), pick(w.dice, "to", "from", "to and from", "to and from")
	w.notef("FAULT the links of broker %d %s %v are cut for %s", node, way, others, d)
	for _, other := range others {
		if way != "from" {
			w.cutLink(node, other, d)
		}
		if way != "to" {
			w.cutLink(other, node, d)
		}
	}
}

func (w *world) harmStream(r *replica) {
	if !r.broker.up() || len(r.broker.process.sockets) == 0 {
		return
	}
	s := pick(w.dice, r.broker.process.sockets...)
	s = pick(w.dice, s, s.peer)
	from, to := s.peer.owner.node, s.owner.node
	switch w.IntN(3) {
	case 0:
		d := w.outage()
		w.notef("FAULT a stream from %d to %d stalls for %s", from, to, d)
		s.heldUntil = w.elapsed + d
	case 1:
		w.notef("FAULT a stream from %d to %d goes dead", from, to)
		s.deaf = true
	default:
		s.peer.deaf = w.chance(0.5) || s.peer.deaf // one that has dropped messages never delivers later ones
		w.notef("FAULT a stream between %d and %d breaks; only the second notices: %t", from, to, s.peer.deaf)
		s.owner.after(0, s.lane, s.end)
	}
}

func (w *world) failOver(*replica) {
	if t := w.quorum.leader; t != nil {
		linger, outage := pick(w.dice, 0, w.outage()), w.outage()
		w.notef("FAULT controller %d is deposed and lingers for %s; the next is elected in %s", t.node, linger, outage)
		w.deposeController(linger, outage)
	}
}

func (w *world) pauseController(*replica) {
	if t, d := w.quorum.leader, w.outage(); t != nil {
		w.notef("FAULT controller %d pauses for %s", t.node, d)
		t.pausedUntil = w.elapsed + d
	}
}

// lull stops a partition's producers for a while, so that there are epochs in which nothing is written.
func (w *world) lull(r *replica) { r.quietUntil = w.elapsed + w.outage() }
