package acl

import (
	"cmp"
	"fmt"
	"strings"
)

// Filter selects rules. A field that is zero selects any value, so the zero Filter selects every rule. Text is compared
// as it is: [Wildcard] and [Everyone] select only the rules that say so.
type Filter struct {
	Permission   Permission
	Principal    string
	Host         string
	Operation    Operation
	ResourceType ResourceType
	Name         string
	// PatternType may be [Match], which also selects the prefixes and wildcards that cover Name.
	PatternType PatternType
}

// Filter returns the filter that selects this rule alone.
func (r Rule) Filter() Filter {
	return Filter{r.Permission, r.Principal, r.Host, r.Operation, r.ResourceType, r.Name, r.PatternType}
}

// Rule returns the rule that has the filter's fields. It is well-formed only if they are all set.
func (f Filter) Rule() Rule {
	return Rule{f.Permission, f.Principal, f.Host, f.Operation, Pattern{f.ResourceType, f.Name, f.PatternType}}
}

// String lists the fields that are set.
func (f Filter) String() string {
	var parts []string
	add := func(set bool, name, value string) {
		if set {
			parts = append(parts, fmt.Sprintf("%s=%.*q", name, MaxTextSize, value))
		}
	}
	add(f.Permission != 0, "permission", f.Permission.String())
	add(f.Principal != "", "principal", f.Principal)
	add(f.Host != "", "host", f.Host)
	add(f.Operation != 0, "operation", f.Operation.String())
	add(f.ResourceType != 0, "resource-type", f.ResourceType.String())
	add(f.Name != "", "name", f.Name)
	add(f.PatternType != 0, "pattern-type", f.PatternType.String())
	return cmp.Or(strings.Join(parts, " "), "every rule")
}

// Normalize returns the filter with its host spelled as in a stored rule, or says what is wrong with it.
func (f Filter) Normalize() (Filter, error) {
	for _, err := range [...]error{
		permissions.checkOptional(f.Permission), operations.checkOptional(f.Operation),
		resourceTypes.checkOptional(f.ResourceType), patternTypes.checkOptional(f.PatternType),
		checkText("principal", f.Principal), checkText("host", f.Host), checkText("name", f.Name),
	} {
		if err != nil {
			return f, err
		}
	}
	f.Host = normalHost(f.Host)
	return f, nil
}

func (n names[K]) checkOptional(k K) error {
	if k == 0 {
		return nil
	}
	return n.check(k)
}

// Matches reports whether the filter selects r.
func (f Filter) Matches(r Rule) bool {
	if !selects(f.ResourceType, r.ResourceType) || !selects(f.Permission, r.Permission) || !selects(f.Operation, r.Operation) ||
		!selects(f.Principal, r.Principal) || !selects(f.Host, r.Host) {
		return false
	}
	if f.PatternType == Match {
		return f.Name == "" || r.Covers(Resource{r.ResourceType, f.Name})
	}
	return selects(f.PatternType, r.PatternType) && selects(f.Name, r.Name)
}

func selects[T comparable](want, have T) bool {
	var unset T
	return want == unset || want == have
}
