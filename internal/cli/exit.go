package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/terminal"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// runProgram runs root with the process's arguments and returns the exit status. The first SIGINT or SIGTERM
// ends the command's context, and a second one ends the process.
func runProgram(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	// With a handler, a write to a closed pipe fails instead of killing the process, so commands clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return execute(ctx, root, os.Args[1:])
}

// execute runs the command that args name, prints its error, and returns the exit status.
func execute(ctx context.Context, root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.InitDefaultCompletionCmd(args...)
	root.SetHelpCommand(newHelpCommand())
	root.InitDefaultHelpCmd()
	began := false
	walk(root, func(cmd *cobra.Command) {
		if !cmd.Runnable() {
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, command.NeedSubcommand
		}
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				began = true
				return run(cmd, args)
			}
		}
	})

	cmd, err := root.ExecuteContextC(ctx)
	if status, given := errors.AsType[command.StatusError](err); given {
		return int(status)
	}
	stderr := root.ErrOrStderr()
	switch {
	case err == nil, command.ReaderLeft(err):
		return exitDone
	case !began, command.IsUsage(err):
		printError(stderr, fmt.Errorf("%w\nRun \"%s --help\" for usage", err, cmd.CommandPath()))
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled) && !strings.Contains(err.Error(), "\n"): // else it has more to say
		command.Notef(cmd, "Interrupted.")
		return exitFailed
	default:
		printError(stderr, err)
		return exitFailed
	}
}

// walk visits cmd and every command below it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

// newHelpCommand differs from cobra's in that it refuses a command that does not exist.
func newHelpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND]...",
		Short: "Explain a command",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			var names []cobra.Completion
			if parent, _, err := cmd.Root().Find(args); err == nil {
				names = parent.SuggestionsFor(typed)
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			found, rest, err := cmd.Root().Find(args)
			if err != nil {
				return command.AsUsage(err)
			}
			found.InitDefaultHelpFlag()
			return command.NeedSubcommand(found, rest)
		},
	}
}

func printError(w io.Writer, err error) {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = terminal.Escape(line)
	}
	if text := adviceFor(err); text != "" {
		lines = slices.Insert(lines, 1, text)
	}
	_, _ = fmt.Fprintln(w, "Error:", strings.Join(lines, "\n"))
}
