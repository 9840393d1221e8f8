package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// awaitGauges waits until the sums over some nodes are exactly these, and returns all of the sums.
func (c *cluster) awaitGauges(nodes []id.Node, want series) (sums series) {
	c.t.Helper()
	eventually(c.t, func() error {
		sums = series{}
		for _, node := range nodes {
			for name, value := range c.scraper(node).series() {
				sums[name] += value
			}
		}
		for name, value := range want {
			if got, ok := sums[name]; !ok || got != value {
				return fmt.Errorf("%s is %v (present: %t), want %v", name, got, ok, value)
			}
		}
		return nil
	})
	return sums
}

// awaitGroupLag waits until the brokers' account of a group passes a check.
func awaitGroupLag(t *testing.T, admin *client.Admin, name string, check func(client.GroupLag) bool) (found client.GroupLag) {
	t.Helper()
	eventually(t, func() error {
		all, err := admin.GroupLags(testContext(t))
		if i := slices.IndexFunc(all, func(g client.GroupLag) bool { return g.Name == name }); i >= 0 {
			if found = all[i]; check(found) {
				return nil
			}
		}
		return fmt.Errorf("the group is %+v (%w)", found, err)
	})
	return found
}

func TestBrokersMeasureTheLagOfAGroupWithoutMembers(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(map[string]string{"priority.lanes": "high:3,low:1"}, []int32{1}, []int32{2}, []int32{3}, []int32{1})
	door := c.groupDoor(1, topicName(t)+" \"quoted\"\n<b>\\")
	for partition, leader := range []id.Node{1, 2, 3, 1} {
		age := time.Duration(partition+1) * time.Hour
		written := func(age time.Duration) record.Record {
			return record.Record{Timestamp: record.TimestampOf(time.Now().Add(-age))}
		}
		c.grpcEnd(leader, topic, int32(partition))
		c.grpcProducer(leader, topic).writeAt(0, int32(partition), record.Build(written(100*time.Hour), written(age), written(0)))
		eventually(t, func() error { return door.commit("", -1, topic, int32(partition), []int64{3, 1, 3, 1}[partition]) })
	}

	got := awaitGroupLag(t, c.client().Admin(), door.name, func(g client.GroupLag) bool { return g.Partitions == 4 && g.Unmeasured == 0 })
	high, low := got.Lanes[0], got.Lanes[1]
	if high.Lane != "high" || high.Records != 0 || high.Age != 0 || low.Lane != "low" || low.Records != 4 || low.Age.Truncate(time.Hour) != 4*time.Hour {
		t.Errorf("the lanes are %+v, want high caught up, and low 4 records and 4 hours behind", got.Lanes)
	}
	if got.State != "Empty" || got.Records != 4 || got.CommittedAt.IsZero() || got.StateSince.After(got.CommittedAt) {
		t.Errorf("the group is %+v", got)
	}
	labels := func(lane string) string {
		return fmt.Sprintf("{group=%q,lane=%q,topic=%q}", door.name, lane, topic.GetName())
	}
	sums := c.awaitGauges(c.ids(id.RoleBroker), series{
		"sluice_group_lag_records" + labels("low"): 4, "sluice_group_lag_seconds" + labels("high"): 0,
		fmt.Sprintf("sluice_group_members{group=%q}", door.name): 0,
	})
	if age := sums["sluice_group_lag_seconds"+labels("low")]; int(age/3600) != 4 {
		t.Errorf("the low lane is %v s behind, want 4 hours", age)
	}
	for name := range sums {
		if strings.Contains(name, "partition=") {
			t.Fatalf("%s is there without having been asked for", name)
		}
	}
}

