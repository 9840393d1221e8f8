package broker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPaceRestsInProportionUntilItsSpareTimeIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		p := pace{resumed: time.Now(), spare: 100 * ms}
		for i, step := range []struct{ work, rest time.Duration }{{2 * ms, 0}, {8 * ms, 40 * ms}, {50 * ms, 60 * ms}, {50 * ms, 0}} {
			time.Sleep(step.work)
			began := time.Now()
			if p.rest(t.Context()); time.Since(began) != step.rest {
				t.Errorf("step %d rested for %v, want %v", i, time.Since(began), step.rest)
			}
		}
	})
}

func TestAStoppingBrokerDoesNotRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		began := time.Now()
		p := pace{resumed: began.Add(-time.Second), spare: time.Hour}
		if p.rest(ctx); time.Since(began) != 0 {
			t.Errorf("rested for %v", time.Since(began))
		}
	})
}
