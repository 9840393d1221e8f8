package sim

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/buffer"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/replication"
)

const (
	// followerSilence is how long a leader keeps the stream of a follower that says nothing.
	followerSilence = 30 * time.Second
	// A follower redials after a pause that doubles between these bounds, or as soon as its metadata changes.
	shortestPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
)

// feed is the leader's end of a fetch stream. With fetch, it does what package stream does with goroutines,
// and like that it acts only on the signals that it is given, so that a lost wake-up shows.
type feed struct {
	*replication.Feed
	process  *process
	socket   *socket
	follower *fetch
	// subscribes has what the follower has asked for, by number.
	subscribes map[uint64]*clusterv1.Subscribe
}

// fetch is the follower's end of its streams to one leader.
type fetch struct {
	*replication.Fetcher
	process *process
	// leader is the other end of the present stream, and nil between streams.
	leader *feed
	socket *socket
	// dialling is set while signals have to wait.
	dialling bool
	pause    time.Duration
	// retry numbers the timers, of which only the last counts.
	retry int
}

func (p *process) wakeStreams() {
	if signalled(p.set.FetchersChanged()) {
		for _, fetcher := range p.set.Fetchers()[len(p.fetches):] {
			f := &fetch{Fetcher: fetcher, process: p, pause: shortestPause}
			p.fetches = append(p.fetches, f)
			p.after(0, dataLane, f.wake)
		}
	}
	for _, f := range p.feeds {
		if signalled(f.Ready()) {
			p.after(p.w.latency()/4, dataLane, f.send)
		}
	}
	for _, f := range p.fetches {
		if !f.dialling && signalled(f.Ready()) {
			p.after(p.w.latency()/4, dataLane, f.wake)
		}
	}
}

func (p *process) endSilentStreams() {
	for _, f := range p.fetches {
		if f.leader != nil && f.socket.silence() > p.w.plan.sessionTimeout {
			f.socket.end()
		}
	}
	if i := slices.IndexFunc(p.feeds, func(f *feed) bool { return f.socket.silence() > followerSilence }); i >= 0 {
		p.feeds[i].socket.end()
	}
}

func (f *fetch) wake() {
	switch {
	case f.leader != nil:
		f.send()
	case !f.dialling:
		if _, wanted := f.Target(f.process.w.now()); wanted {
			f.dialling = true
			f.process.after(f.process.w.latency(), dataLane, f.dial)
		}
	}
}

func (f *fetch) dial() {
	p, w := f.process, f.process.w
	b := w.broker(f.Leader())
	switch linked := w.linked(p.node, b.node); {
	case linked && b.refuses():
		f.ended()
	case !linked || !b.up() || b.process.control.off || !b.process.runs(controlLane):
		p.after(w.between(0, w.plan.sessionTimeout), dataLane, f.ended)
	default:
		near, far := connect(&p.actor, &b.process.actor, dataLane)
		f.socket, f.leader, f.dialling = near, b.process.accept(far, f), false
		near.ended = f.ended
		f.Open(w.now())
		f.send()
	}
}

func (f *fetch) ended() {
	f.leader, f.dialling = nil, true
	f.retry++
	retry := f.retry
	f.process.after(shortestPause, dataLane, func() { f.dialling = false })
	f.process.after(shortestPause+f.pause, dataLane, func() {
		if f.retry == retry {
			f.dialling = false
			f.wake()
		}
	})
	f.pause = min(2*f.pause, longestPause)
}

func (f *fetch) send() {
	for f.leader != nil {
		next, err := f.Next()
		if err != nil {
			f.fail(err)
		}
		if next == nil {
			return
		}
		request, leader := proto.CloneOf(next), f.leader
		if w := f.process.w; w.options.Messages {
			w.notef("broker %d to leader %d: %v", f.process.node, f.Leader(), request)
		}
		f.socket.send(func() { leader.receive(request) })
	}
}

func (f *fetch) receive(response *clusterv1.FetchResponse, batches []byte) {
	w := f.process.w
	for _, redirect := range response.GetRedirects() {
		if redirect.GetDivergence() != nil {
			w.counts[truncations]++
		} else if redirect.GetOrigin() != nil {
			w.counts[originResets]++
		}
	}
	err := f.Receive(w.now(), response, func(size int) (buffer.Slice, error) {
		lent := f.process.lend(batches[:size])
		batches = batches[size:]
		return lent, nil
	})
	if err != nil {
		f.fail(err)
		return
	}
	f.pause = shortestPause
	f.send()
}

func (f *fetch) fail(err error) {
	f.process.w.notef("broker %d ends its stream to leader %d: %v", f.process.node, f.Leader(), err)
	f.socket.end()
}

// lend copies data to a buffer that the process must have released by the time that it stops.
func (p *process) lend(data []byte) buffer.Slice {
	owner := buffer.Get(len(data))
	p.buffers.Admit(owner)
	copy(owner.Bytes(), data)
	return buffer.Slice{Data: owner.Bytes(), Owner: owner}
}

// collect copies and releases what the process has handed out.
func (p *process) collect(chain buffer.Chain) []byte {
	for _, part := range chain {
		p.buffers.Admit(part.Owner)
	}
	defer chain.Release()
	return chain.AppendTo(nil)
}

func (p *process) accept(s *socket, follower *fetch) *feed {
	f := &feed{Feed: p.set.NewFeed(), process: p, socket: s, follower: follower, subscribes: map[uint64]*clusterv1.Subscribe{}}
	p.feeds = append(p.feeds, f)
	s.ended = func() {
		p.feeds = slices.DeleteFunc(p.feeds, func(other *feed) bool { return other == f })
		f.Close()
	}
	return f
}

func (f *feed) receive(request *clusterv1.FetchRequest) {
	for _, ask := range request.GetSubscribes() {
		f.subscribes[ask.GetSubscription()] = ask
	}
	if err := f.Receive(f.process.w.now(), request); err != nil {
		f.socket.end()
	}
}

func (f *feed) send() {
	p, w := f.process, f.process.w
	for !f.socket.closed {
		out, err := f.Next(w.now())
		if err != nil {
			f.socket.end()
		}
		if out == nil {
			return
		}
		response, batches := proto.CloneOf(&out.Response), p.collect(out.Batches)
		f.checkDeliveries(response)
		if w.options.Messages {
			w.notef("leader %d to broker %d: %v", p.node, f.follower.process.node, response)
		}
		f.socket.send(func() { f.follower.receive(response, batches) })
	}
}
