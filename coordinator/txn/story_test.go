package txn

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// TestStories plays testdata/*.txt, whose language is in testdata/README.md.
func TestStories(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no stories")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			w := newWorld(t)
			for n, line := range strings.Split(string(text), "\n") {
				line, _, _ = strings.Cut(line, "#")
				command, want, _ := strings.Cut(line, "->")
				if words := strings.Fields(command); len(words) > 0 {
					if got := w.play(words); got != strings.TrimSpace(want) {
						t.Fatalf("%s:%d: %s\n got %s\nwant %s", file, n+1, command, got, strings.TrimSpace(want))
					}
				}
			}
		})
	}
}

// world is a machine, its log, and the partitions that its markers go to.
type world struct {
	t       *testing.T
	now     time.Time
	epoch   record.LeaderEpoch
	machine *Machine

	log []byte
	// While the log lags, answers wait, and only its first committed bytes are safe.
	lagging   bool
	committed int
	waiting   []func(error)

	nextID    record.ProducerID
	noIDs     bool
	delivered map[string]*Completion
	events    []string
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.UnixMilli(1_800_000_000_000), nextID: 7, delivered: map[string]*Completion{}}
	w.load()
	return w
}

func (w *world) load() {
	w.machine = NewMachine(Limits{MaxTimeout: 15 * time.Minute, IDExpiry: time.Hour}, w)
	if err := coordinator.Replay(w.machine, w.log); err != nil {
		w.t.Fatal(err)
	}
	w.step(w.machine.Start)
}

func (w *world) NewProducerID() (record.ProducerID, bool) {
	if w.noIDs {
		return record.NoProducerID, false
	}
	w.nextID++
	return w.nextID - 1, true
}

func (w *world) Deliver(c *Completion) {
	w.delivered[c.ID] = c
	m := c.Marker
	w.notef("markers %s %d/%d from %d to %s%s%s", map[bool]string{true: "commit", false: "abort"}[m.Commit], m.Producer, m.Epoch,
		m.CoordinatorEpoch, numbers(c.Remaining()), when(m.Bumped, " bumped"), when(m.Sync, " synced"))
}

func (w *world) notef(format string, args ...any) {
	w.events = append(w.events, fmt.Sprintf(format, args...))
}

func (w *world) step(take func(*coordinator.Step)) {
	step := &coordinator.Step{Now: w.now, Epoch: w.epoch}
	take(step)
	batches, answers, err := step.Finish()
	if err != nil {
		w.t.Fatal(err)
	}
	for _, batch := range batches {
		w.log = append(w.log, batch...)
	}
	if step.Synced() {
		w.notef("sync")
	}
	if w.waiting = append(w.waiting, answers...); !w.lagging {
		w.committed = len(w.log)
		w.release(nil)
	}
}

func (w *world) release(err error) {
	for _, answer := range w.waiting {
		answer(err)
	}
	w.waiting = nil
}

func reply[T any](w *world, verb string, format func(T) string) Reply[T] {
	return func(result T, err error) {
		if err != nil {
			w.notef("%s %s", verb, errcode.Of(err))
		} else {
			w.notef("%s %s", verb, format(result))
		}
	}
}

func (w *world) play(words []string) string {
	w.events = nil
	switch verb, args := words[0], words[1:]; verb {
	case "lag":
		w.lagging = true
	case "catch-up":
		w.lagging = false
		w.step(func(*coordinator.Step) {})
	case "time-out":
		w.release(errcode.CoordinatorNotAvailable)
	case "fail-over":
		w.failOver(slices.Contains(args, "losing"))
	case "advance":
		w.advance(must(time.ParseDuration(args[0])))
	case "ids":
		w.noIDs = args[0] == "none"
	case "wear":
		w.machine.ids[args[0]].producer.Epoch = record.ProducerEpoch(must(strconv.Atoi(args[1])))
	default:
		w.step(func(step *coordinator.Step) { w.operate(step, verb, args[0], args[1:]) })
	}
	return strings.Join(w.events, "; ")
}

func (w *world) operate(step *coordinator.Step, verb, name string, args []string) {
	m, protocol := w.machine, Classic
	if verb == "write" || slices.Contains(args, "bumping") {
		protocol = Bumping
	}
	ended := reply(w, verb, func(e Ended) string { return short(e.Next) + when(e.Complete, " complete") })
	switch verb {
	case "init":
		req := Init{ID: name, Timeout: must(time.ParseDuration(args[0])), Current: NoProducer}
		if len(args) > 1 {
			req.Current = parseProducer(args[1])
		}
		m.Init(step, req, reply(w, verb, short))
	case "add", "write", "verify":
		m.Include(step, Inclusion{
			ID: name, Producer: parseProducer(args[0]), Protocol: protocol, Partitions: parsePartitions(args[1]),
			Add: verb != "verify", Syncs: slices.Contains(args, "syncs"),
		}, reply(w, verb, func(in Included) string { return "ok" + when(in.Synced, " synced") }))
	case "commit", "abort":
		m.End(step, End{name, parseProducer(args[0]), protocol, verb == "commit", slices.Contains(args, "await")}, ended)
	case "operator":
		m.Abort(step, name, ended)
	case "marked":
		for _, tp := range parsePartitions(args[0]) {
			w.delivered[name].Account(tp)
		}
		if !slices.Contains(args, "quietly") {
			m.Settle(step, name)
		}
	case "describe":
		reply(w, name, summary)(m.Describe(name))
	default:
		w.t.Fatalf("no command %q", verb)
	}
}

func (w *world) failOver(losing bool) {
	if losing {
		w.log = w.log[:w.committed]
	}
	w.lagging = true
	w.step(w.machine.Stop)
	w.release(errcode.NotCoordinator)
	for name, c := range w.delivered {
		if len(c.Remaining()) > 0 && !c.Cancelled() {
			w.t.Fatalf("the markers of %s are still on their way", name)
		}
	}
	w.lagging, w.epoch = false, w.epoch+1
	w.load()
}

func (w *world) advance(d time.Duration) {
	end := w.now.Add(d)
	for due := w.machine.Due(); !due.IsZero() && !due.After(end); due = w.machine.Due() {
		if due.After(w.now) {
			w.now = due
		}
		w.step(w.machine.Tick)
	}
	w.now = end
}

func summary(d Description) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", d.State, short(d.Producer), numbers(d.Partitions)))
}

func short(p Producer) string { return fmt.Sprintf("%d/%d", p.ID, p.Epoch) }

func parseProducer(text string) (p Producer) {
	must(fmt.Sscanf(text, "%d/%d", &p.ID, &p.Epoch))
	return p
}

// parsePartitions reads a list such as a0,a1,b0, in which a letter is a topic.
func parsePartitions(text string) (partitions []id.TopicPartition) {
	for word := range strings.SplitSeq(text, ",") {
		partitions = append(partitions, id.TopicPartition{Topic: id.Topic{word[0]}, Partition: id.Partition(must(strconv.Atoi(word[1:])))})
	}
	return partitions
}

func numbers(partitions []id.TopicPartition) string {
	var words []string
	for _, tp := range partitions {
		words = append(words, fmt.Sprintf("%c%d", tp.Topic[0], tp.Partition))
	}
	return strings.Join(words, ",")
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(errors.Join(errors.New("a story is malformed"), err))
	}
	return value
}
