package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
)

// version overrides what the Go tool recorded. A release sets it with
// -ldflags "-X github.com/sluicemq/sluice/internal/cli.version=v1.2.3".
var version string

// A build says where this program came from.
type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"` // empty if it was not built in a repository
	Go       string `json:"goVersion"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, strings.Trim(info.Main.Version, "()")) // "(devel)" if the Go tool knew none
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = setting.Value
			}
		}
	}
	b.Version = cmp.Or(b.Version, "devel")
	return b
}

func (b build) String() string { return fmt.Sprintf("%s (%s, %s)", b.Version, b.Go, b.Platform) }

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: command.Takes(), ValidArgsFunction: cobra.NoFileCompletions}
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *out == command.OutputJSON {
			return command.PrintJSON(cmd, thisBuild())
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "sluice", thisBuild())
		return err
	}
	return cmd
}
