// Package sim runs a whole cluster in one goroutine, over a simulated clock, network and disks, and checks
// its guarantees after every step. docs/simulation.md says what is simulated and what is checked.
//
// The replicas, their logs, the brokers' sessions, the active controller and the server side of transactions are the
// product's own code. This package stands in for the shells around them, for Raft, and for the clients.
//
// Its invariants:
//
//   - A run depends on its seed alone. All chance comes from one generator, nothing ranges over a map, and
//     tracing draws no numbers.
//   - A fault destroys data only where the settings promise to survive that, so every failure is a bug.
//
// A run is a queue of events. Whatever takes part puts its own events there, so a new kind of client or
// coordinator needs only an [actor] or a timer, its checks, and a line in [world.unsettled].
package sim

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// Options say what a run tells about itself. They do not change what happens in it.
type Options struct {
	// Trace gets a line for each fault, decision, log message and step of a high watermark.
	Trace io.Writer
	// Messages adds every message and write to the trace.
	Messages bool
}

// Run plays one seed, and returns how often each thing of note happened. An error is a broken guarantee, or
// a panic.
func Run(seed uint64, options Options) (counts Counts, err error) {
	w := &world{options: options, dice: dice{rand.New(rand.NewPCG(seed, 0))}, counts: Counts{}, decisions: map[record.Marker]bool{}}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("at %s: %s", w.stamp(), cause)
		default:
			err = fmt.Errorf("at %s: panic: %v\n%s", w.stamp(), cause, debug.Stack())
		}
		counts, w.counts[steps] = w.counts, w.steps
	}()
	w.plan = drawPlan(w.dice)
	if seed%transactionalSeeds == 0 {
		w.plan.addTransactions(w.dice)
	}
	if seed%movingSeeds == 1 {
		w.plan.addMoves(w.dice)
	}
	w.notef("%s", w.plan)
	w.found()
	w.injectFaults()
	w.heal()
	w.shutDown()
	return w.counts, nil
}

// world is everything in one run.
type world struct {
	clock
	dice
	options Options
	counts  Counts
	plan    plan

	network    network
	quorum     quorum
	brokers    []*broker // broker n is at n-1
	partitions []*partition
	admin      admin

	seats        []*seat
	transactions []*transaction
	// decisions has the markers that the coordinators have committed to, and whether each decision was synced by then.
	decisions map[record.Marker]bool

	// stormy is set while faults happen, and writing while producers work.
	stormy, writing bool
	// stalling is set while a process waits for its disk. One does at a time, as that wait is a nested loop.
	stalling       bool
	nextProducerID record.ProducerID
}

// found starts the nodes, and runs until the topics exist.
func (w *world) found() {
	w.startQuorum()
	for node := range id.Node(w.plan.brokers) {
		b := &broker{w: w, node: node + 1}
		w.brokers = append(w.brokers, b)
		b.replaceDisk()
		b.start()
	}
	w.writing = true
	w.await("the cluster does not start", func() string {
		if len(w.quorum.image.Brokers()) < len(w.brokers) {
			return "not all brokers have registered"
		}
		return w.createMissingTopic()
	})
	w.every(reviewInterval, w.reviewPromises)
	w.startTransactors()
}

func (w *world) broker(node id.Node) *broker { return w.brokers[node-1] }

// violation is the panic that ends a run in which a guarantee was broken.
type violation string

func (w *world) failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func (w *world) stamp() string { return fmt.Sprintf("%.4fs", w.elapsed.Seconds()) }

func (w *world) notef(format string, args ...any) {
	if w.options.Trace != nil {
		fmt.Fprintf(w.options.Trace, "%9s  %s\n", w.stamp(), fmt.Sprintf(format, args...))
	}
}

// logger returns a logger that writes to the trace.
func (w *world) logger(node id.Node) *slog.Logger {
	if w.options.Trace == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(nodeLog{w, node}, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
				return slog.Attr{}
			}
			return a
		},
	}))
}

type nodeLog struct {
	w    *world
	node id.Node
}

func (l nodeLog) Write(line []byte) (int, error) {
	l.w.notef("broker %d logs %s", l.node, line[:len(line)-1])
	return len(line), nil
}

// dice is a run's one source of chance.
type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)+1))
}

// upTo favours short times, but reaches most often enough.
func (d dice) upTo(most time.Duration) time.Duration { return d.between(0, most>>d.IntN(5)) }

func (d dice) uuid() (u [16]byte) {
	for i := range u {
		u[i] = byte(d.Uint32())
	}
	return u
}

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }
