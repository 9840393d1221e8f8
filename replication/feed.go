package replication

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/isr"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// deliveryBytes bounds one partition's turn, and a response is closed once it holds as much.
	// A larger batch goes alone.
	deliveryBytes = 1 << 20
	// maxItems bounds the partitions in one message, in either direction.
	maxItems = 4096
	// maxSubscriptions bounds the partitions of one stream.
	maxSubscriptions = 1 << 20
	// pingsPerTimeout is how often in a session timeout a leader shows its followers that it is there.
	pingsPerTimeout = 3
)

// Feed is a leader's end of the stream to one follower broker. One goroutine may call Receive while
// another calls Next.
type Feed struct {
	set  *Set
	wake signal
	// heard is the stamp of the last ping that the follower has echoed.
	heard atomic.Int64

	inbound     sync.Mutex
	follower    isr.Member
	cluster     id.Cluster
	current     bool // the image shows the follower under the epoch that it named
	active      bool // and it may join an ISR
	subscribers map[uint64]*subscriber
	parked      []*subscriber // they name metadata that has not arrived here yet

	mu        sync.Mutex
	ready     []*subscriber
	redirects []*clusterv1.Redirect
	pinged    time.Time
	pingDue   bool
	asked     stamp // of the first ping since the follower last echoed one
	err       error

	// These belong to the caller of Next.
	turns []*subscriber
	out   Outgoing
}

// Outgoing is a response, and the batches of its deliveries in order.
type Outgoing struct {
	Response clusterv1.FetchResponse
	Batches  buffer.Chain
}

var errFeedClosed = errors.New("the stream is closed")

// NewFeed returns the feed for a stream that a follower has opened. It must be closed.
func (s *Set) NewFeed() *Feed {
	f := &Feed{set: s, wake: newSignal(), subscribers: map[uint64]*subscriber{}, pingDue: true}
	s.mu.Lock()
	s.feeds = append(slices.Clip(s.feeds), f)
	s.mu.Unlock()
	f.wake.raise()
	return f
}

// Ready receives when Next may have something to return.
func (f *Feed) Ready() <-chan struct{} { return f.wake }

// Receive takes a follower's message, and keeps no part of it. After an error the stream must end.
func (f *Feed) Receive(now time.Time, req *clusterv1.FetchRequest) error {
	f.inbound.Lock()
	defer f.inbound.Unlock()
	if f.subscribers == nil {
		return errFeedClosed
	}
	if f.follower.Epoch == id.NoBrokerEpoch {
		if err := f.introduce(req.GetFollower()); err != nil {
			return err
		}
	}
	if pong := req.GetPong(); pong > f.heard.Load() && stamp(pong) <= f.set.stamp(now) {
		f.heard.Store(pong)
		f.wake.raise() // Next may have been holding back
	}
	for _, number := range req.GetCancels() {
		if s := f.subscribers[number]; s != nil {
			delete(f.subscribers, number)
			s.cancel()
		}
	}
	for _, ask := range req.GetSubscribes() {
		if len(f.subscribers) >= maxSubscriptions {
			return fmt.Errorf("broker %d follows more than %d partitions", f.follower.Node, maxSubscriptions)
		}
		if f.subscribers[ask.GetSubscription()] == nil {
			s := newSubscriber(f, ask)
			f.subscribers[s.number] = s
			f.admit(now, s)
		}
	}
	for _, p := range req.GetProgress() {
		if s := f.subscribers[p.GetSubscription()]; s != nil {
			s.progress(now, p)
		}
	}
	return nil
}

func (f *Feed) introduce(who *clusterv1.Follower) error {
	if who.GetBrokerEpoch() <= 0 {
		return errors.New("the follower did not say who it is")
	}
	if leader := id.Node(who.GetLeader()); leader != f.set.config.Node {
		return fmt.Errorf("this is broker %d, not %d", f.set.config.Node, leader)
	}
	f.follower = isr.Member{Node: id.Node(who.GetNode()), Epoch: id.BrokerEpoch(who.GetBrokerEpoch())}
	f.cluster = id.FromBytes[id.Cluster](who.GetClusterId())
	return f.identify()
}

