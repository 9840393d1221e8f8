package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

var (
	noon    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	hourAgo = noon.Add(-time.Hour)
	orders0 = client.TopicPartition{Topic: "orders"}
)

func healthy() Facts {
	all := []client.BrokerID{1, 2, 3}
	f := Facts{Time: noon, Topics: []client.Topic{{Name: "orders", Partitions: []client.PartitionInfo{{Leader: 1, Replicas: all, ISR: all, MinISR: 2}}}}}
	for _, b := range all {
		f.Status.Brokers = append(f.Status.Brokers, client.BrokerStatus{ID: b, State: client.BrokerActive, Alive: true, Leaders: 100, Replicas: 300})
		f.Brokers = append(f.Brokers, client.BrokerStats{Broker: b, Time: noon, Started: hourAgo, Disk: client.DiskStats{Total: 1000, Free: 500}})
	}
	return f
}

func group(state string, members int, lanes ...client.Lag) []client.GroupLag {
	g := client.GroupLag{GroupSummary: client.GroupSummary{Name: "billing", State: state, Members: members}, StateSince: hourAgo}
	for _, lag := range lanes {
		g.Lanes = append(g.Lanes, client.LaneLag{Topic: "orders", Lag: lag})
	}
	return []client.GroupLag{g}
}

func drops(n int, cause client.EventCause, at time.Time) []client.PartitionEvent {
	return slices.Repeat([]client.PartitionEvent{{TopicPartition: orders0, Time: at, Cause: cause, OldISR: []client.BrokerID{1, 2}, ISR: []client.BrokerID{1}}}, n)
}

func moving(f *Facts, before, after int64) {
	move := func(left int64) []client.MoveStatus {
		return []client.MoveStatus{{Move: client.Move{TopicPartition: orders0}, Leader: 1, Targets: []client.MoveTarget{{Broker: 2, State: client.BrokerActive, BytesLeft: left}}}}
	}
	f.EarlierMoves, f.Moves = move(before), move(after)
	f.Brokers[0].Followers = []client.FollowerLag{{TopicPartition: orders0, Follower: 2, Moving: true, Time: time.Hour}}
}

