package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/node"
	"github.com/sluicemq/sluice/metadata"
)

// Broker runs the broker program with the process's arguments, and returns its exit status.
func Broker() int { return runProgram(newNodeProgram(id.RoleBroker)) }

// Controller runs the controller program with the process's arguments, and returns its exit status.
func Controller() int { return runProgram(newNodeProgram(id.RoleController)) }

func newNodeProgram(role id.Role) *cobra.Command {
	cmd := newRunCommand(role, string(role), string(role))
	cmd.Version = thisBuild().String()
	cmd.CompletionOptions.DisableDefaultCmd = true
	return cmd
}

func newBrokerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "broker", Short: "Run, safely stop and remove the brokers, which hold the partitions"}
	cmd.AddCommand(newRunCommand(id.RoleBroker, "run", "sluice broker run"))
	cmd.AddCommand(newDecommissionCommand(), newRecommissionCommand())
	cmd.AddCommand(newSafeToStopCommand())
	return cmd
}

func newControllerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "controller", Short: "Run, change and recover the controllers, which keep the metadata"}
	cmd.AddCommand(newRunCommand(id.RoleController, "run", "sluice controller run"), newControllerListCommand(), newControllerAddCommand(),
		newControllerRemoveCommand(), newControllerTransferCommand(), newControllerBackupCommand(), newControllerRecoverCommand())
	return cmd
}

// newRunCommand returns the command that runs one node. The user reaches it by typing invocation.
func newRunCommand(role id.Role, name, invocation string) *cobra.Command {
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
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			given, err := gatherSettings(files, flags)
			if err != nil {
				return usageError{err}
			}
			settings, err := config.Resolve(role, given)
			if err != nil {
				return usageError{err}
			}
			var hooks *faults.Hooks
			if cmd.Flags().Changed(faults.Flag) {
				if hooks, err = faults.Attach(supervisor); err != nil {
					return usageError{err}
				}
				defer hooks.Close()
			}
			settings.Support = metadata.Supported(thisBuild().Version)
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
