package integration

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

// prints runs a command that must succeed, and checks its standard output.
func (c *cluster) prints(want string, args ...string) {
	c.t.Helper()
	if got := c.sluice("", args...).expect(c.t, 0).stdout; got != want {
		c.t.Fatalf("sluice %s printed %q, want %q", strings.Join(args, " "), got, want)
	}
}

func TestCLIGroupCommitsExactlyWhatWasPrinted(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	group := "<b>\x1b[2J " + topic
	hourAgo := time.Now().Add(-time.Hour).Format(time.RFC3339)
	c.sluice("a\nb\nc\nd\ne\n", "produce", topic, "--timestamp", hourAgo).expect(t, 0)

	c.prints("b\nc\n", "consume", topic, "--group", group, "--from", "1", "--count", "2")
	var described struct {
		Lag        int64
		LagSeconds float64
		Partitions []struct{ Committed, EndOffset int64 }
	}
	must(t, json.Unmarshal([]byte(c.sluice("", "group", "describe", group, "-o", "json").expect(t, 0).stdout), &described))
	if p := described.Partitions[0]; p.Committed != 3 || p.EndOffset != 5 || described.Lag != 2 || int(described.LagSeconds/3600) != 1 {
		t.Fatalf("the group is described as %+v, want offset 3 of 5 and an hour behind", described)
	}
	if list := c.sluice("", "group", "list").expect(t, 0).stdout; !strings.Contains(list, `<b>\x1b[2J `+topic) {
		t.Fatalf("the list lacks the group's escaped name:\n%s", list)
	}
	c.prints("d\ne\n", "consume", topic, "--group", group, "--from", "earliest", "--until-end")

	c.sluice("", "group", "reset", group, "--to", "earliest", "--dry-run").expect(t, 0, "nothing was changed")
	c.prints("", "consume", topic, "--group", group, "--until-end")
	c.sluice("", "group", "reset", group, "--to", "4").expect(t, 0)
	c.prints("e\n", "consume", topic, "--group", group, "--until-end")
	c.sluice("", "group", "reset", group, "--to", "2h").expect(t, 0)
	c.prints("a\n", "consume", topic, "--group", group, "--count", "1")

	c.sluice("", "group", "delete", group).expect(t, 0)
	c.sluice("", "group", "describe", group).expect(t, 1, "GROUP_ID_NOT_FOUND", "sluice group list")
	c.sluice("", "group", "reset", group).expect(t, 2, "--to")
	c.sluice("", "consume", topic+"-typo", "--group", group).expect(t, 1, "UNKNOWN_TOPIC_OR_PARTITION")
}

func TestCLIRedriveSendsEachDeadLetterBackOnce(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, dead := c.createTopic(1, 3), c.createTopic(1, 3)
	c.send(c.producer(), topic, "good", "bad")
	consumer, err := c.client().NewConsumer(client.WithGroup(topic), client.WithOffsetReset(client.Earliest()),
		client.UntilEnd(), client.WithHandlerRetries(0), client.WithDeadLetterTopic(dead))
	must(t, err)
	defer consumer.Close()
	must(t, consumer.Subscribe(testContext(t), topic))
	must(t, consumer.Run(testContext(t), func(_ context.Context, m client.Message) error {
		if string(m.Value) == "bad" {
			return errors.New("not today")
		}
		return nil
	}))
	c.sluice("", "group", "reset", topic, "--to", "latest", "--topic", topic).expect(t, 1, "NON_EMPTY_GROUP", "Stop its members")

	c.sluice("", "topic", "redrive", dead, "--dry-run").expect(t, 0, "Would send 1 record back to "+topic)
	c.sluice("", "topic", "redrive", dead).expect(t, 0, "Sent 1 record back to "+topic)
	c.sluice("", "topic", "redrive", dead).expect(t, 0, "nothing new")
	c.expectValues(topic, "good", "bad", "bad")
}
