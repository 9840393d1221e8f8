package nodes

import (
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

func newDevPartitionCommand(dir *string) *cobra.Command {
	var delay time.Duration
	cmd := &cobra.Command{
		Use:   "partition ID...",
		Short: "Cut or delay the links between some nodes and the rest",
		Long: `Cut or delay the links between some nodes and the rest, until "sluice dev heal".

A cut link is silent for every protocol: bytes are held, and dials hang. It stays cut when a
node restarts. The named nodes still reach each other, and clients still reach every broker.`,
		Example: `  sluice dev partition 1                      # broker 1 is alone
  sluice dev partition 1 101                  # these two on one side, the rest on the other
  sluice dev partition 1 --from 2,3           # it still reaches the controllers
  sluice dev partition 1 --from 2 --one-way   # 2 does not hear 1, but 1 hears 2
  sluice dev partition 1 --delay 50ms         # each way`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return command.Usagef("name the ID of at least one node")
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&delay, "delay", 0, "delay the links by this `DURATION` in place of cutting them")
	return withDevLinks(cmd, dir, func() (devcluster.Flow, error) {
		if !cmd.Flags().Changed("delay") {
			return devcluster.Flow{Cut: true}, nil
		}
		if delay <= 0 || delay > devcluster.MaxDelay {
			return devcluster.Flow{}, command.Usagef("--delay must be above 0s and at most %s, not %s", devcluster.MaxDelay, delay)
		}
		return devcluster.Flow{Delay: delay}, nil
	})
}

func newDevHealCommand(dir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "heal [ID...]",
		Short: "End every cut and delay, or those between some nodes and the rest",
		Example: `  sluice dev heal
  sluice dev heal 1 --from 2`,
	}
	return withDevLinks(cmd, dir, func() (devcluster.Flow, error) { return devcluster.Flow{}, nil })
}

// withDevLinks makes cmd give a flow to the links that its arguments name, and print the faults that then remain.
func withDevLinks(cmd *cobra.Command, dir *string, flow func() (devcluster.Flow, error)) *cobra.Command {
	var (
		from   []string
		border devcluster.Border
	)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().StringSliceVar(&from, "from", nil, "only the links to these `IDS`, in place of all other nodes")
	cmd.Flags().BoolVar(&border.OneWay, "one-way", false, "only what the named nodes send, not what they receive")
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wanted, err := flow()
		if err != nil {
			return err
		}
		if border.Inside, err = parseNodeIDs(args); err != nil {
			return err
		}
		if border.Outside, err = parseNodeIDs(from); err != nil {
			return err
		}
		if len(args) == 0 && (len(from) > 0 || border.OneWay) {
			return command.Usagef("--from and --one-way need the ID of at least one node")
		}
		links, err := devcluster.AskLinks(cmd.Context(), *dir, border, wanted)
		if err != nil {
			return err
		}
		if *out == command.OutputJSON {
			return printDevLinksJSON(cmd, links)
		}
		printDevLinks(cmd, links)
		return nil
	}
	return cmd
}

func parseNodeIDs(texts []string) (nodes []id.Node, err error) {
	for _, text := range texts {
		number, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return nil, command.Usagef("%q is not a node id; brokers count from 1, and controllers from 101", text)
		}
		nodes = append(nodes, id.Node(number))
	}
	return nodes, nil
}

func printDevLinks(cmd *cobra.Command, links []devcluster.FaultyLink) {
	if len(links) == 0 {
		command.Notef(cmd, "No link is cut or delayed.")
	}
	for _, l := range links {
		arrow, fault := "->", "cut"
		if slices.Contains(links, devcluster.FaultyLink{Link: l.Reverse(), Flow: l.Flow}) {
			if arrow = "<->"; l.From > l.To {
				continue
			}
		}
		if !l.Cut {
			fault = "delayed by " + l.Delay.String()
		}
		command.Notef(cmd, "%d %s %d is %s", l.From, arrow, l.To, fault)
	}
}

func printDevLinksJSON(cmd *cobra.Command, links []devcluster.FaultyLink) error {
	type linkJSON struct {
		devcluster.Link
		Cut     bool    `json:"cut"`
		DelayMs float64 `json:"delayMs"`
	}
	all := []linkJSON{}
	for _, l := range links {
		all = append(all, linkJSON{l.Link, l.Cut, float64(l.Delay) / float64(time.Millisecond)})
	}
	return command.PrintJSON(cmd, map[string][]linkJSON{"links": all})
}
