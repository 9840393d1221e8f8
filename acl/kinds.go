package acl

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/errcode"
)

// Operation is something that is done to a resource. Its numbers are Kafka's.
type Operation int8

// The operations. [All] stands for every other one.
const (
	All Operation = iota + 2
	Read
	Write
	Create
	Delete
	Alter
	Describe
	ClusterAction
	DescribeConfigs
	AlterConfigs
	IdempotentWrite
)

// ResourceType is a kind of resource. Its numbers are Kafka's.
type ResourceType int8

// The kinds of resource.
const (
	Topic ResourceType = iota + 2
	Group
	Cluster
	TransactionalID
)

// Permission says whether a rule allows or denies. Its numbers are Kafka's.
type Permission int8

// The permissions. A rule that denies wins over any that allows.
const (
	Deny Permission = iota + 2
	Allow
)

// PatternType says how a rule's name is compared with a resource's. Its numbers are Kafka's.
type PatternType int8

const (
	// Match is for filters only. It selects the rules that apply to the named resource, by name, prefix or wildcard.
	Match PatternType = iota + 2
	// Literal is the whole name, or [Wildcard].
	Literal
	// Prefixed is how the name begins.
	Prefixed
)

type kind interface {
	Operation | ResourceType | Permission | PatternType
}

// names has the names of a kind's values, from the number 2 on. Kafka keeps 0 and 1 for "unknown" and "any".
type names[K kind] struct {
	noun string
	list []string
}

const firstNumber = 2

var (
	operations = names[Operation]{"operation", []string{
		"all", "read", "write", "create", "delete", "alter", "describe", "cluster-action", "describe-configs", "alter-configs", "idempotent-write",
	}}
	resourceTypes = names[ResourceType]{"resource type", []string{"topic", "group", "cluster", "transactional-id"}}
	permissions   = names[Permission]{"permission", []string{"deny", "allow"}}
	patternTypes  = names[PatternType]{"pattern type", []string{"match", "literal", "prefixed"}}
)

func (n names[K]) has(k K) bool { return k >= firstNumber && int(k)-firstNumber < len(n.list) }

func (n names[K]) of(k K) string {
	if !n.has(k) {
		return fmt.Sprintf("unknown(%d)", int(k))
	}
	return n.list[k-firstNumber]
}

func (n names[K]) check(k K) error {
	if !n.has(k) {
		return errcode.New(errcode.InvalidRequest, "no %s has the number %d; there are %s", n.noun, int(k), strings.Join(n.list, ", "))
	}
	return nil
}

// parse also takes Kafka's spellings, such as DescribeConfigs and DESCRIBE_CONFIGS.
func (n names[K]) parse(into *K, text []byte) error {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	i := slices.IndexFunc(n.list, func(name string) bool { return strings.EqualFold(bare(name), bare(string(text))) })
	if i < 0 {
		return errcode.New(errcode.InvalidRequest, "there is no %s %.100q; there are %s", n.noun, text, strings.Join(n.list, ", "))
	}
	*into = K(i + firstNumber)
	return nil
}

func (o Operation) String() string    { return operations.of(o) }
func (t ResourceType) String() string { return resourceTypes.of(t) }
func (p Permission) String() string   { return permissions.of(p) }
func (p PatternType) String() string  { return patternTypes.of(p) }

// MarshalText returns the name.
func (o Operation) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// MarshalText returns the name.
func (t ResourceType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// MarshalText returns the name.
func (p Permission) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// MarshalText returns the name.
func (p PatternType) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a name, in Sluice's spelling or Kafka's.
func (o *Operation) UnmarshalText(text []byte) error { return operations.parse(o, text) }

// UnmarshalText reads a name, in Sluice's spelling or Kafka's.
func (t *ResourceType) UnmarshalText(text []byte) error { return resourceTypes.parse(t, text) }

// UnmarshalText reads a name, in Sluice's spelling or Kafka's.
func (p *Permission) UnmarshalText(text []byte) error { return permissions.parse(p, text) }

// UnmarshalText reads a name, in Sluice's spelling or Kafka's.
func (p *PatternType) UnmarshalText(text []byte) error { return patternTypes.parse(p, text) }

// Operations is a set of operations. Bit n stands for the operation with the number n, as in Kafka's
// authorized-operations fields.
type Operations int32

func setOf(ops ...Operation) (set Operations) {
	for _, op := range ops {
		set |= 1 << op
	}
	return set
}

// Has reports whether op is in the set.
func (s Operations) Has(op Operation) bool { return operations.has(op) && s&(1<<op) != 0 }

// Each yields the set's operations in order.
func (s Operations) Each() iter.Seq[Operation] {
	return func(yield func(Operation) bool) {
		for op := All; operations.has(op); op++ {
			if s.Has(op) && !yield(op) {
				return
			}
		}
	}
}

// Operations returns what can be done to a resource of this type.
func (t ResourceType) Operations() Operations {
	switch t {
	case Topic:
		return setOf(Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs)
	case Group:
		return setOf(Read, Delete, Describe, DescribeConfigs, AlterConfigs)
	case Cluster:
		return setOf(Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite)
	case TransactionalID:
		return setOf(Write, Describe)
	default:
		return 0
	}
}

// CheckOperation refuses an operation that cannot be done to a resource of this type.
func (t ResourceType) CheckOperation(op Operation) error {
	if t.Operations().Has(op) {
		return nil
	}
	var list []string
	for op := range t.Operations().Each() {
		list = append(list, op.String())
	}
	return errcode.New(errcode.InvalidRequest, "the operations on a %s are %s; %s is not one of them", t, strings.Join(list, ", "), op)
}
