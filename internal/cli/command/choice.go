package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A choice is a flag that takes one of a few words.
type choice[Word ~string] struct {
	chosen *Word
	words  []Word
}

// AddChoiceFlag adds a flag that stores one of choices in chosen, whose present value is the default.
func AddChoiceFlag[Word ~string](cmd *cobra.Command, chosen *Word, name, short, usage string, choices ...Word) {
	c := choice[Word]{chosen, choices}
	cmd.Flags().VarP(c, name, short, usage)
	// This fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(Words(c.words), cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[Word]) String() string { return string(*c.chosen) }

func (c choice[Word]) Type() string { return strings.Join(Words(c.words), "|") }

func (c choice[Word]) Set(word string) error {
	if err := OneOf(Word(word), c.words); err != nil {
		return err
	}
	*c.chosen = Word(word)
	return nil
}

// OneOf returns an error that lists the choices, unless word is one.
func OneOf[Word ~string](word Word, choices []Word) error {
	if !slices.Contains(choices, word) {
		return fmt.Errorf("choose one of %s", strings.Join(Words(choices), ", "))
	}
	return nil
}

// Words returns choices as plain strings.
func Words[Word ~string](choices []Word) []string {
	list := make([]string, len(choices))
	for i, word := range choices {
		list[i] = string(word)
	}
	return list
}
