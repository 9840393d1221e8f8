package storage_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/storage"
)

// TestFormatVersion1Opens reads testdata/v1, which the first release wrote. Never write that folder again: a new
// format gets a new folder beside it.
func TestFormatVersion1Opens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	report, err := storage.Verify(vfs.OS{}, dir)
	must(t, err)
	equal(t, "batches", report.Batches, 22)
	equal(t, "problems, which are the note and the place of the damage", len(report.Problems), 2)

	var ops []vfs.Op
	s, err := storage.Open(vfs.Inject(vfs.OS{}, func(op vfs.Op) error { ops = append(ops, op); return nil }), dir, storage.Options{})
	must(t, err)
	equal(t, "bytes of batches read by Open", segmentBytesRead(ops), 0)
	equal(t, "clean epoch", s.CleanEpoch(), 7)
	equal(t, "logs", len(s.Logs()), 3)
	(&bench{t: t, Log: s.Log("broken", id.TopicPartition{Topic: id.Topic{9}})}).damagedFrom(2)

	table := s.Log("table", id.TopicPartition{Topic: id.Topic{8}})
	equal(t, "compacted, purged, stable", fmt.Sprint(table.Compacted(), table.Purged(), table.LastStable()), "4 4 7")
	equal(t, "stable records", fmt.Sprint(stableRecords(t, table)), "[3:b=2 6:d=1]")

	b := &bench{t: t, Log: s.Log("orders", orders)}
	equal(t, "start, committed, end", fmt.Sprint(b.Start(), b.Committed(), b.End()), "13 30 40")
	equal(t, "producers", fmt.Sprint(b.Producers()), "[{1 0 39 39 1039 -1 -1 -1}]")
	equal(t, "end of a deleted epoch", fmt.Sprint(b.EndOfEpoch(2)), "1 6")
	batches, err := readFrom(b.Log, 13)
	must(t, err)
	equal(t, "batches", fmt.Sprint(bases(batches)), "[12 14 16 18 20 22 30 32 34 36 38]")
	found, _, err := b.OffsetForTime(1025, 40)
	must(t, err)
	equal(t, "found by time", found, storage.Found{Offset: 30, Timestamp: 1030, LeaderEpoch: 5})
	must(t, b.Truncate(22))
	equal(t, "producers after a truncation", fmt.Sprint(b.Producers()), "[{1 0 21 21 1021 -1 -1 -1}]")
	for _, op := range ops {
		equal(t, "an index was rebuilt", op.Kind == vfs.OpRename && strings.HasSuffix(op.To, ".index"), false)
	}

	origin, err := os.ReadFile("testdata/v1/origin")
	must(t, err)
	must(t, b.Reset(origin))
	equal(t, "start, end, epoch after Reset", fmt.Sprint(b.Start(), b.End(), b.LastEpoch()), "13 12 3")
	must(t, s.Close(7))
}
