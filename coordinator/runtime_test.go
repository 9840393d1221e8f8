package coordinator

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// notes is a machine that keeps a list of words.
type notes struct {
	words   []string
	alarm   time.Time
	waiting func(error)
}

func (n *notes) add(step *Step, word string) {
	n.words = append(n.words, word)
	step.Put(wrapperspb.String(word), wrapperspb.Bool(true))
}

func (n *notes) Replay(e Entry) error {
	var word wrapperspb.StringValue
	err := e.Key(&word)
	n.words = append(n.words, word.GetValue())
	return err
}

func (*notes) Start(*Step)          {}
func (n *notes) Refresh(step *Step) { n.add(step, "refreshed") }
func (n *notes) Due() time.Time     { return n.alarm }

func (n *notes) Tick(step *Step) {
	n.alarm = time.Time{}
	n.add(step, "ticked")
}

func (n *notes) Stop(step *Step) {
	if n.waiting != nil {
		step.Then(n.waiting)
	}
}

// bench is a broker with one partition, whose log commits and loads only when the test says so.
type bench struct {
	Log
	t       *testing.T
	now     time.Time
	cluster *metadatatest.Cluster
	tp      id.TopicPartition
	runtime *Runtime[*notes]

	epoch      record.LeaderEpoch
	lacksISR   bool
	appendErr  error
	batches    []record.Batch
	committed  record.Offset
	waiters    []benchWaiter
	loads      []func(func() time.Time)
	answers    []string
	onAppended func()
}

type benchWaiter struct {
	replication.Waiter
	end record.Offset
}

type benchReplicas struct{ *bench }

func (r benchReplicas) Image() *metadata.Image    { return r.cluster.Image() }
func (r benchReplicas) Log(id.TopicPartition) Log { return r.bench }

func newBench(t *testing.T) *bench {
	b := &bench{t: t, now: time.Unix(1000, 0), cluster: metadatatest.New(1)}
	b.tp.Topic = b.cluster.CreateTopic("__notes", 1, 1).ID
	b.runtime = NewRuntime(Config[*notes]{
		Topic: "__notes", Replicas: benchReplicas{b}, New: func() *notes { return &notes{} }, Logger: slog.New(slog.DiscardHandler),
		Spawn: func(task func(func() time.Time)) { b.loads = append(b.loads, task) },
	})
	b.load()
	return b
}

func (b *bench) end() record.Offset { return record.Offset(len(b.batches)) }

func (b *bench) Leading(time.Time) (record.LeaderEpoch, bool, bool) {
	return b.epoch, !b.lacksISR, b.epoch != record.NoLeaderEpoch
}

func (b *bench) ReadToEnd(_ time.Time, _ record.LeaderEpoch, from record.Offset, _ int) (buffer.Chain, record.Offset, record.Offset, error) {
	if from == b.end() {
		return nil, from, from, nil
	}
	return buffer.Chain{{Data: b.batches[from]}}, from + 1, b.end(), nil
}

func (b *bench) Append(_ time.Time, w replication.Write) (replication.Written, error) {
	if b.appendErr != nil {
		return replication.Written{}, b.appendErr
	}
	b.batches = append(b.batches, slices.Clone(w.Batch))
	if b.onAppended != nil {
		b.onAppended()
	}
	return replication.Written{Offset: b.end() - 1}, nil
}

func (b *bench) AwaitCommit(_ record.LeaderEpoch, end record.Offset, _ time.Time, w replication.Waiter) error {
	b.waiters = append(b.waiters, benchWaiter{w, end})
	b.commit(b.committed)
	return nil
}

func (b *bench) commit(upTo record.Offset) {
	for b.committed = upTo; len(b.waiters) > 0 && b.waiters[0].end <= upTo; {
		w := b.waiters[0]
		b.waiters = b.waiters[1:]
		w.Answer(nil)
	}
}

