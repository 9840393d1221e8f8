package assign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
)

func topic(name byte, partitions, width int) Topic {
	return Topic{ID: id.Topic{name}, Name: string(name), Partitions: partitions, Width: width}
}

func readers(n int, topics ...Topic) []Member { return slices.Repeat([]Member{{Topics: topics}}, n) }

func spell(result [][]id.TopicPartition) string {
	var shares []string
	for _, partitions := range result {
		var words []string
		for _, tp := range partitions {
			words = append(words, fmt.Sprintf("%c%d", tp.Topic[0], tp.Partition))
		}
		shares = append(shares, strings.Join(words, " "))
	}
	return strings.Join(shares, " | ")
}

func TestStrategies(t *testing.T) {
	a, b, lanes := topic('a', 3, 1), topic('b', 3, 1), topic('l', 6, 3)
	tied := []Member{{Topics: []Topic{a, b}, Options: Options{Copartition: "true"}}, {Topics: []Topic{b, a}}}
	for _, tc := range []struct {
		strategy Strategy
		members  []Member
		want     string
	}{
		{Range, readers(2, a, b), "a0 a1 b0 b1 | a2 b2"},
		{Range, readers(4, a), "a0 | a1 | a2 | "},
		{RoundRobin, readers(2, a, b), "a0 a2 b1 | a1 b0 b2"},
		{RoundRobin, tied, "a0 a2 b0 b2 | a1 b1"},
		{Sticky, tied, "a0 a2 b0 b2 | a1 b1"},
		{Sticky, append(readers(1, a, b), readers(1, a)...), "b0 b1 b2 | a0 a1 a2"},
		{Sticky, readers(3, lanes), "l0 l1 l2 | l3 l4 l5 | "},
		{Range, readers(2, lanes), "l0 l1 l2 | l3 l4 l5"},
	} {
		if got := spell(tc.strategy.Assign(tc.members)); got != tc.want {
			t.Errorf("%s gives %s, want %s", tc.strategy, got, tc.want)
		}
	}
}

func adopt(members []Member, result [][]id.TopicPartition) {
	for i := range members {
		members[i].Current = result[i]
	}
}

func TestStickyMovesOnlyWhatANewcomerNeeds(t *testing.T) {
	var members []Member
	for n := 1; n <= 40; n++ {
		members = append(members, readers(1, topic('a', 60, 1), topic('b', 37, 1))...)
		result, moved := Sticky.Assign(members), 0
		for i, partitions := range result {
			if len(partitions) != 97/n && len(partitions) != 97/n+1 {
				t.Fatalf("one of %d members has %d of 97 partitions", n, len(partitions))
			}
			for _, tp := range partitions {
				if !slices.Contains(members[i].Current, tp) {
					moved++
				}
			}
		}
		if moved != 97/n {
			t.Fatalf("member %d made %d partitions move, want %d", n, moved, 97/n)
		}
		adopt(members, result)
	}
}

// A new coordinator runs the assignor again, which must not disturb a settled group.
func TestEveryPartitionGoesToOneReaderAndThenStays(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		members, wanted := make([]Member, 1+random.IntN(6)), map[Topic]bool{}
		for name := range byte(4) {
			t := topic('a'+name, 1+random.IntN(9), 1+random.IntN(2))
			for i := range members {
				if random.IntN(3) > 0 {
					members[i].Topics, wanted[t] = append(members[i].Topics, t), true
				}
			}
		}
		members[0].Options = Options{Copartition: fmt.Sprint(seed%2 == 0)}
		total := 0
		for t := range wanted {
			total += t.Partitions
		}
		for _, strategy := range []Strategy{Range, Sticky, RoundRobin, Sticky} {
			result, given := strategy.Assign(members), map[id.TopicPartition]bool{}
			for i, partitions := range result {
				for _, tp := range partitions {
					if given[tp] || !slices.ContainsFunc(members[i].Topics, func(t Topic) bool { return t.ID == tp.Topic }) {
						t.Fatalf("seed %d: %s gives %s to two members, or to one that does not read it", seed, strategy, tp)
					}
					given[tp] = true
				}
			}
			adopt(members, result)
			if again := strategy.Assign(members); len(given) != total || !reflect.DeepEqual(again, result) {
				t.Fatalf("seed %d: %s gives %d of %d partitions as %s, and then %s", seed, strategy, len(given), total, spell(result), spell(again))
			}
		}
	}
}

func BenchmarkStickyJoinOf1000MembersAnd20000Partitions(b *testing.B) {
	members := readers(1000, topic('a', 10_000, 1), topic('b', 10_000, 1))
	adopt(members[1:], Sticky.Assign(members[1:]))
	for b.Loop() {
		Sticky.Assign(members)
	}
}
