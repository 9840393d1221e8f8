package report

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/id"
)

func render(t *testing.T, run Run) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, run); err != nil {
		t.Fatal(err)
	}
	if bad := regexp.MustCompile(`NaN|Inf\b|ZgotmplZ|<script|<img|https?:|url\(|@import`).FindString(page.String()); bad != "" {
		t.Fatalf("the page has %q", bad)
	}
	return page.String()
}

func TestThePageShowsTheRunAndEscapesItsText(t *testing.T) {
	const hostile = `"><script>alert(1)</script>`
	p := history.Partition{Topic: hostile}
	view := func(at time.Duration, leader id.Node, isr ...id.Node) history.View {
		return history.View{At: at, Controller: 101, Partitions: []history.Leadership{
			{Partition: p, Leader: leader, Replicas: []id.Node{1, 2, 3}, ISR: isr, MinISR: 2, Moving: leader == 1},
		}}
	}
	page := render(t, Run{
		Seed: 7, Command: hostile, Promise: hostile, Duration: 10 * time.Second,
		Findings: []history.Finding{{Kind: history.Lost, Count: 1200, Examples: []string{hostile}}},
		History: &history.History{
			Brokers: []id.Node{1, 2, 3},
			Writes:  []history.Write{{Outcome: history.Acknowledged, Sent: 2 * time.Second, Done: 5500 * time.Millisecond}},
			Faults:  []history.Fault{{Kind: hostile, Label: hostile, Text: hostile, Nodes: []id.Node{1}, Start: time.Second, End: 8 * time.Second, Whole: 9 * time.Second}},
			Views:   []history.View{view(0, 1, 1, 2, 3), view(2*time.Second, id.NoNode), view(5*time.Second, 2, 2, 3)},
		},
	})
	for _, want := range []string{
		"✗ 1,200 anomalies", "&lt;script&gt;alert(1)", ">broker 1</text>", "Pause 3.5 s.",
		"/0 from 2.0 s to 5.0 s: none", "from 0.0 s to 2.0 s: 3 in sync", "from 5.0 s to 10.1 s: 2 in sync",
		"from 0.0 s to 2.0 s: 1 moving",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestARunInWhichNothingHappenedHasAPage(t *testing.T) {
	if page := render(t, Run{History: &history.History{}}); !strings.Contains(page, "✓ No anomalies") {
		t.Errorf("no verdict in %s", page)
	}
}
