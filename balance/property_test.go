package balance

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/internal/id"
)

// drawWorld places a few topics at random, on some of the brokers.
func drawWorld(t *rapid.T, racks ...string) world {
	w := newWorld(rapid.SliceOfN(rapid.SampledFrom(racks), 2, 8).Draw(t, "racks")...)
	var used []id.Node
	for _, b := range w.Image().Brokers()[:rapid.IntRange(1, len(w.Image().Brokers())).Draw(t, "used")] {
		used = append(used, b.ID)
	}
	for i := range rapid.IntRange(1, 4).Draw(t, "topics") {
		count := rapid.IntRange(1, min(len(used), 4)).Draw(t, "replicas")
		lists := rapid.Map(rapid.Permutation(used), func(all []id.Node) []id.Node { return all[:count] })
		w.place(fmt.Sprint("t", i), rapid.SliceOfN(lists, 1, 20).Draw(t, "placement")...)
	}
	return w
}

// crowding counts the pairs of replicas that share a rack.
func (w world) crowding(nodes []id.Node) (pairs int) {
	for i, a := range nodes {
		for _, b := range nodes[:i] {
			if rack := w.Image().Broker(a).Rack; rack != "" && rack == w.Image().Broker(b).Rack {
				pairs++
			}
		}
	}
	return pairs
}

func checkSound(t *rapid.T, w world, plan Plan, count func(Move) int) {
	for _, m := range plan.Moves {
		_, p := w.Image().Partition(m.Partition)
		if !slices.Equal(m.From, p.Replicas) || slices.Equal(m.From, m.To) || len(slices.Compact(slices.Sorted(slices.Values(m.To)))) != count(m) || len(m.To) != count(m) {
			t.Fatalf("%v is no move for the replicas %v", m, p.Replicas)
		}
	}
	w.carryOut(plan)
	for _, b := range plan.Brokers {
		if load := w.Image().Load(b.Node); b.After != (Share{load.Replicas, load.Preferred}) {
			t.Fatalf("the plan promised %+v, and left %+v", b, load)
		}
	}
}

func sameCount(m Move) int { return len(m.From) }

// fewestPasses is a lower bound: all that is above a fair share must go, where the heaviest get the larger shares.
func fewestPasses(loads []int) (n int) {
	total := 0
	for _, load := range loads {
		total += load
	}
	for i, load := range slices.Sorted(slices.Values(loads)) {
		n += max(load-(total+i)/len(loads), 0)
	}
	return n
}

func TestWithoutRacksARebalanceIsEvenAndCopiesTheLeast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, "")
		plan := Rebalance(w.Image(), Options{})
		var before, after []int
		for _, b := range plan.Brokers {
			before, after = append(before, b.Before.Replicas), append(after, b.After.Replicas)
		}
		if gap(after) > 1 || copies(plan) != fewestPasses(before) {
			t.Fatalf("from %v to %v with %d copies; %d are enough", before, after, copies(plan), fewestPasses(before))
		}
		checkSound(t, w, plan, sameCount)
	})
}

func TestARebalanceLeavesNothingToImprove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, "", "a", "b", "c")
		plan := Rebalance(w.Image(), Options{})
		if again := Rebalance(w.Image(), Options{}); !reflect.DeepEqual(plan, again) {
			t.Fatalf("one image gave %v and %v", plan, again)
		}
		checkSound(t, w, plan, sameCount)
		image := w.Image()
		if next := Rebalance(image, Options{}); len(next.Moves) > 0 {
			t.Fatalf("a second rebalance moves %v", next.Moves)
		}
		for tp, p := range image.Partitions() {
			for i, from := range p.Replicas {
				if image.Load(from).Preferred+2 <= image.Load(p.Replicas[0]).Preferred {
					t.Fatalf("%v on %v should be led by %d", tp, p.Replicas, from)
				}
				for _, to := range image.Brokers() {
					other := slices.Replace(slices.Clone(p.Replicas), i, i+1, to.ID)
					worse := w.crowding(other) - w.crowding(p.Replicas)
					if !slices.Contains(p.Replicas, to.ID) && (worse < 0 || worse == 0 && image.Load(to.ID).Replicas+2 <= image.Load(from).Replicas) {
						t.Fatalf("%v on %v is better on %v", tp, p.Replicas, other)
					}
				}
			}
		}
	})
}

func TestEmptyCopiesOnlyWhatTheBrokerHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, "", "a", "b")
		w.add("a")
		node := id.Node(rapid.IntRange(1, len(w.Image().Brokers())).Draw(t, "node"))
		held := w.Image().Load(node)
		plan, err := Empty(w.Image(), node)
		if err != nil || copies(plan) != held.Replicas || len(plan.Moves) != held.Replicas || newLeaders(plan) != held.Preferred {
			t.Fatalf("a broker with %+v is emptied by %v, %v", held, plan.Moves, err)
		}
		checkSound(t, w, plan, sameCount)
		if left := w.Image().Load(node); left.Replicas != 0 {
			t.Fatalf("it is left with %+v", left)
		}
		for _, m := range plan.Moves {
			kept := slices.DeleteFunc(slices.Clone(m.From), func(n id.Node) bool { return n == node })
			for _, b := range w.Image().Brokers() {
				if !slices.Contains(m.From, b.ID) && w.crowding(append(kept, b.ID)) < w.crowding(m.To) {
					t.Fatalf("%v crowds a rack, and broker %d would not", m, b.ID)
				}
			}
		}
	})
}

func TestResizeOnlyAddsOrOnlyDrops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, "", "a", "b")
		topic, count := w.Image().Topic("t0"), rapid.IntRange(1, len(w.Image().Brokers())).Draw(t, "count")
		had := len(topic.Partitions[0].Replicas)
		plan, err := Resize(w.Image(), topic.ID, count)
		if err != nil || copies(plan) != max(count-had, 0)*len(topic.Partitions) || newLeaders(plan) != 0 {
			t.Fatalf("from %d to %d replicas by %v, %v", had, count, plan.Moves, err)
		}
		checkSound(t, w, plan, func(Move) int { return count })
		for i, p := range w.Image().Topic("t0").Partitions {
			if len(p.Replicas) != count {
				t.Fatalf("partition %d is on %v", i, p.Replicas)
			}
		}
	})
}
