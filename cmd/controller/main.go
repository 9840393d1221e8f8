// Command controller runs one controller. It is the same program as "sluice controller run".
package main

import (
	"os"

	"github.com/sluicemq/sluice/internal/cli"
)

func main() { os.Exit(cli.Controller()) }
