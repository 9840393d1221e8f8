package storage_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

var seeds = flag.Int("seeds", 20, "how many seeds each random storage test runs")

const scenarioSteps = 60

// eachSeed names each run by its seed, so that -run 'Test.../seed=N$' replays it.
func eachSeed(t *testing.T, run func(*testing.T, *rand.Rand)) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) { run(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// TestPowerLossAtEveryOperation runs random scenarios, and before each change to the disk cuts the power to a
// copy of it. The copy must come back as the log was before or after the call under way, less unsynced batches.
func TestPowerLossAtEveryOperation(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) { newScenario(t, rng, 0).run() })
}

// TestPowerLossOnAFailingDisk does the same while operations fail. Each call is repeated until it succeeds.
func TestPowerLossOnAFailingDisk(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) { newScenario(t, rng, 0.03).run() })
}

type scenario struct {
	*bench
	rng         *rand.Rand
	failureRate float64
	model       model
	goal        model // what the call under way will make of it
	story       []string
	// snapshot is the disk at some moment of the last call, from which the scenario may go on.
	snapshot *vfs.Mem
	before   model
}

func newScenario(t *testing.T, rng *rand.Rand, failureRate float64) *scenario {
	s := &scenario{rng: rng, failureRate: failureRate, bench: &bench{
		t: t, mem: vfs.NewMem(),
		options: storage.Options{MaxOpenFiles: 1 + rng.IntN(4), MaxIndexBytes: 1 + rng.IntN(2000)},
		config:  storage.Config{SegmentBytes: int64(100 + rng.IntN(1500)), IndexInterval: 1 + rng.IntN(400)},
	}}
	s.open()
	return s
}

func (s *scenario) run() {
	steps := []func(){
		s.append, s.append, s.append, s.append, s.append, s.append, s.append, s.append, s.append, s.append, s.append, s.append,
		s.sync, s.checkpoint, s.truncate, s.advanceStart, s.reopen, s.reset,
	}
	for range scenarioSteps {
		steps[s.rng.IntN(len(steps))]()
		if s.snapshot != nil && s.rng.IntN(10) == 0 {
			s.interrupt()
		}
		s.require(s.model.differences(s.Log, s.rng))
	}
	s.close()
	report, err := storage.Verify(s.mem, dataDir)
	s.require(err)
	for _, p := range report.Problems {
		if !p.Harmless {
			s.require(p)
		}
	}
}

func (s *scenario) require(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v\nafter %q", err, s.story)
	}
}

// do makes a call that takes the model to goal.
func (s *scenario) do(what string, goal model, call func() error) {
	s.story, s.before, s.goal, s.snapshot = append(s.story, what), s.model, goal, nil
	failed, operations := false, 0
	s.hook = func(op vfs.Op) error {
		if op.Kind.Changes() {
			s.require(s.crashCopy(fmt.Sprint(op)))
			if operations++; s.rng.IntN(operations) == 0 {
				s.snapshot = s.mem.Clone()
			}
		}
		// A segment whose sync fails is damaged for good, which has tests of its own.
		if s.rng.Float64() >= s.failureRate || op.Kind == vfs.OpClose || op.Kind == vfs.OpSync && strings.HasSuffix(op.Path, ".log") {
			return nil
		}
		failed, s.story = true, append(s.story, fmt.Sprint("failed ", op))
		return vfs.ShortWrite{Bytes: s.rng.IntN(op.Size + 1), Err: []error{vfs.ErrFull, vfs.ErrIO}[s.rng.IntN(2)]}
	}
	for err := call(); err != nil; err = call() {
		if !failed {
			s.require(err)
		}
		failed = false
	}
	s.hook, s.model = nil, goal
	s.require(s.crashCopy("the end of the call"))
}

func (s *scenario) crashCopy(when string) error {
	crashed := s.fork(func(b *bench) { b.mem.Crash(s.rng) })
	if _, err := s.recognise(crashed.Log, s.model, s.goal); err != nil {
		return fmt.Errorf("power lost before %s: %w", when, err)
	}
	return nil
}

