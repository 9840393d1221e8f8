package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/controller/quorum"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
)

const holdAdvice = `Retention and compaction are suspended. Check the settings of the cluster and its topics, then run "sluice cluster alter --reset ` +
	metadata.HoldSetting + `".`

type recoveryJSON struct {
	DryRun bool   `json:"dryRun"`
	Source string `json:"source"`
	imageJSON
	Number         uint32    `json:"number"`
	AwaitedBrokers []id.Node `json:"awaitedBrokers"`
	SetAside       string    `json:"setAside,omitempty"`
}

// A recovery is what "controller recover" was asked to do.
type recovery struct {
	dir          string
	node, number int32
	from         []string
	added, lost  []int32
	dryRun       bool
}

// A salvage is the metadata that one backup or folder holds.
type salvage struct {
	source string
	image  *metadata.Image
}

func newControllerRecoverCommand() *cobra.Command {
	var r recovery
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a new quorum from a surviving folder or a backup",
		Long: `Make a new quorum of one controller, after most controllers are lost for good.
Run it once, on one stopped controller. It talks to no other node.

It takes the newest metadata in --dir and in each --from. What --dir held is
moved to a hidden folder in it. Partitions get leaders again once every broker
has reported its logs. Read "Recover a lost quorum" in docs/operations.md first.`,
		Example: `  sluice controller backup now.backup    # while brokers still run
  sluice controller recover --dir /var/lib/sluice --node-id 101 --from now.backup --dry-run`,
		Args: command.Takes(),
	}
	flags := cmd.Flags()
	flags.StringVar(&r.dir, "dir", "", "the controller's data `FOLDER` (its log.dirs), which may be empty or missing")
	flags.Int32Var(&r.node, "node-id", 0, "the controller's node.id")
	flags.StringArrayVar(&r.from, "from", nil, "a backup, - for one on standard input, or a stopped controller's folder, as a `PATH`; may be repeated")
	flags.Int32SliceVar(&r.added, "with-brokers", nil, "also wait for these `IDs`, which joined after the metadata was saved")
	flags.Int32SliceVar(&r.lost, "without-brokers", nil, "do not wait for these `IDs`; records that only they had are lost")
	flags.Var(command.AtLeast(1, &r.number), "number", "which recovery of this cluster this is (default one more than the metadata has seen)")
	flags.BoolVar(&r.dryRun, "dry-run", false, "say what would be restored, and change nothing")
	flags.Lookup("with-brokers").DefValue, flags.Lookup("without-brokers").DefValue = "", ""
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if r.dir == "" || !flags.Changed("node-id") {
			return command.Usagef("give the controller's --dir and --node-id")
		}
		if slices.Min(slices.Concat(r.added, r.lost, []int32{r.node})) < 0 {
			return command.Usagef("a node's id cannot be negative")
		}
		result, err := r.run(cmd)
		switch {
		case err != nil:
			return err
		case *out == command.OutputJSON:
			return command.PrintJSON(cmd, result)
		case r.dryRun:
			command.Notef(cmd, "Would restore from %s, and wait for brokers %v. Nothing was changed.", result.Source, result.AwaitedBrokers)
			return nil
		}
		command.Notef(cmd, "Restored from %s, as recovery %d. Leaders are elected once brokers %v have registered.", result.Source, result.Number, result.AwaitedBrokers)
		command.Notef(cmd, `Start controller %d. Then start each other one with an empty data folder, and run "sluice controller add ID".`, r.node)
		command.Notef(cmd, "%s", holdAdvice)
		return nil
	}
	return cmd
}

func (r recovery) run(cmd *cobra.Command) (recoveryJSON, error) {
	newest, err := r.newest(cmd)
	if err != nil {
		return recoveryJSON{}, err
	}
	if err := datadir.Check(vfs.OS{}, r.dir, id.RoleController, id.Node(r.node)); err != nil {
		return recoveryJSON{}, err
	}
	if newest.image.Broker(id.Node(r.node)) != nil {
		return recoveryJSON{}, fmt.Errorf("%d is the id of a broker; give a controller's --node-id", r.node)
	}
	number := cmp.Or(uint32(r.number), newest.image.Recovery().Number()+1)
	restored, err := newest.image.Restore(metadata.Restoration{Recovery: id.NewRecovery(number), Added: asNodes(r.added), Lost: asNodes(r.lost)})
	if err != nil {
		return recoveryJSON{}, err
	}
	result := recoveryJSON{
		DryRun: r.dryRun, Source: newest.source, imageJSON: summariseImage(newest.image),
		Number: number, AwaitedBrokers: append([]id.Node{}, restored.Awaited()...),
	}
	if !r.dryRun {
		result.SetAside, err = quorum.Refound(vfs.OS{}, r.dir, id.Node(r.node), restored)
	}
	if result.SetAside != "" {
		command.Notef(cmd, "The controller's former log is in %s.", result.SetAside)
	}
	return result, err
}

// newest reads every source, and returns the one with the highest version.
func (r recovery) newest(cmd *cobra.Command) (salvage, error) {
	sources := r.from
	if found, err := os.Stat(r.dir); err == nil && found.IsDir() {
		sources = append([]string{r.dir}, sources...)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return salvage{}, cmp.Or(err, fmt.Errorf("--dir %q is not a folder", r.dir))
	}
	newest := salvage{image: metadata.Empty()}
	for _, source := range sources {
		image, err := readMetadata(cmd, source)
		switch {
		case err != nil:
			return newest, fmt.Errorf("cannot recover from %q: %w", source, err)
		case image.Cluster().IsZero():
			command.Notef(cmd, "%s has no metadata.", source)
			continue
		case newest.source != "" && image.Cluster() != newest.image.Cluster():
			return newest, fmt.Errorf("%q is of cluster %s, and %q of cluster %s; leave out the wrong one, and if that is --dir, empty it",
				newest.source, newest.image.Cluster(), source, image.Cluster())
		}
		command.Notef(cmd, "%s has %s.", source, summariseImage(image))
		if image.Version() > newest.image.Version() {
			newest = salvage{source, image}
		}
	}
	if newest.source == "" {
		return newest, errors.New("there is no metadata to recover from; give a backup, or another controller's folder, with --from")
	}
	return newest, nil
}

// readMetadata takes what it can from a folder, and a backup only if that is whole.
func readMetadata(cmd *cobra.Command, source string) (*metadata.Image, error) {
	input := cmd.InOrStdin()
	if source != command.StandardStream {
		if found, err := os.Stat(source); err == nil && found.IsDir() {
			image, damage := quorum.Salvage(vfs.OS{}, source)
			if errors.Is(damage, quorum.ErrInUse) || errors.Is(damage, fs.ErrPermission) {
				return nil, damage
			} else if damage != nil {
				command.Notef(cmd, "%s cannot be read to its end: %v.", source, damage)
			}
			return image, nil
		}
		file, err := os.Open(source)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, metadata.MaxBackupSize))
	if err != nil {
		return nil, err
	}
	backup, err := metadata.UnmarshalBackup(data)
	if err == nil {
		command.Notef(cmd, "%s was saved at %s.", source, backup.Taken.UTC().Format(time.RFC3339))
	}
	return backup.Image, err
}

func asNodes(ids []int32) (nodes []id.Node) {
	for _, n := range ids {
		nodes = append(nodes, id.Node(n))
	}
	return nodes
}
