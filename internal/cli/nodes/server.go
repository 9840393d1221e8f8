// Package nodes has the commands that work on this machine: they run a node or a local cluster (run, dev, demo,
// chaos), or look into a data folder (log).
package nodes

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/node"
	"github.com/sluicemq/sluice/metadata"
)

// NewRunCommand returns the command that runs one node. The user reaches it by typing invocation, and
// release is the version that the node tells the cluster.
func NewRunCommand(role id.Role, name, invocation, release string) *cobra.Command {
	var (
		files, flags []string
		supervisor   int
	)
	cmd := &cobra.Command{
		Use:   name,
		Short: fmt.Sprintf("Run one %s until SIGINT or SIGTERM", role),
		Long: fmt.Sprintf(`Run one %s until SIGINT or SIGTERM.

Settings come from the defaults, then --config, then %s* variables
(%[2]sNODE_ID is node.id), then --set. A %[1]s's settings and their defaults:

%[3]s`, role, config.EnvironmentPrefix, listSettings(role)),
		Example: fmt.Sprintf(`  %[1]s
  %[1]s --config %[2]s.yaml --set log.dirs=/var/lib/sluice`, invocation, role),
		Args: command.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			given, err := gatherSettings(files, flags)
			if err != nil {
				return command.AsUsage(err)
			}
			settings, err := config.Resolve(role, given)
			if err != nil {
				return command.AsUsage(err)
			}
			var hooks *faults.Hooks
			if cmd.Flags().Changed(faults.Flag) {
				if hooks, err = faults.Attach(supervisor); err != nil {
					return command.AsUsage(err)
				}
				defer hooks.Close()
			}
			settings.Support = metadata.Supported(release)
			return node.Run(cmd.Context(), settings, hooks, cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringArrayVar(&files, "config", nil, "read settings from a YAML or .properties `FILE`")
	addNodeSettingsFlag(cmd, &flags, role)
	cmd.Flags().IntVar(&supervisor, faults.Flag, 0, "the descriptor over which a supervisor injects faults")
	cmd.Flags().Lookup(faults.Flag).Hidden = true
	return cmd
}

func listSettings(role id.Role) string {
	var lines []string
	for _, s := range config.Settings() {
		if text, has := s.Defaults[role]; has {
			lines = append(lines, fmt.Sprintf("  %s=%s", s.Name, text))
		}
	}
	return strings.Join(lines, "\n")
}

// addNodeSettingsFlag adds --set, which completes to the settings of the roles.
func addNodeSettingsFlag(cmd *cobra.Command, flags *[]string, roles ...id.Role) {
	cmd.Flags().StringArrayVar(flags, "set", nil, "give a setting as `KEY=VALUE`; may be repeated")
	var keys []string
	for _, s := range config.Settings() {
		if slices.ContainsFunc(s.Roles(), func(role id.Role) bool { return slices.Contains(roles, role) }) {
			keys = append(keys, s.Name+"=")
		}
	}
	// This fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc("set",
		cobra.FixedCompletions(keys, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace))
}

// gatherSettings returns what files, the environment and flags give, in that order.
func gatherSettings(files, flags []string) ([]config.Assignment, error) {
	var given []config.Assignment
	for _, path := range files {
		fromFile, err := config.FromFile(path)
		if err != nil {
			return nil, err
		}
		given = append(given, fromFile...)
	}
	fromFlags, err := config.FromFlags(flags)
	return slices.Concat(given, config.FromEnvironment(os.Environ()), fromFlags), err
}
