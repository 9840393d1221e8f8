package storage_test

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// TestPowerLossDuringCleaning mixes transactions, truncation, retention and the steps of compaction, on a disk that
// fails for half of the seeds. Before each change to the disk it cuts the power to a copy, which must still say what
// was written, as must a follower that copies the log.
func TestPowerLossDuringCleaning(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		s := &cleaningScenario{rng: rng, failureRate: 0.03 * float64(rng.IntN(2)), bench: &bench{
			t: t, mem: vfs.NewMem(),
			options: storage.Options{MaxOpenFiles: 1 + rng.IntN(4), MaxIndexBytes: 1 + rng.IntN(2000)},
			config:  storage.Config{SegmentBytes: int64(200 + rng.IntN(900)), IndexInterval: 1 + rng.IntN(400)},
		}}
		s.open()
		steps := []func(){
			s.append, s.append, s.append, s.append, s.append, s.commit, s.commit, s.compact, s.compact, s.compact,
			s.truncate, s.expire, s.crash, s.copy,
		}
		for range scenarioSteps {
			steps[rng.IntN(len(steps))]()
			s.require(s.ledger.differences(t, s.Log))
		}
		s.finish()
	})
}

type cleaningScenario struct {
	*bench
	rng         *rand.Rand
	failureRate float64
	ledger      ledger
	committed   record.Offset
	pass        *storage.Compaction
	story       []string
}

func (s *cleaningScenario) require(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v\nafter %q", err, s.story)
	}
}

// do repeats a call until no failure was injected. Until then a crash may bring back any part of longest.
func (s *cleaningScenario) do(what string, longest ledger, call func() error) {
	s.story = append(s.story, what)
	failed, synced := false, min(s.Synced(), s.committed)
	s.hook = func(op vfs.Op) error {
		if op.Kind.Changes() {
			crashed := s.fork(func(b *bench) { b.mem.Crash(s.rng) })
			s.require(s.recognise(crashed.Log, longest, synced, fmt.Sprint("power lost before ", op)))
		}
		if s.rng.Float64() >= s.failureRate || op.Kind == vfs.OpClose || op.Kind == vfs.OpSync && strings.HasSuffix(op.Path, ".log") {
			return nil
		}
		failed, s.story = true, append(s.story, fmt.Sprint("failed ", op))
		return vfs.ShortWrite{Bytes: s.rng.IntN(op.Size + 1), Err: vfs.ErrIO}
	}
	for err := call(); err != nil; err = call() {
		if !failed {
			s.require(err)
		}
		failed = false
	}
	s.hook = nil
}

func (s *cleaningScenario) recognise(l *storage.Log, longest ledger, synced record.Offset, when string) error {
	l.SetCommitted(l.End())
	err := longest.upTo(l.End()).differences(s.t, l)
	if l.End() < synced {
		err = fmt.Errorf("the log ends at %d, and was synced up to %d", l.End(), synced)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", when, err)
	}
	return nil
}

func (s *cleaningScenario) add(b record.Batch) {
	s.ledger = append(s.ledger, b)
	s.do(fmt.Sprint("append ", b.BaseOffset()), s.ledger, func() error { return s.Append(noon, b) })
}

func (s *cleaningScenario) append() {
	for range 1 + s.rng.IntN(4) {
		s.add(s.ledger.random(s.t, s.rng))
	}
}

// uncommitted returns a place between two batches, not below the high watermark.
func (s *cleaningScenario) uncommitted() record.Offset {
	return max(s.committed, s.ledger.upTo(s.End()-record.Offset(s.rng.IntN(8))).end())
}

func (s *cleaningScenario) commit() {
	s.committed = s.uncommitted()
	s.SetCommitted(s.committed)
	equal(s.t, "last stable offset", s.LastStable(), max(s.ledger.lastStable(s.committed), s.Start()))
}

func (s *cleaningScenario) truncate() {
	to := s.uncommitted()
	s.do(fmt.Sprint("truncate to ", to), s.ledger, func() error { return s.Truncate(to) })
	s.ledger = s.ledger.upTo(to)
}

func (s *cleaningScenario) policy() storage.CompactionPolicy {
	return storage.CompactionPolicy{
		MaxLag: math.MaxInt64, Passed: s.committed, KeyBytes: s.rng.IntN(1500), StepBytes: 1 + s.rng.IntN(1000),
	}
}

func (s *cleaningScenario) compact() {
	for range 1 + s.rng.IntN(20) {
		if s.pass == nil {
			s.pass = s.Compact(noon, s.policy())
		}
		s.do("compact", s.ledger, func() error {
			if s.pass == nil {
				return nil
			}
			done, err := s.pass.Step(noon)
			if done {
				s.pass = nil
			}
			return err
		})
	}
}

func (s *cleaningScenario) expire() {
	stable, start := s.LastStable(), s.Start()
	if s.rng.IntN(3) == 0 {
		to := min(start+record.Offset(s.rng.IntN(15)), stable)
		s.do(fmt.Sprint("start at ", to), s.ledger, func() error { return s.AdvanceStart(to) })
		return
	}
	keep := storage.Retention{Age: -1, Bytes: s.Size() * 2 / 3}
	s.do("expire", s.ledger, func() error {
		_, err := s.Expire(noon, keep)
		return err
	})
	equal(s.t, "retention stays below the last stable offset", s.Start() <= stable, true)
}

func (s *cleaningScenario) crash() {
	s.story, s.pass = append(s.story, "lost power"), nil
	s.mem.Crash(s.rng)
	s.open()
	s.ledger, s.committed = s.ledger.upTo(s.End()), min(s.committed, s.End())
	s.SetCommitted(s.committed)
}

// copy checks a follower that begins at the origin, and the log itself without the files that can be rebuilt.
func (s *cleaningScenario) copy() {
	s.do("checkpoint", s.ledger, s.Checkpoint)
	s.require(s.recognise(s.follower().Log, s.ledger, s.End(), "a follower"))

	lost := []string{"checkpoint", ".aborts", ".index"}[s.rng.IntN(3)]
	rebuilt := s.fork(func(b *bench) {
		if _, err := b.mem.Stat(logFolder); !errors.Is(err, iofs.ErrNotExist) {
			for _, name := range b.files(lost) {
				b.delete(name)
			}
		}
	})
	s.require(s.recognise(rebuilt.Log, s.ledger, s.End(), "without "+lost))
}

// finish ends every transaction and compacts to the end, which must leave just one record for each live key.
func (s *cleaningScenario) finish() {
	if s.pass != nil {
		s.pass.Abandon()
	}
	for producer := range record.ProducerID(txnProducers) {
		b := record.Marker{Producer: producer, Epoch: s.ledger.producers()[producer].Epoch}.Batch(1000)
		b.Stamp(s.End(), max(s.LastEpoch(), 0))
		s.add(b)
	}
	s.committed = s.End()
	s.SetCommitted(s.committed)
	must(s.t, s.RollAfter(noon.Add(time.Hour), 0))
	s.compactFully(noon, s.policy())
	s.require(s.ledger.differences(s.t, s.Log))
	left := stableRecords(s.t, s.Log)
	equal(s.t, fmt.Sprint("records in ", left), len(left), len(slices.Collect(maps.Keys(table(left)))))

	s.restart()
	s.require(s.ledger.differences(s.t, s.Log))
	equal(s.t, "scrub failures", s.scrub(), 0)
	report, err := storage.Verify(s.mem, dataDir)
	s.require(err)
	for _, p := range report.Problems {
		if !p.Harmless {
			s.require(p)
		}
	}
	equal(s.t, "segments on disk", len(s.files(".log")), report.Segments)
}
