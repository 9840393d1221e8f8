// Package link is a broker's side of its stream to the active controller: registration and heartbeats go
// up, and metadata comes down.
//
// [Session] holds the rules, and has no I/O, clock or goroutine. [Link] finds the active controller and runs
// a session over gRPC. The image only ever moves forward, and only by what a controller has committed.
package link

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// heartbeatsPerTimeout is how often in a session timeout a broker speaks.
	heartbeatsPerTimeout = 6
	// maxSnapshot bounds a snapshot's size, well above that of the largest cluster.
	maxSnapshot = 4 * metadata.MaxEntrySize
)

// Status is what a broker tells the controller about itself.
type Status struct {
	// Applied is the last image that the broker has acted on.
	Applied     id.ImageVersion
	Drain       clusterv1.DrainReason
	Unreachable []id.Node
}

// News is what a message from the controller means for the broker. Fields that are zero mean nothing.
type News struct {
	// Joined is the cluster that has just accepted the broker.
	Joined id.Cluster
	// Recovery comes with Joined. It must be stored before the broker acts on anything that follows.
	Recovery id.Recovery
	// Image is a newer image than any before.
	Image *metadata.Image
	// Explained is the entry that made Image, if it came with the reasons for elections or ISR changes.
	Explained *clusterv1.Committed
	// Heard is a time from which silence cannot get the broker fenced for a session timeout.
	Heard    time.Time
	Refusals *clusterv1.Refusals
}

// Rejection is a controller's refusal of a registration.
type Rejection struct {
	Err error
	// Active is the peer address of the active controller, if another one knows it.
	Active string
}

func (r *Rejection) Error() string { return r.Err.Error() }
func (r *Rejection) Unwrap() error { return r.Err }

// Final reports whether no controller will ever accept this process.
func (r *Rejection) Final() bool { return !errcode.Of(r.Err).Retriable() }

// Session is a broker's state across its streams to the controllers.
type Session struct {
	register *clusterv1.Register
	timeout  time.Duration
	started  time.Time
	image    *metadata.Image
	epoch    id.BrokerEpoch
	// owesHoldings is set from a controller's request for them until a registration is accepted.
	owesHoldings bool

	// These belong to the present stream.
	registered bool
	opened     time.Time
	heard      time.Time
	beat       time.Time
	drain      clusterv1.DrainReason
	snapshot   []byte
}

// NewSession returns the session of a broker that describes itself with register.
func NewSession(now time.Time, register *clusterv1.Register) *Session {
	return &Session{
		register: proto.CloneOf(register), timeout: time.Duration(register.GetSessionTimeoutMs()) * time.Millisecond,
		started: now, image: metadata.EmptyFor(metadata.SupportOf(register.GetSupport())),
	}
}

// Image returns the newest image that a controller has sent.
func (s *Session) Image() *metadata.Image { return s.image }

// Epoch returns the broker epoch of the last registration.
func (s *Session) Epoch() id.BrokerEpoch { return s.epoch }

// Registered reports whether the present stream has been accepted.
func (s *Session) Registered() bool { return s.registered }

// Open returns the first message of a new stream.
func (s *Session) Open(now time.Time, status Status) *clusterv1.SessionRequest {
	s.registered, s.opened, s.heard, s.beat, s.drain, s.snapshot = false, now, now, now, status.Drain, nil
	register := proto.CloneOf(s.register)
	register.ImageVersion, register.Drain = uint64(s.image.Version()), status.Drain
	return &clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Register{Register: register}}
}

