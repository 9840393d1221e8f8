package integration

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// cliAwaitTopic waits until a topic has that many partitions, and that retention.
func cliAwaitTopic(t *testing.T, c *cluster, topic string, partitions int, retention string) {
	t.Helper()
	eventually(t, func() error { // another broker may answer, whose metadata is a moment behind
		d := cliJSON[cliDescription](t, c.sluice("", "topic", "describe", topic, "-o", "json"))
		if len(d.Partitions) != partitions || d.Settings["retention.ms"] != retention {
			return fmt.Errorf("got %+v", d)
		}
		return nil
	})
}

func TestCLITriesAChangeOfATopicBeforeItMakesIt(t *testing.T) {
	t.Parallel()
	c, topic := sharedCluster(t), topicName(t)
	c.sluice("", "topic", "create", topic, "--partitions", "2", "--set", "retention.ms=9000000").expect(t, 0)
	c.awaitBrokersAgree()
	alter := func(flags string) outcome {
		t.Helper()
		return c.sluice("", append([]string{"topic", "alter", topic}, strings.Fields(flags)...)...)
	}
	const change, warning = "--set retention.ms=8000000 --partitions 3", "this can delete records"

	table := alter(change+" --dry-run").expect(t, 0, warning, "nothing was changed").stdout
	if got, want := strings.Join(strings.Fields(table), " "), "SETTING FROM TO SOURCE retention.ms 9000000 8000000 topic partitions 2 3 -"; got != want {
		t.Errorf("the dry run printed %q, want %q", got, want)
	}
	type changed struct{ Name, Previous, Value, Source string }
	type trial struct {
		DryRun, KeepsLess bool
		Changes           []changed
	}
	got := cliJSON[trial](t, alter("--reset retention.ms --dry-run -o json"))
	if want := (trial{DryRun: true, Changes: []changed{{"retention.ms", "9000000", "604800000", "default"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	alter("--set cleanup.policy=compact --dry-run").expect(t, 0, warning)
	alter("--set retention.ms=9000000 --dry-run").expect(t, 0, "has these settings already")
	alter("--set retention.ms=soon --dry-run").expect(t, 1, "INVALID_CONFIG")
	alter("--partitions 1 --dry-run").expect(t, 1, "INVALID_PARTITIONS")
	alter("--set retention.ms=1 --partitions 1").expect(t, 1, "INVALID_PARTITIONS")
	alter(change+" --detach").expect(t, 2, "only with --replicas")

	// With no terminal it goes ahead. Had a dry run changed anything, this would not warn, or would be refused.
	alter(change).expect(t, 0, warning, "Altered topic")
	cliAwaitTopic(t, c, topic, 3, "8000000")
	if harmless := alter("--set retention.ms=-1").expect(t, 0); strings.Contains(harmless.stderr, "Warning") {
		t.Errorf("keeping more said %q", harmless.stderr)
	}
}
