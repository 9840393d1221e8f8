package replication

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// Fetcher is a follower's end of the stream to one leader broker, for all of their partitions. It outlives
// its streams. One goroutine may call Receive while another calls Next, and Open is called between streams.
type Fetcher struct {
	set    *Set
	leader id.Node
	wake   signal
	// heard is the stamp at which the leader last spoke, or at which we began to expect it to.
	heard atomic.Int64

	mu            sync.Mutex
	subscriptions map[uint64]*subscription
	pending       []*subscription
	cancels       []uint64
	pong          int64
	epoch         id.BrokerEpoch // under which the stream was opened
	hello         *clusterv1.Follower

	request clusterv1.FetchRequest // belongs to the caller of Next
}

// subscription is a replica's place on a fetcher's stream. A new stream, or a correction of the log, gives
// the replica a new one, so that nothing sent for the old position can land at the new.
type subscription struct {
	replica *Replica
	fetcher *Fetcher
	number  uint64

	// Guarded by fetcher.mu.
	unsent        *clusterv1.Subscribe
	stored, start record.Offset
	queued        bool
}

// Fetchers returns a fetcher for each broker that has led a partition of this one. The list only grows.
func (s *Set) Fetchers() []*Fetcher {
	_, fetchers := s.streams()
	return fetchers
}

// FetchersChanged receives when that list has grown.
func (s *Set) FetchersChanged() <-chan struct{} { return s.newFetcher }

func (s *Set) fetcher(leader id.Node) *Fetcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.fetchers, func(f *Fetcher) bool { return f.leader == leader }); i >= 0 {
		return s.fetchers[i]
	}
	f := &Fetcher{set: s, leader: leader, wake: newSignal(), subscriptions: map[uint64]*subscription{}}
	s.fetchers = append(slices.Clip(s.fetchers), f)
	s.newFetcher.raise()
	return f
}

// Unreachable returns the leaders that this broker has been trying to hear from for a session timeout.
func (s *Set) Unreachable(now time.Time) []id.Node {
	var leaders []id.Node
	for _, f := range s.Fetchers() {
		f.mu.Lock()
		if len(f.subscriptions) > 0 && !s.recent(now, &f.heard) && !s.disk.ailing.Load() {
			leaders = append(leaders, f.leader)
		}
		f.mu.Unlock()
	}
	return leaders
}

// Leader returns the broker that f fetches from.
func (f *Fetcher) Leader() id.Node { return f.leader }

// Ready receives when Target or Next may have something new to return. Receive does not make it fire:
// its caller calls Next afterwards.
func (f *Fetcher) Ready() <-chan struct{} { return f.wake }

func (f *Fetcher) wakeUp() { f.wake.raise() }

// Target returns the address to open a stream to, if the fetcher has use for one now.
func (f *Fetcher) Target(now time.Time) (address string, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	leader := f.set.Image().Broker(f.leader)
	if len(f.subscriptions) == 0 || leader == nil || f.set.disk.ailing.Load() {
		f.heard.Store(int64(f.set.stamp(now)))
		return "", false
	}
	return leader.PeerAddress, true
}

// Open begins a new stream, on which every partition is named again.
func (f *Fetcher) Open(now time.Time) {
	view := f.set.view.Load()
	f.mu.Lock()
	f.epoch = view.epoch
	f.hello = &clusterv1.Follower{
		Node: int32(f.set.config.Node), BrokerEpoch: int64(view.epoch), Leader: int32(f.leader),
		ClusterId: view.image.Cluster().Bytes(),
	}
	var all []*subscription
	for _, number := range slices.Sorted(maps.Keys(f.subscriptions)) {
		all = append(all, f.subscriptions[number])
	}
	f.mu.Unlock()

	for _, s := range all {
		s.replica.resubscribe(now, s)
	}
	f.mu.Lock()
	f.cancels, f.pong = nil, 0
	f.mu.Unlock()
}

