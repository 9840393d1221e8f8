package client_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/serde"
)

func suffix(s string) client.Interceptor {
	return client.Interceptor{BeforeSend: func(_ context.Context, r client.Record) (client.Record, error) {
		r.Value = fmt.Appendf(nil, "%s%s", r.Value, s)
		return r, nil
	}}
}

func TestInterceptorsChangeDropAndSeeEveryResult(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		var seen []string
		p := w.producer(client.WithInterceptors(suffix("1"), suffix("2"), client.Interceptor{
			BeforeSend: func(_ context.Context, r client.Record) (client.Record, error) {
				switch string(r.Value) {
				case "drop12":
					return r, client.SkipRecord
				case "panic12":
					panic("boom")
				}
				return r, nil
			},
			OnResult: func(r client.Receipt, err error) { seen = append(seen, fmt.Sprint(r.Offset, r.Dropped, err != nil)) },
		}))
		w.must(p.Post(w.ctx, to(0, "a")))
		w.must(p.Post(w.ctx, to(0, "drop")))
		w.equal(w.send(p, to(0, "drop")).Dropped, true)
		w.equal(p.Post(w.ctx, to(0, "panic")).Error(), "an interceptor panicked: boom. Nothing was written.")
		w.send(p, to(0, "b"))
		w.equal(w.values(0), "a12 b12")
		w.equal(seen, []string{"-1 true false", "-1 true false", "-1 false true", "0 false false", "1 false false"})
		w.equal(p.Stats(), client.ProducerStats{Written: 2, Failed: 1, Dropped: 2})
	})
}

func TestPanicOnAResultFailsThatRecordOnly(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		p := w.producer(client.WithInterceptors(client.Interceptor{OnResult: func(r client.Receipt, _ error) {
			if r.Offset == 0 {
				panic("boom")
			}
		}}))
		a, b := p.SendAsync(w.ctx, to(0, "a")), p.SendAsync(w.ctx, to(0, "b"))
		w.failed(w.result(a), true, client.ErrPanic)
		w.must(w.result(b))
	})
}

func TestTypedProducerInterceptsThenSerializes(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		type typed = client.TypedRecord[string, int]
		odd := errors.New("odd")
		evens := serde.Func[int](func(dst []byte, n int) ([]byte, error) {
			if n%2 == 1 {
				return nil, odd
			}
			return fmt.Append(dst, 100/n), nil
		})
		p := client.NewTypedProducer(w.producer(client.WithInterceptors(suffix("!"))), serde.String(), evens,
			func(_ context.Context, r typed) (typed, error) {
				if r.Value < 0 {
					return r, client.SkipRecord
				}
				r.Value++
				return r, nil
			})
		w.must(p.Post(w.ctx, typed{Topic: topic, Value: 1}))
		w.must(p.Post(w.ctx, typed{Topic: topic, Value: -1}))
		w.must(p.SendFunc(w.ctx, typed{Topic: topic, Value: 3}, func(client.Receipt, error) {}))
		w.failed(p.Post(w.ctx, typed{Topic: topic, Value: 2}), false, odd)
		w.failed(w.result(p.SendAsync(w.ctx, typed{Topic: topic, Value: 4})), false, odd)
		receipt, err := p.Send(w.ctx, typed{Topic: topic, Value: 9})
		w.must(err)
		w.equal(receipt.Offset, client.Offset(2))
		w.equal(w.values(0), "50! 25! 10!")

		panics := serde.Func[int](func([]byte, int) ([]byte, error) { panic("boom") })
		w.failed(client.NewTypedProducer(w.producer(), serde.String(), panics).Post(w.ctx, typed{Topic: topic}), false, client.ErrPanic)
	})
}
