// Package acl has the terms of access control, which are Kafka's: a [Rule] allows or denies a principal one operation
// from some host, on the resources that a [Pattern] covers. A [Filter] selects rules.
//
// An operation is allowed if some rule allows it and none denies it.
package acl

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/errcode"
)

const (
	// Wildcard is every host, and as a literal name every resource of a type.
	Wildcard = "*"
	// Everyone is every principal, the anonymous one too.
	Everyone = "User:*"
	// ClusterName is the name of the only resource of the type [Cluster].
	ClusterName = "kafka-cluster"

	// MaxTextSize bounds a rule's principal and its name, in bytes.
	MaxTextSize = 1024
	// MaxPerRequest bounds the rules that one request creates or deletes, and its filters.
	MaxPerRequest = 10_000

	userPrefix = "User:"
)

// Resource is one thing that rules guard.
type Resource struct {
	Type ResourceType `json:"type"`
	Name string       `json:"name"`
}

func (r Resource) String() string {
	if r.Type == Cluster {
		return "the cluster"
	}
	return fmt.Sprintf("%s %.*q", r.Type, MaxTextSize, r.Name)
}

// Literal returns the pattern that has the resource's whole name.
func (r Resource) Literal() Pattern { return Pattern{r.Type, r.Name, Literal} }

// Pattern is the resources that a rule is about.
type Pattern struct {
	ResourceType ResourceType `json:"resourceType"`
	Name         string       `json:"name"`
	// PatternType is [Literal] or [Prefixed].
	PatternType PatternType `json:"patternType"`
}

// IsWildcard reports whether the pattern is every resource of its type. A prefix of "*" is only an asterisk.
func (p Pattern) IsWildcard() bool { return p.PatternType == Literal && p.Name == Wildcard }

// Covers reports whether r is one of the pattern's resources.
func (p Pattern) Covers(r Resource) bool {
	return p.ResourceType == r.Type && (p.Name == r.Name || p.IsWildcard() || p.PatternType == Prefixed && strings.HasPrefix(r.Name, p.Name))
}

func (p Pattern) String() string {
	switch {
	case p.PatternType == Prefixed:
		return fmt.Sprintf("every %s that begins with %.*q", p.ResourceType, MaxTextSize, p.Name)
	case p.IsWildcard():
		return "every " + p.ResourceType.String()
	}
	return Resource{p.ResourceType, p.Name}.String()
}

// Rule is one ACL.
type Rule struct {
	Permission Permission `json:"permission"`
	// Principal is "User:" and a name, or [Everyone].
	Principal string `json:"principal"`
	// Host is the IP address that the client connects from, or [Wildcard].
	Host      string    `json:"host"`
	Operation Operation `json:"operation"`
	Pattern
}

func (r Rule) String() string {
	from := ""
	if r.Host != Wildcard {
		from = fmt.Sprintf(" from %.100q", r.Host)
	}
	return fmt.Sprintf("%s %.*q%s %s on %s", r.Permission, MaxTextSize, r.Principal, from, r.Operation, r.Pattern)
}

// Operations returns what the rule allows or denies. To allow Read, Write, Delete or Alter is also to allow
// Describe, and to allow AlterConfigs is also to allow DescribeConfigs. A denial implies nothing.
func (r Rule) Operations() Operations {
	switch op := r.Operation; {
	case !operations.has(op):
		return 0
	case op == All:
		return ^Operations(0)
	case r.Permission == Allow && (op == Read || op == Write || op == Delete || op == Alter):
		return setOf(op, Describe)
	case r.Permission == Allow && op == AlterConfigs:
		return setOf(op, DescribeConfigs)
	default:
		return setOf(op)
	}
}

// Normalize returns the rule as a cluster stores it, with one spelling for each address. It refuses what is malformed,
// and a principal, host or cluster name that could never match: a denial with one would silently guard nothing.
func (r Rule) Normalize() (Rule, error) {
	r.Host = normalHost(r.Host)
	for _, err := range [...]error{
		permissions.check(r.Permission), operations.check(r.Operation), r.checkPattern(), CheckPrincipal(r.Principal), checkHost(r.Host),
	} {
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

func (p Pattern) checkPattern() error {
	switch err := resourceTypes.check(p.ResourceType); {
	case err != nil:
		return err
	case p.PatternType != Literal && p.PatternType != Prefixed:
		return errcode.New(errcode.InvalidRequest, "a rule's pattern type is literal or prefixed, not %s", p.PatternType)
	case p.Name == "":
		return errcode.New(errcode.InvalidRequest, "the rule names no %s; the name * is every one", p.ResourceType)
	case p.ResourceType == Cluster && p.Name != ClusterName:
		return errcode.New(errcode.InvalidRequest, "the cluster's name in a rule is %s, not %.100q", ClusterName, p.Name)
	}
	return checkText("name", p.Name)
}

// CheckPrincipal refuses a principal that no caller can have.
func CheckPrincipal(principal string) error {
	if name, ok := strings.CutPrefix(principal, userPrefix); !ok || name == "" {
		return errcode.New(errcode.InvalidRequest, "%.100q is no principal: write User:NAME, or %s for everyone", principal, Everyone)
	}
	return checkText("principal", principal)
}

func checkText(what, text string) error {
	switch {
	case len(text) > MaxTextSize:
		return errcode.New(errcode.InvalidRequest, "the %s %.40q... has %d bytes; the limit is %d", what, text, len(text), MaxTextSize)
	case !utf8.ValidString(text):
		return errcode.New(errcode.InvalidRequest, "the %s %.100q is not UTF-8", what, text)
	}
	return nil
}

func normalHost(host string) string {
	if host == Wildcard {
		return host
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().WithZone("").String()
	}
	return host
}

func checkHost(host string) error {
	if host == Wildcard {
		return nil
	}
	if _, err := netip.ParseAddr(host); err != nil {
		return errcode.New(errcode.InvalidRequest, "the host %.100q is not an IP address or *; names and ranges are never matched", host)
	}
	return nil
}
