package nodes

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/report"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	defaultChaosDuration = time.Minute
	defaultChaosRate     = 1000
	// freshSeeds bounds a seed that is picked at random, to keep it easy to type.
	freshSeeds = 1_000_000
)

type chaosFlags struct {
	duration               time.Duration
	seed                   int64
	faults                 faultList
	workload, acks, report string
	rate                   int
	settings               command.Pairs
	secure                 bool
}

// NewChaosCommand returns "sluice chaos".
func NewChaosCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Put a throw-away cluster through faults, and check that it kept its promises",
		Long: `Start a throw-away cluster of real processes, put it under load, inject faults on a
seeded schedule, heal it, and check everything that its clients saw.

The exit status is 1 if there is an anomaly. The cluster's data and logs are then
kept; otherwise nothing is left behind. The faults stay within what the settings
promise to survive with acks=all, so a weaker --acks shows what that loses.`,
		Example: `  sluice chaos --report chaos.html
  sluice chaos --acks 1 --faults partition --duration 20s
  sluice chaos --faults power --set flush.messages=1`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var workloads []string
	for _, w := range workload.All() {
		workloads = append(workloads, w.Name)
	}
	f := &chaosFlags{duration: defaultChaosDuration, seed: -1, faults: schedule.Kinds(), workload: workloads[0], acks: "all", rate: defaultChaosRate}
	flags := cmd.Flags()
	flags.Var(command.PositiveDuration(&f.duration), "duration", "how long to inject faults")
	flags.Var(command.Between(0, math.MaxInt64, &f.seed), "seed", "decides the schedule of faults (default: at random)")
	flags.Var(&f.faults, "faults", "the kinds of faults to inject")
	command.AddChoiceFlag(cmd, &f.workload, "workload", "", "what the clients do", workloads...)
	command.AddChoiceFlag(cmd, &f.acks, "acks", "", "wait for no replica, the leader, or all that are in sync", "0", "1", "all")
	flags.Var(command.Between(chaos.MinRate, chaos.MaxRate, &f.rate), "rate", "records to write a second")
	flags.Var(&f.settings, "set", "a setting of the nodes, or of all topics; may be repeated")
	flags.BoolVar(&f.secure, "secure", false, "turn on TLS, authentication and ACLs, and run the workload as an ordinary user")
	flags.StringVar(&f.report, "report", "", "write an HTML report to this `FILE`")
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if f.seed < 0 {
			f.seed = rand.Int64N(freshSeeds)
		}
		return runChaos(cmd, f, *out)
	}
	return cmd
}

func (f *chaosFlags) options() (chaos.Options, error) {
	acks, err := client.ParseAcks(f.acks)
	all := workload.All()
	options := chaos.Options{
		Duration: f.duration, Seed: uint64(f.seed), Faults: f.faults, Acks: acks, Rate: f.rate, Settings: f.settings.Settings(), Secure: f.secure,
		Workload: all[slices.IndexFunc(all, func(w workload.Workload) bool { return w.Name == f.workload })],
	}
	return options, errors.Join(err, options.Check())
}

// commandLine returns the command that repeats the schedule.
func (f *chaosFlags) commandLine(cmd *cobra.Command) string {
	line := fmt.Sprintf("%s --seed %d --duration %v", cmd.CommandPath(), f.seed, f.duration)
	for _, name := range []string{"faults", "workload", "acks", "rate"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			line += fmt.Sprintf(" --%s %s", name, flag.Value)
		}
	}
	if f.secure {
		line += " --secure"
	}
	for _, setting := range f.settings {
		line += " --set " + command.ShellWord(setting.Key+"="+setting.Value)
	}
	return line
}

func runChaos(cmd *cobra.Command, f *chaosFlags, out command.Output) error {
	options, err := f.options()
	if err != nil {
		return command.AsUsage(err)
	}
	if err := checkReportPath(f.report); err != nil {
		return err
	}
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) { // a closed terminal cleans up too, except under nohup
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}

	command.Notef(cmd, "Seed %d: %v of faults on %d brokers and 3 controllers.", f.seed, f.duration, options.Brokers())
	run := chaos.New(options)
	progress := terminal.ShowProgress(cmd.ErrOrStderr(), run.Status)
	result, err := run.Do(ctx, func(fault history.Fault) {
		progress.Println(fmt.Sprintf("%6.1fs  %-9s  %s", fault.Start.Seconds(), fault.Kind, fault.Text))
	})
	progress.Stop()
	if err != nil {
		return err
	}

	command := f.commandLine(cmd)
	printed := printVerdict(cmd, out, options, command, result)
	reported := writeReport(cmd, f.report, report.Run{
		Seed: options.Seed, Command: command, Promise: options.Promise(), Duration: f.duration, History: result.History, Findings: result.Findings,
	})
	if len(result.Findings) == 0 {
		return errors.Join(reported, printed)
	}
	return errors.Join(errAnomalies(options, command, result), reported)
}

// checkReportPath fails before the run where the report could not be written after it, and changes no file.
func checkReportPath(path string) error {
	if path == "" {
		return nil
	}
	_, missing := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	if err = file.Close(); missing != nil {
		err = os.Remove(path)
	}
	return err
}

func writeReport(cmd *cobra.Command, path string, run report.Run) error {
	if path == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.Write(&page, run); err != nil {
		return err
	}
	if err := os.WriteFile(path, page.Bytes(), 0o644); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	command.Notef(cmd, "The report is in %s.", path)
	return nil
}

// A faultList is a flag that takes kinds of faults, with commas between them.
type faultList []schedule.Kind

func (l *faultList) Type() string { return "KIND,..." }

func (l *faultList) String() string {
	words := make([]string, len(*l))
	for i, kind := range *l {
		words[i] = string(kind)
	}
	return strings.Join(words, ",")
}

func (l *faultList) Set(text string) error {
	*l = nil
	for word := range strings.SplitSeq(text, ",") {
		kind, all := schedule.Kind(strings.TrimSpace(word)), faultList(schedule.Kinds())
		if !slices.Contains(all, kind) {
			return fmt.Errorf("%q is no kind of fault; choose from %s", kind, &all)
		}
		*l = append(*l, kind)
	}
	return nil
}
