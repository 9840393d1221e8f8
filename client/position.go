package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// leaderPatience is how long a look-up waits for a partition's leader. It outlasts the slowest failover.
const leaderPatience = 5 * time.Second

// Position is a place in a partition. The zero value is [Earliest].
type Position struct {
	kind      positionKind
	offset    Offset
	time      record.Timestamp
	isolation Isolation
}

type positionKind uint8

const (
	earliest positionKind = iota
	latest
	atOffset
	atTime
)

// Earliest is the first record that is still there.
func Earliest() Position { return Position{kind: earliest} }

// Latest is the next record to become readable. Under [ReadCommitted] that is the last stable offset.
func Latest() Position { return Position{kind: latest} }

// AtOffset is the record at an offset, or the first after it where the log has a gap.
func AtOffset(o Offset) Position { return Position{kind: atOffset, offset: o} }

// AtTime is the first record whose timestamp is t or later. If there is none, a reader begins at [Latest].
func AtTime(t time.Time) Position { return Position{kind: atTime, time: max(0, record.TimestampOf(t))} }

// String returns "earliest", "latest", the offset or the time.
func (p Position) String() string {
	switch p.kind {
	case latest:
		return "latest"
	case atOffset:
		return fmt.Sprint(p.offset)
	case atTime:
		return p.time.Time().UTC().Format(time.RFC3339Nano)
	default:
		return "earliest"
	}
}

// under returns the position as a reader of the given isolation finds it.
func (p Position) under(i Isolation) Position {
	p.isolation = i
	return p
}

// find returns the offset of a position in each of the partitions.
func (c *Client) find(ctx context.Context, t *cluster.Topic, partitions []int32, at Position, patience time.Duration) []cluster.Found {
	query := cluster.OffsetQuery{Kind: sluicev1.OffsetKind_OFFSET_KIND_EARLIEST}
	switch at.kind {
	case earliest:
	case latest:
		query.Kind = sluicev1.OffsetKind_OFFSET_KIND_LATEST
	case atTime:
		query = cluster.OffsetQuery{Kind: sluicev1.OffsetKind_OFFSET_KIND_AT_TIME, Time: at.time}
	case atOffset:
		given := cluster.Found{Offset: at.offset, Time: record.NoTimestamp}
		if at.offset < 0 {
			given.Err = errcode.New(errcode.OffsetOutOfRange, "offset %d is negative, and offsets begin at 0", at.offset)
		}
		return slices.Repeat([]cluster.Found{given}, len(partitions))
	}
	query.Isolation = at.isolation.onWire()
	return c.cluster.Offsets(ctx, t, partitions, query, patience)
}

// selection returns a topic as it is now and the chosen partitions of it, which are all if none is chosen.
func (c *Client) selection(ctx context.Context, name string, chosen []Partition) (t *cluster.Topic, partitions []int32, err error) {
	if len(chosen) > 0 {
		partitions = convert[int32](chosen)
		t, err = c.cluster.TopicWith(ctx, name, partitions...)
		return t, partitions, err
	}
	if t, err = c.cluster.LookUp(ctx, name, false); err != nil {
		return nil, nil, err
	}
	for p := range t.Leaders {
		partitions = append(partitions, int32(p))
	}
	return t, partitions, nil
}

// resolve is like find, but gives the end for a time that no record has reached.
func (c *Client) resolve(ctx context.Context, t *cluster.Topic, partitions []int32, at Position, patience time.Duration) []cluster.Found {
	if at.kind != atTime {
		return c.find(ctx, t, partitions, at, patience)
	}
	ends := c.find(ctx, t, partitions, Latest().under(at.isolation), patience) // first, so that falling back to one skips nothing
	found := c.find(ctx, t, partitions, at, patience)
	for i, f := range found {
		if f.Err == nil && f.Offset == NoOffset {
			found[i] = ends[i]
		}
	}
	return found
}
