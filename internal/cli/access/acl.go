// Package access has the commands that say who may do what, and how much: acl, user and quota.
package access

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/terminal"
)

const notEnforced = "The broker has authorizer.enable=false, so it allows everything for now."

// NewACLCommand returns "sluice acl".
func NewACLCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "acl", Aliases: []string{"acls"}, Short: "Say who may do what, and check it"}
	cmd.AddCommand(newACLAddCommand(), newACLListCommand(), newACLRemoveCommand(), newACLCheckCommand())
	return cmd
}

func newACLAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Allow or deny operations",
		Long: `Add a rule for each combination of the principals, hosts, operations and resources,
all of whose flags can be repeated. Rules that exist already are left as they are.

The name '*' is every resource of its kind, and the operation "all" is every operation.
To allow read, write, delete or alter also allows describe. A denial always wins.`,
		Example: `  sluice acl add --principal User:shop --producer --topic orders
  sluice acl add --principal User:billing --consumer --topic orders --group billing
  sluice acl add --principal User:etl --transactional --topic-prefix etl. --transactional-id-prefix etl-
  sluice acl add --principal 'User:*' --deny --operation delete --topic orders`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addACLFlags(cmd, "every host").addRuleFlags(cmd, "deny, and do not allow").addRoleFlags(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the rules that would be added, and change nothing")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		rules, err := flags.rules()
		if err != nil {
			return err
		}
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			added, err := admin.CreateACLs(ctx, rules, client.ACLOptions{ValidateOnly: *dryRun})
			if err != nil {
				return err
			}
			return printACLChange(cmd, *out, added, *dryRun, "Added", "add", "Those rules exist already.")
		})
	}
	return cmd
}

func newACLRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove",
		Aliases: []string{"rm", "delete"},
		Short:   "Remove rules",
		Long: `Remove the rules that the flags select, and show them. The flags of "sluice acl add"
remove what they added. One that is left out selects any value, but a principal or a
resource must be given, and rules that deny are removed only with --deny.

Names are compared as they stand: --topic orders leaves the rules for a prefix or for '*'.`,
		Example: `  sluice acl remove --principal User:shop --producer --topic orders
  sluice acl remove --principal User:shop --dry-run      # all that shop was allowed`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addACLFlags(cmd, "any").addRuleFlags(cmd, "remove rules that deny, and not those that allow").addRoleFlags(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the rules that would be removed, and change nothing")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filters, err := flags.filters(flags.permission())
		if err != nil {
			return err
		} else if len(flags.principals) == 0 && len(flags.patterns()) == 0 {
			return command.Usagef("say whose rules with --principal, or name a resource")
		}
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			removed, err := admin.DeleteACLs(ctx, filters, client.ACLOptions{ValidateOnly: *dryRun})
			if err != nil {
				return err
			}
			none := fmt.Sprintf(`No %s rule matches, so nothing was removed. "sluice acl list" shows what there is.`, flags.permission())
			return printACLChange(cmd, *out, removed, *dryRun, "Removed", "remove", none)
		})
	}
	return cmd
}

func printACLChange(cmd *cobra.Command, out command.Output, rules []acl.Rule, dryRun bool, done, do, none string) error {
	switch {
	case out == command.OutputJSON:
		return command.PrintJSON(cmd, struct {
			DryRun bool       `json:"dryRun"`
			Rules  []acl.Rule `json:"rules"`
		}{dryRun, append([]acl.Rule{}, rules...)})
	case len(rules) == 0:
		command.Notef(cmd, "%s", none)
		return nil
	}
	err := rulesTable(rules).Print(cmd.OutOrStdout())
	if dryRun {
		command.Notef(cmd, "This was a dry run: it would %s %s.", do, terminal.Count(len(rules), "rule"))
	} else {
		command.Notef(cmd, "%s %s.", done, terminal.Count(len(rules), "rule"))
	}
	return err
}

func rulesTable(rules []acl.Rule) *terminal.Table {
	table := terminal.NewTable("PERMISSION", "PRINCIPAL", "HOST", "OPERATION", "RESOURCE", "PATTERN", "NAME")
	for _, r := range rules {
		table.Add(r.Permission.String(), r.Principal, r.Host, r.Operation.String(), r.ResourceType.String(), r.PatternType.String(), r.Name)
	}
	return table
}

func newACLListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Show rules",
		Long: `Show every rule, or those that the flags select. A resource's name selects all the
rules that cover it, also by a prefix or by '*'.`,
		Example: `  sluice acl list
  sluice acl list --topic orders
  sluice acl list --principal User:shop`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addACLFlags(cmd, "any").addRuleFlags(cmd, "show only the rules that deny")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var permission acl.Permission
		if flags.deny {
			permission = acl.Deny
		}
		filters, err := flags.filters(permission)
		if err != nil {
			return err
		}
		for i := range filters {
			if filters[i].PatternType == acl.Literal {
				filters[i].PatternType = acl.Match
			}
		}
		var asked acl.Filter // several are applied here, so that the rules are of one moment and in order
		if len(filters) == 1 {
			asked = filters[0]
		}
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			list, err := admin.ListACLs(ctx, asked)
			if err != nil {
				return err
			}
			list.Rules = slices.DeleteFunc(list.Rules, func(r acl.Rule) bool {
				return !slices.ContainsFunc(filters, func(f acl.Filter) bool { return f.Matches(r) })
			})
			return printACLs(cmd, *out, list)
		})
	}
	return cmd
}

func printACLs(cmd *cobra.Command, out command.Output, list client.ACLList) (err error) {
	switch {
	case out == command.OutputJSON:
		return command.PrintJSON(cmd, struct {
			Enforced bool       `json:"enforced"`
			Rules    []acl.Rule `json:"rules"`
		}{list.Enforced, append([]acl.Rule{}, list.Rules...)})
	case len(list.Rules) == 0:
		command.Notef(cmd, "There is no rule to show.")
	default:
		err = rulesTable(list.Rules).Print(cmd.OutOrStdout())
	}
	if !list.Enforced {
		command.Notef(cmd, notEnforced)
	}
	return err
}

func newACLCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say whether a principal may do something, and by which rule",
		Long: `Say whether the rules let a principal do one operation to one resource, and why.
The exit status is 1 if they do not. The answer is the same before rules are enforced.`,
		Example:           `  sluice acl check --principal User:shop --operation write --topic orders`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addACLFlags(cmd, "this machine's, as the broker sees it")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		rules, err := flags.rules()
		if err != nil {
			return err
		} else if len(rules) > 1 {
			return command.Usagef("give one principal, host, operation and resource")
		}
		r := rules[0]
		q := client.ACLQuestion{Principal: r.Principal, Operation: r.Operation, Resource: acl.Resource{Type: r.ResourceType, Name: r.Name}}
		q.Host, _ = netip.ParseAddr(r.Host) // zero for the default
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			answer, err := admin.CheckACL(ctx, q)
			if err == nil {
				err = printACLAnswer(cmd, *out, q, answer)
			}
			if err == nil && !answer.Allowed {
				return errors.New("the rules do not allow it")
			}
			return err
		})
	}
	return cmd
}

func printACLAnswer(cmd *cobra.Command, out command.Output, q client.ACLQuestion, a client.ACLAnswer) error {
	if out == command.OutputJSON {
		return command.PrintJSON(cmd, struct {
			acl.Decision
			Host     netip.Addr `json:"host"`
			Enforced bool       `json:"enforced"`
		}{a.Decision, a.Host, a.Enforced})
	}
	verdict, why := "refused", string(a.Reason)
	if a.Allowed {
		verdict = "allowed"
	}
	switch a.Reason {
	case acl.ByRule:
		why = fmt.Sprint("the rule: ", a.Rule)
	case acl.NoRule:
		why = "no rule allows it"
	case acl.SuperUser:
		why = "the principal is in super.users"
	case acl.Unguarded:
		why = "no rule covers the resource, and allow.everyone.if.no.acl.found is true"
	}
	table := terminal.NewTable()
	table.Add("Asked:", fmt.Sprintf("%s from %s, %s on %s", q.Principal, a.Host, q.Operation, q.Resource))
	table.Add("Answer:", verdict)
	table.Add("Because:", why)
	err := table.Print(cmd.OutOrStdout())
	if !a.Enforced {
		command.Notef(cmd, notEnforced)
	}
	return err
}
