// Package active is the active controller as a step machine: events and the time go in, and things to do
// come out. It does no I/O, reads no clock, starts no goroutine and draws no random numbers, so the same
// events always give the same actions. Raft is, to it, an ordered log that takes one entry at a time.
//
// A [Machine] lives for one term of leadership, and starts from an image that has every committed entry.
// While an entry is being logged, requests queue up, and the next entry decides them all. Nothing that
// follows from a decision is told to anyone before its entry is committed. Only heartbeats do not wait.
package active

import (
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// The machine asks to be woken within longestSleep, and wakesPerTimeout times in any session timeout.
	longestSleep    = time.Second
	wakesPerTimeout = 5
	// oversleep is how many times the sleep that it asked for can count as having passed. Beyond that the
	// controller was itself paused or starved, and what it has not read is no fault of the brokers.
	oversleep = 2
)

// Config is what a machine needs besides its image.
type Config struct {
	Node id.Node
	// Cluster and Level become the cluster's id and metadata version if the image has no id.
	Cluster id.Cluster
	Level   metadata.Level
	// Additions says which changes need which level.
	Additions metadata.Additions
	// RebalanceInterval is the time between checks for partitions to return to their preferred replicas.
	// A partition is moved if two checks in a row find it ready. With 0 there are no checks.
	RebalanceInterval time.Duration
}

// Machine is the active controller. It is for one goroutine.
type Machine struct {
	config Config
	image  *metadata.Image
	// now is the time of the latest event. awake is how long the machine has been able to hear, and is the
	// clock of all its deadlines.
	now   time.Time
	awake time.Duration
	sleep time.Duration

	// sessions has every broker that the image shows as not fenced.
	sessions map[id.Node]*session
	// streams has the open streams of those sessions.
	streams    map[Stream]*session
	applicants []*applicant
	changes    []Requested
	recoveries recoveries
	upkeep     upkeep

	// pending is the decision whose entry is being logged.
	pending  *decision
	resigned bool
	actions  Actions
}

// decision is an entry, with all that must be said once it is committed.
type decision struct {
	entry    *clusterv1.Entry
	notes    []decide.Note
	admitted []*applicant
	refusals []Send
	replies  []Reply
	// committed is the entry as brokers get it.
	committed *clusterv1.Committed
}

// New starts a term. Every broker gets a whole session timeout to find this controller. The caller should
// send a [Tick] at once.
func New(now time.Time, config Config, image *metadata.Image) *Machine {
	m := &Machine{
		config: config, image: image, now: now,
		sessions: map[id.Node]*session{}, streams: map[Stream]*session{},
		recoveries: recoveries{ballots: map[id.TopicPartition]*ballot{}},
		upkeep:     upkeep{nextTidy: tidyInterval, cutOffUntil: map[id.Node]time.Duration{}},
	}
	m.followBrokers()
	return m
}

// Image returns the latest committed image.
func (m *Machine) Image() *metadata.Image { return m.image }

// Step takes one event, and returns what to do about it.
func (m *Machine) Step(now time.Time, event Event) Actions {
	if m.resigned {
		return Actions{}
	}
	m.awake += min(max(now.Sub(m.now), 0), oversleep*m.sleep)
	m.now = now

	event.happen(m)
	if !m.resigned {
		if m.pending == nil {
			m.decide()
		}
		m.probe()
		m.sleep = m.untilNextDeadline()
		m.actions.Wake = now.Add(m.sleep)
	}
	actions := m.actions
	m.actions = Actions{}
	return actions
}

// untilNextDeadline leaves out the deadlines that have passed: those wait for an entry or a probe, whose end
// is an event.
func (m *Machine) untilNextDeadline() time.Duration {
	sleep := longestSleep
	consider := func(deadline time.Duration) {
		if deadline > m.awake {
			sleep = min(sleep, deadline-m.awake)
		}
	}
	for s := range m.eachSession {
		consider(m.awake + s.timeout/wakesPerTimeout)
		consider(s.heard + s.timeout)
		consider(s.nextProbe)
	}
	consider(m.recoveries.nextGrace)
	consider(m.upkeep.nextRebalance)
	return sleep
}

// decide turns all that is due into one entry. Failures come first, so that nothing later in the entry
// relies on a broker that is known to be gone.
func (m *Machine) decide() {
	draft, d := decide.New(m.image, m.inTouch), &decision{}
	draft.NameCluster(m.config.Cluster, m.config.Level)
	m.fenceAndDrain(draft)
	m.admit(draft, d)
	m.servePartitions(draft, d)
	m.deposeCutOff(draft)
	m.recoverPartitions(draft)
	m.makeChanges(draft, d)
	m.rebalance(draft)
	m.tidy(draft)
	draft.RemoveEmptied()

	if d.entry, d.notes = draft.Entry(), draft.Notes(); d.entry == nil {
		m.conclude(d)
		return
	}
	m.pending, m.actions.Log = d, d.entry
}

func (Tick) happen(*Machine) {}

func (e Committed) happen(m *Machine) {
	d := m.pending
	m.image, m.actions.Notes = e.Image, d.notes
	d.committed = &clusterv1.Committed{Version: uint64(m.image.Version()), Entry: d.entry}
	explain(d.committed, m.now, d.notes)
	message := committed(d.committed)
	for s := range m.eachSession {
		m.send(s.stream, message)
	}
	m.followBrokers()
	m.recoveries.due = true
	m.conclude(d)
	m.pending = nil
}

// conclude tells everyone who waits for a decision, which the image now shows.
func (m *Machine) conclude(d *decision) {
	for _, a := range d.admitted {
		m.welcome(a, d.committed)
	}
	for _, refusal := range d.refusals {
		if m.streams[refusal.Stream] != nil {
			m.send(refusal.Stream, refusal.Message)
		}
	}
	for _, reply := range d.replies {
		m.reply(reply)
	}
}

func (Resigned) happen(m *Machine) {
	m.resigned = true
	for s := range m.eachSession {
		m.hangUp(s)
	}
	for _, a := range m.applicants {
		m.reject(a.stream, errResigned)
	}
	for _, change := range m.changes {
		m.reply(failure(change.Request, errResigned))
	}
	if m.pending == nil {
		return
	}
	for _, a := range m.pending.admitted {
		m.reject(a.stream, errResigned)
	}
	for _, reply := range m.pending.replies {
		m.reply(failure(reply.Request, errOutcomeUnknown))
	}
}

func (m *Machine) send(stream Stream, message *clusterv1.SessionResponse) {
	if stream != noStream {
		m.actions.Sends = append(m.actions.Sends, Send{Stream: stream, Message: message})
	}
}
