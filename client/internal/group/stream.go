package group

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// minHeartbeatInterval bounds what a coordinator can ask for.
const minHeartbeatInterval = 10 * time.Millisecond

// conversation is what has been said on one stream.
type conversation struct {
	member    *Member
	stream    *cluster.Stream
	enrolled  time.Time
	heartbeat *time.Ticker

	subscription           *sluicev1.Subscription
	received, acknowledged *sluicev1.Assignment
	left                   bool
}

type heard struct {
	response *sluicev1.JoinResponse
	err      error
}

// attend holds a stream to a coordinator for as long as that lasts. It returns nil if the member was taken in
// and should now resume elsewhere.
func (m *Member) attend(leading context.Context, address string) error {
	s, incoming, err := m.open(leading, address)
	if err != nil {
		return err
	}
	c := &conversation{member: m, stream: s, heartbeat: time.NewTicker(m.config.SessionTimeout)}
	defer c.heartbeat.Stop()
	c.enrol()
	for {
		select {
		case <-m.wake:
		case <-c.heartbeat.C:
			c.beat()
		case <-leading.Done():
			m.keepOpen(s)
			return nil
		case h := <-incoming:
			if h.err != nil {
				defer s.Close()
				return c.ended(h.err)
			}
			m.keepOpen(nil)
			c.hear(h.response)
		}
		c.catchUp()
	}
}

func (m *Member) open(leading context.Context, address string) (*cluster.Stream, <-chan heard, error) {
	ctx, cancel := context.WithCancel(m.ctx)
	defer context.AfterFunc(leading, cancel)()
	var lasting context.Context
	s, err := m.cluster.Open(ctx, address, func(ctx context.Context, conn *cluster.Conn) (grpc.ClientStream, error) {
		lasting = ctx
		return conn.Group.Join(ctx)
	})
	if err != nil {
		cancel()
		return nil, nil, err
	}
	incoming := make(chan heard, 1)
	m.tasks.Go(func() {
		defer cancel()
		for h := (heard{}); h.err == nil; {
			h.response = new(sluicev1.JoinResponse)
			h.err = s.RecvMsg(h.response)
			select {
			case incoming <- h:
			case <-lasting.Done():
				return
			}
		}
	})
	return s, incoming, nil
}

// keepOpen keeps the stream to a replaced coordinator until the next has answered. A broker that has not yet
// heard of its replacement would take the stream's end for the member's death.
func (m *Member) keepOpen(s *cluster.Stream) {
	if m.former != nil {
		m.former.Close()
	}
	m.former = s
}

func (c *conversation) send(request *sluicev1.JoinRequest) {
	_ = c.stream.SendMsg(request) // the receiver learns the cause
}

func (c *conversation) enrol() {
	m := c.member
	m.mu.Lock()
	c.subscription, c.enrolled = m.subscription, time.Now()
	epoch := m.assignment.GetMemberEpoch()
	m.mu.Unlock()
	c.send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Enrol{Enrol: &sluicev1.Enrol{
		Group: m.config.Group, MemberId: m.ID, MemberEpoch: epoch, InstanceId: m.config.Instance, ClientId: m.config.ClientID,
		SessionTimeoutMs:  int32(m.config.SessionTimeout.Milliseconds()),
		MaxPollIntervalMs: int32(m.config.MaxPollInterval.Milliseconds()),
		Subscription:      c.subscription,
	}}})
}

// beat sends a heartbeat, whose token is the time of sending.
func (c *conversation) beat() {
	c.send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Heartbeat{Heartbeat: &sluicev1.Heartbeat{
		Token: int64(time.Since(c.member.began)), BusyMs: c.member.config.Busy().Milliseconds(),
	}}})
}

func (c *conversation) hear(response *sluicev1.JoinResponse) {
	m := c.member
	if reply := response.GetHeartbeat(); reply != nil && c.received != nil && m.renew(m.began.Add(time.Duration(reply.GetToken()))) {
		m.config.Changed()
	}
	a := response.GetAssignment()
	if a == nil {
		return
	}
	m.mu.Lock()
	m.assignment = a
	m.mu.Unlock()
	if c.received == nil {
		m.renew(c.enrolled)
		c.heartbeat.Reset(max(minHeartbeatInterval, time.Duration(a.GetHeartbeatIntervalMs())*time.Millisecond))
	}
	c.received = a
	m.config.Changed()
}

// catchUp sends what the owner has said since.
func (c *conversation) catchUp() {
	m := c.member
	m.mu.Lock()
	subscription, acknowledged, leaving := m.subscription, m.acknowledged, m.leaving
	m.mu.Unlock()
	switch {
	case c.received == nil || c.left:
		return
	case leaving:
		c.left = true
		c.send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Leave{Leave: &sluicev1.Leave{}}})
		return
	case subscription != c.subscription:
		c.subscription = subscription
		c.send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Subscription{Subscription: subscription}})
	}
	if acknowledged == c.received && acknowledged != c.acknowledged {
		c.acknowledged = acknowledged
		c.send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Acknowledge{Acknowledge: &sluicev1.Acknowledge{Serial: acknowledged.GetSerial()}}})
	}
}

// ended takes the error with which the stream has ended.
func (c *conversation) ended(err error) error {
	m := c.member
	if c.left && errors.Is(err, io.EOF) {
		m.end(errLeft)
		return nil
	}
	switch err = c.stream.Explain(err); {
	case errcode.Of(err) == errcode.NetworkException && m.config.Instance == "":
		// Either the coordinator has died, or the connection has and the partitions are already another's.
		m.mu.Lock()
		m.cutOff = true
		m.mu.Unlock()
	case !errcode.Of(err).Retriable():
		m.end(err)
	}
	if c.received == nil {
		return err
	}
	return nil
}
