// Package group keeps one membership of a consumer group alive, from its join until it leaves or is lost. It
// passes assignments on, and decides nothing about partitions.
//
// Invariants:
//   - A member is sure of its partitions only within a session time-out of sending something that the
//     coordinator answered, and not after its stream broke, until a coordinator has taken it back.
//   - An assignment is acknowledged only at the owner's word, and only on the stream that brought it.
//   - A membership that has ended stays so. To join again takes a new [Member].
package group

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// errLeft ends a membership that its owner gave up.
var errLeft = errors.New("the member has left its group")

// Config is what a member needs.
type Config struct {
	Group, Instance, ClientID       string
	SessionTimeout, MaxPollInterval time.Duration
	// Busy says for how long the application has made no progress. Changed is called after each change of
	// the assignment, of certainty, and at the end. No lock is held during either.
	Busy    func() time.Duration
	Changed func()
}

// Member is one membership.
type Member struct {
	ID string

	config      Config
	cluster     *cluster.Cluster
	coordinator *cluster.Coordinator
	began       time.Time
	ctx         context.Context
	end         context.CancelCauseFunc
	tasks       sync.WaitGroup
	wake        chan struct{}
	former      *cluster.Stream // to a coordinator that was replaced; only run's goroutine uses it

	mu           sync.Mutex
	subscription *sluicev1.Subscription
	assignment   *sluicev1.Assignment
	acknowledged *sluicev1.Assignment
	leaving      bool
	lease        time.Time
	expiry       *time.Timer
	cutOff       bool
}

// Join begins a membership, which lasts no longer than ctx. It does not wait.
func Join(ctx context.Context, c *cluster.Cluster, coordinator *cluster.Coordinator, config Config, s *sluicev1.Subscription) *Member {
	m := &Member{
		ID: rand.Text(), config: config, cluster: c, coordinator: coordinator, began: time.Now(),
		wake: make(chan struct{}, 1), subscription: s,
	}
	m.ctx, m.end = context.WithCancelCause(ctx)
	m.tasks.Go(m.run)
	return m
}

// Context ends with the membership, and its cause says why.
func (m *Member) Context() context.Context { return m.ctx }

// MayRejoin reports whether the cause that ended a membership leaves it open to join again.
func MayRejoin(cause error) bool {
	code := errcode.Of(cause)
	return code == errcode.UnknownMemberID || code == errcode.FencedMemberEpoch
}

// Assignment returns the newest assignment, or nil before the first.
func (m *Member) Assignment() *sluicev1.Assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.assignment
}

// Sure reports whether the partitions that the member has not given up are certainly still its own.
func (m *Member) Sure(now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.cutOff && now.Before(m.lease) && m.ctx.Err() == nil
}

// Subscribe replaces the subscription.
func (m *Member) Subscribe(s *sluicev1.Subscription) { m.say(func() { m.subscription = s }) }

// Acknowledge says that every partition outside the assignment has been given up.
func (m *Member) Acknowledge(a *sluicev1.Assignment) { m.say(func() { m.acknowledged = a }) }

// Leave asks to be taken out of the group, and waits for that until ctx ends.
func (m *Member) Leave(ctx context.Context) {
	if m.Assignment() == nil {
		return
	}
	m.say(func() { m.leaving = true })
	select {
	case <-m.ctx.Done():
	case <-ctx.Done():
	}
}

// Close ends the stream, which takes the member out of its group unless it is static.
func (m *Member) Close() {
	m.end(errLeft)
	m.tasks.Wait()
	if m.expiry != nil {
		m.expiry.Stop()
	}
}

func (m *Member) say(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *Member) run() {
	defer m.config.Changed()
	defer m.keepOpen(nil)
	for failures := 0; m.ctx.Err() == nil; {
		err := m.coordinator.Follow(m.ctx, m.attend)
		if err == nil {
			failures = 0
		} else if !errcode.Of(err).Retriable() {
			m.end(err)
		}
		failures++
		if err := m.cluster.Await(m.ctx, nil, cluster.Brisk.After(failures)); err != nil {
			m.end(err)
		}
	}
}

// renew extends the lease, now that the coordinator has answered what was sent at the given time. It reports
// whether that made the member sure again.
func (m *Member) renew(sent time.Time) (news bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	news, m.cutOff = m.cutOff || time.Now().After(m.lease), false
	if lease := sent.Add(m.config.SessionTimeout); lease.After(m.lease) {
		m.lease = lease
	}
	if m.expiry == nil {
		m.expiry = time.AfterFunc(time.Until(m.lease), m.expire)
	} else {
		m.expiry.Reset(time.Until(m.lease))
	}
	return news
}

func (m *Member) expire() {
	m.end(errcode.New(errcode.UnknownMemberID, "the coordinator of group %q has not answered for %v (session.timeout.ms)",
		m.config.Group, m.config.SessionTimeout))
}
