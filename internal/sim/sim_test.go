package sim

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

var (
	replay   = flag.Int64("sim.seed", -1, "replay this `seed`, and print its trace")
	messages = flag.Bool("sim.messages", false, "add every message to the trace of a replay")
	first    = flag.Uint64("sim.first", 0, "the first `seed` to run")
	seeds    = flag.Uint64("sim.seeds", 300, "how many seeds to run")
	soak     = flag.Duration("sim.soak", -1, "run new seeds for this `long`, or with 0 until stopped")
)

const (
	// traceLines is how much of the end of its trace a failure shows.
	traceLines = 120
	// soakReport is how often a soak says how far it has come.
	soakReport = 30 * time.Second
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // a run keeps little alive, so the collector would otherwise run all the time
	m.Run()
}

// play runs one seed. If that fails, it runs it again for the trace, and ends the test.
func play(t *testing.T, seed uint64) Counts {
	t.Helper()
	counts, err := Run(seed, Options{})
	if err == nil {
		return counts
	}
	var trace strings.Builder
	_, _ = Run(seed, Options{Trace: &trace})
	lines := strings.SplitAfter(trace.String(), "\n")
	if len(lines) > traceLines {
		lines = append([]string{lines[0], "      ...\n"}, lines[len(lines)-traceLines:]...)
	}
	t.Fatalf("\n%s\nseed %d fails %v\nreplay it with: go test ./internal/sim -run TestReplay -v -sim.seed %d", strings.Join(lines, ""), seed, err, seed)
	return nil
}

func TestSeeds(t *testing.T) {
	total := Counts{}
	for seed := *first; seed < *first+*seeds; seed++ {
		total.Add(play(t, seed))
	}
	t.Logf("%d seeds from %d on:\n%s", *seeds, *first, total)
	if *seeds < 300 {
		return
	}
	for _, counter := range []Counter{
		repeatsFound, unknownOutcomes, refusedBatches, unsettledReads, truncations, originResets, repairs, compactedRecords, purgedTombstones,
		electionsFromISR, electionsFromEligible, electionsByLogs, refusedProposals, orphansCommitted, orphansDropped, topicsDeleted,
		cleanStarts, powerLosses, blackouts, wipedDisks, flippedBytes, failedSyncs, stalledDisks, interruptions,
		removedReplicas, removedLeaders, returnedReplicas, cancelledMoves, heldCancels,
		committedTransactions, abortedTransactions, timedOutTransactions, fencedProducers, idleMarkers, overtakenCalls,
	} {
		if total[counter] == 0 {
			t.Errorf("the runs had no %s", counter)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	traced := func(seed uint64) (string, Counts) {
		hash := sha256.New()
		counts, _ := Run(seed, Options{Trace: hash, Messages: true})
		return fmt.Sprintf("%x", hash.Sum(nil)), counts
	}
	seen := map[string]bool{}
	for seed := range uint64(20) {
		one, counts := traced(seed)
		if other, _ := traced(seed); one != other {
			t.Errorf("seed %d gives the traces %s and %s", seed, one, other)
		}
		if untraced, _ := Run(seed, Options{}); !maps.Equal(counts, untraced) {
			t.Errorf("seed %d counts\n%swith a trace, and without one\n%s", seed, counts, untraced)
		}
		if seen[one] {
			t.Errorf("seed %d gives the trace of an earlier seed", seed)
		}
		seen[one] = true
	}
}

func TestReplay(t *testing.T) {
	if *replay < 0 {
		t.Skip("needs -sim.seed")
	}
	if _, err := Run(uint64(*replay), Options{Trace: os.Stdout, Messages: *messages}); err != nil {
		t.Fatalf("seed %d fails %v", *replay, err)
	}
}

func TestSoak(t *testing.T) {
	if *soak < 0 {
		t.Skip("needs -sim.soak")
	}
	start, total := rand.Uint64N(1<<40), Counts{}
	seed, began := start, time.Now()
	for report := began; *soak == 0 || time.Since(began) < *soak; seed++ {
		if !time.Now().Before(report) {
			t.Logf("%d seeds from %d on are clean", seed-start, start)
			report = report.Add(soakReport)
		}
		total.Add(play(t, seed))
	}
	t.Logf("%d seeds from %d on are clean:\n%s", seed-start, start, total)
}
