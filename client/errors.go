package client

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/errcode"
)

// Causes that arise in the SDK, for errors.Is. Those that come from the cluster are in package errcode.
var (
	// ErrClosed is the error of a call on a client, producer, reader or consumer that has been closed.
	ErrClosed = cluster.ErrClosed
	// ErrUnreachable says that no broker answered, at the given addresses or at any that is known.
	ErrUnreachable = cluster.ErrUnreachable
	// ErrBufferFull says that a record found no room in the producer's buffer in the time that it may wait.
	ErrBufferFull = produce.ErrBufferFull
	// ErrAborted says that [Producer.Close] stopped waiting for a record.
	ErrAborted = produce.ErrAborted
	// ErrDeliveryTimeout says that a record was given up when its delivery time-out ran out. The error also
	// matches the code of what stood in the way.
	ErrDeliveryTimeout = errors.New("the delivery time-out ran out")
	// ErrPanic says that the application's code panicked: an interceptor, a serializer, a handler or the like.
	ErrPanic = errors.New("panicked")
	// ErrTruncated says that records which a reader has read are no longer in the log, as after an unclean
	// election. See [ReadError.Divergence].
	ErrTruncated = errors.New("the log was truncated")
	// ErrNotAssigned says that a consumer does not own a partition, or has lost it, so that another may be
	// given the same messages.
	ErrNotAssigned = errors.New("not assigned to this consumer")
	// ErrNoOffset says that no offset has been committed for a partition.
	ErrNoOffset = errors.New("no offset has been committed")
	// ErrDiscontinuity says that a partition's next record does not follow the last one that was processed.
	// See [WithContinuityCheck].
	ErrDiscontinuity = errors.New("the next record does not follow the last one processed")
)

const notWritten = "Nothing was written."

// ProduceError is the error of a record that failed.
type ProduceError struct {
	// Record is the record that failed, with its partition and time if it got that far.
	Record Record
	// MaybeWritten is false if the record certainly is not in the log and never will be, so that sending it
	// again cannot make a duplicate.
	MaybeWritten bool
	// Err is the cause.
	Err error

	timedOut   bool
	retriedFor time.Duration
}

// Error gives the cause, whether the record was written, and for how long it was tried.
func (e *ProduceError) Error() string {
	text := causeSentence(e.Err)
	if e.MaybeWritten {
		text += "The record may have been written."
	} else {
		text += notWritten
	}
	switch {
	case e.retriedFor >= 10*time.Second:
		text += fmt.Sprintf(" Retried for %v.", e.retriedFor.Round(time.Second))
	case e.retriedFor > 0:
		text += fmt.Sprintf(" Retried for %v.", e.retriedFor.Round(10*time.Millisecond))
	}
	return text
}

// Unwrap returns the cause.
func (e *ProduceError) Unwrap() error { return e.Err }

// Is makes the error match [ErrDeliveryTimeout] where that is why the record was given up.
func (e *ProduceError) Is(target error) bool { return e.timedOut && target == ErrDeliveryTimeout }

// ReadError says why a [Reader] or a [Consumer] has stopped reading one partition. The others go on, and so
// does this one after a Seek.
//
// The usual causes are [errcode.OffsetOutOfRange], [ErrTruncated], and [errcode.UnknownTopicID] for a topic
// that was deleted or created again.
type ReadError struct {
	Topic     string
	Partition Partition
	// Offset is where the reader stands. Every record before it has been handed out.
	Offset Offset
	// Divergence is, for [ErrTruncated], the first offset whose record is gone or replaced. Otherwise it is
	// [NoOffset].
	Divergence Offset
	// Err is the cause.
	Err error
}

// Error gives the cause, the partition and the offset.
func (e *ReadError) Error() string {
	text := fmt.Sprintf("cannot read %s/%d at offset %d: %s", e.Topic, e.Partition, e.Offset, errcode.Message(e.Err))
	if code, ok := errors.AsType[errcode.Code](e.Err); ok {
		return code.String() + ": " + text
	}
	return text
}

// Unwrap returns the cause.
func (e *ReadError) Unwrap() error { return e.Err }

// rescue turns a panic of the application's code into an error. It must be deferred directly.
func rescue(culprit string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s %w: %v", culprit, ErrPanic, cause)
	}
}
