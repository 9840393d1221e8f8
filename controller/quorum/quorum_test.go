package quorum

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAFoundingCutShortByACrashCanBeRepeated(t *testing.T) {
	dir := must(datadir.Open(vfs.OS{}, t.TempDir(), id.RoleController, 101))
	defer dir.Close()
	for term, wantBlank := range map[uint64]bool{1: true, 2: false} {
		s := must(openStore(dir, nil, slog.New(slog.DiscardHandler)))
		if err := errors.Join(s.SetUint64([]byte(termKey), term), s.Close()); err != nil {
			t.Fatal(err)
		}
		s = must(openStore(dir, nil, slog.New(slog.DiscardHandler)))
		if blank := !must(raft.HasExistingState(s, s, s.snapshots)); blank != wantBlank {
			t.Errorf("with term %d and no entry, blank is %v", term, blank)
		}
		_ = s.Close()
	}
}

func TestObstaclesToFounding(t *testing.T) {
	blank := func(node int32) *clusterv1.Standing { return &clusterv1.Standing{Node: node, QuorumSize: 3} }
	for want, standings := range map[string][]*clusterv1.Standing{
		"":                           {blank(1), blank(2), blank(3)},
		"so far there are [1 2]":     {blank(1), blank(2)},
		"so far there are [1 2 3 4]": {blank(1), blank(2), blank(3), blank(4)},
		"have the node id 2":         {blank(1), blank(2), blank(2)},
		"controller 3 is not":        {blank(1), blank(2), {Node: 3, QuorumSize: 3, LastIndex: 1}},
		"controller 3 as one of 5":   {blank(1), blank(2), {Node: 3, QuorumSize: 5}},
	} {
		if got := obstacleToFounding(standings, 3); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAStaleEntryIsSkippedAndAnUnreadableOneIsFatal(t *testing.T) {
	var failure error
	f := &fsm{fail: func(err error) { failure = err }}
	f.image.Store(metadata.Empty())
	apply := func(index uint64, entry *clusterv1.Entry) error {
		return f.Apply(&raft.Log{Index: index, Data: must(proto.Marshal(entry))}).(outcome).err
	}
	log := metadatatest.New(1, 2).Log()

	if err := errors.Join(apply(1, log[0].GetEntry()), apply(2, log[1].GetEntry())); err != nil {
		t.Fatal(err)
	}
	if err := apply(3, log[1].GetEntry()); !errors.Is(err, metadata.ErrStale) || failure != nil {
		t.Fatalf("a stale entry gave %v and the failure %v", err, failure)
	}
	if err := apply(4, &clusterv1.Entry{Format: 99, BaseVersion: 2}); err == nil || failure == nil {
		t.Fatalf("an entry from the future gave %v and the failure %v", err, failure)
	}
	if _, err := f.Snapshot(); err == nil || apply(5, log[2].GetEntry()) == nil || f.image.Load().Version() != 2 {
		t.Errorf("it went on after an entry that it could not apply, to version %d", f.image.Load().Version())
	}
}

func TestOnlyWorkThatStandsStillIsStuck(t *testing.T) {
	var asked, done uint64
	g := &gauge{read: func() (uint64, uint64) { return asked, done }}
	for i := range 6 * stuckChecks {
		if i >= 3*stuckChecks { // idle at first, then always behind
			asked, done = asked+2, done+1
		}
		if g.stuck() {
			t.Fatalf("stuck at check %d", i)
		}
	}
	for i := 1; i <= stuckChecks; i++ {
		if stuck := g.stuck(); stuck != (i == stuckChecks) {
			t.Fatalf("after %d checks without progress, stuck is %v", i, stuck)
		}
	}
}

func TestRaftsErrorsAreLoggedOnceAndTheRestNotAtAll(t *testing.T) {
	var text strings.Builder
	logger := raftLogger(t.Context(), slog.New(slog.NewTextHandler(&text, nil)))
	for range 3 {
		logger.Warn("heartbeat timeout reached")
		logger.Error("failed to heartbeat to", "peer", hclog.Fmt("%d", 102))
	}
	if got := text.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `level=WARN msg="raft: failed to heartbeat to" peer=102`) {
		t.Errorf("got\n%s", got)
	}
}
