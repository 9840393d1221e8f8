// Command sluice is Sluice's command line: it runs clusters, manages them, and writes and reads records.
package main

import (
	"os"

	"github.com/sluicemq/sluice/internal/cli"
)

func main() { os.Exit(cli.Sluice()) }
