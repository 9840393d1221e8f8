package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

func readLogs(t testing.TB, dir string) (lines []string) {
	t.Helper()
	for _, path := range nodeLogs(dir) {
		text, err := os.ReadFile(path)
		must(t, err)
		lines = slices.AppendSeq(lines, strings.Lines(string(text)))
	}
	return lines
}

// expectEventOfFencing checks that a broker's fall out of a topic's only partition is in the history, a log and the metrics.
func (c *cluster) expectEventOfFencing(topic string, broker client.BrokerID) {
	c.t.Helper()
	reason := fmt.Sprintf("broker %d was fenced: its process has ended", broker)
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		events, err := admin.Events(ctx, client.EventFilter{Topic: topic})
		events = slices.DeleteFunc(events, func(e client.PartitionEvent) bool { return e.Cause != client.CauseBrokerFenced })
		if len(events) != 1 || events[0].Reason != reason || !slices.Contains(events[0].OldISR, broker) || slices.Contains(events[0].ISR, broker) {
			return fmt.Errorf("the events are %+v (%w)", events, err)
		}
		line := fmt.Sprintf("partition=%s/0 cause=broker_fenced reason=%q", topic, reason)
		if n := strings.Count(strings.Join(readLogs(c.t, c.Dir()), ""), line); n != 1 {
			return fmt.Errorf("%q is in the logs %d times", line, n)
		}
		return nil
	})
	var elections, shrinks float64
	for _, n := range c.ids(id.RoleController) {
		counts := c.scraper(n).series()
		elections, shrinks = elections+counts[`sluice_elections_total{reason="broker_fenced"}`], shrinks+counts[`sluice_isr_changes_total{change="shrink"}`]
	}
	if elections == 0 || shrinks <= elections {
		c.t.Errorf("the controllers count %v elections and %v shrinks", elections, shrinks)
	}
}

func TestEventsAreOnlyOfTopicsThatTheCallerMaySee(t *testing.T) {
	t.Parallel()
	c, ctx := sharedSecureCluster(t), testContext(t)
	name, super := topicName(t), c.superClient().Admin()
	for _, topic := range []string{name, name + "-hidden"} {
		_, err := super.CreateTopic(ctx, client.NewTopic{Name: topic, Placement: [][]client.BrokerID{{1}}})
		must(t, err)
		_, err = super.Reassign(ctx, []client.Reassignment{{TopicPartition: client.TopicPartition{Topic: topic}, Replicas: []client.BrokerID{2}}}, client.ReassignOptions{})
		must(t, err)
		eventually(t, func() error {
			events, err := super.Events(ctx, client.EventFilter{Topic: topic, Limit: 1})
			if len(events) != 1 || events[0].Cause != client.CauseMove || events[0].OldLeader != 1 || events[0].Leader != 2 {
				return fmt.Errorf("the events are %+v (%w)", events, err)
			}
			return nil
		})
	}
	for _, resource := range []acl.Resource{{Type: acl.Topic, Name: name}, {Type: acl.Cluster, Name: acl.ClusterName}} {
		rule := acl.Rule{Permission: acl.Allow, Principal: "User:CN=" + name, Host: acl.Wildcard, Operation: acl.Describe, Pattern: resource.Literal()}
		_, err := super.CreateACLs(ctx, []acl.Rule{rule}, client.ACLOptions{})
		must(t, err)
	}
	admin := c.secureClient(client.WithTLS(c.clientCertificate(name, time.Time{}))).Admin()
	eventually(t, func() error {
		events, err := admin.Events(ctx, client.EventFilter{})
		if slices.ContainsFunc(events, func(e client.PartitionEvent) bool { return e.Topic == name+"-hidden" }) {
			t.Fatalf("the caller sees %+v", events)
		}
		if _, refusal := admin.Events(ctx, client.EventFilter{Topic: name + "-hidden"}); len(events) == 0 || !errors.Is(refusal, errcode.TopicAuthorizationFailed) {
			return fmt.Errorf("it sees %+v (%w), and of the hidden topic hears %w", events, err, refusal)
		}
		return nil
	})
}

// Every line of a healthy life is one of these.
var quietLine = regexp.MustCompile(`level=INFO msg=(starting|ready|stopped|"max.connections is lowered|"this is (now|no longer) the active|"handed over the lead|"founded cluster|` +
	`"created topic|"broker \d (registered for the first time|is stopping|was fenced: its process has ended)|.* cause=broker_(stopping|fenced) )`)

// TestAHealthyClusterHasNothingToSay tries again after a life with noise, as a starved machine gives nodes real cause
// to complain. Noise that is the program's own comes every time.
func TestAHealthyClusterHasNothingToSay(t *testing.T) {
	t.Parallel()
	// This outlasts a round of each periodic task of Raft, gossip and the controller.
	const idle = 6 * time.Second
	eventually(t, func() error {
		c := startFaultCluster(t)
		doctorIsContent := func() {
			c.awaitSluice(0, "Nothing is wrong.", "cluster", "doctor", "--fail-on", "risk", "--disk-percent", "100")
		}
		doctorIsContent()
		if topics, err := c.client().Admin().ListTopics(testContext(t)); err != nil || len(topics) > 0 {
			t.Fatalf("the doctor must change nothing, but has left %v (%v)", topics, err)
		}
		topic := c.createTopic(3, 3)
		c.sluice(strings.Repeat("order\n", 1000), "produce", topic, "--transactional-id", "loader").expect(t, 0)
		c.sluice("", "consume", topic, "--group", "billing", "--from", "earliest", "--count", "1000").expect(t, 0)
		before := len(readLogs(t, c.Dir()))
		doctorIsContent()
		time.Sleep(idle)
		grown := len(readLogs(t, c.Dir())) - before
		must(t, c.Close())
		if noise := slices.DeleteFunc(readLogs(t, c.Dir()), quietLine.MatchString); len(noise) > 0 || grown > 0 {
			err := fmt.Errorf("%d lines were logged while idle, and these are noise:\n%s", grown, strings.Join(noise, ""))
			t.Log(err)
			return err
		}
		return nil
	})
}