// Next returns the next message for the leader, or nil if there is none for now. The message is valid
// until the next call. After an error the stream must end.
func (f *Fetcher) Next() (*clusterv1.FetchRequest, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.set.view.Load().epoch != f.epoch {
		return nil, errors.New("this broker has registered again")
	}
	if f.hello == nil && f.pong == 0 && len(f.cancels) == 0 && len(f.pending) == 0 {
		return nil, nil
	}
	req := &f.request
	req.Follower, req.Pong, req.Subscribes, req.Progress = f.hello, f.pong, nil, req.Progress[:0]
	f.hello, f.pong = nil, 0

	n := min(len(f.cancels), maxItems)
	req.Cancels, f.cancels = f.cancels[:n:n], f.cancels[n:]

	n = min(len(f.pending), maxItems)
	for _, s := range f.pending[:n] {
		s.queued = false
		switch {
		case f.subscriptions[s.number] != s:
		case s.unsent != nil:
			s.unsent.StoredOffset, s.unsent.StartOffset = int64(s.stored), int64(s.start)
			req.Subscribes, s.unsent = append(req.Subscribes, s.unsent), nil
		default:
			p := grow(&req.Progress)
			p.Subscription, p.StoredOffset, p.StartOffset = s.number, int64(s.stored), int64(s.start)
		}
	}
	f.pending = slices.Delete(f.pending, 0, n)
	return req, nil
}

// Receive takes a leader's message, and keeps no part of it. It calls read once for each delivery that has
// batches, in order, and releases what read returns. After an error the stream must end.
func (f *Fetcher) Receive(now time.Time, resp *clusterv1.FetchResponse, read func(size int) (buffer.Slice, error)) error {
	f.heard.Store(int64(f.set.stamp(now)))
	if ping := resp.GetPing(); ping != 0 {
		f.mu.Lock()
		f.pong = ping
		f.mu.Unlock()
	}
	for _, d := range resp.GetDeliveries() {
		if err := f.take(now, d, read); err != nil {
			return err
		}
	}
	for _, redirect := range resp.GetRedirects() {
		if s := f.subscription(redirect.GetSubscription()); s != nil {
			if err := s.replica.correct(now, s, redirect); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Fetcher) take(now time.Time, d *clusterv1.Delivery, read func(size int) (buffer.Slice, error)) (err error) {
	var batches buffer.Slice
	if size := d.GetSize(); size > record.MaxBatchSize {
		return fmt.Errorf("a delivery of %d bytes is over the limit of %d", size, record.MaxBatchSize)
	} else if size > 0 {
		if batches, err = read(int(size)); err != nil {
			return err
		}
		defer batches.Release()
	}
	if s := f.subscription(d.GetSubscription()); s != nil {
		return s.replica.replicate(now, s, d, batches.Data)
	}
	return nil
}

func (f *Fetcher) subscription(number uint64) *subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.subscriptions[number]
}

// add puts a replica on the stream.
func (f *Fetcher) add(now time.Time, r *Replica, ask *clusterv1.Subscribe, fresh bool) *subscription {
	s := &subscription{replica: r, fetcher: f, number: ask.GetSubscription(), unsent: ask}
	f.mu.Lock()
	defer f.mu.Unlock()
	if fresh && len(f.subscriptions) == 0 {
		f.heard.Store(int64(f.set.stamp(now)))
	}
	f.subscriptions[s.number] = s
	return s
}

// report queues a replica's position, unless the leader has it already.
func (s *subscription) report(stored, start record.Offset) {
	f := s.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	if !s.queued && (s.unsent != nil || stored != s.stored || start != s.start) {
		s.queued = true
		f.pending = append(f.pending, s)
	}
	s.stored, s.start = stored, start
}

// cancel takes a replica off the stream.
func (s *subscription) cancel() {
	f := s.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.subscriptions, s.number)
	if s.unsent == nil {
		f.cancels = append(f.cancels, s.number)
	}
	if len(f.subscriptions) == 0 {
		f.pending = nil // no stream may come to drain it
	}
	f.wakeUp()
}
