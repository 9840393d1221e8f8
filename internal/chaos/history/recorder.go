package history

import (
	"fmt"
	"sync"
	"time"
)

// Recorder lets the parts of a run write one history.
type Recorder struct {
	began time.Time

	mu      sync.Mutex
	history History
	ended   bool
}

// NewRecorder returns a recorder whose clock starts now.
func NewRecorder() *Recorder {
	return &Recorder{began: time.Now(), history: History{
		Logs: map[Partition][]Entry{}, Compacted: map[string]bool{}, Transactions: map[Transaction]Outcome{},
	}}
}

// Now is the time since the run began.
func (r *Recorder) Now() time.Duration { return time.Since(r.began) }

// With gives use the history to itself. It must be quick, and keep nothing of it.
func (r *Recorder) With(use func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		use(&r.history)
	}
}

// Trouble records an anomaly that needs no proof.
func (r *Recorder) Trouble(kind Kind, format string, args ...any) {
	r.With(func(h *History) { h.Troubles = append(h.Troubles, Anomaly{kind, fmt.Sprintf(format, args...)}) })
}

// End returns the history. From then on With does nothing.
func (r *Recorder) End() *History {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	return &r.history
}
