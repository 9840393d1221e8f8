package active

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func (a arguments) support() metadata.Support { return supportOf(a.options["levels"]) }

// supportOf reads MIN-MAX.
func supportOf(levels string) metadata.Support {
	low, high, given := strings.Cut(levels, "-")
	if !given {
		return metadata.Support{}
	}
	return metadata.Support{Min: metadata.Level(number(low)), Max: metadata.Level(number(high))}
}

func (w *world) doCluster(verb string, a arguments) bool {
	e := Requested{Change: &clusterv1.ChangeRequest{ValidateOnly: a.options["only"] == "validate"}}
	switch verb {
	case "cluster":
		configure := &clusterv1.ConfigureCluster{}
		for key, value := range a.settings {
			configure.Edits = append(configure.Edits, &clusterv1.SettingEdit{Op: clusterv1.SettingEdit_OP_SET, Key: key, Value: value})
		}
		for _, key := range metadata.SplitList(a.options["reset"]) {
			configure.Edits = append(configure.Edits, &clusterv1.SettingEdit{Op: clusterv1.SettingEdit_OP_RESET, Key: key})
		}
		e.Change.Change = &clusterv1.ChangeRequest_ConfigureCluster{ConfigureCluster: configure}
	case "upgrade":
		for i, levels := range a.words {
			e.Controllers = append(e.Controllers, &clusterv1.ControllerRelease{Node: int32(101 + i), Support: supportOf(levels).Message()})
		}
		e.Change.Change = &clusterv1.ChangeRequest_RaiseLevel{RaiseLevel: &clusterv1.RaiseLevel{Level: uint32(a.number("to", 0))}}
	case "added":
		w.config.Additions = metadata.Additions{a.words[0]: metadata.Level(number(a.words[1]))}
		w.step(Resigned{})
		w.startTerm()
		return true
	default:
		return false
	}
	w.step(e)
	return true
}

func TestAChangeWithAnUnknownFieldIsRefused(t *testing.T) {
	w := newWorld(t)
	configure := &clusterv1.ConfigureCluster{Edits: []*clusterv1.SettingEdit{{Op: clusterv1.SettingEdit_OP_SET, Key: "num.partitions", Value: "4"}}}
	configure.GetEdits()[0].ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	w.step(Requested{Change: &clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_ConfigureCluster{ConfigureCluster: configure}}})
	if got := strings.Join(w.seen, "; "); got != "error UNSUPPORTED_VERSION" || len(w.image.Settings()) > 0 {
		t.Errorf("got %q and the settings %v", got, w.image.Settings())
	}
}
