package integration

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// awaitAgreedLag waits until the description, the brokers' account and the gauge all give this lag to the topic's namesake group.
func (c *cluster) awaitAgreedLag(t *testing.T, topic string, want int64) {
	t.Helper()
	admin, group := c.client().Admin(), topic
	eventually(t, func() error {
		d, err := admin.DescribeGroup(testContext(t), group)
		if err != nil || len(d.Partitions) != 1 || d.Partitions[0].Lag != want || d.Partitions[0].Err != nil {
			return fmt.Errorf("described as %+v (%w), want a lag of %d", d.Partitions, err, want)
		}
		return nil
	})
	awaitGroupLag(t, admin, group, func(g client.GroupLag) bool { return g.Records == want && g.Unmeasured == 0 })
	c.awaitGauges(c.ids(id.RoleBroker), series{fmt.Sprintf(`sluice_group_lag_records{group=%q,lane="",topic=%q}`, group, topic): float64(want)})
}

func TestAMemberThatHasCommittedNothingLagsByTheWholePartition(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	c.consumerStock(topic, 1, 40)
	c.groupDoor(1, topic).enrol(&sluicev1.Enrol{MemberId: "hung"}, topic).gets(0)
	c.awaitAgreedLag(t, topic, 40)
}

func TestMarkersAndAbortedRecordsAreNoLag(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, ctx := c.createTopic(1, 3), testContext(t)
	p := c.transactor(topic)
	must(t, c.begin(p, topic, "read").Commit(ctx))
	must(t, c.begin(p, topic, "aborted", "too").Abort(ctx))
	c.awaitNothingOpen(topic)
	_, err := c.client().Admin().ResetGroup(ctx, topic, client.GroupReset{Topic: topic, To: client.AtOffset(1)})
	must(t, err)
	c.awaitAgreedLag(t, topic, 0)

	tx := c.begin(p, topic, "open", "still")
	c.awaitAgreedLag(t, topic, 2)
	must(t, tx.Commit(ctx))
	c.awaitAgreedLag(t, topic, 3) // the marker behind a waiting record counts
}
