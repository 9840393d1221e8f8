package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/metadata"
)

const (
	// A run has no faults until calmTime, and then has them for stormTime.
	calmTime, stormTime = time.Second, 12 * time.Second

	flushSetting = "flush.messages"

	// One seed in this many has transactions.
	transactionalSeeds = 3
	// One seed in this many has moves.
	movingSeeds = 4
)

// plan is what a seed fixes for a whole run. Runs differ widely, because a bug that needs five faults of two
// kinds in a row shows soonest in a run that has only those kinds.
type plan struct {
	brokers int
	topics  []topicPlan

	sessionTimeout, maxLag, diskTimeout   time.Duration
	checkpointInterval, rebalanceInterval time.Duration

	latency, syncTime time.Duration
	// writeInterval is the longest that a producer pauses between batches.
	writeInterval time.Duration

	// faults holds a fault once for each share that it has.
	faults []fault
	// faultInterval is the longest time between faults, and outage the longest that one lasts.
	faultInterval, outage time.Duration
	// mishaps is the share of messages that go wrong, and ambushes that of decisions which a fault follows.
	mishaps, ambushes float64

	// transactors counts the transactional ids. brokenCalls is the share of their messages of which a copy comes late.
	transactors int
	brokenCalls float64
}

type topicPlan struct {
	name                 string
	partitions, replicas int
	settings             map[string]string
}

func drawPlan(d dice) plan {
	const ms = time.Millisecond
	timeout := pick(d, 600*ms, 1000*ms, 1000*ms, 3000*ms)
	p := plan{
		brokers:        pick(d, 3, 3, 3, 4, 5),
		sessionTimeout: timeout, maxLag: pick(d, timeout/4, timeout, 3*timeout), diskTimeout: pick(d, timeout/2, 2*timeout),
		checkpointInterval: pick(d, 0, 2*time.Second, time.Minute), rebalanceInterval: pick(d, 0, 300*ms, 2000*ms),
		latency: pick(d, ms, 5*ms, 30*ms), syncTime: pick(d, ms, 10*ms, 100*ms), writeInterval: pick(d, 100*ms, 300*ms, 1000*ms),
		faultInterval: pick(d, 300*ms, 1000*ms, 2000*ms), outage: pick(d, timeout, 3*timeout, 6*timeout),
		mishaps: pick(d, 0, 0.002, 0.02, 0.1), ambushes: pick(d, 0, 0.1, 0.4),
	}
	share := pick(d, 0.2, 0.5, 1)
	for len(p.faults) == 0 {
		for _, f := range faults() {
			for range 3 {
				if d.chance(share / 2) {
					p.faults = append(p.faults, f)
				}
			}
		}
	}
	// One topic that promises little shields its brokers from the faults that destroy data.
	guarded, flush := d.chance(0.6), pick(d, 0, 0.5, 1)
	for i := range pick(d, 1, 1, 2) {
		t := topicPlan{name: string(rune('a' + i)), partitions: pick(d, 1, 1, 2), replicas: min(pick(d, 1, 2, 3, 3, 3, 3, 4, 5), p.brokers)}
		minISR := 1 + d.IntN(t.replicas)
		if guarded {
			t.replicas = max(t.replicas, 2)
			minISR = pick(d, 2, max(minISR, 2))
		}
		t.settings = map[string]string{
			metadata.MinISRSetting: strconv.Itoa(minISR),
			"segment.bytes":        pick(d, "1024", "1024", "4096", "1048576"),
			"index.interval.bytes": pick(d, "1", "300", "4096"),
		}
		if d.chance(flush) {
			t.settings[flushSetting] = "1"
		} else if d.chance(0.2) {
			t.settings[pick(d, flushSetting, "flush.ms")] = "20"
		}
		drawCleaning(d, t.settings)
		p.topics = append(p.topics, t)
	}
	return p
}

func (p *plan) addTransactions(d dice) {
	p.transactors, p.brokenCalls = pick(d, 1, 2, 3), pick(d, 0, 0.05, 0.3)
	p.latency, p.topics[0].partitions = max(p.latency, 20*time.Millisecond), 2 // a faster network would only make more of the same
	for _, t := range p.topics {
		delete(t.settings, "cleanup.policy") // the checks of compaction do not know of transactions
	}
	p.topics = append(p.topics, topicPlan{
		name: metadata.TransactionsTopic, partitions: pick(d, 1, 2), replicas: 3,
		settings: map[string]string{metadata.MinISRSetting: pick(d, "1", "2", "2"), "segment.bytes": "4096"},
	})
	for range len(p.faults)/8 + d.IntN(2) {
		p.faults = append(p.faults, (*world).replaceTransactor)
	}
}

func (p plan) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d brokers, session timeout %s, longest lag %s, disk timeout %s", p.brokers, p.sessionTimeout, p.maxLag, p.diskTimeout)
	for _, t := range p.topics {
		fmt.Fprintf(&text, "; topic %s with %d replicas and %v", t.name, t.replicas, t.settings)
	}
	return text.String()
}
