package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/terminal"
)

// An output is the value of a command's -o flag.
type output string

const (
	outputText output = "text"
	outputJSON output = "json"
)

// addOutputFlag gives cmd the -o flag, and returns where its value will be.
func addOutputFlag(cmd *cobra.Command) *output {
	chosen := outputText
	addChoiceFlag(cmd, &chosen, "output", "o", "how to print the result", outputText, outputJSON)
	return &chosen
}

// printJSON writes value to standard output as one line of JSON.
func printJSON[Value any](cmd *cobra.Command, value Value) error {
	return writeJSON(cmd.OutOrStdout(), value)
}

func writeJSON[Value any](w io.Writer, value Value) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// notef writes one line for the user, which is not data, to standard error.
func notef(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), terminal.Escape(fmt.Sprintf(format, args...)))
}

// A choice is a flag that takes one of a few words.
type choice[Word ~string] struct {
	chosen *Word
	words  []Word
}

// addChoiceFlag adds a flag that stores one of words in chosen, whose present value is the default.
func addChoiceFlag[Word ~string](cmd *cobra.Command, chosen *Word, name, short, usage string, words ...Word) {
	c := choice[Word]{chosen, words}
	cmd.Flags().VarP(c, name, short, usage)
	// This fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.list(), cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[Word]) String() string { return string(*c.chosen) }

func (c choice[Word]) Type() string { return strings.Join(c.list(), "|") }

func (c choice[Word]) Set(word string) error {
	if !slices.Contains(c.words, Word(word)) {
		return fmt.Errorf("choose one of %s", strings.Join(c.list(), ", "))
	}
	*c.chosen = Word(word)
	return nil
}

func (c choice[Word]) list() []string {
	list := make([]string, len(c.words))
	for i, word := range c.words {
		list[i] = string(word)
	}
	return list
}
