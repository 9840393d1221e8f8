package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

const (
	// maxBrowsed bounds the partitions that pages go through together, and so the length of a cursor.
	maxBrowsed = maxRecords
	// maxFailed keeps partitions that cannot be read from taking all of those places.
	maxFailed = 50
	// browsers is how many partitions one request reads at once.
	browsers = 4
	// widening is how much further back each try looks, where markers, aborts or compaction have left offsets empty.
	widening = 8
)

// direction is the way that a page of records goes from its offsets. It begins a cursor: "older,0@17,1@20".
type direction string

const older, newer direction = "older", "newer"

func (c *Console) browse(ctx context.Context, q *query) (any, error) {
	s, end, err := c.beginScan(ctx, q)
	if err != nil {
		return nil, err
	}
	defer end()
	extents, way, err := s.origins(ctx)
	if err != nil {
		return nil, err
	}
	var failed, ahead, exhausted []extent
	for _, e := range extents {
		switch {
		case e.err != nil:
			failed = append(failed, e)
		case way == older && e.at > e.start || way == newer && e.at < e.end:
			ahead = append(ahead, e)
		case e.start < e.end: // which the cursor for the other way needs
			exhausted = append(exhausted, e)
		}
	}
	view := recordsView{Records: []recordView{}, Remaining: max(0, len(ahead)-s.limit)}
	ahead, waiting := first(ahead, s.limit), ahead[len(ahead)-view.Remaining:]
	found, stretches := s.readAll(ctx, ahead, way)
	for _, e := range first(slices.Concat(first(failed, maxFailed), waiting, exhausted), maxBrowsed-len(ahead)) {
		stretches = append(stretches, e.stretch(e.at, e.at, e.err))
	}
	slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.Partition, b.Partition) })
	view.Records = append(view.Records, slices.Concat(found...)...)
	if len(ahead) > 1 {
		slices.SortStableFunc(view.Records, func(a, b recordView) int { return cmp.Compare(a.Time, b.Time) })
	}
	view.Looked, view.Scanned = stretches, int(s.records.Load())
	view.Older, view.Newer = older.cursor(stretches), newer.cursor(stretches)
	return view, nil
}

// origins returns where the page begins in each partition, and which way it goes.
func (s *scan) origins(ctx context.Context) ([]extent, direction, error) {
	if s.cursor != "" {
		way, partitions, offsets, ok := parseCursor(s.cursor, len(s.topic.Partitions))
		if !ok {
			return nil, "", badCursor(s.cursor)
		}
		extents := s.measure(ctx, partitions, client.Earliest())
		for i := range extents {
			if e := &extents[i]; e.err == nil {
				e.at = e.clamp(offsets[i])
			} else {
				e.at = offsets[i]
			}
		}
		return extents, way, nil
	}
	partitions := []client.Partition{s.partition}
	if s.partition == client.NoPartition {
		partitions = partitionsOf(s.topic)
	}
	at := s.position(client.Latest())
	extents := s.measure(ctx, partitions, at)
	if e := extents[0]; s.offset != absent && e.err == nil && s.offset > e.end {
		return nil, "", errcode.New(errcode.OffsetOutOfRange, "offset %d is past the end of %s/%d, which is %d", s.offset, s.topic.Name, e.partition, e.end)
	}
	if at == client.Latest() {
		return extents, older, nil
	}
	return extents, newer, nil
}

// readAll shares the limit among the partitions, of which there are no more than that. What a short one cannot use goes
// to the others.
func (s *scan) readAll(ctx context.Context, extents []extent, way direction) ([][]recordView, []stretch) {
	ctx, cancel := context.WithTimeout(ctx, maxScanTime)
	defer cancel()
	read, length := s.readNewer, func(e extent) client.Offset { return e.end - e.at }
	if way == older {
		read, length = s.readOlder, func(e extent) client.Offset { return e.at - e.start }
	}
	slices.SortStableFunc(extents, func(a, b extent) int { return cmp.Compare(length(a), length(b)) })
	found, stretches := make([][]recordView, len(extents)), make([]stretch, len(extents))
	turns, left := make(chan struct{}, browsers), s.limit
	var reading sync.WaitGroup
	for i, e := range extents {
		share := int(min(client.Offset(left/(len(extents)-i)), length(e)))
		left -= share
		turns <- struct{}{}
		reading.Go(func() {
			found[i], stretches[i] = read(ctx, e, share)
			<-turns
		})
	}
	reading.Wait()
	return found, stretches
}

func (s *scan) readNewer(ctx context.Context, e extent, n int) (found []recordView, _ stretch) {
	to, err := s.read(ctx, e.partition, e.at, e.end, func(m *client.Message) bool {
		found = append(found, s.show(m))
		return len(found) < n
	})
	return found, e.stretch(e.at, to, err)
}

func (s *scan) readOlder(ctx context.Context, e extent, n int) (found []recordView, _ stretch) {
	from := e.at
	for width := client.Offset(n); from > e.start && len(found) < n; width = min(width, 1<<50) * widening {
		begin, wanted, dropped := max(e.start, from-width), n-len(found), false
		var last []recordView
		if _, err := s.read(ctx, e.partition, begin, from, func(m *client.Message) bool {
			if last = append(last, s.show(m)); len(last) > wanted {
				last, dropped = last[1:], true
			}
			return true
		}); err != nil {
			return found, e.stretch(from, e.at, err) // without last, which may not reach up to what was found before
		}
		if found, from = append(last, found...), begin; dropped {
			from = client.Offset(found[0].Offset)
		}
	}
	return found, e.stretch(from, e.at, nil)
}

// cursor returns the cursor of the page beside the stretches, or "" if there is nothing that way.
func (d direction) cursor(stretches []stretch) string {
	cursor, more := []byte(d), false
	for _, s := range stretches {
		at, left := s.To, s.To < s.End
		if d == older {
			at, left = s.From, s.From > s.Start
		}
		if at != absent {
			cursor, more = fmt.Appendf(cursor, ",%d@%d", s.Partition, at), more || left
		}
	}
	if !more {
		return ""
	}
	return string(cursor)
}

// parseCursor takes partitions below count, in ascending order.
func parseCursor(cursor string, count int) (_ direction, partitions []client.Partition, offsets []client.Offset, ok bool) {
	parts := strings.Split(cursor, ",")
	way, last := direction(parts[0]), absent
	for _, part := range parts[1:] {
		before, after, _ := strings.Cut(part, "@")
		p, badPartition := strconv.Atoi(before)
		offset, badOffset := strconv.ParseInt(after, 10, 64)
		if badPartition != nil || badOffset != nil || p <= last || p >= count || offset < 0 {
			return "", nil, nil, false
		}
		partitions, offsets, last = append(partitions, client.Partition(p)), append(offsets, client.Offset(offset)), p
	}
	return way, partitions, offsets, (way == older || way == newer) && len(partitions) > 0 && len(partitions) <= maxBrowsed
}
