package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/doctor"
	"github.com/sluicemq/sluice/metadata"
)

func TestTheDoctorFindsAGroupThatNeverCommits(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("offsets.topic.num.partitions", "1"))
	c.createPlaced("orders", nil, []client.BrokerID{1})
	c.consumerStock("orders", 1, 3)
	member := c.consumer("hung")
	must(t, member.Subscribe(testContext(t), "orders"))
	_, err := member.Poll(testContext(t)) // and it never finishes what it got
	must(t, err)

	report := c.awaitDiagnoses(diagnoses{doctor.UncommittedGroups: `"hung" has 3 records of orders waiting`}, "--stuck-after", "1ms")
	if f := findingOf(report, doctor.StuckGroups); f.Check != "" {
		t.Errorf("it is also told as %+v", f)
	}
	for _, flags := range [][]string{{"--stuck-after", "1h"}, {"--stuck-after", "1ms", "--skip", string(doctor.UncommittedGroups)}} {
		report := c.awaitReport(flags, func(report doctor.Report, _ int) error {
			if len(report.Unchecked) > 0 {
				return fmt.Errorf("it could not check %v", report.Unchecked)
			}
			return nil
		})
		if f := findingOf(report, doctor.UncommittedGroups); f.Check != "" {
			t.Errorf("with %v it finds %+v", flags, f)
		}
	}
	must(t, member.Close())
}

func TestTheDoctorFindsAnOrphanedTransaction(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("transaction.state.log.num.partitions", "1"))
	topic := c.createTopic(1, 1)
	c.begin(c.transactor("lost", client.WithTransactionTimeout(5*patience)), topic, "orphan")
	c.send(c.producer(), topic, "behind")

	t.Log("the only copy of the coordinator's log is lost")
	c.kill(1)
	logs, err := filepath.Glob(filepath.Join(c.node(1).Dir, "logs", "*", metadata.TransactionsTopic+"-*"))
	if err != nil || len(logs) != 1 {
		t.Fatalf("the coordinator's logs are %v: %v", logs, err)
	}
	must(t, os.RemoveAll(logs[0]))
	c.start(1)

	report := c.awaitDiagnoses(diagnoses{doctor.StuckTransactions: "has one open in " + topic + "/0 that no coordinator knows of"})
	c.expectValues(topic)
	c.follow(report, doctor.StuckTransactions)
	c.expectValues(topic, "behind")
}

// The growth is a real broker's. A forecast takes ten minutes of it, so the test stretches the period that was reported.
func TestTheDoctorForecastsFromABrokersGrowth(t *testing.T) {
	t.Parallel()
	c := startCluster(t, func(o *devcluster.Options) { o.Faults = true }, withBrokers(1), withControllers(1))
	admin := c.client().Admin()
	awaitFacts := func(holds func(client.DiskStats) bool) (facts doctor.Facts) {
		t.Helper()
		eventually(t, func() (err error) {
			if facts, err = doctor.Gather(testContext(t), admin); err == nil && (len(facts.Brokers) != 1 || !holds(facts.Brokers[0].Disk)) {
				err = fmt.Errorf("the brokers are %+v", facts.Brokers)
			}
			return err
		})
		return facts
	}
	awaitFacts(func(d client.DiskStats) bool { return d.Total > 0 }) // by when the broker has noted its free space
	c.disk(devcluster.DiskFault{UsedPercent: 99}, 1)
	facts := awaitFacts(func(d client.DiskStats) bool { return d.Growth > 0 && d.GrowthPeriod > 0 && d.Free <= d.Total/100 })

	onlyForecasts := doctor.DefaultThresholds()
	onlyForecasts.DiskPercent = 100
	if f := findingOf(doctor.Diagnose(facts, onlyForecasts), doctor.DiskFilling); f.Check != "" {
		t.Errorf("a burst gives %+v", f)
	}
	facts.Brokers[0].Disk.GrowthPeriod = 10 * time.Minute
	if f := findingOf(doctor.Diagnose(facts, onlyForecasts), doctor.DiskFilling); !strings.Contains(fmt.Sprint(f.Details), "it is full in") {
		t.Errorf("growth that lasts gives %+v, from %+v", f, facts.Brokers[0].Disk)
	}
}
