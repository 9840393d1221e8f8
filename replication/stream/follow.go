package stream

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/replication"
)

// A follower redials after a pause that doubles between these bounds, or as soon as its metadata changes.
const shortestPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond

// Follower keeps the streams to a broker's leaders open.
type Follower struct {
	// Dial connects to a leader's peer address.
	Dial func(ctx context.Context, leader id.Node, address string) (net.Conn, error)
	// Silence is how long a leader may say nothing, or take to answer a dial, before it is dialled again.
	Silence time.Duration
	Logger  *slog.Logger
}

// Follow keeps a stream open whenever f has something to fetch, until ctx ends.
func (c Follower) Follow(ctx context.Context, f *replication.Fetcher) {
	for pause := shortestPause; ctx.Err() == nil; {
		var retry <-chan time.Time
		if address, ok := f.Target(time.Now()); ok {
			began := time.Now()
			err := c.fetch(ctx, address, f)
			c.Logger.Debug("the stream to a leader ended", "leader", f.Leader(), "cause", err)
			if time.Since(began) > longestPause {
				pause = shortestPause
			}
			select {
			case <-time.After(shortestPause): // even a storm of changes does not make this spin
			case <-ctx.Done():
			}
			retry, pause = time.After(pause-shortestPause), min(2*pause, longestPause)
		}
		select {
		case <-retry:
		case <-f.Ready():
		case <-ctx.Done():
		}
	}
}

func (c Follower) fetch(ctx context.Context, address string, f *replication.Fetcher) error {
	dialCtx, cancel := context.WithTimeout(ctx, c.Silence)
	conn, err := c.Dial(dialCtx, f.Leader(), address)
	cancel()
	if err != nil {
		return err
	}
	f.Open(time.Now())

	var sending sync.Mutex
	// The reader writes too, so it cannot be relied on to end a write that blocks.
	out := writer{conn: &watchedConn{Conn: conn, silence: c.Silence}}
	send := func() error {
		sending.Lock()
		defer sending.Unlock()
		for {
			req, err := f.Next()
			if req == nil {
				return err
			}
			if err := out.frame(req, nil); err != nil {
				return err
			}
		}
	}
	receive := func() error {
		in := newReader(conn, c.Silence)
		var resp clusterv1.FetchResponse
		for {
			if err := in.message(&resp); err != nil {
				return err
			}
			if err := f.Receive(time.Now(), &resp, in.bytes); err != nil {
				return err
			}
			// The acknowledgement goes out on this goroutine: a hand-off would add to every write's wait.
			if err := send(); err != nil {
				return err
			}
		}
	}
	return run(ctx, conn, receive, f.Ready(), send)
}
