package cluster

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
)

// imageJSON sums up the metadata in a backup or a folder.
type imageJSON struct {
	ClusterID  string `json:"clusterId"`
	Version    uint64 `json:"version"`
	Brokers    int    `json:"brokers"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
}

func summariseImage(image *metadata.Image) imageJSON {
	return imageJSON{image.Cluster().String(), uint64(image.Version()), len(image.Brokers()), len(slices.Collect(image.Topics())), image.PartitionCount()}
}

func (i imageJSON) String() string {
	return fmt.Sprintf("version %d of cluster %s, with %s, %s and %s", i.Version, i.ClusterID,
		terminal.Count(i.Brokers, "broker"), terminal.Count(i.Topics, "topic"), terminal.Count(i.Partitions, "partition"))
}

type backupJSON struct {
	File string `json:"file"`
	imageJSON
	FromBroker    client.BrokerID `json:"fromBroker"`
	SilentBrokers []string        `json:"silentBrokers"`
}

func newControllerBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the cluster's metadata to a file",
		Long: `Save the newest metadata that any broker holds: brokers, topics, settings,
users' credentials and where partitions live. It has no records and no group
offsets. This works with no controller, as long as a broker has been running
since the quorum was lost.

FILE is replaced atomically, and only its owner can read it. "-" is standard output.`,
		Example: "  sluice controller backup metadata.backup",
		Args:    command.Takes("FILE"),
	}
	cluster, out := connect.AddFlags(cmd, "the backup"), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := args[0]
		if path == command.StandardStream && (*out == command.OutputJSON || terminal.Is(cmd.OutOrStdout())) {
			return command.Usagef("a backup on standard output needs a pipe or a file there, and no -o json")
		}
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			var data bytes.Buffer
			source, err := admin.BackupMetadata(ctx, &data)
			if err != nil {
				return err
			}
			backup, err := metadata.UnmarshalBackup(data.Bytes())
			if err != nil {
				return fmt.Errorf("what broker %d sent was not saved: %w", source.Broker, err)
			}
			if path == command.StandardStream {
				_, err = data.WriteTo(cmd.OutOrStdout())
			} else {
				err = vfs.WritePrivately(path, data.Bytes())
			}
			if err != nil {
				return fmt.Errorf("cannot write the backup to %q: %w", path, err)
			}
			if *out == command.OutputJSON {
				return command.PrintJSON(cmd, backupJSON{path, summariseImage(backup.Image), source.Broker, append([]string{}, source.Silent...)})
			}
			command.Notef(cmd, "Saved %s, from broker %d.", summariseImage(backup.Image), source.Broker)
			if len(source.Silent) > 0 {
				command.Notef(cmd, "No answer came from %s, which may have newer metadata.", strings.Join(source.Silent, ", "))
			}
			return nil
		})
	}
	return cmd
}
