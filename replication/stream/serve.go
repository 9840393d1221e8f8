package stream

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/replication"
)

// followerSilence is how long a leader keeps the stream of a follower that says nothing. Whether that
// follower is in sync is another matter, and does not depend on it.
const followerSilence = 30 * time.Second

// Serve feeds every follower that connects, until ctx ends. It closes the listener.
func Serve(ctx context.Context, listener net.Listener, set *replication.Set, logger *slog.Logger) {
	var streams sync.WaitGroup
	defer streams.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		streams.Go(func() {
			err := feed(ctx, conn, set.NewFeed())
			logger.Debug("a follower's stream ended", "from", conn.RemoteAddr(), "cause", err)
		})
	}
}

func feed(ctx context.Context, conn net.Conn, f *replication.Feed) error {
	defer f.Close()
	receive := func() error {
		in := newReader(conn, followerSilence)
		var req clusterv1.FetchRequest
		for {
			if err := in.message(&req); err != nil {
				return err
			}
			if err := f.Receive(time.Now(), &req); err != nil {
				return err
			}
		}
	}
	out := writer{conn: conn}
	send := func() error {
		for {
			next, err := f.Next(time.Now())
			if next == nil {
				return err
			}
			err = out.frame(&next.Response, next.Batches)
			next.Batches.Release()
			if err != nil {
				return err
			}
		}
	}
	return run(ctx, conn, receive, f.Ready(), send)
}

// run drives both directions of a stream until one of them fails or ctx ends, and closes the connection.
func run(ctx context.Context, conn net.Conn, receive func() error, ready <-chan struct{}, send func() error) error {
	group, ctx := errgroup.WithContext(ctx)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	group.Go(receive)
	group.Go(func() error {
		for {
			if err := send(); err != nil {
				return err
			}
			select {
			case <-ready:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}
