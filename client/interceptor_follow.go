package client

import (
	"context"
	"log/slog"
	"slices"
)

// followed is the listener of a record whose result some [Interceptor.OnSend] has asked for.
type followed struct {
	next   listener // nil if the record was posted
	ends   []func(Receipt, error)
	logger *slog.Logger
}

// follow passes r through every OnSend. After an error too, those that have run are waiting for the result.
func (p *Producer) follow(ctx context.Context, r *Record, f *followed) (err error) {
	defer rescue("an interceptor", &err)
	for _, onSend := range p.onSend {
		var end func(Receipt, error)
		if *r, end = onSend(ctx, *r); end != nil {
			f.ends = append(f.ends, end)
		}
	}
	return nil
}

// submitFollowed is the rest of submit, for a producer that has an OnSend.
func (p *Producer) submitFollowed(ctx context.Context, r *Record, to listener, urgent bool, at *place) error {
	f := &followed{next: to, logger: p.client.logger}
	err := p.follow(ctx, r, f)
	switch {
	case err != nil:
		err = p.refuse(&ProduceError{Record: *r, Err: err})
	case len(f.ends) == 0:
		return p.enqueue(ctx, r, to, urgent, at)
	default:
		err = p.enqueue(ctx, r, f, urgent, at)
	}
	if err != nil {
		f.end(receiptOf(r), err)
	}
	return err
}

func (*followed) Slow() bool { return true }

func (f *followed) resolve(receipt Receipt, err error) {
	if f.end(receipt, err); f.next != nil {
		f.next.resolve(receipt, err)
	}
}

func (f *followed) end(receipt Receipt, result error) {
	for _, end := range slices.Backward(f.ends) {
		if err := observeWith(end, receipt, result); err != nil {
			f.logger.Warn("An interceptor failed after a send", "topic", receipt.Topic, "error", err)
		}
	}
}
