package bench

import (
	"context"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client"
)

// A Producer is the part of [client.Producer] that a run uses.
type Producer interface {
	Send(ctx context.Context, r client.Record) (client.Receipt, error)
	SendFunc(ctx context.Context, r client.Record, done func(client.Receipt, error)) error
	Flush(ctx context.Context) error
}

// Produce writes load, and measures from each send to its result. The first record that fails ends the run.
func Produce(ctx context.Context, producer Producer, load Load, meter *Meter) error {
	return newRun(producer, load, meter).write(ctx)
}

// A run is one writing of a load.
type run struct {
	Load
	producer Producer
	meter    *Meter
	values   letters
	mark     func(value []byte, sent time.Time) // if set, changes each value before it is sent

	began  time.Time
	fail   context.CancelCauseFunc
	timers sync.Pool // of *timer
}

func newRun(producer Producer, load Load, meter *Meter) *run {
	return &run{Load: load, producer: producer, meter: meter, values: newLetters(load.RecordSize)}
}

func (r *run) write(ctx context.Context) error {
	ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	r.began = r.meter.start()
	defer r.meter.stop()
	var writers sync.WaitGroup
	for writer := range r.Writers {
		writers.Go(func() {
			if err := r.writeShare(ctx, writer); err != nil {
				r.fail(err)
			}
		})
	}
	writers.Wait()
	if err := r.producer.Flush(ctx); err != nil {
		r.fail(err)
	}
	return context.Cause(ctx)
}

// writeShare sends the records whose index leaves this remainder when divided by the number of writers.
func (r *run) writeShare(ctx context.Context, writer int) error {
	values, stride, untimed := r.values.from(writer, r.Writers), r.stride(), r.finish
	var key, marked []byte
	for n, index := int64(0), int64(writer); r.Records == 0 || index < r.Records; n, index = n+1, index+int64(r.Writers) {
		key = r.key(key[:0], index)
		record := client.Record{Topic: r.Topic, Key: key, Value: values.next()}
		if n%stride != 0 {
			if err := r.producer.SendFunc(ctx, record, untimed); err != nil {
				return err
			}
			continue
		}
		sent, ok := r.awaitTurn(ctx, index)
		if !ok {
			break
		}
		if r.mark != nil {
			marked = append(marked[:0], record.Value...)
			r.mark(marked, sent)
			record.Value = marked
		}
		if err := r.sendTimed(ctx, record, sent); err != nil {
			return err
		}
	}
	return nil
}

// awaitTurn returns the moment from which a record's latency runs, or false if the run is over.
func (r *run) awaitTurn(ctx context.Context, index int64) (time.Time, bool) {
	since := time.Since(r.began)
	turn := since
	if r.Rate > 0 {
		turn = r.due(index)
	}
	if r.Duration > 0 && max(since, turn) >= r.Duration {
		return time.Time{}, false
	}
	if turn > since {
		sleepUntil(ctx, r.began.Add(turn))
	}
	return r.began.Add(turn), ctx.Err() == nil
}

func (r *run) sendTimed(ctx context.Context, record client.Record, sent time.Time) error {
	t, ok := r.timers.Get().(*timer)
	if !ok {
		t = &timer{run: r}
		t.done = t.finish
	}
	t.sent = sent
	if r.Sync {
		t.finish(r.producer.Send(ctx, record))
		return nil
	}
	return r.producer.SendFunc(ctx, record, t.done)
}

func (r *run) finish(_ client.Receipt, err error) {
	if err != nil {
		r.fail(err)
		return
	}
	r.meter.count(1, int64(r.RecordSize))
}

// A timer times one record after another.
type timer struct {
	run  *run
	sent time.Time
	done func(client.Receipt, error) // finish, bound once, because binding allocates
}

func (t *timer) finish(receipt client.Receipt, err error) {
	if err == nil {
		t.run.meter.observe(time.Since(t.sent))
	}
	t.run.finish(receipt, err)
	t.run.timers.Put(t)
}
