// Command broker runs one broker. It is the same program as "sluice broker run".
package main

import (
	"os"

	"github.com/sluicemq/sluice/internal/cli"
)

func main() { os.Exit(cli.Broker()) }
