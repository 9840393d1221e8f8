package workload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/record"
)

// A reader follows every partition of a topic from its start.
type reader struct {
	stage       *Stage
	name, topic string

	mu   sync.Mutex
	next map[history.Partition]record.Offset
}

func (s *Stage) newReader(topic string) *reader {
	return &reader{stage: s, name: fmt.Sprintf("r%d", s.readers.Add(1)), topic: topic, next: map[history.Partition]record.Offset{}}
}

func (r *reader) run(ctx context.Context) error {
	c, err := r.stage.connect(r.name)
	if err != nil {
		return err
	}
	defer c.Close()
	source, err := c.NewReader()
	if err != nil {
		return err
	}
	if err := Until(ctx, func() error { return source.Assign(ctx, r.topic, client.Earliest()) }); err != nil {
		return err
	}
	read := map[history.Partition][]history.Entry{}
	defer r.stage.Recorder.With(func(h *history.History) {
		for _, p := range partitionsOf(r.topic) {
			h.Readings = append(h.Readings, history.Reading{Reader: r.name, Partition: p, Entries: read[p]})
		}
	})
	for m, err := range source.Messages(ctx) {
		if stopped, only := errors.AsType[*client.ReadError](err); only {
			r.stage.Recorder.Trouble(history.ClientError, "%s: %v", r.name, err)
			r.reached(partitionOf(stopped.Topic, stopped.Partition), math.MaxInt64) // nobody need wait for it
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		p := partitionOf(m.Topic, m.Partition)
		read[p] = append(read[p], entryOf(m))
		r.reached(p, m.Offset+1)
	}
	return nil
}

func (r *reader) reached(p history.Partition, next record.Offset) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next[p] = next
}

func (r *reader) settle(ctx context.Context) error {
	last := r.stage.lastWritten(r.topic)
	return Until(ctx, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, p := range partitionsOf(r.topic) {
			if r.next[p] <= last[p] {
				return fmt.Errorf("%s is stuck at offset %d of %s, which has a record at %d", r.name, r.next[p], p, last[p])
			}
		}
		return nil
	})
}

// readLog records a partition's committed records.
func (s *Stage) readLog(ctx context.Context, p history.Partition) error {
	c, err := s.connect("check")
	if err != nil {
		return err
	}
	defer c.Close()
	source, err := c.NewReader(client.UntilEnd())
	if err != nil {
		return err
	}
	err = Until(ctx, func() error { return source.Assign(ctx, p.Topic, client.Earliest(), client.Partition(p.Number)) })
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w", p, err)
	}
	var log []history.Entry
	for m, err := range source.Messages(ctx) {
		if err != nil {
			return fmt.Errorf("%s cannot be read to its end: %w", p, err)
		}
		log = append(log, entryOf(m))
	}
	s.Recorder.With(func(h *history.History) { h.Logs[p] = log })
	return nil
}
