package balance

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
)

// world is a cluster whose moves end at once.
type world struct{ *metadatatest.Cluster }

func newWorld(racks ...string) world {
	w := world{metadatatest.New()}
	w.add(racks...)
	return w
}

// add registers a broker in each rack, with ids from 1 up.
func (w world) add(racks ...string) {
	for _, rack := range racks {
		w.Register(id.Node(len(w.Image().Brokers())+1), func(b *metadata.Broker) { b.Rack = rack })
	}
}

func (w world) carryOut(plan Plan) {
	w.Change(func(e *metadata.Edit) {
		for _, m := range plan.Moves {
			_, was := e.Partition(m.Partition)
			e.PutPartition(m.Partition, metadata.Partition{Replicas: m.To, ISR: m.To, Leader: m.To[0], Version: was.Version + 1})
		}
	})
}

func (w world) place(name string, placement ...[]id.Node) *metadata.Topic {
	topic := metadatatest.ID[id.Topic](name)
	return w.Change(func(e *metadata.Edit) {
		e.PutTopic(topic, name, nil)
		for i, nodes := range placement {
			e.PutPartition(id.TopicPartition{Topic: topic, Partition: id.Partition(i)}, metadata.Partition{Replicas: nodes, ISR: nodes, Leader: nodes[0]})
		}
	}).TopicByID(topic)
}

// shares counts, for each broker, every step-th partition of a topic from the first.
func (w world) shares(name string, first, step int) (replicas, leaders []int) {
	n := len(w.Image().Brokers())
	replicas, leaders = make([]int, n), make([]int, n)
	for i, partitions := first, w.Image().Topic(name).Partitions; i < len(partitions); i += step {
		leaders[partitions[i].Replicas[0]-1]++
		for _, node := range partitions[i].Replicas {
			replicas[node-1]++
		}
	}
	return replicas, leaders
}

func copies(plan Plan) (n int) {
	for _, m := range plan.Moves {
		for _, node := range m.To {
			if !slices.Contains(m.From, node) {
				n++
			}
		}
	}
	return n
}

func newLeaders(plan Plan) (n int) {
	for _, m := range plan.Moves {
		if m.From[0] != m.To[0] {
			n++
		}
	}
	return n
}

func gap(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func refused(t *testing.T, err error, code errcode.Code, text string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %s with %q", err, code, text)
	}
}

func TestAFourthBrokerTakesAQuarterOfEachTopic(t *testing.T) {
	w := newWorld("", "", "")
	sizes := map[string]int{"small": 12, "large": 120, "middling": 24}
	for name, partitions := range sizes {
		w.CreateTopic(name, partitions, 3)
	}
	equal(t, "moves in an even cluster", len(Rebalance(w.Image(), Options{}).Moves), 0)

	w.add("")
	plan := Rebalance(w.Image(), Options{})
	equal(t, "copies", copies(plan), 156*3/4)
	equal(t, "new leaders", newLeaders(plan), 156/4)
	equal(t, "the new broker", plan.Brokers[3], Shift{Node: 4, After: Share{Replicas: 117, Leaders: 39}})
	w.carryOut(plan)
	for name, partitions := range sizes {
		replicas, leaders := w.shares(name, 0, 1)
		equal(t, "replicas of "+name, replicas, slices.Repeat([]int{partitions * 3 / 4}, 4))
		equal(t, "leaders of "+name, leaders, slices.Repeat([]int{partitions / 4}, 4))
	}
}

func TestEachLaneIsSpread(t *testing.T) {
	w := newWorld("", "", "")
	w.CreateTopic("jobs", 24, 3, "priority.lanes=high:3,low:1")
	w.add("")
	w.carryOut(Rebalance(w.Image(), Options{}))
	for lane := range 2 {
		replicas, leaders := w.shares("jobs", lane, 2)
		equal(t, fmt.Sprint("replicas of lane ", lane), replicas, []int{9, 9, 9, 9})
		if gap(leaders) > 2 {
			t.Errorf("lane %d is led %v", lane, leaders)
		}
	}
}

func TestLeadersMoveByReordering(t *testing.T) {
	w := newWorld("", "", "")
	w.place("orders", slices.Repeat([][]id.Node{{1, 2, 3}}, 6)...)
	plan := Rebalance(w.Image(), Options{})
	equal(t, "copies and moves", []int{copies(plan), len(plan.Moves)}, []int{0, 4})
	w.add("")
	equal(t, "with leaders only", Rebalance(w.Image(), Options{LeadersOnly: true}).Moves, plan.Moves)
}

func TestLeadersPassAlongAChain(t *testing.T) {
	w := newWorld("", "", "")
	w.place("orders", []id.Node{1, 2}, []id.Node{1, 2}, []id.Node{2, 3})
	w.carryOut(Rebalance(w.Image(), Options{LeadersOnly: true}))
	_, leaders := w.shares("orders", 0, 1)
	equal(t, "leaders", leaders, []int{1, 1, 1})
}

