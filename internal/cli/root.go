// Package cli is the command line of the sluice, broker and controller programs. It assembles the commands of
// the packages below it, runs one, and reports how that ended.
//
// Data goes to standard output and everything else to standard error. The exit status is 0 when the work is
// done, 1 when it failed and 2 when the command line is wrong. Commands return their errors, and only
// [execute] prints them. Flags and the fields of JSON output are an API: add to them, never rename.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/access"
	"github.com/sluicemq/sluice/internal/cli/cluster"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/cli/nodes"
	"github.com/sluicemq/sluice/internal/cli/records"
	"github.com/sluicemq/sluice/internal/cli/topics"
	"github.com/sluicemq/sluice/internal/id"
)

// The headings under which the help lists commands.
const (
	groupRecords = "records"
	groupManage  = "manage"
	groupRun     = "run"
)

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
	addGroup(root, groupRecords, "Write and read:", records.NewProduceCommand(), records.NewConsumeCommand(),
		records.NewResequenceCommand(), records.NewBenchCommand())
	addGroup(root, groupManage, "Manage and inspect:", topics.NewTopicCommand(), topics.NewPartitionCommand(), topics.NewGroupCommand(),
		topics.NewTxnCommand(), cluster.NewCommand(), access.NewACLCommand(), access.NewUserCommand(), access.NewQuotaCommand(),
		connect.NewProfileCommand(), nodes.NewLogCommand())
	run := func(role id.Role) *cobra.Command {
		return nodes.NewRunCommand(role, "run", "sluice "+string(role)+" run", thisBuild().Version)
	}
	addGroup(root, groupRun, "Run a cluster:", nodes.NewDevCommand(), cluster.NewBrokerCommand(run(id.RoleBroker)),
		cluster.NewControllerCommand(run(id.RoleController)), nodes.NewChaosCommand())
	root.AddCommand(nodes.NewDemoCommand(), newVersionCommand())
	root.SetVersionTemplate("sluice {{.Version}}\n")
	return root
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = id
		root.AddCommand(cmd)
	}
}
