package grpcapi

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
)

func TestFullProduceStreamWaitsForResults(t *testing.T) {
	for name, c := range map[string]struct{ batches, size int }{
		"batches": {maxPendingBatches, 1},
		"bytes":   {4, maxPendingBytes / 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &produceStream{wake: make(chan struct{}, 1)}
				p.room.L = &p.mu
				taken, ended := 0, make(chan error)
				go func() {
					err := p.take(c.size)
					for ; err == nil; err = p.take(c.size) {
						taken++
					}
					ended <- err
				}()
				if synctest.Wait(); taken != c.batches {
					t.Fatalf("took %d batches, want %d", taken, c.batches)
				}
				_ = p.settle([]*write{{size: c.size}})
				if synctest.Wait(); taken != c.batches+1 {
					t.Fatalf("after one result, took %d batches", taken)
				}
				p.close(io.EOF)
				if err := <-ended; !errors.Is(err, io.EOF) {
					t.Errorf("the receiver ended with %v", err)
				}
				if end := p.settle(nil); end != nil {
					t.Errorf("the stream ends with %v while results are due", end)
				}
			})
		})
	}
}
