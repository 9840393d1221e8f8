package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/client"
)

// A Reader is the part of [client.Reader] that a run uses.
type Reader interface {
	Poll(ctx context.Context) ([]client.Message, error)
}

// Drain reads a backlog until its end, or until a bound of load is reached. Latency is the wait for each poll.
func Drain(ctx context.Context, reader Reader, load Load, meter *Meter) error {
	began := meter.start()
	defer meter.stop()
	bounded, cancel := ctx, func() {}
	if load.Duration > 0 {
		bounded, cancel = context.WithDeadline(ctx, began.Add(load.Duration))
	}
	defer cancel()
	for read := int64(0); load.Records == 0 || read < load.Records; {
		asked := time.Now()
		messages, err := reader.Poll(bounded)
		switch {
		case errors.Is(err, io.EOF), bounded.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		}
		meter.observe(time.Since(asked))
		if load.Records > 0 {
			messages = messages[:min(int64(len(messages)), load.Records-read)]
		}
		bytes := 0
		for i := range messages {
			bytes += len(messages[i].Value)
		}
		read += int64(len(messages))
		meter.count(int64(len(messages)), int64(bytes))
	}
	return nil
}

// MarkSize is the smallest record that [Follow] can send: it holds the run's id and the time of sending.
const MarkSize = 16

// Follow writes load, which has a rate or is synchronous, while reader waits at the topic's end. Latency runs
// from the send of each record to its arrival. Once all are written, the last may take patience to arrive.
func Follow(ctx context.Context, producer Producer, reader Reader, load Load, patience time.Duration, meter *Meter) error {
	sending := newRun(producer, load, NewMeter())
	runID, began := rand.Uint64(), meter.start()
	defer meter.stop()
	sending.mark = func(value []byte, sent time.Time) {
		binary.LittleEndian.PutUint64(value, runID)
		binary.LittleEndian.PutUint64(value[8:], uint64(sent.Sub(began)))
	}

	var written atomic.Bool
	caughtUp := func() bool { return written.Load() && meter.records.Load() >= sending.meter.records.Load() }
	group, ctx := errgroup.WithContext(ctx)
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	group.Go(func() error {
		defer stopReading()
		for !caughtUp() {
			messages, err := reader.Poll(reading)
			if err != nil {
				if caughtUp() {
					return nil
				}
				return err
			}
			measureArrivals(messages, runID, time.Since(began), meter)
		}
		return nil
	})
	group.Go(func() error {
		if err := sending.write(ctx); err != nil {
			return err
		}
		if written.Store(true); caughtUp() {
			stopReading()
		}
		select {
		case <-reading.Done():
			return nil
		case <-time.After(patience):
			return fmt.Errorf("%d records were written, but after %s only %d have been read",
				sending.meter.records.Load(), patience, meter.records.Load())
		}
	})
	return group.Wait()
}

// measureArrivals passes over what others have written to the topic.
func measureArrivals(messages []client.Message, runID uint64, now time.Duration, meter *Meter) {
	for i := range messages {
		if value := messages[i].Value; len(value) >= MarkSize && binary.LittleEndian.Uint64(value) == runID {
			meter.observe(now - time.Duration(binary.LittleEndian.Uint64(value[8:])))
			meter.count(1, int64(len(value)))
		}
	}
}
