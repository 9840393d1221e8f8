package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAMeasurementIsSharedAndHoldsNobodyForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made atomic.Int64
		var stuck atomic.Bool
		d := newOnDemand(time.Second, func(ctx context.Context) int64 {
			if time.Sleep(time.Millisecond); stuck.Load() {
				<-ctx.Done()
			}
			return made.Add(1)
		})
		go d.run(t.Context())
		expect := func(want int64, wantOK bool, wait time.Duration) {
			began := time.Now()
			if got, ok := d.get(t.Context()); got != want || ok != wantOK || time.Since(began) != wait {
				t.Errorf("got %d, %t after %s, want %d, %t after %s", got, ok, time.Since(began), want, wantOK, wait)
			}
		}
		time.Sleep(time.Hour)
		var askers sync.WaitGroup
		for range 10 {
			askers.Go(func() { expect(1, true, time.Millisecond) })
		}
		askers.Wait()
		expect(1, true, 0)
		time.Sleep(time.Hour)
		expect(2, true, time.Millisecond)

		stuck.Store(true)
		time.Sleep(time.Second)
		expect(2, true, standInPatience)
		time.Sleep(standInAge)
		expect(0, false, measuringPatience)
	})
}

func TestDiskGrowthLooksBackAnHour(t *testing.T) {
	var g diskGrowth
	var growth int64
	var period time.Duration
	began := time.Now()
	for second := range int64(2*3600 + 1) {
		growth, period = g.note(began.Add(time.Duration(second)*time.Second), 1e6-2*second)
	}
	if growth != 2*3600 || period != time.Hour {
		t.Errorf("the disk has grown by %d in %s, want 7200 in an hour", growth, period)
	}
}
