package replication

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/isr"
	"github.com/sluicemq/sluice/record"
)

func (c *cluster) expectUnread(from record.Offset, want Unread) {
	c.t.Helper()
	got, err := c.replica(1).FirstUnread(c.now, from)
	c.must(err)
	if !got.Found {
		got.Timestamp = 0
	}
	if got != want {
		c.t.Fatalf("from %d the first unread is %+v, want %+v", from, got, want)
	}
}

func TestFirstUnreadLooksInsideABatch(t *testing.T) {
	c := newCluster(t)
	c.append(1, true, record.Build(record.Record{Timestamp: 10}, record.Record{Timestamp: 30}, record.Record{Timestamp: 20}))
	c.expectUnread(0, Unread{}) // nothing is committed yet
	c.fetch(1, 2, 3)
	c.expectUnread(0, Unread{Offset: 0, Found: true, Timestamp: 10})
	c.expectUnread(2, Unread{Offset: 2, Found: true, Timestamp: 20})
	c.expectUnread(3, Unread{Offset: 3})
	c.expectUnread(99, Unread{Offset: 99})
	if _, err := c.replica(2).FirstUnread(c.now, 0); err == nil {
		t.Error("a follower answered")
	}
}

func TestFirstUnreadPassesMarkersAndAborts(t *testing.T) {
	c := newCluster(t)
	c.writeInTxn(1, c.guard(1, 0, 0), 0, 0, "doomed")
	c.fetch(1, 2, 3)
	c.expectUnread(0, Unread{Offset: 0, Found: true, Timestamp: 1000, Undecided: true})
	c.mark(1, record.Marker{}, false)
	c.fetch(1, 2, 3)
	c.expectUnread(0, Unread{Offset: 2})

	c.writeInTxn(1, c.guard(1, 0, 1), 0, 1, "kept")
	c.mark(1, record.Marker{Commit: true}, false)
	c.fetch(1, 2, 3)
	c.expectUnread(0, Unread{Offset: 2, Found: true, Timestamp: 1000})
	c.expectUnread(3, Unread{Offset: 4})
}

func TestProgressTellsHowFarFollowersAreBehind(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a", "b")
	c.fetch(1, 2)
	got, leads := c.replica(1).Progress(c.now.Add(time.Second))
	want := [2]isr.Lag{{Node: 2, InISR: true}, {Node: 3, InISR: true, Records: 2, Time: time.Second}}
	if !leads || [2]isr.Lag(got.Followers) != want {
		t.Errorf("the followers are %+v, want %+v", got.Followers, want)
	}
	if _, leads := c.replica(2).Progress(c.now); leads {
		t.Error("a follower says that it leads")
	}
}