func (b *bench) failWaiters(err error) {
	for _, w := range b.waiters {
		w.Answer(err)
	}
	b.waiters = nil
}

// elect begins a new leader epoch, in which this broker leads again.
func (b *bench) elect() {
	b.cluster.Elect(b.tp, 1)
	b.epoch++
	b.failWaiters(errcode.LeaderEpochEnded)
}

func (b *bench) load() {
	b.runtime.Tick(b.now)
	loads := b.loads
	b.loads = nil
	for _, load := range loads {
		load(func() time.Time { return b.now })
	}
}

func (b *bench) answer(text *string) func(error) {
	return func(err error) {
		if err != nil {
			*text = errcode.Of(err).String()
		}
		b.answers = append(b.answers, *text)
	}
}

func (b *bench) write(word string) {
	b.runtime.Do(b.now, 0, func(n *notes, step *Step) error { n.add(step, word); return nil }, b.answer(new("wrote "+word)))
}

func (b *bench) read() {
	var text string
	b.runtime.View(b.now, 0, func(n *notes, _ *Step) error { text = fmt.Sprint(n.words); return nil }, b.answer(&text))
}

func (b *bench) change(do func(*notes)) {
	b.runtime.Do(b.now, 0, func(n *notes, _ *Step) error { do(n); return nil }, func(error) {})
}

func (b *bench) expect(want string) {
	b.t.Helper()
	if got := strings.Join(b.answers, "; "); got != want {
		b.t.Fatalf("the answers are %q, want %q", got, want)
	}
	b.answers = nil
}

func TestAnswersWaitUntilAllBeforeThemIsCommitted(t *testing.T) {
	b := newBench(t)
	b.write("a")
	b.read()
	b.write("b")
	b.expect("")
	b.commit(1)
	b.expect("wrote a; [a]")
	b.commit(2)
	b.read()
	b.expect("wrote b; [a b]")
}

func TestANewMachineLoadsToTheEndOfTheLogBeforeItServes(t *testing.T) {
	b := newBench(t)
	b.write("a")
	b.write("b")
	b.elect()
	b.expect("NOT_COORDINATOR; NOT_COORDINATOR")
	b.read()
	b.write("c")
	b.load()
	b.expect("")
	b.commit(3)
	b.expect("[a b]; wrote c")
}

func TestAMachineIsForgottenWhenItsEpochEnds(t *testing.T) {
	b := newBench(t)
	b.change(func(n *notes) { n.waiting = b.answer(new("")) })
	b.write("lost")
	b.elect()
	b.batches = nil // another leader has come between, and the log was cut
	b.load()
	b.read()
	b.expect("NOT_COORDINATOR; NOT_COORDINATOR; []")

	b.epoch = record.NoLeaderEpoch
	b.read()
	b.expect("NOT_COORDINATOR")
}

func TestALoadFromAnEarlierEpochIsThrownAway(t *testing.T) {
	b := newBench(t)
	b.elect()
	b.read()
	stale := b.loads[0]
	b.elect()
	stale(func() time.Time { return b.now })
	b.read()
	b.expect("NOT_COORDINATOR")
	b.now = b.runtime.Tick(b.now)
	b.runtime.Tick(b.now)
	b.expect("COORDINATOR_LOAD_IN_PROGRESS")
}

func TestAMachineWaitsForTheImageThatElectedIt(t *testing.T) {
	b := newBench(t)
	b.epoch++
	b.load()
	b.read()
	b.expect("NOT_COORDINATOR")
}

func TestAMachineThatIsAheadOfItsLogIsLoadedAgain(t *testing.T) {
	b := newBench(t)
	b.write("a")
	b.commit(1)
	b.appendErr = errcode.DiskFull
	b.write("b")
	b.appendErr = nil
	b.load()
	b.read()
	b.expect("wrote a; COORDINATOR_NOT_AVAILABLE; [a]")

	func() {
		defer func() { _ = recover() }()
		b.change(func(n *notes) { n.words = nil; panic("bug") })
	}()
	b.load()
	b.read()
	b.expect("[a]")
}

