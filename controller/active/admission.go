package active

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// maxApplicants bounds the streams that wait for an answer to their Register.
const maxApplicants = 2 * metadata.MaxBrokers

// applicant is a stream whose Register has not been answered.
type applicant struct {
	stream   Stream
	register *clusterv1.Register
	node     id.Node
	arrived  time.Duration
}

func (m *Machine) apply(stream Stream, register *clusterv1.Register) {
	same := func(a *applicant) bool { return a.stream == stream }
	switch {
	case slices.ContainsFunc(m.applicants, same) || m.pending != nil && slices.ContainsFunc(m.pending.admitted, same):
		// A repeat: the first will be answered.
	case len(m.applicants) >= maxApplicants:
		m.reject(stream, errcode.New(errcode.RequestTimedOut, "%d registrations are already waiting", maxApplicants))
	default:
		m.applicants = append(m.applicants, &applicant{stream: stream, register: register, node: id.Node(register.GetNode()), arrived: m.awake})
	}
}

// admit registers or rejects each applicant, or leaves it waiting. An entry has at most one registration
// for each node.
func (m *Machine) admit(draft *decide.Draft, d *decision) {
	m.applicants = slices.DeleteFunc(m.applicants, func(a *applicant) bool {
		if slices.ContainsFunc(d.admitted, func(other *applicant) bool { return other.node == a.node }) {
			return false
		}
		wait, err := m.examine(draft.Image(), a)
		switch {
		case err != nil:
			m.reject(a.stream, err)
		case !wait:
			draft.Register(a.register)
			draft.Adopt(a.node, a.register.GetHoldings())
			d.admitted = append(d.admitted, a)
		}
		return !wait
	})
}

// examine settles which of two processes gets a node id. Either may be dead: the holder with a stream that
// nobody has closed, or the applicant, whose Register may be a late one from before it was replaced. So the
// applicant waits until the holder is fenced or shows that it is still alive.
func (m *Machine) examine(image *metadata.Image, a *applicant) (wait bool, err error) {
	if err := decide.CheckRegistration(image, a.register); err != nil {
		return false, err
	}
	holder := image.Broker(a.node)
	if holder == nil || holder.State == metadata.Fenced || holder.Process == id.FromBytes[id.Process](a.register.GetProcessId()) {
		return false, nil
	}
	s := m.sessions[a.node]
	switch {
	case s.stream == noStream && holder.Disk == id.FromBytes[id.Disk](a.register.GetDiskId()):
		return false, nil // a data folder has one process at a time, so this is a restart
	case s.heard-a.arrived > s.timeout/4: // too late to have been on its way already
		return false, errcode.New(errcode.DuplicateBrokerRegistration,
			"another process is running as broker %d, at %q; stop it, or give this one another node.id", a.node, holder.PeerAddress)
	}
	return true, nil
}

// welcome gives an admitted broker its stream and the image. entry is the one just committed, if any.
func (m *Machine) welcome(a *applicant, last *clusterv1.Committed) {
	s := m.sessions[a.node]
	m.hangUp(s)
	s.stream, s.heard, s.drain = a.stream, m.awake, a.register.GetDrain()
	s.dead = false
	m.streams[a.stream] = s

	m.send(a.stream, registered(&clusterv1.Registered{
		BrokerEpoch: int64(s.epoch), ClusterId: m.image.Cluster().Bytes(), Controller: int32(m.config.Node),
		Recovery: uint64(m.image.Recovery()),
	}))
	switch has, version := a.register.GetImageVersion(), uint64(m.image.Version()); {
	case has == version:
	case has != 0 && has == last.GetEntry().GetBaseVersion():
		m.send(a.stream, committed(last))
	default:
		m.actions.Sends = append(m.actions.Sends, Send{Stream: a.stream, Snapshot: m.image})
	}
}

func (m *Machine) reject(stream Stream, err error) {
	m.send(stream, rejected(err))
	m.actions.Closes = append(m.actions.Closes, stream)
}
