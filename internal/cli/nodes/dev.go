package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/profile"
	"github.com/sluicemq/sluice/internal/terminal"
)

const defaultDevDir = ".sluice/dev"

// NewDevCommand returns "sluice dev".
func NewDevCommand() *cobra.Command {
	var (
		options devcluster.Options
		flags   []string
	)
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local cluster, each node as a process of its own",
		Long: `Run a local cluster, each node as a process of its own, until SIGINT or SIGTERM.

The same folder reopens the same data and ports; delete it to start afresh. While the
cluster is up, cluster.json in that folder lists the nodes, with their pids and addresses.
A node that dies stays down until "sluice dev start". Settings go to the nodes whose role
has them, and last for this run.

With --secure the cluster makes its own certificates and administrator, and prints how
to connect. A folder that has been secure stays so.`,
		Example: `  sluice dev
  sluice dev --dir .sluice/second --free-ports --set num.partitions=6
  sluice dev --secure --dir .sluice/secure
  sluice dev kill 1 && sluice dev start 1
  sluice dev partition 1 && sluice dev heal`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return command.NeedSubcommand(cmd, args)
			}
			return nil
		},
	}
	cmd.PersistentFlags().StringVar(&options.Dir, "dir", defaultDevDir, "the `DIR` that holds the cluster's data and logs")
	cmd.Flags().IntVar(&options.Brokers, "num-brokers", 0, "how many brokers to run (default: as before, or 3)")
	cmd.Flags().IntVar(&options.Controllers, "num-controllers", 0, "how many controllers to run: 1, 3 or 5 (default: as before, or 3)")
	cmd.Flags().BoolVar(&options.FreePorts, "free-ports", false, "pick unused ports in place of 7071, 9092 and the rest")
	cmd.Flags().BoolVar(&options.Secure, "secure", false, "turn on TLS, authentication and ACLs")
	addNodeSettingsFlag(cmd, &flags, id.RoleBroker, id.RoleController)
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := completeDevOptions(cmd, &options, flags); err != nil {
			return command.AsUsage(err)
		}
		return runDev(cmd, options, *out)
	}
	cmd.AddCommand(
		newDevActionCommand(&options.Dir, devcluster.ActionKill, "End a node at once, with SIGKILL"),
		newDevActionCommand(&options.Dir, devcluster.ActionStop, "Let a node hand over and end, with SIGTERM"),
		newDevActionCommand(&options.Dir, devcluster.ActionPause, "Freeze a node, with SIGSTOP"),
		newDevActionCommand(&options.Dir, devcluster.ActionResume, "Wake a paused node, with SIGCONT"),
		newDevActionCommand(&options.Dir, devcluster.ActionStart, "Start a node that is down, and wait until it serves"),
		newDevPartitionCommand(&options.Dir),
		newDevHealCommand(&options.Dir),
	)
	return cmd
}

// completeDevOptions adds the settings to options, and checks the whole.
func completeDevOptions(cmd *cobra.Command, options *devcluster.Options, flags []string) error {
	for _, name := range []string{"num-brokers", "num-controllers"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "0" {
			return fmt.Errorf("--%s must be at least 1", name)
		}
	}
	given, err := gatherSettings(nil, flags)
	if err != nil {
		return err
	}
	options.Settings = map[string]string{}
	for _, a := range given {
		if err := devcluster.CheckSetting(a); err != nil {
			return err
		}
		options.Settings[a.Name] = a.Value
	}
	return options.Check()
}

func runDev(cmd *cobra.Command, options devcluster.Options, out command.Output) error {
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) { // a closed terminal stops the cluster too, except under nohup
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	options.Changed = func(n devcluster.Node) { command.Notef(cmd, "%s", devNodeState(n)) }
	cluster, err := devcluster.Start(ctx, options)
	if err != nil {
		if ctx.Err() != nil {
			return nil // told to stop, and stopped
		}
		return err
	}

	access, err := writeDevAccess(cluster)
	if err != nil {
		return errors.Join(err, cluster.Close())
	}
	// A reader that has left is no reason to end the cluster.
	if out == command.OutputJSON {
		_ = command.PrintJSON(cmd, struct {
			Nodes    []devcluster.Node `json:"nodes"`
			Console  string            `json:"console,omitempty"`
			Security *devAccess        `json:"security,omitempty"`
		}{cluster.Nodes(), cluster.ConsoleURL(), access})
	} else {
		printDevBanner(cmd.ErrOrStderr(), cluster, access, options.Dir)
	}
	<-ctx.Done()
	command.Notef(cmd, "Stopping. The data stays in %s.", options.Dir)
	return cluster.Close()
}

func printDevBanner(w io.Writer, cluster *devcluster.Cluster, access *devAccess, dir string) {
	fmt.Fprintf(w, "Sluice is ready. Data and logs are in %s. Ctrl-C stops it.\n\n", terminal.Escape(dir))
	table := terminal.NewTable("NODE", "ROLE", "GRPC", "KAFKA", "HTTP", "PID")
	for _, n := range cluster.Nodes() {
		table.Add(strconv.Itoa(int(n.ID)), string(n.Role), n.GRPC, n.Kafka, n.HTTP, strconv.Itoa(n.PID))
	}
	_ = table.Print(w)
	if access != nil {
		access.print(w)
	}
	if url := cluster.ConsoleURL(); url != "" {
		fmt.Fprintf(w, "\nWatch it at %s\n", url)
		if access != nil {
			fmt.Fprintln(w, "The browser warns until it trusts the authority, and then asks for the administrator's password.")
		}
	}

	fmt.Fprint(w, "\nTry, in another terminal:\n")
	if access != nil {
		fmt.Fprintf(w, "  export %s=%s\n", profile.FileVariable, terminal.Escape(command.ShellWord(access.ProfilesFile)))
	} else if !cluster.HasUsualPorts() {
		fmt.Fprintf(w, "  export SLUICE_BROKERS=%s\n", strings.Join(cluster.GRPCAddresses(), ","))
	}
	// The folder is spelled out, since the other terminal may be somewhere else.
	fmt.Fprintf(w, `  sluice topic create orders
  echo hello | sluice produce orders
  sluice dev kill 1 --dir %s
  sluice consume orders --from earliest

`, terminal.Escape(command.ShellWord(cluster.Dir())))
}

func devNodeState(n devcluster.Node) string {
	detail := cmp.Or(n.Exit, fmt.Sprintf("pid %d", n.PID))
	return fmt.Sprintf("%s is %s (%s)", n, n.State, detail)
}

func newDevActionCommand(dir *string, action devcluster.Action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(action) + " ID", Short: short, Args: command.Takes("ID"), ValidArgsFunction: cobra.NoFileCompletions}
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		nodes, err := parseNodeIDs(args)
		if err != nil {
			return err
		}
		n, err := devcluster.Ask(cmd.Context(), *dir, action, nodes[0])
		if err != nil {
			return err
		}
		if *out == command.OutputJSON {
			return command.PrintJSON(cmd, n)
		}
		command.Notef(cmd, "%s", devNodeState(n))
		return nil
	}
	return cmd
}