func TestAGroupThatCannotSettleSaysSinceWhen(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, door := c.grpcTopic(nil, []int32{1}, []int32{2}), c.groupDoor(1, topicName(t))
	c.grpcEnd(1, topic, 0)
	c.awaitISR(topic.GetName(), 1)
	door.enrol(&sluicev1.Enrol{MemberId: "keeps-all"}, topic.GetName()).gets(0, 1)
	joining := time.Now().Truncate(time.Millisecond)
	door.enrol(&sluicev1.Enrol{MemberId: "waits"}, topic.GetName()).gets()
	joined := time.Now()

	got := awaitGroupLag(t, c.client().Admin(), door.name, func(g client.GroupLag) bool { return g.Members == 2 })
	if got.State != "Reconciling" || got.StateSince.Before(joining) || got.StateSince.After(joined) || got.Uncommitted != 2 {
		t.Errorf("the group is %+v, want it reconciling since %s, with two partitions that have no offset", got, joining)
	}
	sums := c.awaitGauges(c.ids(id.RoleBroker), series{fmt.Sprintf("sluice_group_members{group=%q}", door.name): 2})
	if sums[fmt.Sprintf("sluice_group_rebalancing_seconds{group=%q}", door.name)] <= 0 {
		t.Error("the gauge does not show the rebalance")
	}
}

func TestGaugesFollowTheClusterIntoTrouble(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withDiskHooks(), withoutRebalancing(), withSetting("metrics.partitions.enable", "true"),
		withSetting("offsets.topic.num.partitions", "3"), withSetting("transaction.state.log.num.partitions", "3"))
	ctx, admin, controller := testContext(t), c.client().Admin(), c.ids(id.RoleController)[0]
	nodes := []id.Node{controller, 1, 2, 3}
	strict, lone := c.grpcTopic(map[string]string{"min.insync.replicas": "2"}, []int32{1, 3}), c.grpcTopic(nil, []int32{3})
	loose := c.grpcTopic(map[string]string{"min.insync.replicas": "1"}, []int32{1, 3})
	door := c.groupOn(1, "billing")
	eventually(t, func() error { return door.commit("", -1, lone, 0, 0) })

	p, err := c.client().NewTransactionalProducer(ctx, "open", client.WithTransactionTimeout(10*time.Minute))
	must(t, err)
	txn, err := p.Begin(ctx)
	must(t, err)
	_, err = txn.Send(ctx, client.Record{Topic: lone.GetName(), Value: []byte("a")})
	must(t, err)
	lag := fmt.Sprintf(`sluice_group_lag_records{group=%q,lane="",topic=%q}`, door.name, lone.GetName())
	sums := c.awaitGauges(nodes, series{
		"sluice_open_transactions": 1, lag: 1, "sluice_cluster_partitions": 9, "sluice_led_partitions": 9, "sluice_cluster_offline_partitions": 0,
		"sluice_under_replicated_partitions": 0, "sluice_under_min_isr_partitions": 0, "sluice_cluster_moving_partitions": 0, "sluice_disk_fit": 3,
		`sluice_cluster_brokers{state="active"}`: 3, `sluice_raft_state{state="leader"}`: 1, "sluice_raft_voters": 1, "sluice_raft_has_leader": 1,
		fmt.Sprintf(`sluice_partition_high_watermark{partition="0",topic=%q}`, lone.GetName()): 1,
	})
	for _, name := range []string{"sluice_oldest_open_transaction_seconds", "sluice_raft_term", "sluice_raft_commit_index", "sluice_raft_applied_index"} {
		if sums[name] <= 0 {
			t.Errorf("%s is %v", name, sums[name])
		}
	}
	must(t, txn.Abort(ctx))
	must(t, p.Close(ctx))
	c.awaitGauges(nodes, series{"sluice_open_transactions": 0, "sluice_oldest_open_transaction_seconds": 0, lag: 0})

	c.kill(3)
	c.disk(devcluster.DiskFault{UsedPercent: 93}, 1)
	c.send(c.producer(), loose.GetName(), "a", "b")
	sums = c.awaitGauges(nodes[:3], series{
		"sluice_cluster_offline_partitions": 1, "sluice_under_min_isr_partitions": 1, "sluice_under_replicated_partitions": 2 + 3 + 3,
		`sluice_cluster_broker_state{broker="3",state="fenced"}`: 1, fmt.Sprintf("sluice_group_unmeasured_partitions{group=%q}", door.name): 1,
		fmt.Sprintf(`sluice_partition_follower_lag_records{follower="3",partition="0",topic=%q}`, loose.GetName()): 2,
		fmt.Sprintf(`sluice_partition_in_sync_replicas{partition="0",topic=%q}`, strict.GetName()):                 1,
	})
	if _, claimed := sums[lag]; claimed || sums[`sluice_follower_lag_seconds{follower="3"}`] <= 0 {
		t.Errorf("want no lag for a partition without a leader (there: %t), and a time for the follower that is gone", claimed)
	}
	awaitFirstBroker(t, admin, func(s client.BrokerStats) bool {
		i := slices.IndexFunc(s.Topics, func(t client.TopicStats) bool { return t.Topic == loose.GetName() })
		return i >= 0 && s.Topics[i].RecordsIn == 2 && s.Topics[i].LogBytes > 0 && int(s.Disk.Used()*100+0.5) == 93 && s.Disk.Trouble == "" &&
			slices.ContainsFunc(s.Followers, func(f client.FollowerLag) bool {
				return f.Topic == loose.GetName() && f.Follower == 3 && !f.InSync && f.Records == 2
			})
	})
	if first := c.scraper(1).series(); int(100*first["sluice_disk_free_bytes"]/first["sluice_disk_size_bytes"]+0.5) != 7 {
		t.Errorf("%v of %v bytes are free, want 7%%", first["sluice_disk_free_bytes"], first["sluice_disk_size_bytes"])
	}

	c.disk(devcluster.DiskFault{Stalled: true}, 1)
	uncached := time.Now().Add(time.Second)
	awaitFirstBroker(t, admin, func(s client.BrokerStats) bool { return s.Time.After(uncached) })
	c.healDisk(1)
}

