package quorum

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatInterval is how often one of Raft's errors is worth a warning. It repeats them several times a second
// while a peer is down.
const repeatInterval = time.Minute

// logSink passes Raft's log to slog. Its errors become warnings, and the rest is detail: what matters of
// elections and membership is logged by this package in its own words.
type logSink struct {
	life   context.Context
	logger *slog.Logger

	mu     sync.Mutex
	warned map[string]time.Time
}

func raftLogger(life context.Context, logger *slog.Logger) hclog.Logger {
	l := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	l.RegisterSink(&logSink{life: life, logger: logger, warned: map[string]time.Time{}})
	return l
}

func (s *logSink) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from >= hclog.Error && s.life.Err() == nil && s.due(message) {
		level = slog.LevelWarn
	}
	if !s.logger.Enabled(s.life, level) {
		return
	}
	var attrs []slog.Attr
	for ; len(args) >= 2; args = args[2:] {
		value := fmt.Sprint(args[1])
		if format, ok := args[1].(hclog.Format); ok && len(format) > 0 {
			value = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
		attrs = append(attrs, slog.String(fmt.Sprint(args[0]), value))
	}
	s.logger.LogAttrs(s.life, level, "raft: "+message, attrs...)
}

func (s *logSink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last, ok := s.warned[message]; ok && time.Since(last) < repeatInterval {
		return false
	}
	s.warned[message] = time.Now()
	return true
}
