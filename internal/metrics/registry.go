// Package metrics is the one table of what a node measures, and the means to count it.
//
// Nothing is pushed. Whoever owns a figure keeps it, and a [Source] reads it when the node is scraped, so a series
// lasts exactly as long as its subject. What is counted on the data path is found beforehand, and takes only atomic
// additions. The package imports no Prometheus code: package exporter turns a scrape into Prometheus's formats.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// SourceTimeout is how long a source has. With sourceGrace on top, it is within Prometheus's default of 10 s.
	SourceTimeout = 5 * time.Second
	sourceGrace   = time.Second
	// MaxScrapes is how many scrapes run at once. Others wait.
	MaxScrapes = 4
)

// Source puts present values into a scrape. It returns soon after ctx ends, with what it has.
type Source func(ctx context.Context, s *Scrape)

// source is a [Source] and the number of its calls that have not returned.
type source struct {
	read    Source
	running atomic.Int32
}

// Registry has the sources of one node. Its methods are safe for concurrent use, and a nil one ignores its sources.
type Registry struct {
	byPartition bool
	turns       chan struct{}

	mu      sync.Mutex
	sources []*source
}

// NewRegistry returns a registry with no sources. With byPartition, its scrapes have the series by partition.
func NewRegistry(byPartition bool) *Registry {
	return &Registry{byPartition: byPartition, turns: make(chan struct{}, MaxScrapes)}
}

// Register adds a source for good.
func (r *Registry) Register(read Source) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources = append(r.sources, &source{read: read})
}

// Scrape asks all sources at once. One that panics, or is stuck on a disk, loses only its own series. The error tells
// of panics, and there are no samples only if ctx ended before the scrape had its turn.
//
// Nothing can wait for a stuck source. It is not asked again while [MaxScrapes] calls of it are left behind.
func (r *Registry) Scrape(ctx context.Context) ([]Sample, error) {
	select {
	case r.turns <- struct{}{}:
		defer func() { <-r.turns }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	r.mu.Lock()
	sources := slices.Clone(r.sources)
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, SourceTimeout)
	defer cancel()
	s, results, asked := &Scrape{byPartition: r.byPartition}, make(chan error, len(sources)), 0
	for _, from := range sources {
		if from.running.Load() < MaxScrapes {
			from.running.Add(1)
			asked++
			go func() { results <- from.ask(ctx, s) }()
		}
	}
	failed, panics := len(sources), error(nil)
	for late := time.After(SourceTimeout + sourceGrace); asked > 0; asked-- {
		select {
		case err := <-results:
			if panics = errors.Join(panics, err); err == nil {
				failed--
			}
		case <-late:
			asked = 0
		}
	}
	s.Put(SourcesFailed, float64(failed))
	return s.close(), panics
}

func (from *source) ask(ctx context.Context, s *Scrape) (err error) {
	defer from.running.Add(-1)
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a source of metrics panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	from.read(ctx, s)
	return nil
}
