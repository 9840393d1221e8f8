package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/doctor"
	"github.com/sluicemq/sluice/internal/terminal"
)

// The doctor's own exit statuses.
const (
	exitFindings  command.StatusError = 3
	exitUnchecked command.StatusError = 4
)

const (
	// doctorDetails is how many lines of a finding are printed as text.
	doctorDetails = 10
	doctorWidth   = 96
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is wrong or risky, and what to do about it",
		Long: `Say what is wrong or risky, and what to do about it, the worst first.

It changes nothing, works with brokers down and with no controller, and says
what it could not check. A finding is critical if reads, writes or failovers
fail now, a warning if something is broken or stuck, and a risk if it works but
may not survive a failure.

The exit status is 3 if a finding is as bad as --fail-on, or else 4 if something
could not be checked, or else 0. It is 1 if no broker answers.`,
		Example: `  sluice cluster doctor
  sluice cluster doctor --fail-on risk --skip one-rack
  sluice cluster doctor -o json | jq -r '.findings[].check'`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	const whole = 100
	limits, failOn, flags := doctor.DefaultThresholds(), doctor.Warning, cmd.Flags()
	flags.Var(command.PositiveDuration(&limits.StuckAfter), "stuck-after", "how long a group, transaction, move or replica may go without getting on")
	flags.Var(command.AtLeast(1, &limits.Drops), "drops", "report a replica that fell out of sync this often in an hour")
	flags.Var(command.Between(1, whole, &limits.DiskPercent), "disk-percent", "report a disk that is this full")
	flags.Var(command.AtLeast(1, &limits.SkewPercent), "skew-percent", "report a broker whose count of leaders is further than this from the average")
	command.AddChoiceFlag(cmd, &failOn, "fail-on", "", "the mildest finding that gives exit status 3", doctor.Severities()...)
	skipped := flags.StringSlice("skip", nil, "leave out the `checks` with these names")
	_ = cmd.RegisterFlagCompletionFunc("skip", cobra.FixedCompletions(command.Words(doctor.Checks()), cobra.ShellCompDirectiveNoFileComp))
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range *skipped {
			if err := command.OneOf(doctor.Check(name), doctor.Checks()); err != nil {
				return command.Usagef("--skip cannot be %q: %w", name, err)
			}
		}
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			facts, err := doctor.Gather(ctx, admin)
			if err != nil {
				return err
			}
			report := doctor.Diagnose(facts, limits)
			report.Findings = slices.DeleteFunc(report.Findings, func(f doctor.Finding) bool { return slices.Contains(*skipped, string(f.Check)) })
			if *out == command.OutputJSON {
				err = command.PrintJSON(cmd, report)
			} else {
				_, err = fmt.Fprint(cmd.OutOrStdout(), reportAsText(report))
			}
			switch {
			case err != nil && !command.ReaderLeft(err):
				return err
			case len(report.Findings) > 0 && report.Findings[0].Severity.AtLeast(failOn):
				return exitFindings
			case len(report.Unchecked) > 0:
				return exitUnchecked
			}
			return nil
		})
	}
	return cmd
}

func reportAsText(report doctor.Report) string {
	var text strings.Builder
	paragraph := func(first, rest, words string) {
		for _, line := range terminal.Wrap(terminal.Escape(words), doctorWidth-len(rest)) {
			text.WriteString(first + line + "\n")
			first = rest
		}
	}
	for _, f := range report.Findings {
		paragraph("", "  ", fmt.Sprintf("%s: %s [%s]", strings.ToUpper(string(f.Severity)), f.Summary, f.Check))
		shown := min(len(f.Details), doctorDetails)
		for _, detail := range f.Details[:shown] {
			paragraph("  - ", "    ", detail)
		}
		if more := len(f.Details) - shown + f.Omitted; more > 0 {
			paragraph("  - ", "    ", "and "+terminal.Number(more)+" more")
		}
		paragraph("  ", "  ", f.Advice)
		for _, command := range f.Commands {
			text.WriteString("      " + terminal.Escape(command) + "\n")
		}
		text.WriteString("\n")
	}
	if len(report.Unchecked) > 0 {
		text.WriteString("Could not check:\n")
		for _, gap := range report.Unchecked {
			paragraph("  - ", "    ", gap.What+": "+gap.Why)
		}
		text.WriteString("\n")
	}
	switch {
	case len(report.Findings) > 0:
		text.WriteString(terminal.Count(len(report.Findings), "finding") + ".\n")
	case len(report.Unchecked) > 0:
		text.WriteString("Nothing is wrong in what could be checked.\n")
	default:
		text.WriteString("Nothing is wrong.\n")
	}
	return text.String()
}
