package nodes

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
)

// printedExamples is how many anomalies of each kind the text names. JSON and the report have more.
const printedExamples = 5

type verdictJSON struct {
	OK        bool              `json:"ok"`
	Seed      uint64            `json:"seed"`
	Command   string            `json:"command"`
	Totals    history.Totals    `json:"totals"`
	Faults    []chaosFaultJSON  `json:"faults"`
	Anomalies []history.Finding `json:"anomalies"`
	Dir       string            `json:"dir,omitempty"`
}

type chaosFaultJSON struct {
	Kind         string    `json:"kind"`
	Nodes        []id.Node `json:"nodes"`
	Text         string    `json:"text"`
	StartSeconds float64   `json:"startSeconds"`
	EndSeconds   float64   `json:"endSeconds"`
	PauseSeconds float64   `json:"pauseSeconds"`
}

func printVerdict(cmd *cobra.Command, out command.Output, options chaos.Options, rerun string, result chaos.Result) error {
	h := result.History
	verdict := verdictJSON{len(result.Findings) == 0, options.Seed, rerun, h.Totals(), []chaosFaultJSON{}, result.Findings, result.Dir}
	var longest time.Duration
	for _, f := range h.Faults {
		pause := h.Pause(f)
		longest = max(longest, pause)
		verdict.Faults = append(verdict.Faults, chaosFaultJSON{f.Kind, f.Nodes, f.Text, command.Seconds(f.Start), command.Seconds(f.End), command.Seconds(pause)})
	}
	if out == command.OutputJSON {
		return command.PrintJSON(cmd, verdict)
	}

	var text strings.Builder
	totals := verdict.Totals
	fmt.Fprintf(&text, "%s; the longest pause was %s.\n", terminal.Count(len(h.Faults), "fault"), terminal.Duration(longest))
	fmt.Fprintf(&text, "%s acknowledged, %s refused, %s of unknown outcome.\n",
		terminal.Count(totals.Acknowledged, "record"), terminal.Number(totals.Refused), terminal.Number(totals.Unknown))
	if totals.Committed+totals.Aborted > 0 {
		fmt.Fprintf(&text, "%s committed, %s aborted.\n", terminal.Count(totals.Committed, "transaction"), terminal.Number(totals.Aborted))
	}
	for _, found := range result.Findings {
		fmt.Fprintf(&text, "\n%s: %s\n", strings.ToUpper(string(found.Kind)), terminal.Number(found.Count))
		for _, example := range found.Examples[:min(printedExamples, len(found.Examples))] {
			fmt.Fprintf(&text, "  %s\n", terminal.Escape(example))
		}
		if found.Count > printedExamples {
			fmt.Fprintf(&text, "  and %s more\n", terminal.Number(found.Count-printedExamples))
		}
	}
	if verdict.OK {
		fmt.Fprintf(&text, "No anomalies in %s, with seed %d.\n", terminal.Count(len(h.Rules()), "check"), options.Seed)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text.String())
	return err
}

func errAnomalies(options chaos.Options, rerun string, result chaos.Result) error {
	var counts []string
	for _, found := range result.Findings {
		counts = append(counts, fmt.Sprintf("%s %s", terminal.Number(found.Count), found.Kind))
	}
	excuse := ""
	if options.Acks != client.AcksAll {
		excuse = fmt.Sprintf("\nacks=%s does not promise to survive these faults; acks=all does.", options.Acks)
	}
	return fmt.Errorf("seed %d found anomalies: %s%s\nThe nodes' data and logs are in %s\nThe same schedule again: %s",
		options.Seed, strings.Join(counts, ", "), excuse, result.Dir, rerun)
}
