// Package command has what every command of the command line is made of: flags, usage errors, output and questions.
//
// Data goes to standard output, and notes and questions to standard error. Nothing here talks to a cluster.
package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

// A usageError says that the command line is wrong, whatever the state of the cluster.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// AsUsage marks err as the fault of the command line.
func AsUsage(err error) error { return usageError{err} }

// IsUsage reports whether err is the fault of the command line.
func IsUsage(err error) bool { return errors.As(err, new(usageError)) }

// Usagef returns an error that is the fault of the command line.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// A StatusError ends the program with a status of a command's own, once that has said all there is to say.
type StatusError int

func (v StatusError) Error() string { return fmt.Sprint("exit status ", int(v)) }

// Takes checks that a command has exactly the named arguments.
func Takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return Usagef("%s is missing", names[len(args)])
		case len(args) > len(names):
			return Usagef("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// TakesAtMost checks that a command has the named arguments, or only the first few of them.
func TakesAtMost(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return Takes(names[:min(len(args), len(names))]...)(cmd, args)
	}
}

// NeedSubcommand runs a command that only holds others. Cobra would answer a mistyped one with help and status 0.
func NeedSubcommand(cmd *cobra.Command, args []string) error {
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
		return Usagef("%s has no command %q; did you mean %q?", cmd.CommandPath(), args[0], nearest[0])
	}
	return Usagef("%s has no command %q", cmd.CommandPath(), args[0])
}
