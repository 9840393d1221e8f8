package schedule

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// warmUp passes before the first fault, and no fault begins in the last coolDown.
	warmUp   = time.Second
	coolDown = 500 * time.Millisecond
	// repairTime is set aside for a node to get its data back, and scrubTime for a flipped byte to be found.
	repairTime = time.Second
	scrubTime  = 4 * time.Second
	// draws is how often a kind's form and target are drawn before the next kind gets its turn.
	draws = 4
	// burstLength is how long faults may begin without a lull.
	burstLength = 6 * time.Second
)

// A span is a range of durations.
type span struct{ least, most time.Duration }

var (
	// A brief fault ends before any time-out notices it, and a long one outlasts the default session.
	brief = span{100 * time.Millisecond, 1500 * time.Millisecond}
	long  = span{3500 * time.Millisecond, 5500 * time.Millisecond}
	// The next fault comes on the heels of the last, while the cluster is still reacting, or some time later.
	onItsHeels = span{0, 400 * time.Millisecond}
	later      = span{800 * time.Millisecond, 2500 * time.Millisecond}
	// A burst is followed by a lull with no fault, since a cluster that never takes a write cannot lose one.
	lull = span{time.Second, 2 * time.Second}

	linkLag = span{20 * time.Millisecond, 400 * time.Millisecond}
	diskLag = span{10 * time.Millisecond, 500 * time.Millisecond}
)

// A choice that is listed twice is twice as likely.
var (
	oneBroker = []Target{Leader, Leader, Leader, Coordinator, Follower}
	oneNode   = slices.Concat(oneBroker, oneBroker, []Target{ActiveController, ActiveController, ActiveController, StandbyController})
	anyNodes  = slices.Concat(oneNode, []Target{AllBrokers, AllControllers, AllNodes})

	forms = map[Kind][]Form{
		Partition: {Isolate, Isolate, NoBrokers, NoBrokers, NoControllers, Mute, Deafen, Link, OneWay, Delay},
		Disk:      {Full, Full, Slow, Stalled, Failing, Failing, Flip, Flip},
		Reassign:  {Move, Move, Cancel, Retarget},
	}
)

// Plan returns the faults of a run, in order. The kinds take turns, and one that the promise has no room for
// waits at the head of the queue.
func Plan(seed uint64, duration time.Duration, kinds []Kind, promise Promise) []Step {
	p := planner{random: rand.New(rand.NewPCG(seed, 0)), promise: promise, burst: warmUp}
	queue := slices.DeleteFunc(Kinds(), func(k Kind) bool { return !slices.Contains(kinds, k) })
	p.random.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
	for at := warmUp; at < duration-coolDown; at = p.after(at) {
		for turn, kind := range queue {
			if step, fits := p.draw(kind, at); fits {
				step.For = min(step.For, duration-at)
				p.steps = append(p.steps, step)
				queue = slices.Delete(queue, turn, turn+1)
				// It goes to the back half, so that kinds do not always follow each other in one order.
				queue = slices.Insert(queue, len(queue)-p.random.IntN(len(queue)/2+1), kind)
				break
			}
		}
	}
	return p.steps
}

type planner struct {
	random  *rand.Rand
	promise Promise
	steps   []Step
	// burst is when the present one began.
	burst time.Duration
}

// after returns the time of the fault that follows one.
func (p *planner) after(at time.Duration) time.Duration {
	at += p.within(pick(p.random, onItsHeels, later, later))
	if at < p.burst+burstLength {
		return at
	}
	quiet := p.burst
	for _, s := range p.steps {
		quiet = max(quiet, s.At+s.For)
	}
	p.burst = max(at, quiet+p.within(lull))
	return p.burst
}

// draw looks for a fault of a kind that may begin at a time.
func (p *planner) draw(kind Kind, at time.Duration) (s Step, fits bool) {
	for range draws {
		s = Step{At: at, Kind: kind, Seed: p.random.Uint64()}
		if choices := forms[kind]; choices != nil {
			s.Form = pick(p.random, choices...)
		}
		s.Target = pick(p.random, p.targets(s)...)
		switch s.Form {
		case Delay:
			s.Lag = p.within(linkLag)
		case Slow:
			s.Lag = p.within(diskLag)
		default:
		}
		s.For, s.Risk = p.length(s), p.promise.riskOf(s)
		if p.fits(s) {
			return s, true
		}
	}
	return Step{}, false
}

func (p *planner) targets(s Step) []Target {
	switch {
	case s.Form == Flip, s.Kind == Reassign:
		return oneBroker
	case s.Kind == Power && p.promise.Synced:
		return []Target{Leader, ActiveController, AllBrokers, AllNodes, AllNodes}
	case s.Kind == Kill:
		return anyNodes
	}
	return oneNode
}

func (p *planner) length(s Step) time.Duration {
	switch {
	case s.Form == Flip:
		return 0
	case s.Kind == Pause, s.Kind == Partition, s.Form == Stalled: // only a time-out reveals these
		return p.within(pick(p.random, brief, long, long))
	case s.Kind == Reassign: // it is the faults that come meanwhile which put a move to the test
		return p.within(pick(p.random, brief, long, long))
	case s.Target == AllBrokers, s.Target == AllNodes: // nothing happens meanwhile
		return p.within(brief)
	}
	return p.within(pick(p.random, brief, brief, long))
}

// fits reports whether a step can join those that are under way at its time. Links have one fault at a time.
func (p *planner) fits(s Step) bool {
	risks := 0
	for _, earlier := range p.steps {
		if s.Kind == Partition && earlier.Kind == Partition && s.At < earlier.At+earlier.For {
			return false
		}
		if earlier.Risk == s.Risk && s.At < earlier.repaired() {
			risks++
		}
	}
	return s.Risk == NoRisk || risks < p.promise.Allows(s.Risk)
}

// repaired is when the cluster can be expected to have rebuilt what the step destroyed.
func (s Step) repaired() time.Duration {
	if s.Form == Flip {
		return s.At + scrubTime + repairTime
	}
	return s.At + s.For + repairTime
}

func (p *planner) within(s span) time.Duration {
	return (s.least + time.Duration(p.random.Int64N(int64(s.most-s.least)))).Truncate(time.Millisecond)
}

func pick[Choice any](random *rand.Rand, choices ...Choice) Choice {
	return choices[random.IntN(len(choices))]
}
