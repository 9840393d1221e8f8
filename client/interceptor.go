package client

import (
	"context"
	"errors"
)

// SkipRecord is returned by an interceptor to drop a record. The record then succeeds, with [Receipt.Dropped]
// set and nothing sent.
var SkipRecord = errors.New("skip this record") //nolint:revive,staticcheck // like fs.SkipDir, it is a signal and no failure

// Interceptor sees each record before it is partitioned, and each result. Any function may be nil, and all
// must be safe for concurrent use. One that panics fails that record with [ErrPanic], and no other.
type Interceptor struct {
	// BeforeSend runs on the goroutine that sends, and returns the record for the next interceptor. The
	// record's slices are the sender's: replace them, and do not write to them. An error fails the record,
	// except for [SkipRecord].
	BeforeSend func(ctx context.Context, r Record) (Record, error)
	// OnSend follows one record to its result, as a trace does. It runs after every BeforeSend, for the records
	// that they let pass, and may change the record as they may. If done is not nil it is called once with the
	// result, just before the record's own callback. A panic of done is logged, and changes nothing.
	OnSend func(ctx context.Context, r Record) (_ Record, done func(Receipt, error))
	// OnResult runs once for every record, dropped and refused ones included, just before the record's own
	// callback and on the same goroutine.
	OnResult func(Receipt, error)
}

// intercept passes r through the chain. After an error, r is what the failing interceptor was given.
func (p *Producer) intercept(ctx context.Context, r *Record) (err error) {
	defer rescue("an interceptor", &err)
	for _, before := range p.beforeSend {
		next, err := before(ctx, *r)
		if err != nil {
			return err
		}
		*r = next
	}
	return nil
}

// observe shows a result to every interceptor, and returns the first panic among them.
func (p *Producer) observe(receipt Receipt, result error) (panicked error) {
	for _, onResult := range p.onResult {
		if err := observeWith(onResult, receipt, result); panicked == nil {
			panicked = err
		}
	}
	return panicked
}

func observeWith(onResult func(Receipt, error), receipt Receipt, result error) (err error) {
	defer rescue("an interceptor", &err)
	onResult(receipt, result)
	return nil
}
