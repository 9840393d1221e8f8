package grpcapi

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// enrolTimeout is how long a new stream may take to say who it is.
	enrolTimeout = 30 * time.Second
	// longestBusyTime is above every max.poll.interval.ms, and keeps a report from overflowing.
	longestBusyTime = 365 * 24 * time.Hour
)

// errQuit ends the stream of a member that has left.
var errQuit = errors.New("the member has left")

// Join sends on the call's goroutine, and receives on another. So a member that does not read is still heard.
func (s *groupService) Join(stream sluicev1.GroupService_JoinServer) error {
	box := &mailbox{wake: make(chan struct{}, 1)}
	unnamed := time.AfterFunc(enrolTimeout, func() {
		box.End(errcode.New(errcode.RequestTimedOut, "the stream has sent no Enrol in %v", enrolTimeout))
	})
	defer unnamed.Stop()
	// The receiver cannot be interrupted: it ends when the handler has returned.
	s.workers.Go(func() {
		box.End(s.contain(sluicev1.GroupService_Join_FullMethodName, func() error { return s.hearMember(stream, box, unnamed) }))
	})
	for rights := s.broker.RightsChanged(); ; {
		select {
		case <-rights:
			rights = s.broker.RightsChanged()
			s.checkMember(stream.Context(), box)
		case <-box.wake:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
		responses, err := box.take()
		for _, response := range responses {
			if err := stream.Send(response); err != nil {
				return err
			}
		}
		if errors.Is(err, errQuit) || errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// checkMember ends the stream of a member that has lost a right. Its partitions move when its session has run out, by
// when it has stopped using them.
func (s *groupService) checkMember(ctx context.Context, box *mailbox) {
	if name, topics := box.interest(); name != "" {
		if err := s.groups.CheckMember(ctx, name, topics); err != nil {
			box.End(err)
		}
	}
}

// hearMember passes a member's messages to its coordinator, and returns why there are no more.
func (s *groupService) hearMember(stream sluicev1.GroupService_JoinServer, box *mailbox, unnamed *time.Timer) error {
	request, err := stream.Recv()
	if unnamed.Stop(); err != nil {
		return err
	}
	if request.GetEnrol() == nil {
		return errcode.New(errcode.InvalidRequest, "a stream begins with an Enrol")
	}
	enrolment := enrolmentOf(stream.Context(), request.GetEnrol(), box)
	box.noteInterest(enrolment.Group, enrolment.Subscription.Topics)
	// A caller that goes must show as a failed Recv, and not as a failed operation. The broker bounds each wait.
	ctx := context.WithoutCancel(stream.Context())
	for err = s.groups.Enrol(ctx, enrolment); err == nil; err = s.passOn(ctx, enrolment.Session, box, request) {
		if request, err = stream.Recv(); err != nil {
			if !box.ended() && s.stopping.Err() == nil {
				s.groups.Disconnect(enrolment.Session)
			}
			break
		}
	}
	return err
}

func (s *groupService) passOn(ctx context.Context, session group.Session, box *mailbox, request *sluicev1.JoinRequest) error {
	switch m := request.GetMessage().(type) {
	case *sluicev1.JoinRequest_Subscription:
		box.noteInterest(session.Group, m.Subscription.GetTopics())
		return s.groups.Subscribe(ctx, session, subscriptionOf(m.Subscription))
	case *sluicev1.JoinRequest_Acknowledge:
		return s.groups.Acknowledge(ctx, session, m.Acknowledge.GetSerial())
	case *sluicev1.JoinRequest_Heartbeat:
		busy := time.Duration(min(max(m.Heartbeat.GetBusyMs(), 0), longestBusyTime.Milliseconds())) * time.Millisecond
		err := s.groups.KeepAlive(ctx, session, busy)
		if err == nil {
			box.put(func() { box.reply = &sluicev1.HeartbeatReply{Token: m.Heartbeat.GetToken()} })
		}
		return err
	case *sluicev1.JoinRequest_Leave:
		if err := s.groups.Quit(ctx, session); err != nil {
			return err
		}
		return errQuit
	default:
		return errcode.New(errcode.InvalidRequest, "after its Enrol, a stream takes only a Subscription, Acknowledge, Heartbeat or Leave")
	}
}

func enrolmentOf(ctx context.Context, e *sluicev1.Enrol, box *mailbox) group.Enrolment {
	var host string
	if from := auth.CallerOf(ctx).Host; from.IsValid() {
		host = from.String()
	}
	return group.Enrolment{
		Session: group.Session{Identity: group.Identity{Group: e.GetGroup(), Member: e.GetMemberId(), Instance: e.GetInstanceId()}, Stream: box},
		Epoch:   group.Epoch(e.GetMemberEpoch()),
		Profile: group.Profile{
			ClientID: e.GetClientId(), ClientHost: host,
			Session:   time.Duration(e.GetSessionTimeoutMs()) * time.Millisecond,
			Rebalance: time.Duration(e.GetMaxPollIntervalMs()) * time.Millisecond,
		},
		Subscription: subscriptionOf(e.GetSubscription()),
	}
}

func subscriptionOf(s *sluicev1.Subscription) group.Subscription {
	return group.Subscription{Topics: s.GetTopics(), Pattern: s.GetPattern(), Assignor: s.GetAssignor(), Options: s.GetOptions()}
}

// mailbox holds what a member has yet to be sent. Only the newest of each kind matters, so it never grows.
type mailbox struct {
	wake chan struct{}

	mu         sync.Mutex
	assignment *sluicev1.Assignment
	reply      *sluicev1.HeartbeatReply
	end        error
	// What the member needs rights to.
	group  string
	topics []string
}

func (b *mailbox) put(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.end == nil {
		change()
	}
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *mailbox) Assign(a group.Assignment) {
	assignment := &sluicev1.Assignment{
		Serial: a.Serial, MemberEpoch: int32(a.Epoch), Partitions: topicPartitions(a.Partitions),
		HeartbeatIntervalMs: int32(a.HeartbeatInterval.Milliseconds()),
	}
	b.put(func() { b.assignment = assignment })
}

func (b *mailbox) End(reason error) { b.put(func() { b.end = reason }) }

func (b *mailbox) noteInterest(name string, topics []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.group, b.topics = name, topics
}

func (b *mailbox) interest() (name string, topics []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.group, b.topics
}

func (b *mailbox) ended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end != nil
}

func (b *mailbox) take() (responses []*sluicev1.JoinResponse, end error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.assignment != nil {
		responses = append(responses, &sluicev1.JoinResponse{Message: &sluicev1.JoinResponse_Assignment{Assignment: b.assignment}})
	}
	if b.reply != nil {
		responses = append(responses, &sluicev1.JoinResponse{Message: &sluicev1.JoinResponse_Heartbeat{Heartbeat: b.reply}})
	}
	b.assignment, b.reply = nil, nil
	return responses, b.end
}
