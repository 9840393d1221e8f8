package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/golden"
)

func TestCommandReference(t *testing.T) {
	var page strings.Builder
	cell := strings.NewReplacer("|", `\|`).Replace
	walk(newRootCommand(), func(cmd *cobra.Command) {
		if !cmd.Runnable() || cmd.Hidden {
			return
		}
		fmt.Fprintf(&page, "\n### %s\n\n```text\n%s\n\n%s\n", cmd.CommandPath(), strings.TrimSuffix(cmd.UseLine(), " [flags]"), cmp.Or(cmd.Long, cmd.Short+"."))
		if cmd.HasExample() {
			fmt.Fprintf(&page, "\n%s\n", cmd.Example)
		}
		page.WriteString("```\n")
		heading := "\n| Flag | Meaning |\n|---|---|\n"
		describe := func(flag *pflag.Flag) {
			if flag.Hidden || flag.Annotations[connect.FlagAnnotation] != nil || flag.Name == "output" { // the page gives those once, at its top
				return
			}
			argument, usage := pflag.UnquoteUsage(flag)
			name := strings.TrimSpace("--" + flag.Name + " " + argument)
			if flag.Shorthand != "" {
				name = "-" + flag.Shorthand + ", " + name
			}
			if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
				usage += " (default " + flag.DefValue + ")"
			}
			fmt.Fprintf(&page, "%s| `%s` | %s |\n", heading, cell(name), cell(usage))
			heading = ""
		}
		cmd.LocalFlags().VisitAll(describe)
		cmd.InheritedFlags().VisitAll(describe)
	})
	golden.Section(t, "../../docs/cli.md", "commands", page.String())
}
