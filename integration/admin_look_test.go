package integration

import (
	"errors"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/doctor"
	"github.com/sluicemq/sluice/metadata"
)

func TestALookCreatesNoInternalTopic(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1))
	topic, admin, ctx := c.createTopic(1, 1), c.client().Admin(), testContext(t)
	c.send(c.producer(), topic, "a")

	_, err := admin.DescribeGroup(ctx, "billing")
	consumerFails(t, err, errcode.GroupIDNotFound)
	_, err = admin.DescribeTransaction(ctx, "nightly")
	consumerFails(t, err, errcode.TransactionalIDNotFound)
	_, err = admin.ResetGroup(ctx, "billing", client.GroupReset{ValidateOnly: true})
	consumerFails(t, err, errcode.GroupIDNotFound)
	changes, err := admin.ResetGroup(ctx, "billing", client.GroupReset{Topic: topic, To: client.Latest(), ValidateOnly: true})
	if err != nil || len(changes) != 1 || changes[0].From != client.NoOffset || changes[0].To != 1 {
		t.Errorf("a dry run gives %+v, %v", changes, err)
	}
	_, err = admin.ListGroups(ctx)
	must(t, err)
	_, err = doctor.Gather(ctx, admin) // which makes the other read-only calls
	must(t, err)
	for _, internal := range []string{metadata.OffsetsTopic, metadata.TransactionsTopic} {
		if _, err := admin.TopicSettings(ctx, internal); !errors.Is(err, errcode.UnknownTopicOrPartition) {
			t.Errorf("asking for %s gives %v", internal, err)
		}
	}

	c.leaveBehind("billing", topic)
	if d, err := admin.DescribeGroup(ctx, "billing"); err != nil || len(d.Partitions) != 1 {
		t.Errorf("once another client has made the group, it is %+v, %v", d, err)
	}
}

func TestALookNeedsItsRightWhileThereIsNoInternalTopic(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withSecurity(), withBrokers(1), withControllers(1))
	admin, ctx := c.secureClient(client.WithTLS(c.clientCertificate("nobody", time.Time{}))).Admin(), testContext(t)
	_, err := admin.DescribeGroup(ctx, "billing")
	consumerFails(t, err, errcode.GroupAuthorizationFailed)
	_, err = admin.DescribeTransaction(ctx, "nightly")
	consumerFails(t, err, errcode.TransactionalIDAuthorizationFailed)
}
