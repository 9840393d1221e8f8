package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/terminal"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// A usageError says that the command line is wrong, whatever the state of the cluster.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// A statusError ends the program with a status of a command's own, once that has said all there is to say.
type statusError int

func (v statusError) Error() string { return fmt.Sprint("exit status ", int(v)) }

// usagef returns an error that ends the program with [exitUsage].
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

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
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needSubcommand
		}
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				began = true
				return run(cmd, args)
			}
		}
	})

	cmd, err := root.ExecuteContextC(ctx)
	if status, given := errors.AsType[statusError](err); given {
		return int(status)
	}
	stderr := root.ErrOrStderr()
	switch {
	case err == nil, readerLeft(err):
		return exitDone
	case !began, errors.As(err, new(usageError)):
		printError(stderr, fmt.Errorf("%w\nRun \"%s --help\" for usage", err, cmd.CommandPath()))
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled) && !strings.Contains(err.Error(), "\n"): // else it has more to say
		notef(cmd, "Interrupted.")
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

// needSubcommand runs a command that only holds others. Cobra would answer a mistyped one with help and status 0.
func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	const mostEdits = 2
	cmd.SuggestionsMinimumDistance = mostEdits
	var below []string
	for _, child := range cmd.Commands() {
		if slices.ContainsFunc(child.Commands(), func(c *cobra.Command) bool { return c.Name() == args[0] }) {
			below = append(below, child.Name()+" "+args[0])
		}
	}
	nearest := cmd.SuggestionsFor(args[0])
	if len(below) == 1 {
		nearest = below
	}
	if len(nearest) > 0 {
		return usagef("%s has no command %q; did you mean %q?", cmd.CommandPath(), args[0], nearest[0])
	}
	return usagef("%s has no command %q", cmd.CommandPath(), args[0])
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
				return usageError{err}
			}
			found.InitDefaultHelpFlag()
			return needSubcommand(found, rest)
		},
	}
}

// readerLeft reports whether err only says that the program reading standard output has ended, as head does.
func readerLeft(err error) bool {
	var path *fs.PathError
	return errors.As(err, &path) && path.Path == os.Stdout.Name() && errors.Is(path, syscall.EPIPE)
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

// takes checks that a command has exactly the named arguments.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usagef("%s is missing", names[len(args)])
		case len(args) > len(names):
			return usagef("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
