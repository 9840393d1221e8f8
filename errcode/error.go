package errcode

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Error is a code with the facts of one case.
type Error struct {
	Code    Code
	Message string

	cause error
}

// New returns an [*Error] with a message formatted as by [fmt.Errorf]. An error given for %w can be found with
// errors.Is and errors.As, and its text appears without its own code.
func New(c Code, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: c, Message: Message(cause), cause: cause}
}

// Error returns "CODE: message".
func (e *Error) Error() string {
	if e.Message == "" {
		return e.Code.String()
	}
	return e.Code.String() + ": " + e.Message
}

// Unwrap returns the code, and after it whatever was given to [New] for %w.
func (e *Error) Unwrap() []error {
	if e.cause == nil {
		return []error{e.Code}
	}
	return []error{e.Code, e.cause}
}

// Of returns the outermost code in err. Without one, it is [None] for nil, [RequestTimedOut] for a context's
// deadline, and [UnknownServerError] for anything else.
func Of(err error) Code {
	if err == nil {
		return None
	}
	if c, ok := errors.AsType[Code](err); ok {
		return c
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return RequestTimedOut
	}
	return UnknownServerError
}

// Message returns the text of err without the name of its code, for a reply that carries the code in a field
// of its own. For a bare [Code] it is the code's meaning, and for nil it is empty.
func Message(err error) string {
	if err == nil {
		return ""
	}
	text := err.Error()
	c, ok := errors.AsType[Code](err)
	switch {
	case !ok:
		return text
	case text == c.String():
		return c.Meaning()
	default:
		return strings.Replace(text, c.String()+": ", "", 1)
	}
}
