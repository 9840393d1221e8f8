// Package schedule turns a seed into a list of faults.
//
// [Plan] is a pure function. Its steps aim at roles, such as a partition's leader, and whoever carries them out
// finds the node that has the role at that moment.
package schedule

import "time"

// Kind is a family of faults, as --faults names it.
type Kind string

// The kinds.
const (
	Kill      Kind = "kill"
	Term      Kind = "term"
	Pause     Kind = "pause"
	Partition Kind = "partition"
	Disk      Kind = "disk"
	Wipe      Kind = "wipe"
	Power     Kind = "power"
	Reassign  Kind = "reassign"
)

// Kinds returns all of them.
func Kinds() []Kind { return []Kind{Kill, Term, Pause, Partition, Disk, Wipe, Power, Reassign} }

// Form says which fault of a kind is meant. Kinds with only one have no form.
type Form string

// The forms of [Partition].
const (
	// Isolate cuts all of a node's links, Mute what it sends, and Deafen what is sent to it.
	Isolate Form = "isolate"
	Mute    Form = "mute"
	Deafen  Form = "deafen"
	// NoBrokers and NoControllers cut its links to the nodes of one role.
	NoBrokers     Form = "no brokers"
	NoControllers Form = "no controllers"
	// Link cuts one of its links both ways, and OneWay one way.
	Link   Form = "link"
	OneWay Form = "one way"
	// Delay slows all of its links.
	Delay Form = "delay"
)

// The forms of [Disk].
const (
	Full    Form = "full"
	Slow    Form = "slow"
	Stalled Form = "stalled"
	Failing Form = "failing"
	Flip    Form = "flip"
)

// The forms of [Reassign], which moves partitions off a broker. They say what becomes of the moves when it ends.
const (
	Move     Form = "move"
	Cancel   Form = "cancel"
	Retarget Form = "retarget"
)

// Target is the role of the nodes that a step aims at.
type Target string

// The targets. Leader and Follower are those of some partition of the workload, and Coordinator is the leader
// of an internal partition that the workload uses.
const (
	Leader            Target = "leader"
	Follower          Target = "follower"
	Coordinator       Target = "coordinator"
	ActiveController  Target = "active controller"
	StandbyController Target = "standby controller"
	AllBrokers        Target = "all brokers"
	AllControllers    Target = "all controllers"
	AllNodes          Target = "all nodes"
)

// HitsBrokers reports whether the target includes a broker.
func (t Target) HitsBrokers() bool {
	return t != ActiveController && t != StandbyController && t != AllControllers
}

// Step is one fault.
type Step struct {
	// At is when it is due, and For how long it lasts.
	At, For time.Duration
	Kind    Kind
	Form    Form
	Target  Target
	// Risk is what it may destroy.
	Risk Risk
	// Lag is what [Delay] adds to a message, and [Slow] to an operation of the disk.
	Lag time.Duration
	// Seed makes the choices that are left: which partition, link or byte.
	Seed uint64
}

// Risk is what a fault may destroy, and the cluster must then rebuild.
type Risk int

// The risks.
const (
	NoRisk Risk = iota
	// Records of one broker.
	Records
	// Votes and the log of one controller.
	Votes
)

// Promise is what the cluster's settings promise to survive.
type Promise struct {
	// Losses is how many brokers may be short of data at once: min.insync.replicas less one.
	Losses int
	// Synced says that whatever is acknowledged is on disk, so that a power cut costs nothing.
	Synced bool
}

// Allows returns how many faults with a risk may be unrepaired at once.
func (p Promise) Allows(risk Risk) int {
	if risk == Votes {
		return 1
	}
	return p.Losses
}

func (p Promise) riskOf(s Step) Risk {
	switch {
	case s.Kind == Wipe && !s.Target.HitsBrokers():
		return Votes
	case !s.Target.HitsBrokers(): // controllers sync before they answer
		return NoRisk
	// A failed sync gives up what had not been synced before it.
	case s.Kind == Wipe, s.Form == Flip, s.Form == Failing, s.Kind == Power && !p.Synced:
		return Records
	}
	return NoRisk
}
