package access

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/internal/cli/command"
)

// A textList is a flag that can be repeated. It is not split at commas, which names may have. It refuses an empty
// value, so that a variable that is not set cannot widen a command.
type textList []string

func (l *textList) Type() string { return "text" }

func (l *textList) String() string { return "" }

func (l *textList) Set(text string) error {
	if text == "" {
		return errors.New("it is empty")
	}
	*l = append(*l, text)
	return nil
}

// orElse returns the values, or one in place of none.
func orElse[T any](values []T, fallback T) []T {
	if len(values) == 0 {
		return []T{fallback}
	}
	return values
}

var namedResourceTypes = []acl.ResourceType{acl.Topic, acl.Group, acl.TransactionalID}

// A role is a flag that stands for operations.
type role struct {
	name, usage string
	grants      map[acl.ResourceType]acl.Operation
	needs       []acl.ResourceType
}

var roles = []role{
	{"producer", "write to the topics", map[acl.ResourceType]acl.Operation{acl.Topic: acl.Write}, []acl.ResourceType{acl.Topic}},
	{
		"consumer", "read the topics as a member of the groups",
		map[acl.ResourceType]acl.Operation{acl.Topic: acl.Read, acl.Group: acl.Read}, []acl.ResourceType{acl.Topic, acl.Group},
	},
	{
		"transactional", "write to the topics under the transactional ids, and commit offsets for any groups that are named",
		map[acl.ResourceType]acl.Operation{acl.Topic: acl.Write, acl.TransactionalID: acl.Write, acl.Group: acl.Read},
		[]acl.ResourceType{acl.Topic, acl.TransactionalID},
	},
}

// aclFlags says who, from where, what and to which resources.
type aclFlags struct {
	principals, hosts, operations textList
	names, prefixes               [acl.TransactionalID + 1]textList // by resource type
	cluster, deny                 bool
	roles                         map[string]*bool
}

func addACLFlags(cmd *cobra.Command, hostDefault string) *aclFlags {
	f, flags := &aclFlags{roles: map[string]*bool{}}, cmd.Flags()
	flags.Var(&f.principals, "principal", "who: User:`NAME`, or User:* for everyone; \"User:\" may be left out")
	flags.Var(&f.hosts, "host", "the client's `IP` address (default "+hostDefault+")")
	flags.Var(&f.operations, "operation", "the operation's `name`, such as read, write, create, delete, alter, describe, describe-configs or alter-configs")
	for _, kind := range namedResourceTypes {
		flags.Var(&f.names[kind], kind.String(), "the "+strings.ReplaceAll(kind.String(), "-", " ")+" with this `name`")
	}
	flags.BoolVar(&f.cluster, "cluster", false, "the cluster")
	return f
}

func (f *aclFlags) addRuleFlags(cmd *cobra.Command, denyUsage string) *aclFlags {
	for _, kind := range namedResourceTypes {
		cmd.Flags().Var(&f.prefixes[kind], kind.String()+"-prefix", "every "+strings.ReplaceAll(kind.String(), "-", " ")+" that begins with this `text`")
	}
	cmd.Flags().BoolVar(&f.deny, "deny", false, denyUsage)
	return f
}

func (f *aclFlags) addRoleFlags(cmd *cobra.Command) *aclFlags {
	for _, r := range roles {
		f.roles[r.name] = cmd.Flags().Bool(r.name, false, "the role: "+r.usage)
	}
	return f
}

func (f *aclFlags) permission() acl.Permission {
	if f.deny {
		return acl.Deny
	}
	return acl.Allow
}

func (f *aclFlags) patterns() (patterns []acl.Pattern) {
	for _, kind := range namedResourceTypes {
		for _, name := range f.names[kind] {
			patterns = append(patterns, acl.Pattern{ResourceType: kind, Name: name, PatternType: acl.Literal})
		}
		for _, prefix := range f.prefixes[kind] {
			patterns = append(patterns, acl.Pattern{ResourceType: kind, Name: prefix, PatternType: acl.Prefixed})
		}
	}
	if f.cluster {
		patterns = append(patterns, acl.Resource{Type: acl.Cluster, Name: acl.ClusterName}.Literal())
	}
	return patterns
}

