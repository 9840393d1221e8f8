package stream

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/storage"
)

func TestFollowerGivesUpALeaderThatStopsReading(t *testing.T) {
	cluster, logger := metadatatest.New(1, 2), slog.New(slog.DiscardHandler)
	cluster.CreateTopic("orders", 1, 2)
	store, err := storage.Open(vfs.NewMem(), "/", storage.Options{})
	if err != nil {
		t.Fatal(err)
	}
	set := replication.NewSet(time.Now(), replication.Config{
		Node: 2, Process: cluster.Image().Broker(2).Process, Store: store, Logger: logger, Spawn: func(func(func() time.Time)) {},
	})
	set.Apply(time.Now(), cluster.Image())

	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = (&writer{conn: far}).frame(&clusterv1.FetchResponse{Ping: 1}, nil) }()
	follower := Follower{Dial: func(context.Context, id.Node, string) (net.Conn, error) { return near, nil }, Silence: 100 * time.Millisecond}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := follower.fetch(ctx, "", set.Fetchers()[0]); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the stream ends with %v, want a time-out of its own", err)
	}
}
