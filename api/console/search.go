package console

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/priority"
)

// maxStretches bounds the partitions that one answer tells of.
const maxStretches = 1000

// bookmark is where a search goes on, and is its cursor.
type bookmark struct {
	// count is how many partitions the topic had when the search began, which fixes their order. rank is an index into that.
	count, rank int
	// offset is absent if the partition has not been begun, and time if the search is of all records.
	offset client.Offset
	time   int64
}

const bookmarkFormat = "key,%d,%d,%d,%d"

func (b bookmark) String() string {
	return fmt.Sprintf(bookmarkFormat, b.count, b.rank, b.offset, b.time)
}

func (s *scan) bookmark() (b bookmark, _ error) {
	count := len(s.topic.Partitions)
	if s.cursor == "" {
		return bookmark{count: count, offset: absent, time: s.time}, nil
	}
	_, err := fmt.Sscanf(s.cursor, bookmarkFormat, &b.count, &b.rank, &b.offset, &b.time)
	if err != nil || b.count > count || b.count%s.topic.Config.Lanes.Width() != 0 || b.rank < 0 || b.rank >= b.count ||
		s.partition != client.NoPartition && b.rank > 0 || b.offset < absent || b.time < absent {
		return b, badCursor(s.cursor)
	}
	return b, nil
}

// searchOrder returns the partitions with those first that a key is sent to: by the SDK and Kafka's Java client, and then
// by librdkafka. homes counts them. The key may be in any other too, if the topic has grown or its producer chose.
func searchOrder(key []byte, count int, lanes priority.Lanes) (order []client.Partition, homes int) {
	slots := count / lanes.Width()
	for _, slot := range slices.Compact([]client.Partition{client.Murmur2(key, slots), client.CRC32(key, slots)}) {
		for lane := range lanes.Width() {
			order = append(order, client.Partition(lanes.Partition(int(slot), lane)))
		}
	}
	homes = len(order)
	for p := range client.Partition(count) {
		if !slices.Contains(order[:homes], p) {
			order = append(order, p)
		}
	}
	return order, homes
}

func (q *query) key() []byte {
	if !q.Has("key") {
		q.refuse("key is missing")
	}
	if q.oneOf("encoding", "text", "hex") != "hex" {
		return []byte(q.Get("key"))
	}
	key, err := hex.DecodeString(q.Get("key"))
	if err != nil {
		q.refuse("key is %.40q, and must be pairs of hexadecimal digits", q.Get("key"))
	}
	return key
}

func (c *Console) search(ctx context.Context, q *query) (any, error) {
	key := q.key()
	s, end, err := c.beginScan(ctx, q)
	if err != nil {
		return nil, err
	}
	defer end()
	mark, err := s.bookmark()
	if err != nil {
		return nil, err
	}
	order, homes := []client.Partition{s.partition}, 1
	if s.partition == client.NoPartition {
		order, homes = searchOrder(key, mark.count, s.topic.Config.Lanes)
	}
	s.time = mark.time
	extents := s.measure(ctx, order[mark.rank:], s.position(client.Earliest()))
	if e := &extents[0]; mark.offset != absent && e.err == nil {
		e.at = e.clamp(mark.offset)
	}

	ctx, cancel := context.WithTimeout(ctx, maxScanTime)
	defer cancel()
	view := recordsView{Records: []recordView{}, Looked: []stretch{}}
	keep := func(m *client.Message) bool {
		if m.Key != nil && bytes.Equal(m.Key, key) {
			view.Records = append(view.Records, s.show(m))
		}
		return len(view.Records) < s.limit
	}
	for len(extents) > 0 && len(view.Records) < s.limit && len(view.Looked) < maxStretches && (mark.rank != homes || len(view.Records) == 0) {
		e := extents[0]
		to, err := e.at, e.err
		if err == nil {
			to, err = s.read(ctx, e.partition, e.at, e.end, keep)
		}
		if errors.Is(err, errSpent) && e.err == nil && (to > e.at || len(view.Looked) > 0) {
			err = nil // a pause, where there is progress
		}
		if err != nil || to > e.at {
			view.Looked = append(view.Looked, e.stretch(e.at, to, err))
		}
		if to < e.end && (err == nil || s.spent(ctx)) {
			mark.offset = to
			break
		}
		extents, mark.rank, mark.offset = extents[1:], mark.rank+1, absent
	}
	for _, e := range extents {
		if e.err != nil || e.at < e.end {
			view.Remaining++
		}
	}
	if view.Scanned = int(s.records.Load()); view.Remaining > 0 {
		view.Newer = mark.String()
	}
	return view, nil
}
