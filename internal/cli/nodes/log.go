package nodes

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/storage"
)

// NewLogCommand returns "sluice log".
func NewLogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Look into a broker's files, with no cluster",
		Long: `Look into a broker's files, with no cluster, and change nothing.

PATH is a broker's data folder, one partition's folder, or one .log file.`,
	}
	cmd.AddCommand(newLogDumpCommand(), newLogVerifyCommand())
	return cmd
}

type verifyJSON struct {
	Damaged  bool          `json:"damaged"`
	Logs     int           `json:"logs"`
	Segments int           `json:"segments"`
	Batches  int64         `json:"batches"`
	Records  int64         `json:"records"`
	Bytes    int64         `json:"bytes"`
	Problems []problemJSON `json:"problems"`
}

type problemJSON struct {
	File     string `json:"file"`
	Position int64  `json:"position"`
	Cause    string `json:"cause"`
	Harmless bool   `json:"harmless"`
}

func newLogVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PATH",
		Short: "Check logs for damage",
		Long: `Check the checksums, offsets and indexes in a broker's data folder, a partition's
folder or a .log file. The exit status is 1 if there is damage.

What a broker mends by itself when it starts, such as a write that a crash cut
off, is listed as harmless. Stop the broker first, or a write in progress may
be listed so.`,
		Example: `  sluice log verify /var/lib/sluice`,
		Args:    command.Takes("PATH"),
	}
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := verifyLogs(cmd, args[0])
		if err != nil {
			return err
		}
		damage := 0
		for _, problem := range report.Problems {
			if !problem.Harmless {
				damage++
			}
		}
		if err := printReport(cmd, *out, report, damage > 0); damage == 0 {
			return err
		}
		return errDamage(damage)
	}
	return cmd
}

// verifyLogs can be interrupted, although storage.Verify cannot: it only reads, so it may be left running.
func verifyLogs(cmd *cobra.Command, path string) (storage.Report, error) {
	var report storage.Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = storage.Verify(vfs.OS{}, path)
		done <- err
	}()
	select {
	case err := <-done:
		return report, err
	case <-cmd.Context().Done():
		return storage.Report{}, cmd.Context().Err()
	}
}

func errDamage(places int) error {
	return errcode.New(errcode.DamagedLog, "found damage in %s", terminal.Count(places, "place"))
}

func printReport(cmd *cobra.Command, out command.Output, report storage.Report, damaged bool) error {
	if out == command.OutputJSON {
		problems := make([]problemJSON, len(report.Problems))
		for i, p := range report.Problems {
			problems[i] = problemJSON{p.File, p.Position, p.Cause.Error(), p.Harmless}
		}
		return command.PrintJSON(cmd, verifyJSON{damaged, report.Logs, report.Segments, report.Batches, report.Records, report.Bytes, problems})
	}
	var text strings.Builder
	for _, problem := range report.Problems {
		text.WriteString(terminal.Escape(describeProblem(problem)) + "\n")
	}
	fmt.Fprintf(&text, "Checked %s in %s of %s: %s, %s.", terminal.Count(report.Batches, "batch"), terminal.Count(report.Segments, "segment"),
		terminal.Count(report.Logs, "log"), terminal.Count(report.Records, "record"), terminal.Bytes(report.Bytes))
	if !damaged {
		text.WriteString(" No damage.")
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), text.String())
	return err
}

func describeProblem(problem storage.Problem) string {
	if problem.Harmless {
		return "harmless: " + problem.Error()
	}
	return "DAMAGED: " + problem.Error()
}
