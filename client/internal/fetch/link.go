package fetch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// link is one stream to one broker. It ends when it fails, or has no cursor left.
type link struct {
	fetcher *Fetcher
	address string
	ctx     context.Context
	cancel  context.CancelFunc
	wake    chan struct{}

	cursors map[uint64]*cursor
	// What the next request will say.
	opens   map[uint64]*sluicev1.OpenCursor
	closes  []uint64
	credits []*sluicev1.Credit
}

// delivery is a result whose batches have been checked, up to the first that is damaged.
type delivery struct {
	*wire.FetchResult
	batches []record.Batch
	damage  error
}

func (f *Fetcher) link(address string) *link {
	l := f.links[address]
	if l == nil {
		l = &link{
			fetcher: f, address: address, wake: make(chan struct{}, 1),
			cursors: map[uint64]*cursor{}, opens: map[uint64]*sluicev1.OpenCursor{},
		}
		l.ctx, l.cancel = context.WithCancel(f.ctx)
		f.links[address] = l
		f.tasks.Go(l.run)
	}
	return l
}

func (l *link) open(c *cursor) {
	l.fetcher.lastID++
	c.link, c.id = l, l.fetcher.lastID
	open := &sluicev1.OpenCursor{
		Cursor: c.id, TopicId: c.topic.ID.Bytes(), Partition: c.key.Partition, Offset: int64(c.fetched.offset),
		CreditBytes: int64(c.credit), LeaderEpoch: new(int32(c.leader.Epoch)), Isolation: l.fetcher.config.Isolation,
	}
	if c.fetched.epoch != record.NoLeaderEpoch {
		open.LastReadEpoch = new(int32(c.fetched.epoch))
	}
	l.cursors[c.id], l.opens[c.id] = c, open
	l.nudge()
}

func (l *link) grant(c *cursor, bytes int) {
	l.credits = append(l.credits, &sluicev1.Credit{Cursor: c.id, Bytes: int64(bytes)})
	l.nudge()
}

func (l *link) close(c *cursor) {
	if l.opens[c.id] == nil {
		l.closes = append(l.closes, c.id)
		l.nudge()
	}
	delete(l.opens, c.id)
	delete(l.cursors, c.id)
	if c.link = nil; len(l.cursors) == 0 {
		l.cancel()
		delete(l.fetcher.links, l.address)
	}
}

func (l *link) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) run() {
	f := l.fetcher
	s, err := f.cluster.Open(l.ctx, l.address, cluster.Fetch)
	if err == nil {
		defer s.Close()
		f.tasks.Go(func() { l.send(s) })
		if err = s.Explain(l.receive(s)); errcode.Of(err) == errcode.UnknownServerError {
			err = errcode.New(errcode.NetworkException, "%w", err)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	now, cursors := time.Now(), slices.Collect(maps.Values(l.cursors))
	for _, c := range cursors {
		c.interrupted(now, err)
	}
	for _, c := range cursors { // only now, when none can be opened on this link again
		c.advance(now)
	}
}

func (l *link) send(s *cluster.Stream) {
	for {
		select {
		case <-l.wake:
		case <-l.ctx.Done():
			return
		}
		l.fetcher.mu.Lock()
		request := &sluicev1.FetchRequest{Close: l.closes, Open: slices.Collect(maps.Values(l.opens)), Credit: l.credits}
		l.closes, l.credits = nil, nil
		clear(l.opens)
		l.fetcher.mu.Unlock()
		if s.SendMsg(request) != nil {
			return // the receiver learns the cause
		}
	}
}

func (l *link) receive(s *cluster.Stream) error {
	for {
		// The response is never released: its bytes go to the application, and the collector frees them.
		var response wire.FetchResponse
		if err := s.RecvMsg(&response); err != nil {
			return err
		}
		if tell := l.fetcher.config.Observer.Throttled; tell != nil && response.ThrottleMs > 0 {
			tell(l.address, time.Duration(response.ThrottleMs)*time.Millisecond)
		}
		deliveries := make([]delivery, len(response.Results))
		for i := range deliveries {
			deliveries[i] = check(&response.Results[i])
		}
		l.fetcher.cluster.Follow(l.deliver(deliveries)...)
		l.awaitRoom()
	}
}

func check(result *wire.FetchResult) delivery {
	d := delivery{FetchResult: result}
	for _, part := range result.Batches {
		for rest := part.Data; len(rest) > 0; {
			var b record.Batch
			if b, rest, d.damage = record.Next(rest); d.damage == nil {
				d.damage = b.Verify()
			}
			if d.damage != nil {
				return d
			}
			d.batches = append(d.batches, b)
		}
	}
	return d
}

// deliver passes results to their cursors, and returns the leader hints among them.
func (l *link) deliver(deliveries []delivery) (hints []cluster.Hint) {
	l.fetcher.mu.Lock()
	defer l.fetcher.mu.Unlock()
	now := time.Now()
	for i := range deliveries {
		d := &deliveries[i]
		c := l.cursors[d.Cursor]
		switch {
		case c == nil:
			continue
		case d.Error == nil:
			c.receive(d, now)
		default:
			hints = append(hints, cluster.Hint{Topic: c.topic, Partition: c.key.Partition, Leader: d.Error.GetLeader()})
			c.interrupted(now, cluster.ItemError(d.Error))
			if d.Truncation != nil {
				c.divergence = record.Offset(d.Truncation.GetEndOffset())
			}
		}
		c.advance(now)
	}
	return hints
}

// awaitRoom leaves the stream unread while the fetcher is at its limit, which credit alone cannot ensure:
// every partition may overdraw by a batch. A selective fetcher parks cursors instead, since what it wants
// most may be next on the stream.
func (l *link) awaitRoom() {
	f := l.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.buffered >= f.config.Prefetch && !f.selective() && l.ctx.Err() == nil {
		room := f.room.Wait()
		f.mu.Unlock()
		select {
		case <-room:
		case <-l.ctx.Done():
		}
		f.mu.Lock()
	}
}