func awaitFirstBroker(t *testing.T, admin *client.Admin, check func(client.BrokerStats) bool) {
	t.Helper()
	eventually(t, func() error {
		reports, err := admin.BrokerStats(testContext(t))
		if err == nil && (len(reports) == 0 || reports[0].Broker != 1 || !check(reports[0])) {
			return fmt.Errorf("the reports are %+v", reports)
		}
		return err
	})
}

func TestStatsLeaveOutHiddenTopics(t *testing.T) {
	t.Parallel()
	c := sharedSecureCluster(t)
	ctx, super, user := testContext(t), c.superClient().Admin(), topicName(t)
	shown, hidden, group := user+"-shown", user+"-hidden", user+"-group"
	for _, name := range []string{shown, hidden} {
		_, err := super.CreateTopic(ctx, client.NewTopic{Name: name, Partitions: 1, Replicas: len(c.ids(id.RoleBroker))})
		must(t, err)
		eventually(t, func() error {
			_, err := super.ResetGroup(ctx, group, client.GroupReset{Topic: name, To: client.Earliest()})
			return err
		})
	}
	must(t, super.CreateUser(ctx, user, "a long enough password"))
	for _, resource := range []acl.Resource{{Type: acl.Cluster, Name: acl.ClusterName}, {Type: acl.Topic, Name: shown}} {
		rule := acl.Rule{Permission: acl.Allow, Principal: "User:" + user, Host: "*", Operation: acl.Describe, Pattern: resource.Literal()}
		_, err := super.CreateACLs(ctx, []acl.Rule{rule}, client.ACLOptions{})
		must(t, err)
	}
	limited := c.secureClient(client.WithPassword(user, "a long enough password")).Admin()

	awaitGroupLag(t, super, group, func(g client.GroupLag) bool { return len(g.Lanes) == 2 })
	awaitGroupLag(t, limited, group, func(g client.GroupLag) bool { return len(g.Lanes) == 1 && g.Lanes[0].Topic == shown })
	awaitFirstBroker(t, limited, func(s client.BrokerStats) bool {
		has := func(name string) bool {
			return slices.ContainsFunc(s.Topics, func(t client.TopicStats) bool { return t.Topic == name })
		}
		if has(hidden) {
			t.Fatalf("%s is in the report", hidden)
		}
		return has(shown)
	})

	expiry := c.scraper(1).series()[`sluice_certificate_expiry_timestamp_seconds{store="keystore",use="peers"}`]
	if !time.Unix(int64(expiry), 0).After(time.Now()) {
		t.Errorf("the peers' certificate is said to expire at %v", expiry)
	}
}