// identify compares the follower with the image. An older broker epoch is refused; a newer one waits.
func (f *Feed) identify() error {
	image := f.set.Image()
	known := image.Broker(f.follower.Node)
	f.current = known != nil && known.Epoch == f.follower.Epoch
	f.active = f.current && known.State == metadata.Active
	switch {
	case !image.Cluster().IsZero() && image.Cluster() != f.cluster:
		return fmt.Errorf("broker %d belongs to cluster %s, not %s", f.follower.Node, f.cluster, image.Cluster())
	case known != nil && known.Epoch > f.follower.Epoch:
		return fmt.Errorf("broker %d has registered again since epoch %d", f.follower.Node, f.follower.Epoch)
	}
	return nil
}

// admit attaches a subscriber to its replica, or parks it until newer metadata comes.
func (f *Feed) admit(now time.Time, s *subscriber) {
	if r := f.set.Replica(s.tp); !f.current || r == nil || !r.attach(now, s) {
		f.parked = append(f.parked, s)
	}
}

// reconsider is called for each new image.
func (f *Feed) reconsider(now time.Time) {
	f.inbound.Lock()
	defer f.inbound.Unlock()
	if f.subscribers == nil || f.follower.Epoch == id.NoBrokerEpoch {
		return
	}
	if err := f.identify(); err != nil {
		f.end(err)
		return
	}
	parked := f.parked
	f.parked = nil
	for _, s := range parked {
		if f.subscribers[s.number] == s {
			f.admit(now, s)
		}
	}
}

func (f *Feed) tick(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Sub(f.pinged) >= f.set.IdleTickInterval()*3/4 { // an idle tick must not just miss it
		f.pingDue = true
		f.wake.raise()
	}
}

// Next returns the next message for the follower, or nil if there is none for now. The message is valid
// until the next call, and the caller releases its batches. After an error the stream must end.
func (f *Feed) Next(now time.Time) (*Outgoing, error) {
	out := &f.out
	out.Batches, out.Response.Deliveries, out.Response.Ping = out.Batches[:0], out.Response.Deliveries[:0], 0

	f.mu.Lock()
	answered := stamp(f.heard.Load()) >= f.asked
	if !answered && time.Duration(f.set.stamp(now)-f.asked) > f.set.IdleTickInterval() && f.err == nil {
		// Only followers tell the controller of a broken link. One that is not heard must notice it too.
		f.mu.Unlock()
		return nil, nil
	}
	if f.pingDue {
		f.pinged, f.pingDue, out.Response.Ping = now, false, int64(f.set.stamp(now))
		if answered {
			f.asked = f.set.stamp(now)
		}
	}
	n := min(len(f.redirects), maxRedirects)
	out.Response.Redirects, f.redirects = f.redirects[:n:n], f.redirects[n:]
	if len(f.turns) == 0 {
		f.turns, f.ready = f.ready, f.turns
	}
	err, more := f.err, len(f.ready) > 0
	f.mu.Unlock()
	if err != nil {
		return nil, err
	}

	served := 0
	for size := 0; served < len(f.turns) && served < maxItems && size < deliveryBytes; served++ {
		size += f.turns[served].deliver(now, out)
	}
	f.turns = slices.Delete(f.turns, 0, served)
	if len(out.Response.Deliveries) > 0 || n > 0 || out.Response.Ping != 0 {
		return out, nil
	}
	if more || len(f.turns) > 0 {
		f.wake.raise()
	}
	return nil, nil
}

// maxRedirects bounds the redirects in one message. Each may hold a partition's whole producer state.
const maxRedirects = 4

func (f *Feed) redirect(to *clusterv1.Redirect) {
	f.mu.Lock()
	f.redirects = append(f.redirects, to)
	f.mu.Unlock()
	f.wake.raise()
}

// Close ends the feed. The follower stays in its ISRs until it lags or the controller removes it.
func (f *Feed) Close() {
	f.inbound.Lock()
	f.end(errFeedClosed)
	f.inbound.Unlock()

	f.set.mu.Lock()
	f.set.feeds = slices.DeleteFunc(slices.Clone(f.set.feeds), func(other *Feed) bool { return other == f })
	f.set.mu.Unlock()
}

func (f *Feed) end(cause error) {
	for _, s := range f.subscribers {
		s.cancel()
	}
	f.subscribers, f.parked = nil, nil
	f.mu.Lock()
	f.err = cause
	f.mu.Unlock()
	f.wake.raise()
}

// grow lengthens a list of messages by one, and reuses a message that the list held before if it can.
func grow[M any](list *[]*M) *M {
	n := len(*list)
	*list = slices.Grow(*list, 1)[:n+1]
	if (*list)[n] == nil {
		(*list)[n] = new(M)
	}
	return (*list)[n]
}
