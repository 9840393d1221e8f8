package client

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/errcode"
)

var (
	// ErrTransactionEnded says that a transaction was used after Commit or Abort had been called.
	ErrTransactionEnded = produce.ErrSealed

	errAbortCalled = errors.New("the application gave the transaction up")
)

// Remedy says what to do about a [*TransactionError].
type Remedy int8

const (
	// RemedyAbort says that the transaction is still open, and can no longer be committed. Abort it.
	RemedyAbort Remedy = iota + 1
	// RemedyRetry says that nothing of the transaction will ever be visible. The producer is sound, and the work
	// may be done again in a new transaction.
	RemedyRetry
	// RemedyWait says that the commit has been sent and has no answer yet. The producer goes on asking: call Commit
	// again for the outcome, and do not repeat the work meanwhile.
	RemedyWait
	// RemedyClose says that the producer is of no more use, as after [errcode.ProducerFenced].
	RemedyClose
)

// String returns "abort", "retry", "wait" or "close".
func (r Remedy) String() string {
	if names := [...]string{"abort", "retry", "wait", "close"}; r >= RemedyAbort && r <= RemedyClose {
		return names[r-RemedyAbort]
	}
	return fmt.Sprintf("Remedy(%d)", int8(r))
}

// TransactionError says why a transaction has not been committed, and what to do next.
type TransactionError struct {
	TransactionalID string
	Remedy          Remedy
	// MaybeCommitted is false if the transaction certainly is not committed and never will be. It can be true only
	// with [RemedyWait] and [RemedyClose].
	MaybeCommitted bool
	// Err is the cause. If records have failed, it is that of the first.
	Err error
}

// Error gives the cause, the state of the transaction, and the remedy.
func (e *TransactionError) Error() string {
	var state string
	switch {
	case e.Remedy == RemedyAbort:
		state = "The transaction of %q cannot be committed, and must be aborted."
	case e.Remedy == RemedyRetry:
		state = "The transaction of %q is aborted, and nothing of it is visible."
	case e.Remedy == RemedyWait:
		state = "The transaction of %q may be committed: call Commit again to find out."
	case e.MaybeCommitted:
		state = "The transaction of %q may be committed, and this producer can only be closed."
	default:
		state = "This producer of %q commits nothing more, and can only be closed."
	}
	cause := e.Err
	if earlier, ok := errors.AsType[*TransactionError](cause); ok { // whose remedy is out of date
		cause = earlier.Err
	}
	return causeSentence(cause) + fmt.Sprintf(state, e.TransactionalID)
}

// Unwrap returns the cause.
func (e *TransactionError) Unwrap() error { return e.Err }

// causeSentence returns an error's text as a sentence that another can follow, and that does not yet say what was
// written.
func causeSentence(cause error) string {
	return strings.TrimSuffix(strings.TrimSpace(strings.ReplaceAll(fmt.Sprint(cause), " "+notWritten, "")), ".") + ". "
}

// displaced reports whether err says that the transactional id is no longer this producer's.
func displaced(err error) bool {
	return errors.Is(err, errcode.ProducerFenced) || errors.Is(err, errcode.InvalidProducerIDMapping)
}

// forbidden reports whether err says that the client lacks the right to the transactional id.
func forbidden(err error) bool { return errors.Is(err, errcode.TransactionalIDAuthorizationFailed) }

// lapsed reports whether err says that the cluster will not commit the transaction, as after its time-out.
func lapsed(err error) bool {
	return errors.Is(err, errcode.TransactionAbortable) || errors.Is(err, errcode.InvalidProducerEpoch) ||
		errors.Is(err, errcode.InvalidTxnState)
}
