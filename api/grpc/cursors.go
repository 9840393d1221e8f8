package grpcapi

import (
	"slices"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	maxCursors = 65536
	// maxCursorsPerHost bounds them over all streams from one address.
	maxCursorsPerHost = 8 * maxCursors
	// maxCredit is far above any use, and keeps sums from overflowing.
	maxCredit = 1 << 60

	// turnBytes is what one cursor may read before the next has its turn, unless its first batch is larger.
	turnBytes = 512 << 10
	// A response is sent once it has this many bytes or results. With the largest batch on top, it still
	// fits wire.MaxMessageSize.
	responseBytes   = 1 << 20
	responseResults = 1024
)

// cursor is a reader's position in one partition.
type cursor struct {
	id        uint64
	partition id.TopicPartition
	// epoch is the leader epoch in which the cursor was opened. In a later one the log may have been cut.
	epoch     record.LeaderEpoch
	lastRead  record.LeaderEpoch
	offset    record.Offset
	credit    int64
	isolation broker.Isolation

	started bool // it has had its first result
	settled bool // it has been told a high watermark
	queued  bool
}

// cursors is the state of one Fetch stream. One goroutine uses it.
type cursors struct {
	broker      *broker.Broker
	caller      *auth.Caller
	reach       metadata.Reach
	host        *limit.Host
	watch       *broker.Watch
	byID        map[uint64]*cursor
	byPartition map[id.TopicPartition][]*cursor
	// queue holds the cursors that may have something to send, in the order of their turns.
	queue   []*cursor
	changed []id.TopicPartition
	// room is what is left of the memory for the response that is being filled. If that kept a cursor from its next
	// batch, starved is set.
	room    limit.Grant
	starved bool
}

func newCursors(b *broker.Broker, caller *auth.Caller, reach metadata.Reach, host *limit.Host) *cursors {
	return &cursors{
		broker:      b,
		caller:      caller,
		reach:       reach,
		host:        host,
		watch:       b.NewWatch(),
		byID:        make(map[uint64]*cursor),
		byPartition: make(map[id.TopicPartition][]*cursor),
	}
}

func (cs *cursors) close() {
	cs.watch.Close()
	cs.host.Cursors.Add(-int32(len(cs.byID)))
}

func (cs *cursors) busy() bool { return len(cs.queue) > 0 }

