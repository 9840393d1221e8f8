package cluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

// NewControllerCommand returns "sluice controller", with run as its command that runs one.
func NewControllerCommand(run *cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: "controller", Short: "Run, change and recover the controllers, which keep the metadata"}
	cmd.AddCommand(run, newControllerListCommand(), newControllerAddCommand(),
		newControllerRemoveCommand(), newControllerTransferCommand(), newControllerBackupCommand(), newControllerRecoverCommand())
	return cmd
}

// quorumPollInterval is the time between looks at a change to the controllers that is under way.
const quorumPollInterval = 100 * time.Millisecond

type quorumJSON struct {
	ActiveController client.ControllerID `json:"activeController"`
	Term             uint64              `json:"term"`
	CommittedIndex   uint64              `json:"committedIndex"`
	Controllers      []memberStateJSON   `json:"controllers"`
}

type memberStateJSON struct {
	ID        client.ControllerID `json:"id"`
	Peer      string              `json:"peer"`
	Member    bool                `json:"member"`
	Voter     bool                `json:"voter"`
	Reachable bool                `json:"reachable"`
	LastIndex uint64              `json:"lastIndex"`
}

type quorumChangeJSON struct {
	Controller client.ControllerID `json:"controller"`
	DryRun     bool                `json:"dryRun"`
	quorumJSON
}

func newControllerListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the controllers, and how far each is behind",
		Long: `List the controllers as the active one sees them, with any that run and are not
in the quorum. With no active controller, use "sluice cluster status".`,
		Example:           "  sluice controller list",
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			quorum, err := admin.DescribeQuorum(ctx)
			if err != nil {
				return err
			} else if *out == command.OutputJSON {
				return command.PrintJSON(cmd, quorumAsJSON(quorum))
			}
			return command.PrintTables(cmd, quorumTable(quorum))
		})
	}
	return cmd
}

// A quorumChange is what add, remove and transfer differ in.
type quorumChange struct {
	// make asks for the change, and returns the controller that it is about.
	make func(context.Context, *client.Admin, client.ControllerID, client.QuorumOptions) (client.ControllerID, error)
	// pending says what the change still waits for, or nothing once it is done.
	pending func(client.Quorum, client.ControllerID) string
	// would and did are formats for the controller's id.
	would, did string
}

func newControllerAddCommand() *cobra.Command {
	return quorumChange{
		make: func(ctx context.Context, admin *client.Admin, c client.ControllerID, options client.QuorumOptions) (client.ControllerID, error) {
			return c, admin.AddController(ctx, c, options)
		},
		pending: func(q client.Quorum, added client.ControllerID) string {
			for _, c := range q.Controllers {
				if c.ID == added && c.Voter && c.Reachable {
					return laggard(q)
				} else if c.ID == added && c.Reachable {
					return fmt.Sprintf("controller %d has no vote yet, and its log is at entry %d of %d", added, c.LastIndex, q.CommittedIndex)
				}
			}
			return fmt.Sprintf("controller %d cannot be reached", added)
		},
		would: "Controller %d can be added.", did: "Controller %d has caught up, and has a vote.",
	}.attach(&cobra.Command{
		Use:   "add ID",
		Short: "Take a running controller into the quorum",
		Long: `Take a running controller into the quorum, and wait until it has caught up and
has a vote. Start it first, with an empty data folder and the cluster's seeds.`,
		Example: "  sluice controller add 104",
		Args:    command.Takes("ID"),
	})
}

// laggard names a running voter that lacks some of the active controller's log, and so perhaps the change to the
// quorum. Until there is none, the loss of the active one could leave the rest unable to elect another.
func laggard(q client.Quorum) string {
	var last uint64
	for _, c := range q.Controllers {
		if c.ID == q.Active && c.Voter {
			last = c.LastIndex
		}
	}
	for _, c := range q.Controllers {
		if c.Voter && c.Reachable && c.LastIndex < last {
			return fmt.Sprintf("the log of controller %d is at entry %d of %d", c.ID, c.LastIndex, last)
		}
	}
	return ""
}

func newControllerRemoveCommand() *cobra.Command {
	return quorumChange{
		make: func(ctx context.Context, admin *client.Admin, c client.ControllerID, options client.QuorumOptions) (client.ControllerID, error) {
			return c, admin.RemoveController(ctx, c, options)
		},
		pending: func(q client.Quorum, _ client.ControllerID) string { return laggard(q) },
		would:   "Controller %d can be removed.", did: "Controller %d is out of the quorum, and can be stopped.",
	}.attach(&cobra.Command{
		Use:   "remove ID",
		Short: "Take a controller out of the quorum",
		Long: `Take a controller out of the quorum, whether it runs or not. The active one hands
over first. This is refused unless most of the remaining voters are running.`,
		Example: "  sluice controller remove 104 --dry-run",
		Args:    command.Takes("ID"),
	})
}

