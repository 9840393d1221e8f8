package metrics

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

// Door is a protocol by which clients come in.
type Door string

// The doors.
const (
	GRPC  Door = "grpc"
	Kafka Door = "kafka"
	HTTP  Door = "http"
)

// RequestCounter counts the requests of one kind. Its methods are safe for concurrent use.
type RequestCounter struct {
	timed   Durations
	untimed atomic.Uint64
	errors  sync.Map // of *atomic.Uint64 by errcode.Code
}

// CountRequests returns a counter for each of a door's kinds of request. Since they are all named here, no client can
// add one.
func (r *Registry) CountRequests(door Door, kinds []string) map[string]*RequestCounter {
	counters := make(map[string]*RequestCounter, len(kinds))
	for _, kind := range kinds {
		counters[kind] = new(RequestCounter)
	}
	r.Register(func(_ context.Context, s *Scrape) {
		for kind, c := range counters {
			c.report(s, string(door), kind)
		}
	})
	return counters
}

// Answered counts a request, with its duration and its errors.
func (c *RequestCounter) Answered(took time.Duration, errors Errors) {
	c.timed.Observe(took)
	c.Failed(errors)
}

// Received counts a request that has no answer of its own, and so no duration.
func (c *RequestCounter) Received() { c.untimed.Add(1) }

// Refused counts a request that was not served at all.
func (c *RequestCounter) Refused(code errcode.Code) {
	c.Received()
	c.Failed(ErrorsOf(code))
}

// Failed counts errors, and no request.
func (c *RequestCounter) Failed(errors Errors) {
	for _, code := range errors.codes[:errors.count] {
		found, ok := c.errors.Load(code)
		if !ok {
			found, _ = c.errors.LoadOrStore(code, new(atomic.Uint64))
		}
		found.(*atomic.Uint64).Add(1)
	}
}

func (c *RequestCounter) report(s *Scrape, door, kind string) {
	for code, count := range c.errors.Range {
		s.Put(RequestErrors, float64(count.(*atomic.Uint64).Load()), door, kind, code.(errcode.Code).String())
	}
	durations := c.timed.sample(RequestDuration, door, kind)
	timed := durations.Count()
	if timed > 0 {
		s.put(durations)
	}
	s.Put(Requests, float64(timed+c.untimed.Load()), door, kind)
}

// Errors is the different codes in one answer, up to seven. The zero value has none.
type Errors struct {
	codes [7]errcode.Code
	count uint16
}

// ErrorsOf returns the errors of an answer that has only one code, which may be [errcode.None].
func ErrorsOf(code errcode.Code) (e Errors) {
	e.Add(code)
	return e
}

// Add notes a code, unless it is [errcode.None].
func (e *Errors) Add(code errcode.Code) {
	if code != errcode.None && int(e.count) < len(e.codes) && !slices.Contains(e.codes[:e.count], code) {
		e.codes[e.count] = code
		e.count++
	}
}
