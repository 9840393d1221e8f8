package active

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// A broker with no stream is probed every eagerProbeInterval for eagerProbeTime, because a dying process may
// close its port a little after its streams. From then on it is probed every probeInterval.
const (
	eagerProbeInterval = 20 * time.Millisecond
	eagerProbeTime     = 200 * time.Millisecond
	probeInterval      = 200 * time.Millisecond
)

// session is what the machine knows of one broker epoch, beyond the image. It outlasts a stream.
type session struct {
	node    id.Node
	epoch   id.BrokerEpoch
	timeout time.Duration
	stream  Stream
	heard   time.Duration

	// From the latest heartbeat.
	drain       clusterv1.DrainReason
	applied     id.ImageVersion
	unreachable []int32

	requests    []*clusterv1.PartitionRequests
	queuedItems int

	streamLost, nextProbe time.Duration
	probing               bool
	// dead is set once its port has refused, and fencing once the entry that fences it has been decided.
	dead, fencing bool
}

// eachSession yields the sessions in order of node.
func (m *Machine) eachSession(yield func(*session) bool) {
	for _, b := range m.image.Registrations() {
		if s := m.sessions[b.ID]; s != nil && !yield(s) {
			return
		}
	}
}

// followBrokers ends the sessions of epochs that are over, and starts those of new ones.
func (m *Machine) followBrokers() {
	for _, b := range m.image.Registrations() {
		s := m.sessions[b.ID]
		if s != nil && (s.epoch != b.Epoch || b.State == metadata.Fenced) {
			m.hangUp(s)
			delete(m.sessions, b.ID)
		}
		if m.sessions[b.ID] == nil && b.State != metadata.Fenced {
			m.sessions[b.ID] = &session{node: b.ID, epoch: b.Epoch, timeout: b.SessionTimeout, heard: m.awake, streamLost: m.awake}
		}
	}
}

// inTouch reports whether a broker is connected and has not been missing heartbeats.
func (m *Machine) inTouch(node id.Node) bool {
	s := m.sessions[node]
	return s != nil && s.stream != noStream && m.awake-s.heard <= s.timeout/2
}

func (e Received) happen(m *Machine) {
	s, register := m.streams[e.Stream], e.Message.GetRegister()
	switch {
	case s == nil && register != nil:
		m.apply(e.Stream, register)
	case s == nil:
		// The stream is still waiting to be admitted, or has been closed. Whatever matters will be repeated.
	case register != nil:
		m.send(s.stream, rejected(errcode.New(errcode.InvalidRequest, "broker %d registered twice on one stream", s.node)))
		m.hangUp(s)
	case e.Message.GetHeartbeat() != nil:
		m.heartbeat(s, e.Message.GetHeartbeat())
	case e.Message.GetPartitions() != nil:
		m.queuePartitions(s, e.Message.GetPartitions())
	}
}

func (m *Machine) heartbeat(s *session, h *clusterv1.Heartbeat) {
	if s.fencing {
		return // an ack would promise what is no longer true
	}
	if h.GetDrain() == clusterv1.DrainReason_DRAIN_REASON_UNSPECIFIED && m.image.Broker(s.node).State == metadata.Draining {
		m.hangUp(s) // it can only become active again by registering
		return
	}
	s.heard, s.drain, s.applied = m.awake, h.GetDrain(), id.ImageVersion(h.GetAppliedVersion())
	s.unreachable = h.GetUnreachable()
	m.upkeep.cutOffReported = m.upkeep.cutOffReported || len(s.unreachable) > 0
	m.send(s.stream, heartbeatAck(h.GetToken()))
}

func (e Closed) happen(m *Machine) {
	if s := m.streams[e.Stream]; s != nil {
		m.detach(s)
	}
	m.applicants = slices.DeleteFunc(m.applicants, func(a *applicant) bool { return a.stream == e.Stream })
	if m.pending != nil {
		m.pending.admitted = slices.DeleteFunc(m.pending.admitted, func(a *applicant) bool { return a.stream == e.Stream })
	}
}

func (m *Machine) hangUp(s *session) {
	if s.stream != noStream {
		m.actions.Closes = append(m.actions.Closes, s.stream)
		m.detach(s)
	}
}

func (m *Machine) detach(s *session) {
	delete(m.streams, s.stream)
	s.stream, s.unreachable = noStream, nil
	s.streamLost, s.nextProbe = m.awake, m.awake
}

// probe starts the probes that are due.
func (m *Machine) probe() {
	for s := range m.eachSession {
		if s.stream == noStream && !s.probing && !s.dead && s.nextProbe <= m.awake {
			s.probing = true
			m.actions.Probes = append(m.actions.Probes, Probe{Node: s.node, Epoch: s.epoch, Address: m.image.Broker(s.node).PeerAddress})
		}
	}
}

func (e Probed) happen(m *Machine) {
	s := m.sessions[e.Node]
	if s == nil || s.epoch != e.Epoch {
		return
	}
	s.probing, s.dead = false, e.Refused && s.stream == noStream
	s.nextProbe = m.awake + probeInterval
	if m.awake-s.streamLost < eagerProbeTime {
		s.nextProbe = m.awake + eagerProbeInterval
	}
}

func (m *Machine) fenceAndDrain(draft *decide.Draft) {
	for s := range m.eachSession {
		switch {
		case s.dead:
			s.fencing = true
			draft.Fence(s.node, "its process has ended")
		case m.awake-s.heard >= s.timeout:
			s.fencing = true
			draft.Fence(s.node, fmt.Sprintf("no heartbeat for %s", s.timeout))
		default:
			draft.Drain(s.node, s.drain)
		}
	}
}
