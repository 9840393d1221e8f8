// Package warnings keeps a client that reconnects in a loop from filling the log.
package warnings

import (
	"log/slog"
	"sync"
	"time"
)

const interval = time.Second

// Log writes at most one warning a second, with a count of those that it left out.
type Log struct {
	logger *slog.Logger

	mu      sync.Mutex
	last    time.Time
	skipped int
}

// New returns a log that writes to logger.
func New(logger *slog.Logger) *Log { return &Log{logger: logger} }

// Warn logs a warning, or counts it.
func (l *Log) Warn(message string, facts ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last) < interval {
		l.skipped++
		return
	}
	if l.skipped > 0 {
		facts = append(facts, "warnings_skipped", l.skipped)
	}
	l.last, l.skipped = time.Now(), 0
	l.logger.Warn(message, facts...)
}
