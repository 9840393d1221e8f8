package record_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/record"
)

func TestFilterKeepsOffsetsTimesAndSequences(t *testing.T) {
	value := bytes.Repeat([]byte("v"), 300)
	for codec := record.None; codec <= record.Zstd; codec++ {
		b, err := record.Build(
			record.Record{Timestamp: 5, Key: []byte("a"), Value: value},
			record.Record{Timestamp: 3, Key: []byte("b"), Value: value, Headers: []record.Header{{Key: "h"}}},
			record.Record{Timestamp: 4, Value: nil},
			record.Record{Timestamp: 9, Key: []byte{}},
		).Recompress(nil, codec, 0)
		if err != nil {
			t.Fatal(err)
		}
		b.SetProducer(7, 1, 20, true)
		b.Stamp(100, 2)
		left, err := b.Filter(nil, func(offset record.Offset, _ []byte, tombstone bool) bool { return offset > 100 && !tombstone })
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(left.Verify(), left.Compression() == codec, left.NextOffset(), left.LastSequence(), left.MaxTimestamp())
		for r, err := range left.Records() {
			got += fmt.Sprint("; ", r.Offset, r.Timestamp, len(r.Value), len(r.Headers), err)
		}
		if want := "<nil> true 104 23 4; 101 3 300 1 <nil>; 102 4 0 0 <nil>"; got != want {
			t.Errorf("%s: got %q, want %q", codec, got, want)
		}
		empty := b.Emptied(nil)
		if got, want := fmt.Sprint(empty.Verify(), len(empty), empty.Count(), empty.LastSequence(), empty.Transactional()), "<nil> 61 0 23 false"; got != want {
			t.Errorf("%s, emptied: got %q, want %q", codec, got, want)
		}
	}
}

func TestMarkerIsKafkas(t *testing.T) {
	for commit, kind := range map[bool]kmsg.ControlRecordKeyType{false: kmsg.ControlRecordKeyTypeAbort, true: kmsg.ControlRecordKeyTypeCommit} {
		want := record.Marker{Producer: 7, Epoch: 3, Commit: commit, CoordinatorEpoch: 9}
		b := want.Batch(1000)
		if got, ok := b.Marker(); !ok || got != want || b.Verify() != nil || !b.Transactional() {
			t.Errorf("got %+v, %v, want %+v", got, ok, want)
		}
		for r, err := range b.Records() {
			key, value := kmsg.ControlRecordKey{Type: kind}, kmsg.EndTxnMarker{CoordinatorEpoch: 9}
			if err != nil || !bytes.Equal(r.Key, key.AppendTo(nil)) || !bytes.Equal(r.Value, value.AppendTo(nil)) {
				t.Errorf("the marker's record is %x: %x (%v)", r.Key, r.Value, err)
			}
		}
	}
}
