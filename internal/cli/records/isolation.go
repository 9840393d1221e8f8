package records

import (
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
)

// An isolationFlag is the value of --isolation.
type isolationFlag string

func (f *isolationFlag) addTo(cmd *cobra.Command) {
	committed, uncommitted := isolationFlag(client.ReadCommitted.String()), isolationFlag(client.ReadUncommitted.String())
	*f = committed
	command.AddChoiceFlag(cmd, f, "isolation", "", "whether to leave out the records of open and aborted transactions", committed, uncommitted)
}

func (f *isolationFlag) level() client.Isolation {
	level, _ := client.ParseIsolation(string(*f)) // the flag takes no other word
	return level
}
