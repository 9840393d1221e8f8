package fetch

import (
	"time"

	"github.com/sluicemq/sluice/record"
)

// Observer is told of a fetcher's work. Its functions may be nil. They may run under the lock, and must not wait.
type Observer struct {
	Fetched   func(Arrival)
	Throttled func(address string, pause time.Duration)
}

// Arrival measures what one answer has added to a partition's buffer.
type Arrival struct {
	Key
	Records, Bytes int
	Lag            int64 // -1 if it is not known
	Buffered       int   // by the whole fetcher
	Err            error
}

// observe reports the batches that were just added, and the end of the log if that is known.
func (c *cursor) observe(added []record.Batch, end record.Offset, err error) {
	tell := c.fetcher.config.Observer.Fetched
	if tell == nil {
		return
	}
	a := Arrival{Key: c.key, Lag: -1, Buffered: c.fetcher.buffered, Err: err}
	for _, b := range added {
		a.Records, a.Bytes = a.Records+int(b.Count()), a.Bytes+len(b)
	}
	next := c.position.offset
	if c.buffered == 0 {
		next = c.fetched.offset // past any gap
	}
	if end != record.NoOffset {
		a.Lag = int64(max(0, end-next))
	}
	tell(a)
}
