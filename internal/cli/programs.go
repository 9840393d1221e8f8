package cli

import (
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/nodes"
	"github.com/sluicemq/sluice/internal/id"
)

// Broker runs the broker program with the process's arguments, and returns its exit status.
func Broker() int { return runProgram(newNodeProgram(id.RoleBroker)) }

// Controller runs the controller program with the process's arguments, and returns its exit status.
func Controller() int { return runProgram(newNodeProgram(id.RoleController)) }

func newNodeProgram(role id.Role) *cobra.Command {
	cmd := nodes.NewRunCommand(role, string(role), string(role), thisBuild().Version)
	cmd.Version = thisBuild().String()
	cmd.CompletionOptions.DisableDefaultCmd = true
	return cmd
}

// Sluice runs the sluice program with the process's arguments, and returns its exit status.
func Sluice() int { return runProgram(newRootCommand()) }
