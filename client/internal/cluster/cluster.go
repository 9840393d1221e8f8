// Package cluster is a client's knowledge of a cluster, and its connections to the brokers.
//
// The view never goes back: not in metadata version, and not in any partition's leader epoch. Once it holds a
// topic it keeps itself current through long polls at two brokers, so news of an election arrives at once even
// if one of the two is the broker that froze. Users of the view therefore never ask for a refresh: they wait
// on [Cluster.Changed].
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// catchUpWait is how long a broker is given to learn of a change that another has already confirmed, such as
// a new topic.
const catchUpWait = 200 * time.Millisecond

// ownChangeWait is how long after a change by this client no answer is taken from a broker that lacks it. That costs
// nothing while a broker that has it answers, since the next is asked as well.
const ownChangeWait = 2 * time.Second

// Errors that package client passes on as its own.
var (
	ErrClosed      = errors.New("already closed")
	ErrUnreachable = errors.New("no broker can be reached")
)

// Config is what a [Cluster] needs.
type Config struct {
	Seeds    []string
	ClientID string
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	// TLS is nil for plain connections.
	TLS *tls.Config
	// ConnectTimeout bounds the search for a broker that answers.
	ConnectTimeout time.Duration
	Logger         *slog.Logger
	Observer       Observer

	// User logs in on every connection, by Mechanism. Password is nil if nobody does; as a function it cannot be printed.
	User, Mechanism string
	Password        func() string
	// MustLogIn makes a configuration without a password invalid.
	MustLogIn bool
}

// Cluster holds the view and the connections.
type Cluster struct {
	config Config
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	view   atomic.Pointer[View]

	identity *identity

	mu          sync.Mutex
	changed     chan struct{}
	conns       map[string]*Conn
	preferred   string // the address that answered last
	confirmed   uint64 // the highest version that a change by this client has had
	confirmedAt time.Time
	polls       map[string]poll
	turn        uint // of the broker that was polled last
	watching    bool
}

// New returns a cluster that connects when it is first used.
func New(config Config) *Cluster {
	c := &Cluster{config: config, changed: make(chan struct{}), conns: map[string]*Conn{}, polls: map[string]poll{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.identity = newIdentity(config)
	c.view.Store(&View{})
	return c
}

// Close ends every call and closes the connections.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.cancel()
	conns := c.conns
	c.conns = nil
	c.mu.Unlock()
	for _, conn := range conns {
		conn.close()
	}
	c.tasks.Wait()
}

// Closed is closed by [Cluster.Close].
func (c *Cluster) Closed() <-chan struct{} { return c.ctx.Done() }

// View returns what is known now.
func (c *Cluster) View() *View { return c.view.Load() }

// Changed is closed when the view next changes. Take it before the view.
func (c *Cluster) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// Follow takes in those hints that name a higher leader epoch than the view's.
func (c *Cluster) Follow(hints ...Hint) {
	if len(hints) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.publish(c.View().hinted(hints))
}

// Confirm notes the version of a change that this client made, so that later look-ups wait to see it.
func (c *Cluster) Confirm(version uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if version > c.confirmed {
		c.confirmed, c.confirmedAt = version, time.Now()
	}
}

// Refresh brings a topic that this client has just changed up to date, if the view has it. Should that fail,
// the watchers do it a moment later.
func (c *Cluster) Refresh(ctx context.Context, name string) {
	if c.View().Topics[name] == nil {
		return
	}
	if answer, err := c.Metadata(ctx, &sluicev1.MetadataRequest{Topics: []string{name}}); err == nil {
		c.learn(answer)
	}
}

// Topic returns a topic from the view, and looks it up if it is not there.
func (c *Cluster) Topic(ctx context.Context, name string, create bool) (*Topic, error) {
	if t := c.View().Topics[name]; t != nil && t.Refusal == nil {
		return t, nil
	}
	return c.LookUp(ctx, name, create)
}

// LookUp asks a broker about a topic, and adds it to the view. With create, a missing topic is made if the
// cluster allows that.
func (c *Cluster) LookUp(ctx context.Context, name string, create bool) (*Topic, error) {
	request := &sluicev1.MetadataRequest{Topics: []string{name}, AutoCreate: create}
	answer, err := c.Metadata(ctx, request)
	if err != nil {
		return nil, err
	}
	if errors.Is(topicError(answer), errcode.UnknownTopicOrPartition) {
		// Another client may have created it a moment ago, through a broker that is ahead of this one.
		answer, err = c.Metadata(ctx, &sluicev1.MetadataRequest{
			Topics: request.GetTopics(), NewerThan: answer.GetVersion(), MaxWaitMs: int32(catchUpWait.Milliseconds()),
		})
		if err != nil {
			return nil, err
		}
	}
	if t := c.learn(answer).Topics[name]; t != nil && t.Refusal != nil {
		return nil, t.Refusal
	} else if t != nil {
		return t, nil
	}
	if err := topicError(answer); err != nil {
		return nil, err
	}
	return nil, errcode.New(errcode.UnknownTopicOrPartition, "topic %q does not exist", name)
}

func topicError(answer *sluicev1.MetadataResponse) error {
	if topics := answer.GetTopics(); len(topics) > 0 {
		return ItemError(topics[0].GetError())
	}
	return nil
}

// Metadata asks any broker, which first gets a moment to catch up with this client's own changes. The view is
// left as it is.
func (c *Cluster) Metadata(ctx context.Context, request *sluicev1.MetadataRequest) (*sluicev1.MetadataResponse, error) {
	answer, _, err := c.metadata(ctx, request)
	return answer, err
}

func (c *Cluster) metadata(ctx context.Context, request *sluicev1.MetadataRequest) (*sluicev1.MetadataResponse, string, error) {
	c.mu.Lock()
	if c.confirmed > request.GetNewerThan() {
		wait := max(catchUpWait, min(ownChangeWait-time.Since(c.confirmedAt), c.config.ConnectTimeout/2))
		request.NewerThan, request.MaxWaitMs = c.confirmed-1, int32(wait.Milliseconds())
	}
	c.mu.Unlock()
	return race(ctx, c, func(ctx context.Context, conn *Conn) (*sluicev1.MetadataResponse, error) {
		return conn.Log.Metadata(ctx, request)
	})
}

// learn merges an answer into the view, and returns the view.
func (c *Cluster) learn(answer *sluicev1.MetadataResponse) *View {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := c.View().with(answer)
	if view.ClusterID != c.View().ClusterID {
		c.confirmed = 0
	}
	c.publish(view)
	oldest := view.oldest()
	for _, p := range c.polls {
		if oldest < p.since {
			p.cancel() // it would sleep through news that the view lacks
		}
	}
	if !c.watching && len(view.Topics) > 0 && c.ctx.Err() == nil {
		c.watching, c.turn = true, rand.Uint()
		for range watchers {
			c.tasks.Go(c.watch)
		}
	}
	return view
}

func (c *Cluster) publish(view *View) {
	if c.view.Swap(view) != view {
		close(c.changed)
		c.changed = make(chan struct{})
	}
}

// Await waits until changed, a channel from [Cluster.Changed], is closed, but no longer than limit.
func (c *Cluster) Await(ctx context.Context, changed <-chan struct{}, limit time.Duration) error {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-changed:
	case <-timer.C:
	case <-ctx.Done():
		return ctx.Err()
	case <-c.Closed():
		return ErrClosed
	}
	return nil
}
