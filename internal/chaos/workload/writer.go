package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/id"
)

const (
	// A patient writer outlasts every fault. An impatient one gives records up, so that the history has refused
	// ones and ones of unknown outcome.
	patient   = 10 * time.Minute
	impatient = 1500 * time.Millisecond
	// sendInterval is how often a writer sends the records that have become due.
	sendInterval = 25 * time.Millisecond
)

// A writer sends records at a steady rate, whether or not they are being acknowledged.
type writer struct {
	stage    *Stage
	number   int32
	topic    string
	rate     int
	patience time.Duration
	random   *rand.Rand
	// shape, if set, gives each write its key.
	shape func(*history.Write, *rand.Rand)

	enough, ended chan struct{}
}

func (s *Stage) newWriter(topic string, rate int, patience time.Duration) *writer {
	return &writer{
		stage: s, number: s.writers.Add(1), topic: topic, rate: rate, patience: patience, random: s.newRandom(),
		enough: make(chan struct{}), ended: make(chan struct{}),
	}
}

func (w *writer) run(ctx context.Context) error {
	defer close(w.ended)
	c, err := w.stage.connect(fmt.Sprintf("w%d", w.number))
	if err != nil {
		return err
	}
	defer c.Close()
	producer, err := c.NewProducer(client.WithAcks(w.stage.Acks), client.WithAutoCreate(false), client.WithDeliveryTimeout(w.patience))
	if err != nil {
		return err
	}
	w.produce(ctx, producer)
	_ = producer.Close(ctx) // each record has its own result
	return nil
}

func (w *writer) produce(ctx context.Context, producer *client.Producer) {
	ticker := time.NewTicker(sendInterval)
	defer ticker.Stop()
	began := time.Now()
	for sent := int32(0); ; {
		select {
		case <-ticker.C:
		case <-w.enough:
			return
		case <-ctx.Done():
			return
		}
		// One partition at a time makes batches, where all of them at once would make single records.
		p := history.Partition{Topic: w.topic, Number: id.Partition(w.random.IntN(partitions))}
		for due := int32(time.Since(began).Seconds() * float64(w.rate)); sent < due && ctx.Err() == nil; sent++ {
			write := history.Write{ID: history.RecordID{Writer: w.number, Sequence: sent}, Partition: p}
			if w.shape != nil {
				w.shape(&write, w.random)
			}
			_ = w.stage.send(ctx, producer, write) // it is recorded
		}
	}
}

func (w *writer) settle(ctx context.Context) error {
	close(w.enough)
	select {
	case <-w.ended:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("writer w%d still has records for %s without a result", w.number, w.topic)
	}
}

// A probe writes one last record to each partition of a topic, with acks=all. Everything before it is then
// committed, and whoever has read it has read all.
type probe struct {
	stage  *Stage
	number int32
	topic  string
}

func (s *Stage) newProbe(topic string) *probe { return &probe{s, s.writers.Add(1), topic} }

func (*probe) run(context.Context) error { return nil }

func (p *probe) settle(ctx context.Context) error {
	c, err := p.stage.connect(fmt.Sprintf("w%d", p.number))
	if err != nil {
		return err
	}
	defer c.Close()
	producer, err := c.NewProducer(client.WithAutoCreate(false), client.WithDeliveryTimeout(patient))
	if err != nil {
		return err
	}
	defer func() { _ = producer.Close(ctx) }()
	var sequence int32
	for _, partition := range partitionsOf(p.topic) {
		err := Until(ctx, func() error {
			sequence++
			write := history.Write{ID: history.RecordID{Writer: p.number, Sequence: sequence}, Partition: partition, Key: "probe"}
			return p.stage.send(ctx, waiting{producer}, write)
		})
		if err != nil {
			return fmt.Errorf("%s takes no write: %w", partition, err)
		}
	}
	return nil
}

// waiting is a sender that returns only with the result.
type waiting struct{ *client.Producer }

func (p waiting) SendFunc(ctx context.Context, r client.Record, result func(client.Receipt, error)) error {
	receipt, err := p.Send(ctx, r)
	if err == nil {
		result(receipt, nil)
	}
	return err
}
