package metadata

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluicemq/sluice/errcode"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Additions gives the level of all that records have gained since [FirstLevel]. A key is the full protobuf name
// of a field or of an enum's value, such as "cluster.v1.Record.settings", or the name of a setting.
//
// The controller logs no entry that [Additions.Check] refuses, so a line here is all that keeps a new feature
// from older nodes. A test lists every field and setting with its level, so that none is added unnoticed.
type Additions map[string]Level

// Added returns the additions of this release.
func Added() Additions { return Additions{} }

// Level returns the first level that has a field, an enum's value or a setting.
func (a Additions) Level(name string) Level { return max(a[name], FirstLevel) }

// Withholds reports whether there is anything that a cluster at that level may not have.
func (a Additions) Withholds(level Level) bool {
	for _, since := range a {
		if since > level {
			return true
		}
	}
	return false
}

// Check returns an [errcode.UnsupportedVersion] if the entry, which may be nil, holds anything above its own level.
func (a Additions) Check(entry *clusterv1.Entry) error {
	level := Level(entry.GetFormat())
	if entry == nil || !a.Withholds(level) {
		return nil
	}
	var newest string
	eachName(entry.ProtoReflect(), func(name string) {
		if a[name] > a[newest] || a[name] == a[newest] && name < newest {
			newest = name
		}
	})
	if a[newest] <= level {
		return nil
	}
	return errcode.New(errcode.UnsupportedVersion, "%s needs metadata version %d, and the cluster has %d; "+
		`once every node runs a release that supports it, run "sluice cluster upgrade"`, newest, a[newest], level)
}

// eachName visits the name of every field that is set, of every enum's value, and every key of a map.
func eachName(m protoreflect.Message, visit func(string)) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		visit(string(field.FullName()))
		if field.IsMap() {
			value.Map().Range(func(key protoreflect.MapKey, _ protoreflect.Value) bool {
				visit(key.String())
				return true
			})
		}
		eachItem(field, value, func(kind protoreflect.FieldDescriptor, item protoreflect.Value) {
			if kind.Message() != nil {
				eachName(item.Message(), visit)
			} else if kind.Enum() != nil {
				if known := kind.Enum().Values().ByNumber(item.Enum()); known != nil {
					visit(string(known.FullName()))
				}
			}
		})
		return true
	})
}

// eachItem visits a field's value, or each value in its list or map, with the descriptor that gives its type.
func eachItem(field protoreflect.FieldDescriptor, value protoreflect.Value, visit func(protoreflect.FieldDescriptor, protoreflect.Value)) {
	switch {
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
			visit(field.MapValue(), item)
			return true
		})
	case field.IsList():
		for i := range value.List().Len() {
			visit(field, value.List().Get(i))
		}
	default:
		visit(field, value)
	}
}

// Understood reports whether this release knows every field in a message, at any depth. Protobuf would read the
// rest as if the others were not there.
func Understood(message proto.Message) bool { return understood(message.ProtoReflect()) }

func understood(m protoreflect.Message) bool {
	all, fields := len(m.GetUnknown()) == 0, m.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() != nil && m.Has(field) {
			eachItem(field, m.Get(field), func(kind protoreflect.FieldDescriptor, item protoreflect.Value) {
				all = all && (kind.Message() == nil || understood(item.Message()))
			})
		}
	}
	return all
}