// Each trouble is caused for real in the integration tests. These are the borders between trouble and health.
func TestWhereTroubleBegins(t *testing.T) {
	waiting := client.Lag{Records: 5, Age: time.Hour, CommittedAt: hourAgo}
	untouched := client.Lag{Records: 5, Age: time.Hour}
	out := []client.FollowerLag{{TopicPartition: orders0, Follower: 2, Time: time.Hour}}
	for _, test := range []struct {
		name   string
		change func(*Facts)
		want   Check
	}{
		{"nothing", func(*Facts) {}, ""},
		{"nothing is known", func(f *Facts) { *f = Facts{} }, ""},
		{"a group is stuck", func(f *Facts) { f.Groups = group("Stable", 1, waiting) }, StuckGroups},
		{"a group has never committed", func(f *Facts) { f.Groups = group("Stable", 1, untouched) }, UncommittedGroups},
		{"a new group has not committed yet", func(f *Facts) { f.Groups = group("Stable", 1, untouched); f.Groups[0].StateSince = noon }, ""},
		{"a group has had nothing to commit", func(f *Facts) { f.Groups = group("Stable", 1, client.Lag{}) }, ""},
		{"a low lane waits for a busy one", func(f *Facts) { f.Groups = group("Stable", 1, client.Lag{CommittedAt: noon}, waiting) }, ""},
		{"a quiet topic gets a record", func(f *Facts) { f.Groups = group("Stable", 1, client.Lag{Records: 1, CommittedAt: hourAgo}) }, ""},
		{"members have just come", func(f *Facts) { f.Groups = group("Stable", 1, waiting); f.Groups[0].StateSince = noon }, ""},
		{"a rebalance is only that", func(f *Facts) { f.Groups = group("PreparingRebalance", 2, waiting) }, StuckRebalances},
		{"members are gone", func(f *Facts) { f.Groups = group("Empty", 0, waiting) }, AbandonedGroups},
		{"three drops", func(f *Facts) { f.Events = drops(3, client.CauseFellBehind, noon) }, LaggingReplicas},
		{"two drops", func(f *Facts) { f.Events = drops(2, client.CauseFellBehind, noon) }, ""},
		{"old drops", func(f *Facts) { f.Events = drops(3, client.CauseFellBehind, hourAgo.Add(-time.Second)) }, ""},
		{"three restarts", func(f *Facts) { f.Events = drops(3, client.CauseBrokerStopping, noon) }, ""},
		{"a follower stays out", func(f *Facts) { f.Brokers[0].Followers = out }, LaggingReplicas},
		{"a follower has just started", func(f *Facts) { f.Brokers[0].Followers, f.Brokers[1].Started = out, noon }, ""},
		{"a disk is full in 5 h", func(f *Facts) { f.Brokers[0].Disk.Growth, f.Brokers[0].Disk.GrowthPeriod = 100, time.Hour }, DiskFilling},
		{"a disk is full in 50 h", func(f *Facts) { f.Brokers[0].Disk.Growth, f.Brokers[0].Disk.GrowthPeriod = 10, time.Hour }, ""},
		{"a burst of writes", func(f *Facts) { f.Brokers[0].Disk.Growth, f.Brokers[0].Disk.GrowthPeriod = 100, time.Minute }, ""},
		{"a move gets on", func(f *Facts) { moving(f, 10, 9) }, ""},
		{"a move loses ground", func(f *Facts) { moving(f, 10, 11) }, StalledMoves},
		{"a move's leader is silent", func(f *Facts) { moving(f, -1, -1) }, ""},
		{"a little skew", func(f *Facts) { f.Status.Brokers[0].Leaders = 110 }, ""},
		{"a broker leads nothing", func(f *Facts) { f.Status.Brokers[0].Leaders = 0 }, SkewedLeaders},
		{"a broker is leaving", func(f *Facts) { f.Status.Brokers[0].Leaders, f.Status.Brokers[0].Leaving = 0, true }, ""},
		{"two racks", func(f *Facts) {
			f.Status.Brokers[0].Rack, f.Status.Brokers[1].Rack, f.Status.Brokers[2].Rack = "a", "a", "b"
		}, ""},
		{"a young transaction", func(f *Facts) { f.Transactions = []client.TransactionInfo{{State: "Ongoing", Started: noon}, {}} }, ""},
		{"a commit that cannot end", func(f *Facts) { f.Transactions = []client.TransactionInfo{{State: "PrepareCommit", Started: hourAgo}} }, StuckTransactions},
		{"an orphan", func(f *Facts) { f.Orphans = []client.OpenTransaction{{ProducerID: 7}} }, StuckTransactions},
	} {
		facts := healthy()
		test.change(&facts)
		var got []string
		for _, f := range Diagnose(facts, DefaultThresholds()).Findings {
			got = append(got, string(f.Check))
		}
		if strings.Join(got, ",") != string(test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestLikeFindingsAreFolded(t *testing.T) {
	facts := healthy()
	facts.Topics = nil
	for i := range 150 {
		topic := client.Topic{Name: fmt.Sprint("t", i)}
		for p := range client.Partition(100) {
			topic.Partitions = append(topic.Partitions, client.PartitionInfo{Partition: p, Leader: client.NoBroker, Replicas: []client.BrokerID{3, 1, 2}, MinISR: 2})
		}
		facts.Topics = append(facts.Topics, topic)
	}
	findings := Diagnose(facts, DefaultThresholds()).Findings
	const first = "t0, partitions 0, 1, 2, 3, 4, 5, 6, 7 and 92 more: waiting to compare the logs of brokers 1, 2 and 3"
	if f := findings[0]; len(findings) != 1 || !strings.HasPrefix(f.Summary, "15,000 partitions are offline") ||
		f.Details[0] != first || len(f.Details) != maxDetails || f.Omitted != 50 || len(f.Commands) != maxCommands {
		t.Errorf("got %+v", findings)
	}
}

func TestTheWorstComeFirst(t *testing.T) {
	all := rules()
	for i, r := range all[1:] {
		if !all[i].severity.AtLeast(r.severity) {
			t.Errorf("%s comes after %s", r.check, all[i].check)
		}
	}
}

func TestANameInACommandStaysAName(t *testing.T) {
	for name, want := range map[string]string{
		"billing":    "sluice txn abort billing",
		"a; $(b) 'c": `sluice txn abort 'a; $(b) '"'"'c'`,
		"--producer": "sluice txn abort -- --producer",
		"a\x1b[2J":   "sluice txn abort NAME",
	} {
		if got := command("txn abort", name); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
