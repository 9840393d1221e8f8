package client

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/internal/golden"
	"github.com/sluicemq/sluice/internal/vfs"
)

func TestLedgerFloorNeverPassesAnUnfinishedMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l ledger
		var open []Offset
		next := Offset(0)
		t.Repeat(map[string]func(*rapid.T){
			"hand out": func(t *rapid.T) {
				next += Offset(rapid.IntRange(0, 2).Draw(t, "gap"))
				l.add(next, 0)
				open, next = append(open, next), next+1
			},
			"finish": func(t *rapid.T) {
				o := Offset(rapid.Int64Range(0, int64(next)).Draw(t, "offset"))
				if was, _ := l.finish(o); was != slices.Contains(open, o) {
					t.Fatalf("finish(%d) says %t, and %v are open", o, was, open)
				}
				open = slices.DeleteFunc(open, func(other Offset) bool { return other == o })
			},
			"put back": func(t *rapid.T) {
				if len(open) > 0 {
					i := rapid.IntRange(0, len(open)-1).Draw(t, "index")
					l.cut(open[i])
					open, next = open[:i], open[i]
				}
			},
			"": func(t *rapid.T) {
				if l.unfinished != len(open) || (l.len() == 0) != (len(open) == 0) || len(open) > 0 && l.floor.offset > open[0] {
					t.Fatalf("the ledger is %+v, and %v are open", l, open)
				}
			},
		})
	})
}

func TestSavedOffsetsOutlastALossOfPower(t *testing.T) {
	disk, partitions := vfs.NewMem(), []TopicPartition{{"orders", 3}}
	want := Checkpoint{TopicPartition: partitions[0], Offset: NoOffset, LeaderEpoch: -1, Owner: 1}
	for round := range byte(3) {
		store, err := openFileStore(disk, "/offsets.json")
		if err != nil {
			t.Fatal(err)
		}
		if got, err := store.Claim(t.Context(), "g", partitions); err != nil || got[0] != want {
			t.Fatalf("got %+v and %v, want %+v", got, err, want)
		}
		want.Offset, want.LeaderEpoch, want.TopicID = 1<<60+Offset(round), 7, TopicID{round}
		if fenced, err := store.Save(t.Context(), "g", []Checkpoint{want}); err != nil || fenced != nil {
			t.Fatal(fenced, err)
		}
		disk.Crash(rand.New(rand.NewPCG(uint64(round), 0)))
	}
}

func TestConsumerGuideIsCurrent(t *testing.T) {
	const guide = "../docs/consumer.md"
	table := "| name | option | default | meaning |\n|---|---|---|---|\n"
	for _, s := range consumerSettings {
		table += fmt.Sprintf("| `%s` | `%s` | %s | %s |\n", s.name, s.option, s.show(configs{consumer: new(defaultConsumerConfig())}), s.doc)
	}
	golden.Section(t, guide, "settings", table)
	showExamples(t, guide, "consumer_example_test.go")
}

func TestPriorityGuideIsCurrent(t *testing.T) {
	showExamples(t, "../docs/priority.md", "priority_example_test.go")
}

// showExamples checks that a guide shows each example of a file, from its first blank line on.
func showExamples(t *testing.T, guide, file string) {
	t.Helper()
	source, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, example := range regexp.MustCompile(`(?s)\nfunc (Example\w+)\(\) \{\n.*?\n\n(.*?)\n\}\n`).FindAllSubmatch(source, -1) {
		golden.Section(t, guide, string(example[1]), "```go"+strings.ReplaceAll("\n"+string(example[2]), "\n\t", "\n")+"\n```")
	}
}
