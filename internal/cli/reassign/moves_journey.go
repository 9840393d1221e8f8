package reassign

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
)

// stallNotice is how long moves may gain nothing before the user is told. It outlasts a failover.
const stallNotice = 15 * time.Second

// A journey judges the progress of some moves from successive looks at them.
type journey struct {
	targets map[client.TopicPartition][]client.BrokerID
	// left counts the moves under way, and bytes is what they have yet to copy, or -1.
	left  int
	bytes int64
	// least is the fewest bytes since peak, the most, which was seen at peaked.
	least, peak int64
	peaked      time.Time
	// advanced is when a move last ended, or least fell.
	advanced time.Time
	// told has the warnings that were given and still hold.
	told map[string]bool
}

func newJourney(now time.Time, moves []client.Move) *journey {
	j := &journey{targets: map[client.TopicPartition][]client.BrokerID{}, left: len(moves), bytes: -1, peak: -1, advanced: now}
	for _, m := range moves {
		j.targets[m.TopicPartition] = m.To
	}
	return j
}

// see takes in all the moves of the cluster, and returns what the user should newly be warned of.
func (j *journey) see(now time.Time, under []client.MoveStatus) (warnings []string) {
	left, bytes, blocked := 0, int64(-1), map[string][]client.TopicPartition{}
	for _, m := range under {
		if !slices.Equal(j.targets[m.TopicPartition], m.To) {
			continue
		}
		left++
		if why := Obstacle(m); why != "" {
			blocked[why] = append(blocked[why], m.TopicPartition)
		} else if n := BytesLeft(m); n >= 0 {
			bytes = max(bytes, 0) + n
		}
	}
	if left < j.left || bytes >= 0 && bytes < j.least {
		j.advanced, j.least = now, max(bytes, 0)
	}
	if bytes > j.peak { // what follows a new peak is progress again, as when a target has lost its copy
		j.peak, j.peaked, j.least = bytes, now, bytes
	}
	j.left, j.bytes = left, bytes

	holding := map[string]bool{}
	warn := func(key, text string) {
		if holding[key] = true; !j.told[key] {
			warnings = append(warnings, text)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(blocked)) {
		warn(why, fmt.Sprintf("%s cannot finish: %s. Start the brokers that are down, choose another target, or cancel.", nameSome(blocked[why]), why))
	}
	if bytes > 0 && now.Sub(j.advanced) >= stallNotice {
		warn("outrun", fmt.Sprintf("The copies are not catching up, with %s to go. They cannot finish while records are written "+
			`faster than they are copied. Raise the throttle with "sluice partition reassign --throttle RATE".`, terminal.Bytes(bytes)))
	}
	j.told = holding
	return warnings
}

// status says in one line how far the moves are.
func (j *journey) status(now time.Time) string {
	text := fmt.Sprintf("%s of %s done", terminal.Number(len(j.targets)-j.left), terminal.Count(len(j.targets), "move"))
	if j.bytes < 0 {
		return text
	}
	text += ", " + terminal.Bytes(j.bytes) + " to copy"
	if gained, took := j.peak-j.bytes, now.Sub(j.peaked); gained > 0 && took >= time.Second && now.Sub(j.advanced) < stallNotice {
		const year = 365 * 24 * time.Hour
		rate := float64(gained) / took.Seconds()
		rest := time.Duration(min(float64(j.bytes)/rate, year.Seconds())+1) * time.Second
		text += fmt.Sprintf(", gaining %s/s, about %v left", terminal.Bytes(int64(rate)), rest)
	}
	return text
}

// Obstacle says why a move cannot go on, or nothing if it can.
func Obstacle(m client.MoveStatus) string {
	if m.Leader == client.NoBroker {
		return "there is no leader to copy from"
	}
	if slices.Equal(m.From, m.To) {
		return "it is cancelled, but too few of its old replicas are in sync"
	}
	awaited := slices.DeleteFunc(slices.Clone(m.Targets), func(t client.MoveTarget) bool { return t.InSync })
	// A replica that stays is waited for only if those that are added are too few without it.
	if added := slices.DeleteFunc(slices.Clone(awaited), func(t client.MoveTarget) bool { return slices.Contains(m.From, t.Broker) }); len(added) > 0 {
		awaited = added
	}
	for _, t := range awaited {
		if t.State != client.BrokerActive {
			return fmt.Sprintf("broker %d is out of service", t.Broker)
		}
	}
	return ""
}

// BytesLeft returns what the replicas that a move adds have yet to copy, or -1.
func BytesLeft(m client.MoveStatus) (sum int64) {
	for _, t := range m.Targets {
		if t.BytesLeft < 0 && !slices.Contains(m.From, t.Broker) {
			return -1
		}
		sum += max(t.BytesLeft, 0)
	}
	return sum
}
