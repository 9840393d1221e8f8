package grpcapi

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/quota"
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

	meter := tallyOf(ctx).meter
	cursors := newCursors(s.broker, auth.CallerOf(ctx), reachOf(ctx, s.broker), meter.host)
	defer cursors.close()
	var response wire.FetchResponse
	defer response.Release()
	always := make(chan time.Time)
	close(always)
	size := 0 // of the last response's batches
	throttle := s.broker.Throttle(quota.Fetch)
	var pause time.Duration // until the quota allows another

	for halfClosed := false; !halfClosed || cursors.busy(); {
		var work <-chan time.Time
		switch {
		case pause > 0:
			work = time.After(min(pause, broker.ThrottleStep))
		case cursors.starved && size == 0:
			work = time.After(limit.StarvedPause)
		case cursors.busy():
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
		if pause = throttle.Waits(cursors.caller).Paid; pause > 0 {
			continue
		}
		if size = cursors.fill(&response, meter.replies, throttle.Portion()); len(response.Results) > 0 {
			pause = throttle.Charge(cursors.caller, size).Paid
			response.ThrottleMs = broker.ThrottleMillis(pause)
			err := stream.SendMsg(&response)
			if meter.replies.Add(-size); err != nil { // the meter counts what gRPC has queued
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
