package client

import (
	"fmt"

	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Isolation says what a reader sees of transactions. Records that were written outside one are seen either way.
type Isolation int8

const (
	// ReadCommitted leaves out the records of aborted transactions. A partition ends, for now, at its last stable
	// offset: the first record of the earliest transaction that is still open.
	ReadCommitted Isolation = iota
	// ReadUncommitted sees every replicated record, whatever has or will become of its transaction.
	ReadUncommitted
)

// ParseIsolation reads "read_committed" or "read_uncommitted".
func ParseIsolation(text string) (Isolation, error) {
	for _, i := range []Isolation{ReadCommitted, ReadUncommitted} {
		if text == i.String() {
			return i, nil
		}
	}
	return ReadCommitted, fmt.Errorf("%q is not an isolation level: use read_committed or read_uncommitted", text)
}

// String returns "read_committed" or "read_uncommitted".
func (i Isolation) String() string {
	if i == ReadUncommitted {
		return "read_uncommitted"
	}
	return "read_committed"
}

func (i Isolation) onWire() sluicev1.Isolation {
	if i == ReadUncommitted {
		return sluicev1.Isolation_ISOLATION_READ_UNCOMMITTED
	}
	return sluicev1.Isolation_ISOLATION_READ_COMMITTED
}

// WithIsolation sets what is read of transactions, and so where [Latest] and [UntilEnd] find a partition's end.
// The default is [ReadCommitted].
func WithIsolation(i Isolation) ReadOption {
	return readerOption(func(c *readerConfig) { c.isolation = i })
}

// WithIsolation returns the same calls, with [Admin.Offsets] seeing what a reader of that isolation would. The
// default is [ReadCommitted].
func (a *Admin) WithIsolation(i Isolation) *Admin { return &Admin{client: a.client, isolation: i} }