// operationsOn returns what --operation and the roles come to for a kind of resource.
func (f *aclFlags) operationsOn(kind acl.ResourceType) (ops []acl.Operation, _ error) {
	for _, text := range f.operations {
		for name := range strings.SplitSeq(text, ",") {
			var op acl.Operation
			if err := op.UnmarshalText([]byte(name)); err != nil {
				return nil, command.AsUsage(err)
			}
			ops = append(ops, op)
		}
	}
	patterns, anyRole := f.patterns(), false
	for _, r := range roles {
		if chosen := f.roles[r.name]; chosen == nil || !*chosen {
			continue
		}
		for _, needed := range r.needs {
			if !slices.ContainsFunc(patterns, func(p acl.Pattern) bool { return p.ResourceType == needed }) {
				return nil, command.Usagef("--%s needs --%s or --%[2]s-prefix", r.name, needed)
			}
		}
		if anyRole = true; r.grants[kind] != 0 {
			ops = append(ops, r.grants[kind])
		}
	}
	if anyRole && len(ops) == 0 {
		return nil, command.Usagef("the role gives no right to a %s: leave that out, or add --transactional, --consumer or --operation", kind)
	}
	slices.Sort(ops)
	return slices.Compact(ops), nil
}

// filters returns every combination of the flags' values. What was not given is left open.
func (f *aclFlags) filters(permission acl.Permission) (filters []acl.Filter, _ error) {
	for _, p := range orElse(f.patterns(), acl.Pattern{}) {
		ops, err := f.operationsOn(p.ResourceType)
		if err != nil {
			return nil, err
		}
		for _, principal := range orElse(f.principals, "") {
			if principal != "" && !strings.Contains(principal, ":") {
				principal = "User:" + principal
			}
			for _, host := range orElse(f.hosts, "") {
				for _, op := range orElse(ops, 0) {
					filter, err := acl.Rule{Permission: permission, Principal: principal, Host: host, Operation: op, Pattern: p}.Filter().Normalize()
					if err != nil {
						return nil, command.AsUsage(err)
					}
					if filters = append(filters, filter); len(filters) > acl.MaxPerRequest {
						return nil, command.Usagef("the flags combine to more than %d rules; give them in parts", acl.MaxPerRequest)
					}
				}
			}
		}
	}
	return filters, nil
}

// rules is [aclFlags.filters] for a command that needs whole rules.
func (f *aclFlags) rules() (rules []acl.Rule, _ error) {
	filters, err := f.filters(f.permission())
	for _, filter := range filters {
		r := filter.Rule()
		r.Host = cmp.Or(r.Host, acl.Wildcard)
		switch _, err := r.Normalize(); {
		case r.Principal == "":
			return nil, command.Usagef("say who, with --principal")
		case r.ResourceType == 0:
			return nil, command.Usagef("name a resource, with --topic, --group, --transactional-id or --cluster")
		case r.Operation == 0:
			return nil, command.Usagef("say what may be done, with --operation")
		case err != nil:
			return nil, command.AsUsage(err)
		case r.Name != acl.Wildcard && strings.HasSuffix(r.Name, "*") && r.ResourceType == acl.Topic, r.Name == acl.Wildcard && !r.IsWildcard():
			return nil, command.Usagef("%q would match no %s: give --%[2]s-prefix without the asterisk, or --%[2]s '*' for all", r.Name, r.ResourceType)
		}
		if err := r.ResourceType.CheckOperation(r.Operation); err != nil && r.Operation != acl.All {
			return nil, command.AsUsage(err)
		}
		rules = append(rules, r)
	}
	return rules, err
}
