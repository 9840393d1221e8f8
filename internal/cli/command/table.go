package command

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
)

// Known returns a number as a table's cell, which is empty for the -1 that stands for none.
func Known[N ~int | ~int32 | ~int64](n N) string {
	if n < 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

// JoinBrokers returns ids as a table's cell.
func JoinBrokers(brokers []client.BrokerID) string {
	ids := make([]string, len(brokers))
	for i, broker := range brokers {
		ids[i] = Known(broker)
	}
	return strings.Join(ids, ",")
}

// PrintTables prints tables with an empty line between them.
func PrintTables(cmd *cobra.Command, tables ...*terminal.Table) error {
	var text strings.Builder
	for i, table := range tables {
		if i > 0 {
			text.WriteByte('\n')
		}
		if err := table.Print(&text); err != nil {
			return err
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text.String())
	return err
}
