package grpcapi

import (
	"context"
	"errors"
	"io"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Fetch runs one goroutine for all of a stream's cursors, and one that receives. While the caller does not
// read, the first is held in SendMsg with one response, and the broker only notes which partitions changed.
func (s *logService) Fetch(stream sluicev1.LogService_FetchServer) error {
	ctx := stream.Context()
	requests, ended := make(chan *sluicev1.FetchRequest), make(chan error, 1)
	// The receiver cannot be interrupted: it ends when the handler has returned.
	s.workers.Go(func() {
		ended <- s.contain(sluicev1.LogService_Fetch_FullMethodName, func() error { return receiveFetches(ctx, stream, requests) })
	})

	cursors := newCursors(s.broker, auth.CallerOf(ctx), reachOf(ctx, s.broker))
	defer cursors.close()
	var response wire.FetchResponse
	defer response.Release()
	always := make(chan struct{})
	close(always)

	for halfClosed := false; !halfClosed || cursors.busy(); {
		var work <-chan struct{}
		if cursors.busy() {
			work = always
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-ended:
			if halfClosed = errors.Is(err, io.EOF); !halfClosed {
				return err
			}
		case request := <-requests:
			if err := cursors.apply(request); err != nil {
				return err
			}
		case <-cursors.watch.C():
			cursors.noteChanges()
		case <-work:
		}
		if cursors.fill(&response); len(response.Results) > 0 {
			if err := stream.SendMsg(&response); err != nil {
				return err
			}
			response.Release()
		}
	}
	return nil
}

func receiveFetches(ctx context.Context, stream sluicev1.LogService_FetchServer, requests chan<- *sluicev1.FetchRequest) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