// recognise returns the candidate that a recovered log is, less a tail that was not synced. A start
// that was on its way from the first candidate's to another's may be anywhere between.
func (s *scenario) recognise(l *storage.Log, candidates ...model) (model, error) {
	var errs []error
	for _, m := range candidates {
		if first := candidates[0]; first.end == m.end && first.start < l.Start() && l.Start() < m.start {
			m.start, m.synced = l.Start(), max(first.synced, l.Start())
		}
		err := fmt.Errorf("the log ends at %d, outside %d to %d", l.End(), m.synced, m.end)
		if l.End() >= m.synced && l.End() <= m.end {
			m = m.upTo(l.End())
			if err = m.differences(l, s.rng); err == nil {
				return m, nil
			}
		}
		errs = append(errs, err)
	}
	return model{}, errors.Join(errs...)
}

// interrupt goes back to a moment in the last call, kills the process or cuts the power there, and goes on.
func (s *scenario) interrupt() {
	s.mem, s.snapshot = s.snapshot, nil
	if s.story = append(s.story, "killed"); s.rng.IntN(2) == 0 {
		s.story = append(s.story, "lost power")
		s.mem.Crash(s.rng)
	}
	s.model = s.before
	s.hook = func(op vfs.Op) error {
		if op.Kind.Changes() {
			s.require(s.crashCopy(fmt.Sprint("recovery's ", op)))
		}
		return nil
	}
	s.open()
	s.hook = nil
	m, err := s.recognise(s.Log, s.before, s.goal)
	s.require(err)
	// The interrupted call promised nothing, so a loss of power may still undo it until the next sync.
	must(s.t, s.Sync())
	m.synced = m.end
	s.model, s.goal = m, m
	s.require(s.crashCopy("the first call after recovery"))
}

func (s *scenario) append() {
	goal := s.model
	for range 1 + s.rng.IntN(3) {
		goal = goal.with(goal.random(s.rng))
	}
	data := slices.Concat(goal.batches[len(s.model.batches):]...)
	s.do(fmt.Sprintf("append %v to %d", bases(data), goal.end), goal, func() error { return s.Append(noon, data) })
}

func (s *scenario) synced() model {
	m := s.model
	m.synced = m.end
	return m
}

func (s *scenario) sync() {
	s.do("sync", s.synced(), s.Sync)
	equal(s.t, "synced", s.Synced(), s.End())
}

func (s *scenario) checkpoint() {
	s.SetCommitted(s.model.someOffset(s.rng))
	s.do("checkpoint", s.synced(), s.Checkpoint)
	equal(s.t, "needs a checkpoint", s.NeedsCheckpoint(), false)
}

// cutAt is the model once the batches that end above to are gone.
func (s *scenario) cutAt(to record.Offset) model {
	m, i := s.model, s.model.find(to)
	if to >= m.end {
		return m
	}
	if i == len(m.batches) || m.batches[i].NextOffset() <= m.start {
		return model{}
	}
	var end record.Offset
	if i > 0 {
		end = m.batches[i-1].NextOffset()
	}
	if to < m.floor {
		return model{}
	}
	end = max(end, m.floor)
	m = m.upTo(end)
	m.start, m.synced = min(m.start, end), end
	return m
}

func (s *scenario) truncate() {
	to := max(s.model.end-record.Offset(s.rng.IntN(25)), 0)
	s.do(fmt.Sprint("truncate to ", to), s.cutAt(to), func() error { return s.Truncate(to) })
}

func (s *scenario) advanceStart() {
	to := s.model.someOffset(s.rng)
	goal := s.model
	if to > goal.start {
		goal.start, goal.synced = to, max(goal.synced, to)
	}
	s.SetCommitted(to)
	s.do(fmt.Sprint("start at ", to), goal, func() error { return s.AdvanceStart(to + 3) })
}

func (s *scenario) reopen() {
	s.do("close", s.synced(), s.Checkpoint)
	s.restart()
	equal(s.t, "clean epoch", s.store.CleanEpoch(), 7)
}

func (s *scenario) reset() {
	leader, m := newBench(s.t), model{}
	for range 1 + s.rng.IntN(20) {
		m = m.with(m.random(s.rng))
		leader.put(m.batches[len(m.batches)-1])
	}
	m.start = m.someOffset(s.rng)
	leader.SetCommitted(m.end)
	must(s.t, leader.AdvanceStart(m.start))
	origin, err := leader.Origin()
	must(s.t, err)

	end := m.start
	if i := m.find(m.start); i < len(m.batches) {
		end = min(end, m.batches[i].BaseOffset())
	}
	m = m.upTo(end)
	m.synced, m.floor = end, end
	s.do(fmt.Sprint("reset to ", m.start, " from ", end), m, func() error { return s.Reset(origin) })
}