func TestAWaitThatTimesOutUndoesNothing(t *testing.T) {
	b := newBench(t)
	b.write("a")
	b.failWaiters(errcode.RequestTimedOut)
	b.read()
	b.commit(1)
	b.expect("COORDINATOR_NOT_AVAILABLE; [a]")
}

func TestWithTooFewReplicasOnlyReadsAreServedAndNoTimePasses(t *testing.T) {
	b := newBench(t)
	b.change(func(n *notes) { n.alarm = b.now.Add(time.Second) })
	b.lacksISR, b.now = true, b.now.Add(time.Hour)
	b.runtime.Tick(b.now)
	b.write("a")
	b.read()
	b.expect("COORDINATOR_NOT_AVAILABLE; []")
	b.lacksISR = false
	b.load()
	b.runtime.Tick(b.now)
	b.read()
	b.expect("[]")
}

func TestMachinesAreToldOfTimeAndImagesAndIdleOnesNeverWake(t *testing.T) {
	b := newBench(t)
	if due := b.runtime.Tick(b.now); !due.IsZero() || len(b.runtime.Wake()) > 0 {
		t.Fatalf("an idle runtime is due at %v", due)
	}
	alarm := b.now.Add(time.Minute)
	b.change(func(n *notes) { n.alarm = alarm })
	if due := b.runtime.Tick(b.now); !due.Equal(alarm) || len(b.runtime.Wake()) == 0 {
		t.Fatalf("the runtime is due at %v, want a wake-up call for %v", due, alarm)
	}
	b.runtime.Tick(alarm)
	b.cluster.CreateTopic("new", 1, 1)
	b.read()
	b.commit(2)
	b.expect("[ticked refreshed]")
}

func TestAnAnswerMayUseTheShardAgain(t *testing.T) {
	b := newBench(t)
	b.runtime.Do(b.now, 0, func(n *notes, step *Step) error { n.add(step, "a"); return nil }, func(error) { b.read() })
	b.onAppended = func() { b.commit(b.end()) } // as a lone replica does, while the shard is held
	b.write("b")
	b.expect("wrote b; [a b]")
}

func TestALogThatCannotBeReadIsNotServed(t *testing.T) {
	b := newBench(t)
	b.batches = append(b.batches, record.Build(record.Record{Key: []byte{formatVersion + 1}}))
	b.elect()
	b.load()
	b.runtime.View(b.now, 0, nil, func(err error) {
		if !errors.Is(err, errcode.CoordinatorNotAvailable) || !strings.Contains(err.Error(), "format 2") {
			t.Errorf("the answer is %v", err)
		}
	})
	b.batches, b.now = nil, b.runtime.Tick(b.now)
	b.load()
	b.read()
	b.expect("[]")
}

func TestKeysKeepTheirPartitions(t *testing.T) {
	topic := &metadata.Topic{Partitions: make([]*metadata.Partition, 1000)}
	if got := PartitionOf(topic, "123456789"); got != 0xcbf43926%1000 { // the check value of CRC-32
		t.Errorf("the partition is %d", got)
	}
}

func TestTimers(t *testing.T) {
	var timers Timers[string]
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	for key, seconds := range map[string]int64{"b": 2, "a": 2, "c": 1, "gone": 1, "late": 1} {
		timers.Set(key, at(seconds))
	}
	timers.Set("gone", time.Time{})
	timers.Set("late", at(9))
	timers.NoLaterThan("late", at(5))
	timers.NoLaterThan("c", at(7))
	if got := timers.Expired(at(2)); !slices.Equal(got, []string{"c", "a", "b"}) || !timers.Due().Equal(at(5)) || timers.Len() != 1 {
		t.Errorf("%q have expired, and the next of %d is at %v", got, timers.Len(), timers.Due())
	}
}
