// Package workload holds the clients of a chaos run. They use the SDK as an application would, and record all
// that they do and see.
//
// A [Workload] is some topics and a cast of actors. To add one, write its actors and list it in [All].
package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/chaos/history"
)

const (
	// Replicas is how many each partition has.
	Replicas = 3
	// partitions gives each broker one to lead.
	partitions = 3
)

// Workload is a way to use a cluster.
type Workload struct {
	// Name is its word in --workload.
	Name   string
	Topics []client.NewTopic
	// Idempotent says that it cannot run without acks=all.
	Idempotent bool
	cast       func(*Stage) []actor
}

// An actor is a client, or a crowd of them.
type actor interface {
	// run works until ctx ends, if not told to settle before. An error is one that no fault excuses.
	run(ctx context.Context) error
	// settle returns once the actor has shown that it makes progress, and has done all that there is to do. It
	// is called after the faults have ended and the actors before it have settled.
	settle(ctx context.Context) error
}

// All returns the workloads, the default one first.
func All() []Workload { return []Workload{logWorkload(), transactionsWorkload()} }

func logWorkload() Workload {
	const events, table = "events", "table"
	return Workload{
		Name:   "log",
		Topics: []client.NewTopic{newTopic(events, nil), newTable(table)},
		cast: func(s *Stage) []actor {
			third := s.Rate / 3
			return append([]actor{
				s.newWriter(events, s.Rate-2*third, patient), s.newWriter(events, third, cmp.Or(s.GiveUpAfter, impatient)),
				s.newTableWriter(table, third),
				s.newProbe(events), s.newProbe(table),
				s.newReader(events), s.newReader(events), s.newReader(table),
			}, s.newGroup("readers", events)...)
		},
	}
}

// newTopic describes a topic that keeps its records, whatever the brokers' defaults are.
func newTopic(name string, settings map[string]string) client.NewTopic {
	all := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
	maps.Copy(all, settings)
	return client.NewTopic{Name: name, Partitions: partitions, Replicas: Replicas, Settings: all}
}

// CreateTopics makes the workload's topics, and tries until ctx ends.
func (w Workload) CreateTopics(ctx context.Context, admin *client.Admin) error {
	for _, topic := range w.Topics {
		err := Until(ctx, func() error {
			if _, err := admin.CreateTopic(ctx, topic); !errors.Is(err, errcode.TopicAlreadyExists) {
				return err
			}
			return nil // an earlier try made it
		})
		if err != nil {
			return fmt.Errorf("cannot create topic %s: %w", topic.Name, err)
		}
	}
	return nil
}

// Load is a workload that is running.
type Load struct {
	stage  *Stage
	topics []client.NewTopic
	actors []actor
	end    context.CancelFunc
	tasks  sync.WaitGroup
}

// Start sets the actors going. The topics must exist.
func (w Workload) Start(stage *Stage) *Load {
	ctx, end := context.WithCancel(context.Background())
	l := &Load{stage: stage, topics: w.Topics, actors: w.cast(stage), end: end}
	for _, a := range l.actors {
		l.tasks.Go(func() {
			if err := a.run(ctx); err != nil && ctx.Err() == nil {
				stage.Recorder.Trouble(history.ClientError, "%v", err)
			}
		})
	}
	return l
}

// Settle ends the load, and waits for every actor to finish its work. The error says which one did not.
func (l *Load) Settle(ctx context.Context) error {
	for _, a := range l.actors {
		if err := a.settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stop ends the actors, settled or not. It may be called again.
func (l *Load) Stop() {
	l.end()
	l.tasks.Wait()
}

// ReadLogs records what each partition holds in the end. It comes after Stop, so that it has all that any
// actor has seen.
func (l *Load) ReadLogs(ctx context.Context) error {
	var all []history.Partition
	for _, topic := range l.topics {
		all = append(all, partitionsOf(topic.Name)...)
	}
	errs := make([]error, len(all))
	var reads sync.WaitGroup
	for i, p := range all {
		reads.Go(func() { errs[i] = l.stage.readLog(ctx, p) })
	}
	reads.Wait()
	return errors.Join(errs...)
}
