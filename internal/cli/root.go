// Package cli is the command line of the sluice, broker and controller programs.
//
// Data goes to standard output and everything else to standard error. The exit status is 0 when the work is
// done, 1 when it failed and 2 when the command line is wrong. Commands return their errors, and only
// [execute] prints them. Flags and the fields of JSON output are an API: add to them, never rename.
package cli

import "github.com/spf13/cobra"

// The headings under which the help lists commands.
const (
	groupRecords = "records"
	groupManage  = "manage"
	groupRun     = "run"
)

// Sluice runs the sluice program with the process's arguments, and returns its exit status.
func Sluice() int { return runProgram(newRootCommand()) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "sluice",
		Version: thisBuild().String(),
		Short:   "A replicated, partitioned log that also speaks the Kafka protocol",
		Example: `  sluice dev                           # a local cluster; leave it running
  sluice topic create orders
  echo hello | sluice produce orders
  sluice consume orders`,
	}
	addGroup(root, groupRecords, "Write and read:", newProduceCommand(), newConsumeCommand(), newResequenceCommand(), newBenchCommand())
	addGroup(root, groupManage, "Manage and inspect:", newTopicCommand(), newPartitionCommand(), newGroupCommand(),
		newTxnCommand(), newClusterCommand(), newACLCommand(), newUserCommand(), newQuotaCommand(), newProfileCommand(), newLogCommand())
	addGroup(root, groupRun, "Run a cluster:", newDevCommand(), newBrokerCommand(), newControllerCommand(), newChaosCommand())
	root.AddCommand(newDemoCommand(), newVersionCommand())
	root.SetVersionTemplate("sluice {{.Version}}\n")
	return root
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, command := range commands {
		command.GroupID = id
		root.AddCommand(command)
	}
}
