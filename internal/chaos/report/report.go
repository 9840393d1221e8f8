// Package report draws a chaos run as one HTML page, which needs no script and fetches nothing.
package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/terminal"
)

//go:embed page.html
var pageSource string

// Run is what a report shows.
type Run struct {
	Seed uint64
	// Command repeats the run, and Promise says what its schedule kept to.
	Command, Promise string
	// Duration is the time that was set aside for faults.
	Duration time.Duration
	History  *history.History
	Findings []history.Finding
}

type page struct {
	Run
	Totals    history.Totals
	Anomalies int
	Rules     []ruleRow
	Faults    []faultRow
	// Kinds are those of the faults, for the legend.
	Kinds         []string
	Median, Worst time.Duration
	Chart         *chart
}

type ruleRow struct {
	Text     string
	Breaches int
}

type faultRow struct {
	history.Fault
	Number int
	Pause  time.Duration
	// Share is the pause in percent of the longest.
	Share float64
	// Beside has the numbers of the faults that overlap this one.
	Beside []int
}

// Write writes the page.
func Write(w io.Writer, run Run) error {
	p := page{Run: run, Totals: run.History.Totals()}
	for _, rule := range run.History.Rules() {
		row := ruleRow{Text: rule.Text}
		if i := slices.IndexFunc(run.Findings, func(f history.Finding) bool { return f.Kind == rule.Kind }); i >= 0 {
			row.Breaches = run.Findings[i].Count
		}
		p.Rules, p.Anomalies = append(p.Rules, row), p.Anomalies+row.Breaches
	}
	p.listFaults()
	p.Chart = draw(run, p.Faults)

	layout, err := template.New("page").Funcs(template.FuncMap{
		"number": terminal.Number[int], "duration": terminal.Duration, "seconds": seconds,
		"less": func(a, b time.Duration) time.Duration { return a - b },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return layout.Execute(w, p)
}

func (p *page) listFaults() {
	var pauses []time.Duration
	for i, f := range p.History.Faults {
		row := faultRow{Fault: f, Number: i + 1, Pause: p.History.Pause(f)}
		for j, other := range p.History.Faults {
			if j != i && other.Start <= f.Whole && f.Start <= other.Whole {
				row.Beside = append(row.Beside, j+1)
			}
		}
		p.Faults, p.Kinds, pauses = append(p.Faults, row), append(p.Kinds, f.Kind), append(pauses, row.Pause)
	}
	if len(pauses) == 0 {
		return
	}
	slices.Sort(p.Kinds)
	slices.Sort(pauses)
	p.Kinds, p.Median, p.Worst = slices.Compact(p.Kinds), pauses[len(pauses)/2], pauses[len(pauses)-1]
	for i := range p.Faults {
		p.Faults[i].Share = 100 * float64(p.Faults[i].Pause) / float64(max(p.Worst, 1))
	}
}
