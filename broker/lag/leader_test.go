package lag

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// fakeLog has a record at each offset from first on, whose timestamp is its offset.
type fakeLog struct {
	extent    replication.Extent
	first     record.Offset
	undecided bool
	slow      time.Duration
	reads     int
}

func (f *fakeLog) Extent() (replication.Extent, error) { return f.extent, nil }

func (f *fakeLog) FirstUnread(_ time.Time, from record.Offset) (replication.Unread, error) {
	f.reads++
	time.Sleep(f.slow)
	at := max(from, f.first)
	return replication.Unread{Offset: at, Found: at < f.extent.HighWatermark, Timestamp: record.Timestamp(at), Undecided: f.undecided}, nil
}

func newLeader() (*Leader, *fakeLog) {
	log := &fakeLog{}
	log.extent.HighWatermark = 100
	return &Leader{Log: func(id.TopicPartition) (Log, error) { return log, nil }}, log
}

func TestALeaderReadsOnlyWhenTheAnswerMayHaveChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, log := newLeader()
		expect := func(what string, offset, records, timestamp int64, reads int) {
			t.Helper()
			log.reads = 0
			got := leader.Answer(&clusterv1.LagQuestions{Questions: []*clusterv1.LagQuestion{{Offset: offset}}}).GetAnswers()[0]
			if got.GetRecords() != records || got.GetTimestampMs() != timestamp || got.GetErrorCode() != 0 || log.reads != reads {
				t.Errorf("%s: %v after %d reads, want %d records from %d after %d", what, got, log.reads, records, timestamp, reads)
			}
		}
		expect("caught up", 100, 0, -1, 0)
		expect("beyond the end", 500, 0, -1, 0)
		expect("behind", 10, 90, 10, 1)
		log.extent.HighWatermark = 200
		expect("further behind", 10, 190, 10, 0)
		log.extent.LogStart = 50
		expect("after retention", 10, 150, 50, 1)
		log.first, log.extent.Compacted = 70, 100
		expect("after compaction", 10, 130, 70, 1)
		log.extent.Epoch++
		expect("in a new epoch", 10, 130, 70, 1)
		time.Sleep(memoryTime + time.Second)
		expect("much later", 10, 130, 70, 1)

		log.first = 200
		expect("before nothing but a marker", 199, 0, -1, 1)
		expect("still there", 199, 0, -1, 0)
		log.extent.HighWatermark, log.undecided = 201, true
		expect("before an open transaction", 199, 1, 200, 1)
		log.first, log.extent.HighWatermark, log.undecided = 202, 202, false
		expect("after its abort", 199, 0, -1, 1)
	})
}

func TestASlowLeaderGetsFurtherWithEachMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, log := newLeader()
		log.slow = readingTime
		questions := &clusterv1.LagQuestions{Questions: []*clusterv1.LagQuestion{{Offset: 1}, {Offset: 2}}}
		if late := leader.Answer(questions).GetAnswers()[1]; late.GetRecords() != 98 || errcode.Code(late.GetErrorCode()) != errcode.RequestTimedOut {
			t.Errorf("the question that had no time got %v, want its count and an error", late)
		}
		if next := leader.Answer(questions).GetAnswers()[1]; next.GetTimestampMs() != 2 || next.GetErrorCode() != 0 {
			t.Errorf("asked again, it got %v", next)
		}
	})
}

func TestASilentLeaderLeavesItsPartitionsUnmeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		meter := Meter{Node: 1, Dial: func(context.Context, id.Node, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}}
		ctx, cancel := context.WithTimeout(t.Context(), Timeout)
		defer cancel()
		lane := Lane{Topic: "orders", Partitions: make([]Partition, 1)}
		meter.measureAt(ctx, &metadata.Broker{ID: 2}, []*Partition{&lane.Partitions[0]})
		if lane.sum(); lane.Measured() || lane.Unmeasured != 1 || !errors.Is(lane.Err, errcode.BrokerNotAvailable) {
			t.Errorf("the lane is %+v, want it unmeasured", lane)
		}
	})
}