// apply carries out a request. An error ends the stream.
func (cs *cursors) apply(request *sluicev1.FetchRequest) error {
	for _, cursorID := range request.GetClose() {
		if c := cs.byID[cursorID]; c != nil {
			cs.remove(c)
		}
	}
	if len(request.GetClose()) > 0 {
		cs.queue = slices.DeleteFunc(cs.queue, func(c *cursor) bool { return !c.queued })
	}
	for _, open := range request.GetOpen() {
		if err := cs.open(open); err != nil {
			return err
		}
	}
	for _, credit := range request.GetCredit() {
		if c := cs.byID[credit.GetCursor()]; c != nil {
			if err := cs.grant(c, credit.GetBytes()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (cs *cursors) open(open *sluicev1.OpenCursor) error {
	if cs.byID[open.GetCursor()] != nil {
		return errcode.New(errcode.InvalidRequest, "cursor %d is open already; close it first, or use another id", open.GetCursor())
	}
	if len(cs.byID) == maxCursors {
		return errcode.New(errcode.InvalidRequest, "a stream holds at most %d cursors; open another stream", maxCursors)
	}
	isolation, err := isolationOf(open.GetIsolation())
	if err != nil {
		return err
	}
	if cs.host.Cursors.Add(1) > maxCursorsPerHost {
		cs.host.Cursors.Add(-1)
		return errcode.New(errcode.ThrottlingQuotaExceeded,
			"broker %d has %d cursors open from this address, which is the limit; close some", cs.broker.ID(), maxCursorsPerHost)
	}
	c := &cursor{
		id:        open.GetCursor(),
		partition: partitionOf(open.GetTopicId(), open.GetPartition()),
		epoch:     epochOf(open.LeaderEpoch),
		lastRead:  epochOf(open.LastReadEpoch),
		offset:    record.Offset(open.GetOffset()),
		isolation: isolation,
	}
	if len(cs.byPartition[c.partition]) == 0 {
		cs.watch.Add(c.partition)
	}
	cs.byID[c.id] = c
	cs.byPartition[c.partition] = append(cs.byPartition[c.partition], c)
	return cs.grant(c, open.GetCreditBytes())
}

func (cs *cursors) grant(c *cursor, bytes int64) error {
	if bytes < 0 {
		return errcode.New(errcode.InvalidRequest, "cursor %d was given a credit of %d bytes, which is negative", c.id, bytes)
	}
	c.credit = min(c.credit+min(bytes, maxCredit), maxCredit)
	cs.enqueue(c)
	return nil
}

func (cs *cursors) remove(c *cursor) {
	c.queued = false
	delete(cs.byID, c.id)
	cs.host.Cursors.Add(-1)
	others := slices.DeleteFunc(cs.byPartition[c.partition], func(other *cursor) bool { return other == c })
	if cs.byPartition[c.partition] = others; len(others) == 0 {
		delete(cs.byPartition, c.partition)
		cs.watch.Remove(c.partition)
	}
}

// enqueue gives c a turn, unless it has one coming or could be sent nothing.
func (cs *cursors) enqueue(c *cursor) {
	if !c.queued && (c.credit > 0 || !c.settled) {
		c.queued = true
		cs.queue = append(cs.queue, c)
	}
}

func (cs *cursors) noteChanges() {
	cs.changed = cs.watch.Changed(cs.changed[:0])
	for _, tp := range cs.changed {
		for _, c := range cs.byPartition[tp] {
			cs.enqueue(c)
		}
	}
}

// fill gives cursors their turns until the response is full, or has the quota's portion, or none is waiting. It adds the
// size of the batches to the account, and returns it.
func (cs *cursors) fill(response *wire.FetchResponse, account *limit.Account, portion int) (size int) {
	if cs.starved = false; !cs.busy() {
		return 0
	}
	grant := account.Reserve(min(responseBytes+turnBytes, portion))
	defer func() { account.Add(size - grant.Bytes) }()
	cs.room = grant
	turns := 0
	for ; turns < len(cs.queue) && !cs.starved && size < min(responseBytes, portion) && len(response.Results) < responseResults; turns++ {
		c, result := cs.queue[turns], response.Add()
		c.queued, result.Cursor = false, c.id
		news, err := cs.read(c, result)
		switch {
		case err != nil:
			result.Error = partitionError(cs.broker.View(cs.caller), cs.reach, c.partition, err)
			cs.remove(c)
		case !news:
			response.Results = response.Results[:len(response.Results)-1]
		}
		size += result.Batches.Len()
		cs.room = limit.Grant{Bytes: max(grant.Bytes-size, 0), AtLeastOne: grant.AtLeastOne && size < grant.Bytes}
	}
	cs.queue = slices.Delete(cs.queue, 0, turns)
	return size
}

// read takes c's turn, and reports whether the result tells the reader anything new.
func (cs *cursors) read(c *cursor, result *wire.FetchResult) (news bool, err error) {
	if !c.started {
		if c.epoch, err = cs.epochAtOpen(c); err != nil {
			return false, err
		}
		if result.Truncation, err = cs.findTruncation(c); err != nil {
			return false, err
		}
	}
	read, err := cs.broker.Read(broker.Read{
		Caller:      cs.caller,
		Partition:   c.partition,
		LeaderEpoch: c.epoch,
		Offset:      c.offset,
		MaxBytes:    min(int(min(max(c.credit, 0), turnBytes)), cs.room.Bytes),
		AtLeastOne:  c.credit > 0 && cs.room.AtLeastOne,
		Isolation:   c.isolation,
	}, result.Batches)
	if err != nil {
		return false, err
	}
	moved := read.Next > c.offset
	news = moved || !c.started || read.Settled && !c.settled
	c.offset, c.started, c.settled = max(c.offset, read.Next), true, read.Settled
	c.credit -= int64(read.Batches.Len())
	behind := c.offset < read.End(c.isolation)
	if cs.starved = behind && !moved && c.credit > 0 && !cs.room.AtLeastOne; behind && moved || cs.starved {
		cs.enqueue(c)
	}

	result.Batches, result.Next, result.Start = read.Batches, c.offset, read.LogStart
	result.HighWatermark, result.LastStable = record.NoOffset, record.NoOffset
	if read.Settled {
		result.HighWatermark, result.LastStable = read.HighWatermark, read.LastStable
	}
	for _, aborted := range read.Aborted {
		result.Aborted = append(result.Aborted, wire.AbortedTransaction(aborted))
	}
	return news, nil
}

func (cs *cursors) epochAtOpen(c *cursor) (record.LeaderEpoch, error) {
	if c.epoch != record.NoLeaderEpoch {
		return c.epoch, nil
	}
	topic, err := cs.broker.View(cs.caller).TopicByID(auth.Read, c.partition.Topic)
	if err != nil {
		return record.NoLeaderEpoch, err
	}
	partition, err := findPartition(topic, c.partition.Partition)
	if err != nil {
		return record.NoLeaderEpoch, err
	}
	return partition.LeaderEpoch, nil
}

// findTruncation checks that the log still has the last batch that c's reader saw (KIP-320). If not, it
// returns where the two part, and an error.
func (cs *cursors) findTruncation(c *cursor) (*sluicev1.Truncation, error) {
	if c.lastRead == record.NoLeaderEpoch {
		return nil, nil
	}
	found, end, err := cs.broker.EndOfEpoch(cs.caller, c.partition, c.epoch, c.lastRead)
	if err != nil || found == c.lastRead && end >= c.offset {
		return nil, err
	}
	if found == record.NoLeaderEpoch {
		return nil, errcode.New(errcode.UnknownLeaderEpoch,
			"the reader has seen leader epoch %d, and this broker is still in %d", c.lastRead, c.epoch)
	}
	end = min(end, c.offset)
	return &sluicev1.Truncation{EndOffset: int64(end), LeaderEpoch: int32(found)}, errcode.New(errcode.OffsetOutOfRange,
		"the log was cut: it lacks what was read before offset %d in leader epoch %d, and agrees with the reader up to offset %d at most",
		c.offset, c.lastRead, end)
}
