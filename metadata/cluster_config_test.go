package metadata_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
)

func TestClusterSettingsLieBetweenBrokersAndTopics(t *testing.T) {
	c := metadatatest.New()
	c.Register(1, func(b *metadata.Broker) { b.TopicDefaults = map[string]string{"retention.ms": "1000"} })
	c.CreateTopic("plain", 1, 1)
	c.CreateTopic("own", 1, 1, "retention.ms=3000")
	before := c.Image()
	c.Change(func(e *metadata.Edit) {
		e.SetSettings(map[string]string{"log.retention.ms": "2000", "num.partitions": "6"})
	})
	if changed := metadata.Diff(before, c.Image()).Changed; len(changed) != 1 || changed[0].Topic != before.Topic("plain").ID {
		t.Errorf("replicas hear of changes to %v", changed)
	}

	im := must(metadata.Unmarshal(c.Image().Marshal()))
	if plain, own := im.Topic("plain").Config.Retention, im.Topic("own").Config.Retention; plain != 2*time.Second || own != 3*time.Second {
		t.Errorf("the retentions are %s and %s", plain, own)
	}
	values := im.DescribeSettings(im.Topic("own"))
	layers := values[slices.IndexFunc(values, func(v metadata.SettingValue) bool { return v.Name == "retention.ms" })].Layers
	want := "[{retention.ms 3000 topic} {log.retention.ms 2000 cluster} {log.retention.ms 1000 broker} {log.retention.ms 604800000 default}]"
	if got := fmt.Sprint(layers); got != want {
		t.Errorf("the layers are %s", got)
	}
	if got := im.Override(metadata.ClusterConfig{DefaultPartitions: 2, DefaultReplicas: 5}); got.DefaultPartitions != 6 || got.DefaultReplicas != 5 {
		t.Errorf("a broker's defaults come to %+v", got)
	}
	if got := im.ClusterConfig().MoveBytesPerSecond; got != 100<<20 {
		t.Errorf("the throttle is %d", got)
	}
}

func TestEffectsOfClusterSettings(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	c.SetISR(partition(c.CreateTopic("plain", 1, 3), 0), 1, 2)
	c.CreateTopic("own", 1, 3, "retention.ms=-1")
	c.CreateTopic("table", 1, 1, "cleanup.policy=compact")
	// The topics that are touched, that keep less, and that fall under their minimum.
	for setting, want := range map[string]string{
		"log.retention.ms=1000":      "[plain table] [plain] []",
		"log.retention.ms=-1":        "[plain table] [] []",
		"log.retention.ms=604800000": "[] [] []",
		"log.retention.bytes=1000":   "[own plain table] [own plain] []",
		"log.cleanup.policy=compact": "[own plain] [own plain] []",
		"min.insync.replicas=3":      "[own plain] [] [plain]",
		"num.partitions=3":           "[] [] []",
	} {
		name, value, _ := strings.Cut(setting, "=")
		e := c.Image().EffectsOf(nil, map[string]string{name: value}, nil)
		if len(e.Changes) != 1 || fmt.Sprint(e.Changes[0].Topics, e.KeepingLess, e.UnderMinISR) != want {
			t.Errorf("%s has the effects %+v, want %s", setting, e, want)
		}
	}
}

func TestEffectsOfTopicSettings(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	c.SetISR(partition(c.CreateTopic("orders", 2, 3), 1), 1, 2)
	settings := func(text string) map[string]string {
		own := map[string]string{}
		for setting := range strings.FieldsSeq(text) {
			name, value, _ := strings.Cut(setting, "=")
			own[name] = value
		}
		return own
	}
	for _, test := range []struct {
		before, after, changes string
		keepsLess, underMinISR bool
	}{
		{"retention.ms=5", "retention.ms=5", "", false, false},
		{"", "retention.ms=5", "retention.ms 604800000>5;", true, false},
		{"", "retention.ms=604800000", "retention.ms 604800000>604800000;", false, false},
		{"retention.ms=5", "", "retention.ms 5>604800000;", false, false},
		{"retention.ms=-1", "", "retention.ms -1>604800000;", true, false},
		{"", "cleanup.policy=compact", "cleanup.policy delete>compact;", true, false},
		{"cleanup.policy=compact", "", "cleanup.policy compact>delete;", true, false},
		{"cleanup.policy=compact", "cleanup.policy=compact retention.ms=5", "retention.ms 604800000>5;", false, false},
		{"", "min.insync.replicas=3", "min.insync.replicas 2>3;", false, true},
		{"min.insync.replicas=1", "", "min.insync.replicas 1>2;", false, false},
	} {
		e, changes := c.Image().TopicEffectsOf(c.Image().Topic("orders"), settings(test.before), settings(test.after)), ""
		for _, c := range e.Changes {
			changes += fmt.Sprintf("%s %s>%s;", c.Is.Name, c.Was.Value, c.Is.Value)
		}
		if changes != test.changes || e.KeepsLess != test.keepsLess || e.UnderMinISR != test.underMinISR {
			t.Errorf("%+v: got %q, %t and %t", test, changes, e.KeepsLess, e.UnderMinISR)
		}
	}
}

func TestAWrongNameForAClusterSettingGetsAdvice(t *testing.T) {
	for name, want := range map[string]string{
		"retention.ms": `use "log.retention.ms"`, "log.retention.hours": `use "log.retention.ms"`,
		"priority.lanes": "of topics only", "num.partition": `the nearest is "num.partitions"`, "": "is not a setting",
	} {
		if _, err := metadata.FindClusterSetting(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", name, err, want)
		}
	}
}
