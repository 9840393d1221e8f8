package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/quota"
)

// NewQuotaCommand returns "sluice quota".
func NewQuotaCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "quota", Short: "Limit how fast users and client ids may produce and fetch"}
	cmd.AddCommand(newQuotaSetCommand(), newQuotaListCommand(), newQuotaRemoveCommand())
	return cmd
}

type quotaJSON struct {
	User             string `json:"user,omitempty"`
	DefaultUser      bool   `json:"defaultUser,omitempty"`
	ClientID         string `json:"clientId,omitempty"`
	DefaultClientID  bool   `json:"defaultClientId,omitempty"`
	ProducerByteRate int64  `json:"producerByteRate,omitempty"`
	ConsumerByteRate int64  `json:"consumerByteRate,omitempty"`
}

func quotaJSONOf(q client.Quota) quotaJSON {
	e := q.Entity
	return quotaJSON{e.User, e.DefaultUser, e.ClientID, e.DefaultClientID, q.ProducerByteRate, q.ConsumerByteRate}
}

// A byteRate is a flag that takes bytes a second.
type byteRate struct{ value *int64 }

func (r byteRate) Type() string { return "bytes" }

func (r byteRate) String() string { return "" }

func (r byteRate) Set(text string) error {
	parsed, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
	if err != nil || parsed < 1 || parsed > uint64(quota.MaxRate) {
		return errors.New("give bytes a second, from 1 to 8PiB, such as 500000, 500kB or 10MiB")
	}
	*r.value = int64(parsed)
	return nil
}

// addEntityFlags gives cmd the flags that say whom a quota is for, and checks them before it runs.
func addEntityFlags(cmd *cobra.Command, e *client.QuotaEntity) {
	flags := cmd.Flags()
	flags.StringVar(&e.User, "for-user", "", "the user with this `name`")
	flags.BoolVar(&e.DefaultUser, "default-user", false, "every user, each by itself")
	flags.StringVar(&e.ClientID, "for-client-id", "", "the clients with this `id`")
	flags.BoolVar(&e.DefaultClientID, "default-client-id", false, "every client id, each by itself")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case flags.Changed("for-user") && e.User == "", flags.Changed("for-client-id") && e.ClientID == "":
			return command.Usagef("a name is empty; for everyone, give --default-user or --default-client-id")
		case *e == client.QuotaEntity{}:
			return command.Usagef("say whose quota it is, with --for-user, --default-user, --for-client-id or --default-client-id")
		case flags.Changed("for-user") && e.DefaultUser:
			return command.Exclusive(cmd, "for-user", "default-user")
		case flags.Changed("for-client-id") && e.DefaultClientID:
			return command.Exclusive(cmd, "for-client-id", "default-client-id")
		}
		return command.Takes()(cmd, args)
	}
}

func describeEntity(e client.QuotaEntity) string {
	return quota.Entity{
		User: quota.Name{Text: e.User, Default: e.DefaultUser}, ClientID: quota.Name{Text: e.ClientID, Default: e.DefaultClientID},
	}.String()
}

func newQuotaSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set",
		Short: "Set a quota",
		Long: `Set the rates of a user, a client id, or a user with a client id. Each broker
allows them by itself, and slows down a client that goes faster. A rate that is
not given stays as it is.`,
		Example: `  sluice quota set --for-user alice --producer-byte-rate 10MiB
  sluice quota set --default-client-id --consumer-byte-rate 50MiB`,
	}
	var q client.Quota
	addEntityFlags(cmd, &q.Entity)
	cmd.Flags().Var(byteRate{&q.ProducerByteRate}, "producer-byte-rate", "how much may be written in a second")
	cmd.Flags().Var(byteRate{&q.ConsumerByteRate}, "consumer-byte-rate", "how much may be read in a second")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if q.ProducerByteRate == 0 && q.ConsumerByteRate == 0 {
			return command.Usagef("give --producer-byte-rate, --consumer-byte-rate or both")
		}
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			if err := admin.SetQuota(ctx, q); err != nil {
				return err
			}
			if *out == command.OutputJSON {
				return command.PrintJSON(cmd, quotaJSONOf(q))
			}
			command.Notef(cmd, "Set the quota of %s.", describeEntity(q.Entity))
			return nil
		})
	}
	return cmd
}

func newQuotaListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the quotas",
		Long:              "List the quotas. For each rate, the first row that has it and covers a client\nbinds that client.",
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			quotas, err := admin.Quotas(ctx)
			if err != nil {
				return err
			}
			list, table := []quotaJSON{}, terminal.NewTable("USER", "CLIENT ID", "PRODUCE", "CONSUME")
			for _, q := range quotas {
				list = append(list, quotaJSONOf(q))
				table.Add(nameCell(q.Entity.User, q.Entity.DefaultUser), nameCell(q.Entity.ClientID, q.Entity.DefaultClientID),
					rateCell(q.ProducerByteRate), rateCell(q.ConsumerByteRate))
			}
			switch {
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, map[string][]quotaJSON{"quotas": list})
			case len(quotas) == 0:
				command.Notef(cmd, `There are no quotas. "sluice quota set" makes one.`)
				return nil
			}
			return table.Print(cmd.OutOrStdout())
		})
	}
	return cmd
}

func nameCell(name string, isDefault bool) string {
	const defaultCell, noCell = "(default)", "-"
	switch {
	case isDefault:
		return defaultCell
	case name == "":
		return noCell
	case name == defaultCell || name == noCell:
		return strconv.Quote(name)
	}
	return name
}

func rateCell(rate int64) string {
	if rate == 0 {
		return "-"
	}
	return terminal.Bytes(rate) + "/s"
}

func newQuotaRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove",
		Short: "Remove a quota",
		Long:  "Remove both rates of a quota, or the one that is named. Its clients then fall\nunder the next quota that covers them, if any does.",
		Example: `  sluice quota remove --for-user alice
  sluice quota remove --default-client-id --consumer-byte-rate`,
	}
	var entity client.QuotaEntity
	addEntityFlags(cmd, &entity)
	writes := cmd.Flags().Bool("producer-byte-rate", false, "remove only the rate for writes")
	reads := cmd.Flags().Bool("consumer-byte-rate", false, "remove only the rate for reads")
	ifExists := cmd.Flags().Bool("if-exists", false, "succeed if there is no such quota")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			quotas, err := admin.Quotas(ctx)
			if err != nil {
				return err
			}
			removed := client.Quota{Entity: entity}
			if i := slices.IndexFunc(quotas, func(q client.Quota) bool { return q.Entity == entity }); i >= 0 {
				removed = quotas[i]
			}
			var keys []client.QuotaKey
			what := "quota"
			if *writes && !*reads {
				keys, what, removed.ConsumerByteRate = append(keys, client.ProducerByteRate), string(client.ProducerByteRate), 0
			} else if *reads && !*writes {
				keys, what, removed.ProducerByteRate = append(keys, client.ConsumerByteRate), string(client.ConsumerByteRate), 0
			}
			// Even if none was listed, since the broker that answered may be behind.
			if err := admin.RemoveQuota(ctx, entity, keys...); err != nil {
				return err
			}
			switch none := (removed == client.Quota{Entity: entity}); {
			case none && !*ifExists:
				return fmt.Errorf("%w\n\"sluice quota list\" shows the quotas", errcode.New(errcode.ResourceNotFound, "%s has no %s", describeEntity(entity), what))
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, quotaJSONOf(removed))
			case none:
				command.Notef(cmd, "There is no %s for %s.", what, describeEntity(entity))
			default:
				command.Notef(cmd, "Removed the %s of %s.", what, describeEntity(entity))
			}
			return nil
		})
	}
	return cmd
}
