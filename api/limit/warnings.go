package limit

import (
	"log/slog"
	"sync"
	"time"
)

// warningInterval keeps a client that reconnects in a loop from filling the log.
const warningInterval = time.Second

// Warnings logs at most one warning a second, with a count of those that it left out.
type Warnings struct {
	logger *slog.Logger

	mu      sync.Mutex
	last    time.Time
	skipped int
}

// Warn logs a warning, or counts it.
func (l *Warnings) Warn(message string, facts ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last) < warningInterval {
		l.skipped++
		return
	}
	if l.skipped > 0 {
		facts = append(facts, "warnings_skipped", l.skipped)
	}
	l.last, l.skipped = time.Now(), 0
	l.logger.Warn(message, facts...)
}
