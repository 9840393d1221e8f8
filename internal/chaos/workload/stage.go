package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// retryInterval passes between two tries, and between two looks at a condition.
const retryInterval = 50 * time.Millisecond

// Stage is what the actors share.
type Stage struct {
	Brokers []string
	// Access is how the actors log in, if they must.
	Access []client.Option
	Acks   client.Acks
	// Rate is the records a second of all writers together.
	Rate     int
	Seed     uint64
	Recorder *history.Recorder
	// GiveUpAfter, if set, is the delivery time-out of the impatient writers.
	GiveUpAfter time.Duration

	writers, readers, transactions, streams atomic.Int32
	acknowledged                            atomic.Int64
}

// Acknowledged counts the records that have been so far.
func (s *Stage) Acknowledged() int64 { return s.acknowledged.Load() }

// connect returns a client of its own for an actor, so that each has its own idea of the cluster.
func (s *Stage) connect(name string, options ...client.Option) (*client.Client, error) {
	return client.New(append(slices.Concat(s.Access, options), client.WithBrokers(s.Brokers...), client.WithClientID("chaos-"+name))...)
}

// newRandom returns the next of the seed's streams of numbers.
func (s *Stage) newRandom() *rand.Rand {
	return rand.New(rand.NewPCG(s.Seed, uint64(s.streams.Add(1))))
}

// send gives a record to a producer, and records it and its result.
func (s *Stage) send(ctx context.Context, p sender, w history.Write) error {
	var index int
	w.Sent, w.Offset = s.Recorder.Now(), record.NoOffset
	s.Recorder.With(func(h *history.History) { index, h.Writes = len(h.Writes), append(h.Writes, w) })
	result := func(receipt client.Receipt, err error) {
		done := s.Recorder.Now()
		s.Recorder.With(func(h *history.History) {
			w := &h.Writes[index]
			w.Done = done
			if failure, failed := errors.AsType[*client.ProduceError](err); failed && !failure.MaybeWritten {
				w.Outcome = history.Refused
			} else if err == nil {
				w.Outcome, w.Offset = history.Acknowledged, receipt.Offset
				s.acknowledged.Add(1)
			}
		})
	}
	err := p.SendFunc(ctx, recordOf(w), result)
	if err != nil {
		result(client.Receipt{}, err)
	}
	return err
}

type sender interface {
	SendFunc(context.Context, client.Record, func(client.Receipt, error)) error
}

// lastWritten returns the offset of the last record that was sent to each partition of a topic, and acknowledged.
func (s *Stage) lastWritten(topic string) map[history.Partition]record.Offset {
	last := map[history.Partition]record.Offset{}
	s.Recorder.With(func(h *history.History) {
		for i := len(h.Writes) - 1; i >= 0 && len(last) < partitions; i-- {
			w := &h.Writes[i]
			if _, found := last[w.Partition]; !found && w.Partition.Topic == topic && w.Outcome == history.Acknowledged {
				last[w.Partition] = w.Offset
			}
		}
	})
	return last
}

func partitionsOf(topic string) []history.Partition {
	all := make([]history.Partition, partitions)
	for i := range all {
		all[i] = history.Partition{Topic: topic, Number: id.Partition(i)}
	}
	return all
}

func partitionOf(topic string, p client.Partition) history.Partition {
	return history.Partition{Topic: topic, Number: id.Partition(p)}
}

// Until calls try until it succeeds. If ctx ends first, it returns the last failure that ctx did not cause.
func Until(ctx context.Context, try func() error) error {
	err := try()
	for err != nil && Sleep(ctx, retryInterval) {
		if latest := try(); latest == nil || ctx.Err() == nil {
			err = latest
		}
	}
	return err
}

// Sleep waits, and reports whether ctx lasted that long.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