func newControllerTransferCommand() *cobra.Command {
	return quorumChange{
		make: func(ctx context.Context, admin *client.Admin, c client.ControllerID, options client.QuorumOptions) (client.ControllerID, error) {
			return admin.TransferController(ctx, c, options)
		},
		pending: func(q client.Quorum, heir client.ControllerID) string {
			if q.Active == heir {
				return ""
			}
			return fmt.Sprintf("controller %d is active, and not %d", q.Active, heir)
		},
		would: "Controller %d can take over.", did: "Controller %d is the active one.",
	}.attach(&cobra.Command{
		Use:     "transfer [ID]",
		Short:   "Make another controller the active one",
		Long:    "Make another controller the active one: ID, or else the voter with the longest log.",
		Example: "  sluice controller transfer\n  sluice controller transfer 102",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return command.Takes("ID")(cmd, args)
		},
	})
}

func (q quorumChange) attach(cmd *cobra.Command) *cobra.Command {
	var options client.QuorumOptions
	cmd.Flags().BoolVar(&options.ValidateOnly, "dry-run", false, "check the change, and do not make it")
	cluster, out := connect.AddFlags(cmd, "the change to be complete"), command.AddOutputFlag(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		named := client.AnyController
		if len(args) > 0 {
			number, err := strconv.ParseUint(args[0], 10, 31)
			if err != nil {
				return command.Usagef("%q is not a controller's id, such as 101", args[0])
			}
			named = client.ControllerID(number)
		}
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			controller, err := q.make(ctx, admin, named, options)
			if err != nil {
				return err
			}
			quorum, err := q.follow(ctx, cmd, admin, controller, options.ValidateOnly)
			switch {
			case err != nil:
				return err
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, quorumChangeJSON{controller, options.ValidateOnly, quorumAsJSON(quorum)})
			case options.ValidateOnly:
				command.Notef(cmd, q.would+" Nothing was changed.", controller)
				return nil
			}
			command.Notef(cmd, q.did, controller)
			voters := slices.DeleteFunc(slices.Clone(quorum.Controllers), func(c client.QuorumController) bool { return !c.Voter })
			if len(voters)%2 == 0 {
				command.Notef(cmd, "%d voters survive no more failures than %d would; add or remove one more.", len(voters), len(voters)-1)
			}
			return command.PrintTables(cmd, quorumTable(quorum))
		})
	}
	return cmd
}

// follow returns the quorum once it shows the change, and tells of the progress until then.
func (q quorumChange) follow(ctx context.Context, cmd *cobra.Command, admin *client.Admin, controller client.ControllerID, dryRun bool) (client.Quorum, error) {
	var told time.Time
	for waiting := "no controller is active"; ; {
		quorum, err := admin.DescribeQuorum(ctx)
		switch {
		case dryRun:
			return quorum, err
		case err == nil:
			if waiting = q.pending(quorum, controller); waiting == "" {
				return quorum, nil
			}
		}
		if time.Since(told) >= time.Second {
			told = time.Now()
			command.Notef(cmd, "Waiting: %s.", waiting)
		}
		select {
		case <-time.After(quorumPollInterval):
		case <-ctx.Done():
			return quorum, errcode.New(errcode.RequestTimedOut, `the change was accepted, but %s; see "sluice controller list"`, waiting)
		}
	}
}

func quorumAsJSON(q client.Quorum) quorumJSON {
	view := quorumJSON{ActiveController: q.Active, Term: q.Term, CommittedIndex: q.CommittedIndex}
	for _, c := range q.Controllers {
		view.Controllers = append(view.Controllers, memberStateJSON{c.ID, c.PeerAddress, c.Member, c.Voter, c.Reachable, c.LastIndex})
	}
	return view
}

func quorumTable(q client.Quorum) *terminal.Table {
	table := terminal.NewTable("CONTROLLER", "STATE", "BEHIND", "PEER")
	for _, c := range q.Controllers {
		state, behind := "standby", terminal.Number(int64(q.CommittedIndex-min(c.LastIndex, q.CommittedIndex)))
		switch {
		case !c.Member:
			state, behind = "not in the quorum", "-"
		case !c.Reachable:
			state, behind = "unreachable", "-"
		case !c.Voter:
			state, behind = "catching up", "-"
		case c.ID == q.Active:
			state = "active"
		}
		table.Add(command.Known(c.ID), state, behind, c.PeerAddress)
	}
	return table
}
