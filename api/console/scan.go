package console

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
)

const (
	usualRecords, maxRecords = 50, 200
	// What one request may read.
	maxScanTime    = 5 * time.Second
	maxScanRecords = 1_000_000
	maxScanBytes   = 256 << 20
	// readAhead is what the SDK may fetch of a partition beyond what is looked at.
	readAhead = 1 << 20
)

var errSpent = errcode.New(errcode.RequestTimedOut, "one request reads at most %d records or %d MiB, for at most %s; ask for fewer records",
	maxScanRecords, maxScanBytes>>20, maxScanTime)

// scan is one request's reading of a topic. It belongs to no group, so it commits nothing.
type scan struct {
	topic *metadata.Topic
	// partition is [client.NoPartition], and offset and time are absent, unless the request names them.
	partition client.Partition
	offset    client.Offset
	time      int64
	earliest  bool
	cursor    string
	limit     int
	isolation client.Isolation

	sdk            *client.Client
	records, bytes atomic.Int64
}

// beginScan reads the arguments that both kinds of scan have, and checks the caller's right.
func (c *Console) beginScan(ctx context.Context, q *query) (_ *scan, end func(), err error) {
	name := q.required("topic")
	s := &scan{
		partition: client.Partition(q.number("partition", int64(client.NoPartition), 0, math.MaxInt32)),
		offset:    client.Offset(q.number("offset", absent, 0, math.MaxInt64)),
		time:      q.number("time", absent, 0, math.MaxInt64),
		earliest:  q.oneOf("from", "earliest", "latest") == "earliest",
		cursor:    q.Get("cursor"),
		limit:     int(q.number("limit", usualRecords, 1, maxRecords)),
	}
	if q.oneOf("isolation", client.ReadCommitted.String(), client.ReadUncommitted.String()) == client.ReadUncommitted.String() {
		s.isolation = client.ReadUncommitted
	}
	switch {
	case s.offset != absent && s.partition == client.NoPartition:
		q.refuse("an offset needs a partition")
	case s.offset != absent && s.time != absent:
		q.refuse("give an offset or a time, not both")
	}
	if q.err != nil {
		return nil, nil, q.err
	}
	if s.topic, err = c.view(ctx).Topic(auth.Read, name); err != nil {
		return nil, nil, err
	}
	if count := len(s.topic.Partitions); int(s.partition) >= count {
		return nil, nil, errcode.New(errcode.UnknownTopicOrPartition, "topic %q has the partitions 0 to %d, and not %d", name, count-1, s.partition)
	}
	s.sdk, end, err = c.lend(ctx)
	return s, end, err
}

// position is where the request says to begin, or else the given end.
func (s *scan) position(otherwise client.Position) client.Position {
	switch {
	case s.offset != absent:
		return client.AtOffset(s.offset)
	case s.time != absent:
		return client.AtTime(time.UnixMilli(s.time))
	case s.earliest:
		return client.Earliest()
	default:
		return otherwise
	}
}

func (s *scan) measure(ctx context.Context, partitions []client.Partition, at client.Position) []extent {
	return measure(ctx, s.sdk.Admin().WithIsolation(s.isolation), s.topic, partitions, at)
}

func (s *scan) spent(ctx context.Context) bool {
	return ctx.Err() != nil || s.records.Load() >= maxScanRecords || s.bytes.Load() >= maxScanBytes
}

// read shows visit the records from one offset up to another, while it returns true. The result is the first offset that
// was not dealt with. The error is errSpent if the request may read no more.
func (s *scan) read(ctx context.Context, p client.Partition, from, to client.Offset, visit func(*client.Message) bool) (client.Offset, error) {
	if from >= to {
		return from, nil
	} else if s.spent(ctx) {
		return from, errSpent
	}
	reader, err := s.sdk.NewReader(client.UntilEnd(), client.WithIsolation(s.isolation), client.WithPrefetchBytes(readAhead), client.WithUnavailableTimeout(patience))
	if err != nil {
		return from, err
	}
	defer reader.Close()
	if err := reader.Assign(ctx, s.topic.Name, client.AtOffset(from), p); err != nil {
		return from, spentIfLate(ctx, err)
	}
	for m, err := range reader.Messages(ctx) {
		if err != nil {
			if at, assigned := reader.Position(client.TopicPartition{Topic: s.topic.Name, Partition: p}); assigned {
				from = min(at, to) // past markers and aborted records too
			}
			return from, spentIfLate(ctx, err)
		}
		if m.Offset >= to {
			break
		}
		s.count(&m)
		if from = m.Offset + 1; !visit(&m) || from == to {
			return from, nil
		} else if s.spent(ctx) {
			return from, errSpent
		}
	}
	return to, nil
}

func (s *scan) count(m *client.Message) {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += 1 + len(h.Key) + len(h.Value)
	}
	s.records.Add(1)
	s.bytes.Add(int64(size))
}

func spentIfLate(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errSpent
	}
	return err
}

func (e extent) stretch(from, to client.Offset, err error) stretch {
	return stretch{Partition: int32(e.partition), From: long(from), To: long(to), Start: long(e.start), End: long(e.end), Error: problemOf(err)}
}

func badCursor(cursor string) error {
	return errcode.New(errcode.InvalidRequest, "the cursor %.40q is not one for this request and topic; begin again without it", cursor)
}