// Tick returns the heartbeat that is due, or nil. After an error the stream must end.
func (s *Session) Tick(now time.Time, status Status) (*clusterv1.SessionRequest, error) {
	switch silence := now.Sub(s.heard); {
	case !s.registered && silence > s.timeout*3/2:
		// A controller may take one timeout to learn that an earlier process under this id is gone.
		return nil, errors.New("the controller has not answered the registration")
	case !s.registered:
		return nil, nil
	case silence > s.timeout/2:
		// Early enough to find a new active controller before that one loses patience.
		return nil, errors.New("the controller has gone silent")
	case s.drain != clusterv1.DrainReason_DRAIN_REASON_UNSPECIFIED && status.Drain == clusterv1.DrainReason_DRAIN_REASON_UNSPECIFIED:
		return nil, errors.New("the broker is fit again, and needs a new broker epoch")
	case status.Drain == s.drain && now.Sub(s.beat) < s.timeout/heartbeatsPerTimeout*3/4: // a tick must not just miss it
		return nil, nil
	}
	s.beat, s.drain = now, status.Drain
	beat := &clusterv1.Heartbeat{Token: int64(now.Sub(s.started)), AppliedVersion: uint64(status.Applied), Drain: status.Drain}
	for _, node := range status.Unreachable {
		beat.Unreachable = append(beat.Unreachable, int32(node))
	}
	return &clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Heartbeat{Heartbeat: beat}}, nil
}

// Receive takes the controller's next message. After an error the stream must end.
func (s *Session) Receive(now time.Time, resp *clusterv1.SessionResponse) (News, error) {
	s.heard = now
	switch m := resp.GetMessage().(type) {
	case *clusterv1.SessionResponse_Rejected:
		s.owesHoldings = s.owesHoldings || m.Rejected.GetHoldingsWanted()
		return News{}, &Rejection{Err: errorOf(m.Rejected), Active: m.Rejected.GetActiveController()}
	case *clusterv1.SessionResponse_Registered:
		if !id.Recovery(m.Registered.GetRecovery()).Follows(id.Recovery(s.register.GetRecovery())) {
			return News{}, errors.New("the controller belongs to a quorum that a recovery has replaced")
		}
		return s.accepted(m.Registered), nil
	case *clusterv1.SessionResponse_Snapshot:
		return s.snapshotPart(m.Snapshot)
	case *clusterv1.SessionResponse_Committed:
		if version := id.ImageVersion(m.Committed.GetVersion()); version > s.image.Version() {
			news, err := s.advance(s.image.Apply(version, m.Committed.GetEntry()))
			if err == nil && len(m.Committed.GetExplanations()) > 0 {
				news.Explained = m.Committed
			}
			return news, err
		}
	case *clusterv1.SessionResponse_HeartbeatAck:
		// From when the heartbeat left, for the answer may have waited in a socket while we were paused.
		return News{Heard: s.started.Add(time.Duration(m.HeartbeatAck.GetToken()))}, nil
	case *clusterv1.SessionResponse_Refusals:
		return News{Refusals: m.Refusals}, nil
	}
	return News{}, nil
}

func (s *Session) accepted(m *clusterv1.Registered) News {
	s.registered, s.epoch = true, id.BrokerEpoch(m.GetBrokerEpoch())
	s.register.ClusterId, s.register.Recovery, s.owesHoldings = m.GetClusterId(), m.GetRecovery(), false
	return News{Joined: id.FromBytes[id.Cluster](m.GetClusterId()), Recovery: id.Recovery(m.GetRecovery()), Heard: s.opened}
}

func (s *Session) snapshotPart(part *clusterv1.SnapshotPart) (News, error) {
	if s.snapshot = append(s.snapshot, part.GetData()...); len(s.snapshot) > maxSnapshot {
		return News{}, fmt.Errorf("the metadata snapshot is over the limit of %d bytes", maxSnapshot)
	}
	if !part.GetLast() {
		return News{}, nil
	}
	data := s.snapshot
	s.snapshot = nil
	return s.advance(metadata.UnmarshalFor(metadata.SupportOf(s.register.GetSupport()), data))
}

func (s *Session) advance(image *metadata.Image, err error) (News, error) {
	if err != nil {
		return News{}, fmt.Errorf("metadata from the controller: %w", err)
	}
	if image.Version() <= s.image.Version() {
		return News{}, nil
	}
	s.image = image
	return News{Image: image}, nil
}

func errorOf(e *clusterv1.Error) error {
	return errcode.New(errcode.Code(e.GetCode()), "%s", e.GetMessage())
}
