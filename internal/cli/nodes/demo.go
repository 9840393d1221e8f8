package nodes

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/demo"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	// readingTime is how long the story rests after each finding, if someone is watching.
	readingTime = 900 * time.Millisecond
	storyWidth  = 72
	storyIndent = "     "
)

// NewDemoCommand returns "sluice demo".
func NewDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a cluster lose two brokers and no record",
		Long: `Start a throw-away cluster of six processes, write to it, kill the leader, kill
a second broker, start both again, and check every record.

It uses free ports and a temporary folder, and leaves nothing behind. With
-o json it prints an object for each step.`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *out == command.OutputJSON {
			return demo.Run(cmd.Context(), "", &stepRecorder{cmd: cmd})
		}
		if err := demo.Run(cmd.Context(), "", narrator{cmd: cmd, watched: terminal.Animates(cmd.OutOrStdout())}); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), `Two brokers died, and nothing was lost. "sluice dev" starts a cluster to keep.`)
		return err
	}
	return cmd
}

// A narrator tells the story as text.
type narrator struct {
	cmd     *cobra.Command
	watched bool
}

func (n narrator) Begin(number, steps int, title string) error {
	const bold = "1"
	_, err := fmt.Fprintln(n.cmd.OutOrStdout(), n.paint(bold, fmt.Sprintf("%d/%d  %s", number, steps, title)))
	return err
}

func (n narrator) Found(finding string) error {
	const green = "32"
	lines := strings.Join(terminal.Wrap(finding, storyWidth), "\n"+storyIndent)
	_, err := fmt.Fprintf(n.cmd.OutOrStdout(), "  %s  %s\n\n", n.paint(green, "✓"), lines)
	if n.watched {
		select {
		case <-time.After(readingTime):
		case <-n.cmd.Context().Done():
		}
	}
	return cmp.Or(err, n.cmd.Context().Err())
}

func (n narrator) paint(style, text string) string {
	if !n.watched || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// A stepRecorder prints each step as JSON once it has passed.
type stepRecorder struct {
	cmd     *cobra.Command
	began   time.Time
	Step    int     `json:"step"`
	Title   string  `json:"title"`
	Finding string  `json:"finding"`
	Seconds float64 `json:"seconds"`
}

func (r *stepRecorder) Begin(number, _ int, title string) error {
	r.Step, r.Title, r.began = number, title, time.Now()
	return nil
}

func (r *stepRecorder) Found(finding string) error {
	r.Finding, r.Seconds = finding, command.Seconds(time.Since(r.began))
	return command.PrintJSON(r.cmd, r)
}
