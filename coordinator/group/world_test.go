package group

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	"github.com/sluicemq/sluice/record"
)

var testConfig = Config{Retention: time.Hour, PolledSession: 45 * time.Second}

// world is a machine with its log. After every step it checks that the log, whole or compacted, says what the
// machine holds.
type world struct {
	t       *testing.T
	now     time.Time
	cluster *metadatatest.Cluster
	machine *Machine
	log     []record.Batch
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.UnixMilli(1_700_000_000_000), cluster: metadatatest.New(1), machine: New(testConfig)}
	w.step(w.machine.Start)
	return w
}

func (w *world) step(take func(*coordinator.Step)) { w.stepWith(nil, take) }

func (w *world) stepWith(outcome error, take func(*coordinator.Step)) {
	w.t.Helper()
	step := &coordinator.Step{Now: w.now, Image: w.cluster.Image()}
	take(step)
	batches, answers, err := step.Finish()
	if err != nil {
		w.t.Fatal(err)
	}
	w.log = append(w.log, batches...)
	held := dump(w.machine)
	for _, log := range [][]record.Batch{w.log, compact(w.log)} {
		if stored := dump(w.replay(log)); stored != held {
			w.t.Fatalf("the machine holds\n%s\nand a log of %d batches says\n%s", held, len(log), stored)
		}
	}
	for _, answer := range answers {
		answer(outcome)
	}
}

func (w *world) replay(log []record.Batch) *Machine {
	m := New(testConfig)
	for _, batch := range log {
		if err := coordinator.Replay(m, batch); err != nil {
			w.t.Fatal(err)
		}
	}
	return m
}

// failOver replaces the machine with one that has loaded the compacted log.
func (w *world) failOver() {
	w.stepWith(errcode.NotCoordinator, w.machine.Stop)
	w.log = compact(w.log)
	w.machine = w.replay(w.log)
	w.step(w.machine.Start)
}

func (w *world) advance(d time.Duration) {
	end := w.now.Add(d)
	for due := w.machine.Due(); !due.IsZero() && !due.After(end); due = w.machine.Due() {
		w.now = later(w.now, due)
		w.step(w.machine.Tick)
	}
	w.now = end
}

func (w *world) mark(producer record.ProducerID, commit bool) {
	w.log = append(w.log, record.Marker{Producer: producer, Commit: commit}.Batch(0))
	w.step(func(*coordinator.Step) { w.machine.EndTransaction(producer, commit) })
}

// resize creates a topic, grows it, or with 0 partitions deletes it.
func (w *world) resize(name string, partitions int) {
	switch topic := w.cluster.Image().Topic(name); {
	case partitions == 0:
		w.cluster.DeleteTopic(name)
	case topic == nil:
		w.cluster.CreateTopic(name, partitions, 1)
	default:
		w.cluster.Change(func(edit *metadata.Edit) {
			for p := len(topic.Partitions); p < partitions; p++ {
				edit.PutPartition(id.TopicPartition{Topic: topic.ID, Partition: id.Partition(p)}, *topic.Partitions[0])
			}
		})
	}
	w.step(w.machine.Refresh)
}

// compact keeps, up to the first open transaction, only the last committed record of each key.
func compact(log []record.Batch) (compacted []record.Batch) {
	committed := make([]bool, len(log))
	stable, outcomes := len(log), map[record.ProducerID]bool{}
	for i, batch := range slices.Backward(log) {
		commit, ended := outcomes[batch.ProducerID()]
		if marker, ok := batch.Marker(); ok {
			outcomes[marker.Producer] = marker.Commit
		} else if committed[i] = commit || !batch.Transactional(); batch.Transactional() && !ended {
			stable = i
		}
	}
	var kept []record.Record
	seen := map[string]bool{}
	for i, batch := range slices.Backward(log[:stable]) {
		for _, r := range slices.Backward(recordsOf(batch)) {
			if committed[i] && !seen[string(r.Key)] {
				seen[string(r.Key)], kept = true, append(kept, r)
			}
		}
	}
	if slices.Reverse(kept); len(kept) > 0 {
		compacted = append(compacted, record.Build(kept...))
	}
	return append(compacted, log[stable:]...)
}

func recordsOf(batch record.Batch) (records []record.Record) {
	for r, err := range batch.Records() {
		if err != nil {
			panic(err)
		}
		records = append(records, r)
	}
	return records
}

// dump prints all of a machine that must outlast it.
func dump(m *Machine) string {
	var b strings.Builder
	for _, g := range m.sorted() {
		if !g.stored && g.size() == 0 && len(g.offsets) == 0 {
			continue
		}
		epoch, c := g.epoch, g.classic
		for _, member := range g.assigned.members {
			epoch = max(epoch, member.epoch)
		}
		fmt.Fprintf(&b, "group %s %s epoch=%d emptied=%d %d %q %q %q\n",
			g.name, g.kind, epoch, g.emptied.UnixMilli(), c.phase, c.protocolType, c.protocol, c.leader)
		for _, member := range byKey(c.members) {
			fmt.Fprintf(&b, "  %s %q %s %q %q\n", member.id, member.instance, profileText(member.Profile), member.protocols, member.assignment)
		}
		for _, member := range byKey(g.assigned.members) {
			fmt.Fprintf(&b, "  %s %q %v %v rack=%q streamed=%t away=%t epoch=%d,%d serial=%d %v revoking=%v\n",
				member.id, member.instance, profileText(member.Profile), member.Subscription, member.rack, member.streamed, member.away,
				member.epoch, member.previousEpoch, member.serial, member.owned, member.revoking)
		}
		for _, tp := range slices.SortedFunc(maps.Keys(g.offsets), id.TopicPartition.Compare) {
			fmt.Fprintf(&b, "  %v", g.offsets[tp].committed)
			for _, p := range g.offsets[tp].pending {
				fmt.Fprintf(&b, " %d:%v", p.producer, p.offset)
			}
			b.WriteString("\n")
		}
	}
	return b.String()
}

// profileText leaves out a principal that is empty, as those of members that were stored without one are.
func profileText(p Profile) string {
	return fmt.Sprintf("{%s %s %v %v}%s", p.ClientID, p.ClientHost, p.Session, p.Rebalance, p.Principal)
}
