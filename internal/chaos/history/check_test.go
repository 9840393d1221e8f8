package history

import (
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

var (
	events = Partition{"events", 0}
	table  = Partition{"table", 0}
	left   = Partition{"left", 0}
	right  = Partition{"right", 0}
)

func w(writer, sequence int32) RecordID { return RecordID{writer, sequence} }

// sound returns a history that breaks no rule, and has all that is allowed but looks odd.
func sound() *History {
	acked := func(p Partition, r RecordID, at record.Offset) Write {
		return Write{ID: r, Partition: p, Outcome: Acknowledged, Offset: at}
	}
	keyed := func(sequence int32, key string, remove bool) Write {
		write := acked(table, w(2, sequence), record.Offset(sequence))
		write.Key, write.Delete = key, remove
		return write
	}
	output := func(p Partition, sequence int32, at record.Offset, t Transaction, input RecordID) Write {
		write := acked(p, w(3, sequence), at)
		write.Transaction, write.Input = t, input
		return write
	}
	h := &History{
		Writes: []Write{
			acked(events, w(1, 0), 0),
			{ID: w(1, 1), Partition: events}, // given up, and arrives late
			acked(events, w(1, 2), 1),
			{ID: w(1, 3), Partition: events}, // given up, and never arrives
			{ID: w(1, 4), Partition: events, Outcome: Refused},

			keyed(0, "a", false), keyed(1, "b", false), keyed(2, "a", false), keyed(3, "b", true),

			output(left, 0, 0, 1, w(1, 0)), output(right, 1, 0, 1, w(1, 0)),
			output(left, 2, 2, 2, w(1, 2)), output(right, 3, 2, 2, w(1, 2)),
			output(left, 4, 4, 3, w(1, 2)), output(right, 5, 4, 3, w(1, 2)),
			output(left, 6, 5, 3, w(1, 1)), output(right, 7, 5, 3, w(1, 1)),
		},
		Logs: map[Partition][]Entry{
			events: {{0, w(1, 0)}, {1, w(1, 2)}, {2, w(1, 1)}},
			table:  {{2, w(2, 2)}},
			left:   {{0, w(3, 0)}, {4, w(3, 4)}, {5, w(3, 6)}},
			right:  {{0, w(3, 1)}, {4, w(3, 5)}, {5, w(3, 7)}},
		},
		Compacted:    map[string]bool{"table": true},
		Transactions: map[Transaction]Outcome{1: Acknowledged, 2: Refused},
		Pipelines:    []Pipeline{{"events", []string{"left", "right"}}},
	}
	whole := []Entry{{0, w(2, 0)}, {1, w(2, 1)}, {2, w(2, 2)}, {3, w(2, 3)}}
	h.Readings = []Reading{{"r1", events, slices.Clone(h.Logs[events])}, {"r1", table, whole}, {"r1", left, slices.Clone(h.Logs[left])}}
	h.Replicas = []Replica{
		replica(events, 1, h.Logs[events]), replica(events, 2, h.Logs[events]),
		replica(table, 1, h.Logs[table]), replica(table, 2, whole),
	}
	h.Groups = []Group{{
		Name: "g", Topic: "events", Drained: true,
		Tenures: []Tenure{{"m2", events, 5, 9}, {"m1", events, 0, 5}},
		Processed: []Processed{
			{events, Entry{0, w(1, 0)}, 1}, {events, Entry{1, w(1, 2)}, 2}, {events, Entry{1, w(1, 2)}, 6}, {events, Entry{2, w(1, 1)}, 7},
		},
		Commits: []Commit{{events, 1, 3}, {events, 2, 4}, {events, 3, 8}},
	}}
	return h
}

func replica(p Partition, broker id.Node, entries []Entry) Replica {
	r := Replica{Partition: p, Broker: broker}
	for _, e := range entries {
		r.Records = append(r.Records, Stored{Entry: e})
	}
	return r
}

func (h *History) write(r RecordID) *Write {
	return &h.Writes[slices.IndexFunc(h.Writes, func(w Write) bool { return w.ID == r })]
}

// logOnly drops the witnesses, so that a change to a log breaks only the rule in question.
func (h *History) logOnly() { h.Readings, h.Groups, h.Pipelines = nil, nil, nil }

func TestASoundHistoryPasses(t *testing.T) {
	if found := Check(sound()); len(found) > 0 {
		t.Fatalf("found %+v", found)
	}
}

func TestEachPlantedAnomalyIsFound(t *testing.T) {
	cases := []struct {
		kind  Kind
		plant func(*History)
		want  string
	}{
		{Lost, func(h *History) { h.logOnly(); h.Logs[events] = h.Logs[events][1:] },
			"w1#0 was acknowledged in events/0 at offset 0, and is not there"},
		{Lost, func(h *History) {
			*h.write(w(1, 3)) = Write{ID: w(1, 3), Partition: events, Outcome: Acknowledged, Offset: record.NoOffset}
		},
			"w1#3 was taken for written, and is not in events/0"},
		{Lost, func(h *History) { h.Readings[0].Entries = append(h.Readings[0].Entries, Entry{3, w(1, 3)}) },
			"r1 read w1#3 from events/0 at offset 3, and it is not there"},
		{Lost, func(h *History) { h.Logs[table] = nil },
			`key "a" of table/0 was last set by w2#2, and has no value`},
		{Lost, func(h *History) { h.Logs[table] = []Entry{{0, w(2, 0)}} },
			`key "a" of table/0 was last set by w2#2, and has the older value w2#0`},
		{Lost, func(h *History) { h.Transactions[2] = Acknowledged },
			"w3#2 was acknowledged in left/0 at offset 2, and is not there"},
		{Moved, func(h *History) { h.write(w(1, 2)).Offset = 7 },
			"w1#2 was acknowledged in events/0 at offset 7, and is at 1"},
		{Duplicate, func(h *History) { h.logOnly(); h.Logs[events] = append(h.Logs[events], Entry{3, w(1, 0)}) },
			"w1#0 is in events/0 at offsets 0 and 3"},
		{Conflict, func(h *History) { h.Readings[0].Entries[2].ID = w(1, 3) },
			"r1 read w1#3 from events/0 at offset 2, where others read w1#1"},
		{Conflict, func(h *History) { h.Readings = append(h.Readings, Reading{"r2", table, []Entry{{0, w(2, 1)}}}) },
			"r2 read w2#1 from table/0 at offset 0, where others read w2#0"},
		{Reordered, func(h *History) { h.write(w(1, 1)).Outcome, h.write(w(1, 1)).Offset = Acknowledged, 2 },
			"w1#1 is in events/0 at offset 2, after w1#2 at 1"},
		{RefusedVisible, func(h *History) { h.write(w(1, 1)).Outcome = Refused },
			"w1#1 was refused, and is in events/0 at offset 2"},
		{Foreign, func(h *History) { h.logOnly(); h.Logs[events][2].ID = RecordID{} },
			"events/0 has a record at offset 2 that nobody wrote there"},
		{Foreign, func(h *History) { h.write(w(1, 1)).Partition = Partition{"events", 1} },
			"events/0 has a record at offset 2 that nobody wrote there"},
		{ReaderBack, func(h *History) { h.Readings[0].Entries = append(h.Readings[0].Entries, Entry{2, w(1, 1)}) },
			"r1 got offset 2 of events/0 after offset 2"},
		{ReaderSkip, func(h *History) { h.Readings[0].Entries = slices.Delete(h.Readings[0].Entries, 1, 2) },
			"r1 went on at offset 2 of events/0 without w1#2 at 1"},
		{ReaderSkip, func(h *History) { h.Readings[1].Entries = h.Readings[1].Entries[3:] },
			"r1 went on at offset 3 of table/0 without w2#2 at 2"},
		{Resurrected, func(h *History) { h.Logs[table] = []Entry{{1, w(2, 1)}, {2, w(2, 2)}} },
			`key "b" of table/0 was deleted by w2#3, and has the value w2#1 from offset 1`},
		{AbortedVisible, func(h *History) { h.Transactions[3] = Refused },
			"w3#4 of aborted transaction 3 was read from left/0 at offset 4"},
		{Torn, func(h *History) { h.logOnly(); h.Logs[right] = h.Logs[right][:1] },
			"of transaction 3, w3#6 is in left/0, but w3#7 is not in right/0"},
		{NotOnce, func(h *History) { h.write(w(3, 4)).Input = w(1, 0) },
			"w1#0, at offset 0 of events/0, has 2 outputs in left/0: [w3#0 w3#4]"},
		{NotOnce, func(h *History) { h.Readings, h.Logs[left], h.Logs[right] = nil, h.Logs[left][:1], h.Logs[right][:1] },
			"w1#2, at offset 1 of events/0, has 0 outputs in left/0: []"},
		{Unprocessed, func(h *History) { g := &h.Groups[0]; g.Processed, g.Commits = g.Processed[1:], nil },
			"group g never processed w1#0, at offset 0 of events/0"},
		{TwoOwners, func(h *History) { h.Groups[0].Tenures[1].Until = 6 },
			"m2 of group g got events/0 at 5ns, which m1 had until 6ns"},
		{CommitBack, func(h *History) { h.Groups[0].Commits[1].Offset = 0 },
			"group g had offset 1 in events/0 at 3ns, and 0 at 4ns"},
		{CommitAhead, func(h *History) { h.Groups[0].Commits[1].Offset = 3 },
			"group g had offset 3 in events/0 at 4ns, before it had processed w1#1 at 2"},
		{Diverged, func(h *History) { h.Replicas[0].Records = h.Replicas[0].Records[:2] },
			"events/0 differs on brokers 1 and 2: broker 1 lacks w1#1 at offset 2"},
		{Diverged, func(h *History) { h.Replicas[1].Records[1].Epoch = 4 },
			"events/0 differs on brokers 1 and 2: at offset 1, broker 1 has w1#2 of epoch 0 and broker 2 has w1#2 of epoch 4"},
		{Diverged, func(h *History) { h.Replicas[3].Records = h.Replicas[3].Records[:3] },
			`table/0 differs on brokers 1 and 2: key "b" has no value on one and w2#1 on the other`},
		{Stalled, func(h *History) { delete(h.Logs, events); h.Troubles = []Anomaly{{Stalled, "events/0 has no leader"}} },
			"events/0 has no leader"},
	}
	for _, c := range cases {
		t.Run(string(c.kind), func(t *testing.T) {
			h := sound()
			c.plant(h)
			if found := Check(h); len(found) != 1 || found[0].Kind != c.kind || found[0].Examples[0] != c.want {
				t.Fatalf("found %+v, want only %s: %s", found, c.kind, c.want)
			}
		})
	}
}

func TestAWriteOfUnknownOutcomeMayDecideAKey(t *testing.T) {
	h := sound()
	h.Writes = append(h.Writes, Write{ID: w(2, 4), Partition: table, Key: "b"}, Write{ID: w(2, 5), Partition: table, Key: "a", Delete: true})
	h.Logs[table] = []Entry{{4, w(2, 4)}}
	if found := Check(h); len(found) > 0 {
		t.Fatalf("found %+v", found)
	}
}

func TestAFindingCountsAllAndSpellsOutSome(t *testing.T) {
	h := &History{Logs: map[Partition][]Entry{events: nil}}
	for i := range int32(100) {
		h.Writes = append(h.Writes, Write{ID: w(1, i), Partition: events, Outcome: Acknowledged})
	}
	if found := Check(h); len(found) != 1 || found[0].Count != 100 || len(found[0].Examples) != MaxExamples {
		t.Fatalf("found %+v", found)
	}
}

func TestPauseCountsFromTheStartOfTheFault(t *testing.T) {
	h := &History{Writes: []Write{
		{Outcome: Acknowledged, Sent: 0, Done: 9},
		{Outcome: Acknowledged, Sent: 5, Done: 14},
		{Outcome: Acknowledged, Sent: 12, Done: 15},
		{Outcome: Unknown, Sent: 12, Done: 50},
		{Outcome: Acknowledged, Sent: 21, Done: 60},
	}}
	if got := h.Pause(Fault{Start: 10, End: 11, Whole: 20}); got != time.Duration(4) {
		t.Fatalf("the pause is %v", got)
	}
}
