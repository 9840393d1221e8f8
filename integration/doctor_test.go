package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/doctor"
	"github.com/sluicemq/sluice/internal/id"
)

// diagnoses names, for some checks, a text that one of their details must have.
type diagnoses map[doctor.Check]string

func findingOf(report doctor.Report, check doctor.Check) doctor.Finding {
	if i := slices.IndexFunc(report.Findings, func(f doctor.Finding) bool { return f.Check == check }); i >= 0 {
		return report.Findings[i]
	}
	return doctor.Finding{}
}

func (c *cluster) awaitReport(flags []string, check func(report doctor.Report, status int) error) (report doctor.Report) {
	c.t.Helper()
	eventually(c.t, func() error {
		o := c.sluice("", append([]string{"cluster", "doctor", "-o", "json"}, flags...)...)
		report = doctor.Report{}
		err := json.Unmarshal([]byte(o.stdout), &report)
		if err == nil {
			err = check(report, o.status)
		}
		if err != nil {
			return fmt.Errorf("%w, in %+v", err, o)
		}
		return nil
	})
	return report
}

// awaitDiagnoses asks the doctor until it has found all that is wanted, and says so with its exit status.
func (c *cluster) awaitDiagnoses(want diagnoses, flags ...string) doctor.Report {
	c.t.Helper()
	return c.awaitReport(append(flags, "--fail-on", "risk"), func(report doctor.Report, status int) error {
		for check, text := range want {
			if !strings.Contains(strings.Join(findingOf(report, check).Details, "\n"), text) || status != 3 {
				return fmt.Errorf("%s does not say %q with status 3", check, text)
			}
		}
		return nil
	})
}

// follow runs the commands that the doctor gave for some checks, and waits until those are cured.
func (c *cluster) follow(report doctor.Report, checks ...doctor.Check) {
	c.t.Helper()
	for _, check := range checks {
		for _, command := range findingOf(report, check).Commands {
			if check == doctor.RecoveryHold {
				command += " --yes" // it asks first
			}
			c.awaitSluice(0, "", strings.Fields(command)[1:]...)
		}
	}
	c.awaitReport(nil, func(report doctor.Report, _ int) error {
		for _, check := range checks {
			if findingOf(report, check).Check != "" || len(report.Unchecked) > 0 {
				return fmt.Errorf("%s is not known to be cured", check)
			}
		}
		return nil
	})
}

func (c *cluster) createPlaced(name string, settings map[string]string, placement ...[]client.BrokerID) {
	c.t.Helper()
	_, err := c.client().Admin().CreateTopic(testContext(c.t), client.NewTopic{Name: name, Placement: placement, Settings: settings})
	must(c.t, err)
}

// leaveBehind gives a group that has no members an offset at the start of a topic.
func (c *cluster) leaveBehind(group, topic string) {
	c.t.Helper()
	c.awaitSluice(0, "", "group", "reset", group, "--topic", topic, "--to", "earliest")
}

