package sim

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/broker/link"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/storage"
)

const (
	dataFolder      = "/"
	handOverTimeout = 5 * time.Second
	// upkeepInterval is shorter than a real broker's, so that a run has many checkpoints and scrubs.
	upkeepInterval = time.Second
	ampleBytes     = 1 << 30
)

// broker is a machine with a disk, on which one process runs at a time.
type broker struct {
	w    *world
	node id.Node
	disk disk
	// process is the latest one, and may be dead.
	process *process
	// silent is set while the machine does not even refuse connections.
	silent   bool
	replicas []*replica
}

// process is one run of a broker. It does what package broker does with goroutines.
type process struct {
	actor
	broker *broker
	id     id.Process
	store  *storage.Store
	set    *replication.Set

	coordination *coordination

	session *link.Session
	control controlLink
	feeds   []*feed
	fetches []*fetch
	tasks   []func(now func() time.Time)

	// buffers counts what the process has been lent or has handed out, until its last release.
	buffers *buffer.Budget
	// unanswered counts the writes that wait, and answered holds those of the present step.
	unanswered int
	answered   []*try

	// tickTimer numbers the timers, of which only the last counts.
	tickTimer int
	restless  bool
	stopping  bool
}

func (b *broker) up() bool { return !b.process.dead && b.process.set != nil }

func (b *broker) refuses() bool { return b.process.dead && !b.silent }

func (b *broker) start() {
	w := b.w
	p := &process{actor: actor{w: w, node: b.node}, broker: b, id: w.uuid(), buffers: buffer.NewBudget(ampleBytes)}
	p.stepped = p.afterStep
	b.process, b.silent = p, false
	w.notef("broker %d starts", b.node)

	logger := w.logger(b.node)
	store, err := storage.Open(vfs.Inject(b.disk.Mem, p.beforeDiskOp), dataFolder,
		storage.Options{Logger: logger, MaxOpenFiles: pick(w.dice, 0, 2)})
	switch {
	case p.dead:
		return
	case err != nil && !w.stormy:
		w.failf("broker %d cannot start on a sound disk: %v", b.node, err)
	case err != nil:
		w.notef("broker %d cannot start: %v", b.node, err)
		p.exit(true)
		return
	case store.CleanEpoch() != id.NoBrokerEpoch:
		w.counts[cleanStarts]++
	}
	p.store = store
	p.set = replication.NewSet(w.now(), replication.Config{
		Node: b.node, Process: p.id, Store: store, Logger: logger, Spawn: p.spawn,
		SessionTimeout: w.plan.sessionTimeout, MaxLag: w.plan.maxLag, DiskTimeout: w.plan.diskTimeout,
		CheckpointInterval: w.plan.checkpointInterval, TailBytes: ampleBytes, ScrubBytesPerSecond: pick(w.dice, 1000, 1<<20),
		CompactionKeyBytes: pick(w.dice, 500, 1<<20),
	})
	p.startCoordination(logger)
	p.session = link.NewSession(w.now(), &clusterv1.Register{
		Node: int32(b.node), DiskId: b.disk.id.Bytes(), ProcessId: p.id.Bytes(), CleanEpoch: int64(store.CleanEpoch()),
		SessionTimeoutMs: w.plan.sessionTimeout.Milliseconds(),
	})
	for _, r := range b.replicas {
		r.reopen(store)
	}
	p.tickIn(0)
	p.every(upkeepInterval, dataLane, func() { p.set.Upkeep(w.now, func() bool { return p.stopping }) })
	p.every(cleaningInterval, dataLane, p.clean)
	p.every(w.plan.sessionTimeout/beatsPerTimeout, controlLane, p.beat)
	p.after(w.latency(), controlLane, p.dialController)
}

func (p *process) spawn(task func(now func() time.Time)) {
	p.tasks = append(p.tasks, task)
	p.after(p.broker.taskTime(), dataLane, p.runTask)
}

// runTask runs any waiting task, so one can be overtaken again and again. That is a fault like a slow disk, and is
// left out of the calm at the start, in which [partition.checkKeepsFollowers] counts on the plan's syncTime.
func (p *process) runTask() {
	i := p.w.IntN(len(p.tasks))
	if p.w.elapsed < calmTime {
		i = 0
	}
	task := p.tasks[i]
	p.tasks = slices.Delete(p.tasks, i, i+1)
	task(p.w.now)
}

// tickIn sets the timer for the next tick, in the place of the one before.
func (p *process) tickIn(d time.Duration) {
	p.tickTimer++
	timer := p.tickTimer
	p.after(d, dataLane, func() {
		if p.tickTimer == timer {
			p.restless = false
			p.tickIn(p.set.IdleTickInterval())
			p.set.Tick(p.w.now())
			p.endSilentStreams()
		}
	})
}

// afterStep checks what the last piece of work has done, and wakes whatever it has signalled.
func (p *process) afterStep() {
	if p.dead {
		return
	}
	if signalled(p.set.RequestsReady()) {
		p.after(p.w.latency()/4, controlLane, p.beat)
	}
	if p.stalled {
		return // the piece of work that waits may hold any lock
	}
	for _, r := range p.broker.replicas {
		r.check()
	}
	p.sendAnswers()
	p.wakeStreams()
	p.coordination.wake()
	if !p.restless && signalled(p.set.Restless()) {
		p.restless = true
		p.tickIn(replication.TickInterval)
	}
}

func signalled(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// image returns the metadata that the broker gives its clients.
func (p *process) image() *metadata.Image {
	if !p.set.DiskFit() {
		return p.session.Image()
	}
	return p.set.Image()
}

// stop hands the broker's partitions over, and then shuts it down.
func (p *process) stop() {
	if p.stopping {
		return
	}
	p.stopping = true
	p.after(0, controlLane, p.beat)
	deadline := p.w.elapsed + handOverTimeout
	p.every(p.w.plan.latency+10*time.Millisecond, dataLane, func() {
		self := p.image().Broker(p.node)
		handedOver := self != nil && self.Process == p.id && self.State != metadata.Active
		if handedOver || p.session.Epoch() == id.NoBrokerEpoch || p.w.elapsed >= deadline {
			p.shutDown()
		}
	})
}

func (p *process) shutDown() {
	w := p.w
	p.stopping = true
	for len(p.sockets) > 0 {
		p.sockets[0].end()
	}
	p.control.off = true
	p.set.AbandonCompaction()
	p.coordination.Courier.Retire(w.now())
	p.set.Retire()
	p.coordination.Runtime.Tick(w.now())
	p.sendAnswers()
	for len(p.tasks) > 0 {
		p.runTask()
	}
	epoch := p.session.Epoch()
	if epoch == id.NoBrokerEpoch {
		epoch = p.store.CleanEpoch()
	}
	err := p.store.Close(epoch)
	switch {
	case p.dead:
		return
	case p.unanswered > 0:
		w.failf("broker %d has stopped and left %d writes unanswered", p.node, p.unanswered)
	case p.buffers.Used() > 0:
		w.failf("broker %d has stopped and not released %d bytes of buffers", p.node, p.buffers.Used())
	}
	w.notef("broker %d has stopped; error: %v", p.node, err)
	p.exit(true)
}

// exit ends the process at once, and has another started later.
func (p *process) exit(closeSockets bool) {
	w, b := p.w, p.broker
	if p.dead {
		return
	}
	p.die(closeSockets)
	b.silent = !closeSockets
	b.disk.Kill()
	w.after(w.outage(), func() {
		if b.process == p {
			b.start()
		}
	})
}
