package cluster

import (
	"math/rand/v2"
	"time"
)

// Backoff is a pause that doubles with each failure in a row.
type Backoff struct{ First, Max time.Duration }

// Brisk suits a try that fails because news is still on its way.
var Brisk = Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}

// After returns the pause after that many failures, counted from 1. It varies by a fifth either way, so that
// clients that failed together do not return together.
func (b Backoff) After(failures int) time.Duration {
	pause := b.First
	for i := 1; i < failures && 0 < pause && pause < b.Max; i++ {
		pause *= 2
	}
	return time.Duration(float64(min(pause, max(b.First, b.Max))) * (0.8 + 0.4*rand.Float64()))
}
