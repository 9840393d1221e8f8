package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
)

func TestAnOperatorIsNotToldOfHiddenTopics(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withSecurity(), withControllers(1))
	u, ctx := &tenant{t: t, c: c, admin: c.superClient(), name: "operator"}, testContext(t)
	certificate := c.clientCertificate(u.name, time.Time{})
	operator, door := c.secureClient(client.WithTLS(certificate)).Admin(), newVisitor(c, certificate)
	topics := []string{"topic-seen", "topic-secret"}
	for _, name := range topics {
		_, err := u.admin.Admin().CreateTopic(ctx, client.NewTopic{Name: name, Placement: [][]client.BrokerID{{1}, {1}, {1}, {1}}})
		must(t, err)
	}
	allow(t, u.admin, "User:CN="+u.name, acl.All, auth.Cluster().Literal())
	u.allow(acl.Describe, acl.Topic, topics[0])

	check := func(what string, ask func() (any, error)) {
		t.Helper()
		eventually(t, func() error {
			answer, err := ask()
			text := fmt.Sprintf("%+v", answer)
			if strings.Contains(text, topics[1]) {
				t.Errorf("%s names a hidden topic: %s", what, text)
			}
			if !strings.Contains(text, topics[0]) {
				return errors.Join(err, fmt.Errorf("%s lacks a topic that may be seen: %s", what, text))
			}
			return nil
		})
	}
	dry := client.ReassignOptions{ValidateOnly: true}
	check("a rebalance", func() (any, error) { return operator.Rebalance(ctx, client.RebalanceOptions{ValidateOnly: true}) })
	check("a decommission", func() (any, error) { return operator.DecommissionBroker(ctx, 1, dry) })
	check("a setting's effects", func() (any, error) {
		return operator.AlterCluster(ctx, client.ClusterChange{Set: map[string]string{"log.retention.ms": "60000"}, ValidateOnly: true})
	})
	check("the log dirs", func() (any, error) { return door.exchange(t, &kmsg.DescribeLogDirsRequest{Version: 4}), nil })

	// A move to a broker that is down stays under way.
	c.stop(3)
	// New clients, since a change that is sent on a connection to it has an unknown outcome.
	u.admin, operator = c.superClient(), c.secureClient(client.WithTLS(certificate)).Admin()
	for _, name := range topics {
		move := client.Reassignment{TopicPartition: client.TopicPartition{Topic: name}, Replicas: []client.BrokerID{3}}
		results, err := u.admin.Admin().Reassign(ctx, []client.Reassignment{move}, client.ReassignOptions{})
		must(t, err)
		must(t, results[0].Err)
	}
	// Once the operator has been told of a later move, the broker has the hidden one too.
	last := client.Reassignment{TopicPartition: client.TopicPartition{Topic: topics[0], Partition: 1}, Replicas: []client.BrokerID{3}}
	_, err := operator.Reassign(ctx, []client.Reassignment{last}, client.ReassignOptions{})
	must(t, err)
	check("the moves", func() (any, error) { return operator.Reassignments(ctx) })
	check("Kafka's moves", func() (any, error) { return door.exchange(t, kmsg.NewPtrListPartitionReassignmentsRequest()), nil })
}
