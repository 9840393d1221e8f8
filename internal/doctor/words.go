package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/internal/terminal"
)

// maxListed is how many numbers a line names.
const maxListed = 8

func (f *Finding) detailf(format string, args ...any) {
	f.Details = append(f.Details, fmt.Sprintf(format, args...))
}

// suggest adds a command, unless the finding has it or enough others.
func (f *Finding) suggest(command string) {
	if len(f.Commands) < maxCommands && !slices.Contains(f.Commands, command) {
		f.Commands = append(f.Commands, command)
	}
}

// command returns a line that is safe to paste into a shell, whatever the name is.
func command(verb, name string, flags ...string) string {
	special := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	word := name
	switch {
	case !utf8.ValidString(name) || strings.ContainsFunc(name, terminal.Controls) || strings.ContainsAny(name, "\\\n\t"):
		word = "NAME" // no quoting is right in every shell, and on the screen
	case name == "" || strings.ContainsFunc(name, special):
		word = "'" + strings.ReplaceAll(name, "'", `'"'"'`) + "'"
	}
	if strings.HasPrefix(name, "-") {
		return strings.Join(slices.Concat([]string{"sluice", verb}, flags, []string{"--", word}), " ")
	}
	return strings.Join(slices.Concat([]string{"sluice", verb, word}, flags), " ")
}

// counted returns a subject and its verb, as in "1 topic has" and "2 topics have".
func counted(n int, noun, one, many string) string {
	if n == 1 {
		return terminal.Count(n, noun) + " " + one
	}
	return terminal.Count(n, noun) + " " + many
}

// listed returns "broker 1", "brokers 1 and 2" and so on.
func listed[N ~int32](noun string, numbers []N) string {
	var words []string
	for _, n := range numbers[:min(len(numbers), maxListed)] {
		words = append(words, fmt.Sprint(n))
	}
	if len(numbers) > maxListed {
		words = append(words, terminal.Number(len(numbers)-maxListed)+" more")
	}
	switch last := len(words) - 1; last {
	case -1:
		return "no " + noun
	case 0:
		return noun + " " + words[0]
	default:
		return noun + "s " + strings.Join(words[:last], ", ") + " and " + words[last]
	}
}

// span returns a duration as roughly as one would say it.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/day)
	}
}