// TestTheDoctorFindsWhatIsDoneToACluster causes one trouble after another, and takes the doctor's advice where it can.
func TestTheDoctorFindsWhatIsDoneToACluster(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, func(o *devcluster.Options) { o.Faults = true }, withSetting("broker.rack", "a"),
		withSetting("offsets.topic.num.partitions", "1"), withSetting("transaction.state.log.num.partitions", "1"))
	all := []client.BrokerID{1, 2, 3}

	t.Log("settings, leaders and disks")
	c.createPlaced("single", nil, []client.BrokerID{3})
	c.createPlaced("lax", map[string]string{"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}, all)
	c.createPlaced("strict", map[string]string{"min.insync.replicas": "3"}, all)
	c.createPlaced("skewed", nil, slices.Repeat([][]client.BrokerID{all}, 6)...)
	c.awaitSluice(0, "", "cluster", "alter", "--set", "recovery.hold=true")
	c.disk(devcluster.DiskFault{UsedPercent: 93}, 2)
	report := c.awaitDiagnoses(diagnoses{
		doctor.OneReplica: "single", doctor.MinISROne: "lax", doctor.MinISRAll: "strict", doctor.UncleanElections: "lax",
		doctor.OneRack: `skewed, partitions 0, 1, 2, 3, 4 and 5: all in rack "a"`, doctor.SkewedLeaders: "broker 1 leads",
		doctor.RecoveryHold: "recovery.hold", doctor.DiskFilling: "broker 2: 93% used",
	})
	c.healDisk(2)
	c.follow(report, doctor.OneReplica, doctor.MinISROne, doctor.MinISRAll, doctor.UncleanElections, doctor.SkewedLeaders, doctor.RecoveryHold)

	t.Log("groups and transactions")
	c.consumerStock("skewed", 6, 2)
	for _, group := range []string{"gone", "hung", "torn"} {
		c.leaveBehind(group, "skewed")
	}
	join := func(group string) *client.Consumer {
		member := c.consumer(group)
		must(t, member.Subscribe(testContext(t), "skewed"))
		return member
	}
	members := []*client.Consumer{join("hung"), join("torn")}
	for _, member := range members { // each finishes nothing, and so can give up no partition
		for held := 0; held < 12; {
			batch, err := member.Poll(testContext(t))
			must(t, err)
			held += batch.Len()
		}
	}
	members = append(members, join("torn"))
	c.begin(c.transactor("nightly", client.WithTransactionTimeout(5*patience)), "lax", "open")
	report = c.awaitDiagnoses(diagnoses{
		doctor.AbandonedGroups: `"gone" has 12 records of skewed waiting`, doctor.StuckGroups: `"hung" has 12 records`,
		doctor.StuckRebalances: `"torn" has been Reconciling`, doctor.StuckTransactions: `"nightly" has been open`,
	}, "--stuck-after", "1ms")
	c.awaitReport(nil, func(report doctor.Report, _ int) error {
		for _, check := range []doctor.Check{doctor.AbandonedGroups, doctor.StuckGroups, doctor.StuckRebalances} {
			if findingOf(report, check).Check != "" {
				return fmt.Errorf("%s is found before its time", check)
			}
		}
		return nil
	})
	c.follow(report, doctor.StuckTransactions)
	c.awaitNothingOpen("lax")
	for _, member := range members {
		must(t, member.Close())
	}

	t.Log("a move is throttled to nothing")
	moving := c.createSlowToMove(1)
	c.awaitSluice(0, "", "partition", "reassign", moving, "--partition", "0", "--to", "3", "--throttle", "1KiB", "--detach")
	c.awaitDiagnoses(diagnoses{doctor.StalledMoves: "coming no nearer"}, "--stuck-after", "1ms")

	t.Log("a broker and a controller die")
	c.createPlaced("alone", nil, []client.BrokerID{3})
	c.createPlaced("pair", map[string]string{"min.insync.replicas": "2"}, []client.BrokerID{1, 3})
	c.kill(3)
	c.expectEventOfFencing("lax", 3)
	active := c.activeController()
	standby := slices.DeleteFunc(c.ids(id.RoleController), func(n id.Node) bool { return n == active })[0]
	c.kill(standby)
	report = c.awaitDiagnoses(diagnoses{
		doctor.OfflinePartitions: "alone, partition 0: every record is on broker 3", doctor.UnderMinISR: "pair, partition 0: 1 in sync of the 2 needed, without broker 3",
		doctor.UnderReplicated: "lax, partition 0: out of sync on broker 3", doctor.BrokersDown: "broker 3", doctor.ControllersDown: fmt.Sprint("controller ", standby),
		doctor.StalledMoves: moving + "/0, to broker 3: broker 3 is out of service",
	})
	if first := report.Findings[0]; first.Check != doctor.OfflinePartitions || first.Severity != doctor.Critical {
		t.Errorf("the first finding is %+v", first)
	}
}

func TestTheDoctorExaminesASmallClusterAndOneWithoutAQuorum(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, func(o *devcluster.Options) { o.Faults = true }, withBrokers(2), withControllers(1),
		withSetting("replica.lag.time.max.ms", "200"), withSetting("offsets.topic.num.partitions", "1"))
	c.createPlaced("orders", nil, []client.BrokerID{1, 2})
	c.createPlaced("far", nil, []client.BrokerID{2})
	c.leaveBehind("billing", "orders")

	t.Log("a follower falls behind twice, and stays there")
	producer := c.producer()
	for range 2 {
		c.heal()
		c.awaitISR("orders", 2)
		c.cut(2, 1)
		c.send(producer, "orders", "acknowledged once broker 2 is out")
		c.awaitBrokersAgree()
	}
	c.awaitDiagnoses(diagnoses{
		doctor.LaggingReplicas: "times in orders/0\nbroker 2 runs, but has not caught up", doctor.FewControllers: "only controller 101",
		doctor.FewInternalReplicas: "__consumer_offsets: replicas 2",
	}, "--drops", "2", "--stuck-after", "1ms", "--timeout", "5s")
	c.heal()

	c.disk(devcluster.DiskFault{Full: true}, 2)
	must(t, producer.Post(testContext(t), client.Record{Topic: "far", Value: []byte("no room")}))
	c.awaitDiagnoses(diagnoses{doctor.DiskUnfit: "broker 2"})

	c.kill(101) // first, so that it cannot fence the broker
	c.kill(2)
	report := c.awaitDiagnoses(diagnoses{
		doctor.NoActiveController: "broker 1 says", doctor.BrokersDown: "broker 2", doctor.OfflinePartitions: "far, partition 0: led by broker 2",
	}, "--timeout", "3s")
	if !strings.Contains(fmt.Sprint(report.Unchecked), "the disk and followers of broker 2") {
		t.Errorf("it could not check %v", report.Unchecked)
	}
	c.awaitSluice(0, "a replica fell behind", "cluster", "events")

	c.kill(1)
	c.sluice("", "cluster", "doctor", "--timeout", "1s").expect(t, 1, "Error:")
	c.sluice("", "cluster", "doctor", "--skip", "nothing").expect(t, 2, "offline-partitions")
}

func TestTheDoctorSaysWhatItMayNotCheck(t *testing.T) {
	t.Parallel()
	c := sharedSecureCluster(t)
	name, super := topicName(t), c.superClient().Admin()
	admin := c.secureClient(client.WithTLS(c.clientCertificate(name, time.Time{}))).Admin()
	awaitGaps := func(want ...string) {
		t.Helper()
		eventually(t, func() error {
			facts, err := doctor.Gather(testContext(t), admin)
			gaps := fmt.Sprint(doctor.Diagnose(facts, doctor.DefaultThresholds()).Unchecked)
			if err != nil || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(gaps, text) }) {
				return fmt.Errorf("the gaps are %s (%w)", gaps, err)
			}
			return nil
		})
	}
	awaitGaps("brokers, controllers", "CLUSTER_AUTHORIZATION_FAILED", "Describe on every topic", "Describe on every transactional id")

	_, err := super.CreateTopic(testContext(t), client.NewTopic{Name: name, Partitions: 1})
	must(t, err)
	_, err = super.CreateACLs(testContext(t), []acl.Rule{{
		Permission: acl.Allow, Principal: "User:CN=" + name, Host: acl.Wildcard, Operation: acl.Describe, Pattern: acl.Resource{Type: acl.Topic, Name: name}.Literal(),
	}}, client.ACLOptions{})
	must(t, err)
	awaitGaps("unclean elections in 1 topic the caller lacks DescribeConfigs")
}
