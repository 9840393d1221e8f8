package bench

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
)

// A fakeProducer gives each record the result of handle, at once.
type fakeProducer struct {
	sent   atomic.Int64
	handle func(n int64, r client.Record) error
}

func (p *fakeProducer) Send(_ context.Context, r client.Record) (client.Receipt, error) {
	if n := p.sent.Add(1); p.handle != nil {
		return client.Receipt{}, p.handle(n, r)
	}
	return client.Receipt{}, nil
}

func (p *fakeProducer) SendFunc(ctx context.Context, r client.Record, done func(client.Receipt, error)) error {
	done(p.Send(ctx, r))
	return nil
}

func (p *fakeProducer) Flush(context.Context) error { return nil }

// A fakeReader gives a message for each value, and ends when it is closed.
type fakeReader chan []byte

func (r fakeReader) Poll(ctx context.Context) ([]client.Message, error) {
	select {
	case value, ok := <-r:
		if !ok {
			return nil, io.EOF
		}
		return []client.Message{{Value: value}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestWritersSendExactlyTheCount(t *testing.T) {
	for records, samples := range map[int64]int64{1000: 1000, 3 * 17 * 5000: 3 * 5000} {
		producer, meter := new(fakeProducer), NewMeter()
		err := Produce(t.Context(), producer, Load{Records: records, RecordSize: 10, Writers: 3}, meter)
		if r := meter.Result(); err != nil || producer.sent.Load() != records || r.Records != records || r.Bytes != 10*records || r.Latency.Samples != samples {
			t.Errorf("asked for %d, sent %d and measured %+v, %v", records, producer.sent.Load(), r, err)
		}
	}
}

func TestRecordsTakeTheirKeysInTurn(t *testing.T) {
	for keys, want := range map[int]string{0: "     ", 3: "0 1 2 0 1 "} {
		got := ""
		producer := &fakeProducer{handle: func(_ int64, r client.Record) error {
			if got += string(r.Key) + " "; keys == 0 && r.Key != nil {
				return errors.New("an empty key is still a key")
			}
			return nil
		}}
		if err := Produce(t.Context(), producer, Load{Records: 5, Keys: keys, Writers: 1}, NewMeter()); err != nil || got != want {
			t.Errorf("with %d keys got %q, %v; want %q", keys, got, err, want)
		}
	}
}

func TestARunAllocatesNothingForEachRecord(t *testing.T) {
	const records = 2 * fewRecords
	allocations := testing.AllocsPerRun(1, func() {
		_ = Produce(t.Context(), new(fakeProducer), Load{Records: records, RecordSize: 100, Writers: 1}, NewMeter())
	})
	if allocations > records/20 { // under the race detector, a sync.Pool drops some of what it is given
		t.Errorf("%v allocations for %d records", allocations, records)
	}
}

func TestDurationBoundsARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		producer := &fakeProducer{handle: func(int64, client.Record) error { time.Sleep(time.Millisecond); return nil }}
		meter := NewMeter()
		err := Produce(t.Context(), producer, Load{Duration: time.Second, Writers: 2, Sync: true}, meter)
		if r := meter.Result(); err != nil || r.PerSecond(r.Records) != 2000 || r.Latency.P50 != time.Millisecond {
			t.Errorf("got %+v, %v; want 2000 a second at 1 ms", r, err)
		}
	})
}

func TestAStallCountsAgainstEveryRecordThatWasDue(t *testing.T) {
	const stall = 200 * time.Millisecond
	producer := &fakeProducer{handle: func(n int64, _ client.Record) error {
		if n == 1 {
			time.Sleep(stall)
		}
		return nil
	}}
	meter := NewMeter()
	err := Produce(t.Context(), producer, Load{Records: 100, Rate: 1000, Writers: 1}, meter)
	// The median record was due 50 ms after the first.
	if r := meter.Result(); err != nil || r.Latency.P50 < stall-51*time.Millisecond {
		t.Errorf("got %+v, %v; want a median of 150 ms or more", r, err)
	}
}

func TestAFailureEndsTheRunAndIsNotCounted(t *testing.T) {
	refused := errors.New("refused")
	producer := &fakeProducer{handle: func(n int64, _ client.Record) error {
		if n > 5 {
			return refused
		}
		return nil
	}}
	meter := NewMeter()
	if err := Produce(t.Context(), producer, Load{Writers: 1}, meter); !errors.Is(err, refused) || meter.Result().Records != 5 {
		t.Errorf("got %+v, %v", meter.Result(), err)
	}
}

func TestDrainStopsAtTheCountOrTheEnd(t *testing.T) {
	for bound, want := range map[int64]int64{0: 3, 2: 2} {
		reader, meter := make(fakeReader, 3), NewMeter()
		for range 3 {
			reader <- []byte("abcd")
		}
		close(reader)
		if err := Drain(t.Context(), reader, Load{Records: bound}, meter); err != nil || meter.Result().Bytes != 4*want {
			t.Errorf("bound %d: got %+v, %v", bound, meter.Result(), err)
		}
	}
}

func TestFollowTimesItsOwnRecordsToTheirArrival(t *testing.T) {
	for _, lose := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			reader, meter := make(fakeReader, 20), NewMeter()
			producer := &fakeProducer{handle: func(n int64, r client.Record) error {
				time.Sleep(2 * time.Millisecond)
				reader <- []byte("a record from another writer")
				if !lose || n != 3 {
					reader <- bytes.Clone(r.Value)
				}
				return nil
			}}
			err := Follow(t.Context(), producer, reader, Load{Records: 10, RecordSize: MarkSize, Writers: 1, Sync: true}, time.Second, meter)
			r := meter.Result()
			if lose && (err == nil || r.Records != 9) || !lose && (err != nil || r.Records != 10 || r.Latency.Max != 2*time.Millisecond) {
				t.Errorf("lose=%v: got %+v, %v", lose, r, err)
			}
		})
	}
}
