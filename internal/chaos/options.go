package chaos

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/metadata"
)

// The limits of a run. Its history is kept in memory, which bounds the records.
const (
	MinRate    = 10
	MaxRate    = 20_000
	MaxRecords = 5_000_000
)

const (
	minISRSetting = "min.insync.replicas"
	flushSetting  = "log.flush.interval.messages"
)

// hurried are the settings that differ from the defaults, unless the user gives them. They make the cluster do
// in seconds what it otherwise does in minutes or days, and leave no internal partition unused, so that a
// fault aimed at a coordinator hits one.
var hurried = map[string]string{
	"replica.lag.time.max.ms":                    "3000",
	"disk.stall.timeout.ms":                      "2000",
	"leader.imbalance.check.interval.seconds":    "2",
	"log.flush.offset.checkpoint.interval.ms":    "1000",
	"log.scrub.bytes.per.second":                 "268435456",
	"offsets.topic.num.partitions":               "1",
	"transaction.state.log.num.partitions":       "2",
	"log.retention.check.interval.ms":            "500",
	"log.segment.bytes":                          "262144",
	"metadata.log.max.entries.between.snapshots": "16",
}

// Options describes a run.
type Options struct {
	// Duration is how long faults are injected.
	Duration time.Duration
	Seed     uint64
	Faults   []schedule.Kind
	Workload workload.Workload
	Acks     client.Acks
	// Rate is the records written a second.
	Rate int
	// Settings go to the nodes. A topic's setting stands for the broker's that gives its default.
	Settings map[string]string
	// Secure turns on TLS, authentication and ACLs.
	Secure bool
}

// Check returns the first reason why the options make no run.
func (o Options) Check() error {
	switch {
	case o.Duration.Seconds()*float64(o.Rate) > MaxRecords:
		return fmt.Errorf("%s records a second for %v are more than the %s that a run can check; lower --rate or --duration",
			terminal.Number(o.Rate), o.Duration, terminal.Number(MaxRecords))
	case o.Workload.Idempotent && o.Acks != client.AcksAll:
		return fmt.Errorf("--workload %s needs --acks all", o.Workload.Name)
	case o.Settings["log.scrub.bytes.per.second"] == "0" && slices.Contains(o.Faults, schedule.Disk):
		return errors.New("without the scrub a flipped byte may never be found; leave log.scrub.bytes.per.second on, or disk out of --faults")
	}
	settings := o.nodeSettings()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := devcluster.CheckSetting(config.Assignment{Name: name, Value: settings[name], Origin: "--set"}); err != nil {
			return err
		}
	}
	return nil
}

// Brokers is how many the cluster has: one for each replica, and a spare if partitions are to move.
func (o Options) Brokers() int {
	if slices.Contains(o.Faults, schedule.Reassign) {
		return workload.Replicas + 1
	}
	return workload.Replicas
}

func (o Options) nodeSettings() map[string]string {
	settings := maps.Clone(hurried)
	for _, name := range slices.Sorted(maps.Keys(o.Settings)) {
		value := o.Settings[name]
		if ofTopics, err := metadata.FindTopicSetting(name); err == nil && ofTopics.BrokerName != "" {
			name = ofTopics.BrokerName
		}
		settings[name] = value
	}
	return settings
}

// promise is what the settings survive with acks=all. Weaker acks get the same faults, which shows what they lose.
func (o Options) promise() schedule.Promise {
	const defaultMinISR = 2
	settings := o.nodeSettings()
	minISR, err := strconv.Atoi(settings[minISRSetting])
	if err != nil {
		minISR = defaultMinISR
	}
	flush, _ := strconv.Atoi(settings[flushSetting])
	return schedule.Promise{Losses: min(minISR, workload.Replicas) - 1, Synced: flush == 1}
}

// Promise says in words how far the schedule goes.
func (o Options) Promise() string {
	promise := o.promise()
	text := fmt.Sprintf("At most %s at a time lost data.", terminal.Count(promise.Losses, "broker"))
	if promise.Losses == 0 {
		text = "No broker lost data."
	}
	if promise.Synced {
		text += " Power could fail on all nodes at once."
	}
	if o.Acks != client.AcksAll {
		text += fmt.Sprintf(" acks=%s does not promise to survive these faults.", o.Acks)
	}
	return text
}