func TestRacksOutweighCounts(t *testing.T) {
	w := newWorld("a", "b", "c")
	w.CreateTopic("orders", 12, 3)
	w.add("a")
	plan := Rebalance(w.Image(), Options{})
	w.carryOut(plan)
	replicas, leaders := w.shares("orders", 0, 1)
	equal(t, "replicas, leaders and copies", [][]int{replicas, leaders, {copies(plan)}}, [][]int{{6, 12, 12, 6}, {3, 3, 3, 3}, {6}})
}

func TestMovesUnderWayCountAsDone(t *testing.T) {
	w := newWorld("", "")
	topic := w.place("orders", []id.Node{1}, []id.Node{1})
	w.Update(id.TopicPartition{Topic: topic.ID}, func(p *metadata.Partition) {
		p.Replicas, p.Move = []id.Node{2, 1}, &metadata.Move{From: []id.Node{1}, To: []id.Node{2}}
	})
	equal(t, "moves of a rebalance", len(Rebalance(w.Image(), Options{}).Moves), 0)
	plan, _ := Empty(w.Image(), 1)
	equal(t, "emptying its source", plan.Moves, []Move{{id.TopicPartition{Topic: topic.ID, Partition: 1}, []id.Node{1}, []id.Node{2}}})
	plan, _ = Empty(w.Image(), 2)
	equal(t, "emptying its target", plan.Moves, []Move{{id.TopicPartition{Topic: topic.ID}, []id.Node{2}, []id.Node{1}}})
}

func TestOnlyActiveMembersGain(t *testing.T) {
	w := newWorld("", "")
	w.CreateTopic("orders", 8, 2)
	w.add("", "")
	w.SetState(3, metadata.Fenced)
	w.Register(4, func(b *metadata.Broker) { b.Standing = metadata.Leaving })
	equal(t, "moves", len(Rebalance(w.Image(), Options{}).Moves), 0)
	_, err := Empty(w.Image(), 1)
	refused(t, err, errcode.InvalidReplicationFactor, "no active broker is left")
}

func TestEmptyRefuses(t *testing.T) {
	w := newWorld("", "", "")
	w.CreateTopic("orders", 2, 3)
	_, err := Empty(w.Image(), 3)
	refused(t, err, errcode.InvalidReplicationFactor, `"sluice topic alter orders --replicas 2"`)
	_, err = Empty(w.Image(), 9)
	refused(t, err, errcode.BrokerIDNotRegistered, "no broker 9")
	_, err = Empty(newWorld("").Image(), 1)
	refused(t, err, errcode.PolicyViolation, "no broker would be left")

	w.add("")
	w.Elect(id.TopicPartition{Topic: w.place("single", []id.Node{3}).ID}, id.NoNode)
	_, err = Empty(w.Image(), 3)
	refused(t, err, errcode.LeaderNotAvailable, "single/0 has no leader")
}

func TestResize(t *testing.T) {
	w := newWorld("", "", "")
	topic := w.CreateTopic("orders", 1, 3, "min.insync.replicas=2")
	for count, text := range map[int]string{0: "from 1 to 16", 1: "min.insync.replicas=2", 4: "the cluster has 3"} {
		_, err := Resize(w.Image(), topic.ID, count)
		refused(t, err, errcode.InvalidReplicationFactor, text)
	}
	for _, isr := range [][]id.Node{{1, 2}, {1, 3}} {
		w.SetISR(id.TopicPartition{Topic: topic.ID}, isr...)
		plan, _ := Resize(w.Image(), topic.ID, 2)
		equal(t, "the replicas that stay", plan.Moves[0].To, isr)
	}
}

func TestFewerReplicasStayEven(t *testing.T) {
	w := newWorld("", "", "")
	topic := w.place("orders", []id.Node{1, 2, 3}, []id.Node{2, 1, 3}, []id.Node{3, 1, 2})
	plan, _ := Resize(w.Image(), topic.ID, 2)
	w.carryOut(plan)
	replicas, leaders := w.shares("orders", 0, 1)
	equal(t, "replicas and leaders", [][]int{replicas, leaders}, [][]int{{2, 2, 2}, {1, 1, 1}})
}

func BenchmarkRebalance(b *testing.B) {
	for _, shape := range []struct{ brokers, added, racks, topics int }{{3, 1, 0, 4}, {3, 1, 0, 20_000}, {30, 10, 3, 200}, {750, 250, 3, 200}} {
		b.Run(fmt.Sprintf("%+v", shape), func(b *testing.B) {
			w := newWorld()
			add := func(n int) {
				for i := range n {
					w.add(strings.Repeat("r", min(shape.racks, 1+i%3)))
				}
			}
			add(shape.brokers)
			for i := range shape.topics {
				w.CreateTopic(fmt.Sprint("t", i), metadata.MaxPartitions/shape.topics, 3)
			}
			add(shape.added)
			for b.Loop() {
				b.ReportMetric(float64(copies(Rebalance(w.Image(), Options{}))), "copies")
			}
		})
	}
}
