package metadata_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/golden"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// testdata/levels.txt lists all that an entry can hold. Once a level is released its lines are final: a new line
// needs a new level, and an entry in [metadata.Added].
func TestEveryFieldHasALevel(t *testing.T) {
	names := map[string]bool{}
	var collect func(protoreflect.MessageDescriptor)
	collect = func(message protoreflect.MessageDescriptor) {
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			if names[string(field.FullName())] {
				continue
			}
			if !message.IsMapEntry() {
				names[string(field.FullName())] = true
			}
			if field.Message() != nil {
				collect(field.Message())
			}
			for j := 0; field.Enum() != nil && j < field.Enum().Values().Len(); j++ {
				names[string(field.Enum().Values().Get(j).FullName())] = true
			}
		}
	}
	collect(new(clusterv1.Entry).ProtoReflect().Descriptor())
	for _, s := range metadata.TopicSettings() {
		names[s.Name] = true
	}
	for _, s := range metadata.ClusterSettings() {
		names[s.Name] = true
	}
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(names)) {
		fmt.Fprintln(&list, metadata.Added().Level(name), name)
	}
	golden.File(t, "testdata/levels.txt", list.String())
	for name, level := range metadata.Added() {
		if !names[name] || level > metadata.Supported("").Max {
			t.Errorf("%s is added in level %d, but one or the other does not exist", name, level)
		}
	}
}

func TestAnEntryMayHoldOnlyWhatItsLevelHas(t *testing.T) {
	e := metadatatest.New(1).Image().Edit()
	e.PutBroker(metadata.Broker{ID: 1, State: metadata.Draining, Rack: "a", TopicDefaults: map[string]string{"flush.ms": "1"}})
	for name, held := range map[string]bool{
		"cluster.v1.Record.broker": true, "cluster.v1.BrokerRecord.rack": true, "cluster.v1.BrokerRecord.STATE_DRAINING": true, "flush.ms": true,
		"cluster.v1.Record.topic": false, "cluster.v1.BrokerRecord.stopping": false, "cluster.v1.BrokerRecord.STATE_FENCED": false, "segment.ms": false,
	} {
		added := metadata.Additions{name: 2}
		e.SetLevel(1)
		if err := added.Check(e.Entry()); (err != nil) != held || held && !strings.Contains(err.Error(), name+" needs metadata version 2") {
			t.Errorf("with %s added later, got %v", name, err)
		}
		e.SetLevel(2)
		if err := added.Check(e.Entry()); err != nil {
			t.Errorf("at its own level, %s gave %v", name, err)
		}
	}
}

func TestTheLevelIsKeptAndOnlyRises(t *testing.T) {
	newer := metadata.Support{Min: 2, Max: 2}
	e := metadata.EmptyFor(newer).Edit()
	e.SetLevel(2)
	if _, err := metadata.Empty().Apply(1, e.Entry()); !errors.Is(err, errcode.UnsupportedVersion) {
		t.Errorf("an older node took the entry with %v", err)
	}
	if _, err := metadatatest.New().Image().Apply(2, e.Entry()); !errors.Is(err, metadata.ErrStale) {
		t.Errorf("a raise that came too late gave an older node %v", err)
	}
	raised := must(metadata.EmptyFor(newer).Apply(1, e.Entry()))
	if _, err := metadata.Unmarshal(raised.Marshal()); !errors.Is(err, errcode.UnsupportedVersion) {
		t.Errorf("an older node took the snapshot with %v", err)
	}
	if level := must(metadata.UnmarshalFor(newer, raised.Marshal())).Level(); level != 2 {
		t.Errorf("the snapshot has level %d", level)
	}
	if _, err := raised.Apply(2, &clusterv1.Entry{Format: 1, BaseVersion: 1}); err == nil {
		t.Error("the level went back")
	}
}

func TestAnUnknownFieldIsNeverSkipped(t *testing.T) {
	c := metadatatest.New(1)
	before := c.Image()
	c.CreateTopic("orders", 2, 1)
	entry := proto.CloneOf(c.Log()[len(c.Log())-1].GetEntry())
	partition := entry.GetRecords()[1].GetPartitions().GetPartitions()[1]
	partition.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	if _, err := before.Apply(99, entry); err == nil || !strings.Contains(err.Error(), "run a newer release") {
		t.Errorf("the entry gave %v", err)
	}
	snapshot := must(proto.Marshal(&clusterv1.Snapshot{Format: 1, Version: 1, Records: entry.GetRecords()}))
	if _, err := metadata.Unmarshal(snapshot); err == nil || !strings.Contains(err.Error(), "run a newer release") {
		t.Errorf("the snapshot gave %v", err)
	}
}
