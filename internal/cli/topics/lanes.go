package topics

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/terminal"
)

// topicLaneJSON is what one lane holds, over all slots. Records and AgeSeconds are -1 if they are not known.
type topicLaneJSON struct {
	Name       string  `json:"name"`
	Weight     int     `json:"weight"`
	Default    bool    `json:"default"`
	Records    int64   `json:"records"`
	AgeSeconds float64 `json:"ageSeconds"`
}

// groupLaneJSON is a group's lag in one lane of a topic, over all slots.
type groupLaneJSON struct {
	Topic string `json:"topic"`
	Lane  string `json:"lane"`
	lagJSON
}

// add takes in another partition. A sum of which a part is not known is not known.
func (l *lagJSON) add(other lagJSON) {
	if l.Lag < 0 || other.Lag < 0 {
		*l = lagJSON{client.UnknownLag, client.UnknownLag}
		return
	}
	l.Lag, l.LagSeconds = l.Lag+other.Lag, max(l.LagSeconds, other.LagSeconds)
}

func topicLanes(topic client.TopicDescription) (lanes []topicLaneJSON) {
	for lane, level := range topic.Lanes.Levels {
		sum := lagJSON{0, client.UnknownLag}
		for slot := range slices.Chunk(topic.Partitions, topic.Lanes.Width()) {
			p, held := slot[lane], lagJSON{client.UnknownLag, client.UnknownLag}
			if p.Err == nil {
				held.Lag = int64(p.EndOffset - p.StartOffset)
			}
			if p.Age != client.UnknownLag {
				held.LagSeconds = p.Age.Round(time.Millisecond).Seconds()
			}
			sum.add(held)
		}
		lanes = append(lanes, topicLaneJSON{level.Name, level.Weight, lane == topic.Lanes.Default, sum.Lag, sum.LagSeconds})
	}
	return lanes
}

func topicLanesTable(topic client.TopicDescription) *terminal.Table {
	table := terminal.NewTable("LANE", "WEIGHT", "DEFAULT", "RECORDS", "AGE")
	for _, lane := range topicLanes(topic) {
		byDefault := "no"
		if lane.Default {
			byDefault = "yes"
		}
		table.Add(lane.Name, command.Known(lane.Weight), byDefault, command.Known(lane.Records), lagJSON{LagSeconds: lane.AgeSeconds}.age())
	}
	return table
}

func groupLanes(partitions []groupPartitionJSON) (lanes []groupLaneJSON) {
	for _, p := range partitions {
		switch i := slices.IndexFunc(lanes, func(l groupLaneJSON) bool { return l.Topic == p.Topic && l.Lane == p.Lane }); {
		case i >= 0:
			lanes[i].add(p.lagJSON)
		case p.Lane != "":
			lanes = append(lanes, groupLaneJSON{p.Topic, p.Lane, p.lagJSON})
		}
	}
	return lanes
}

func groupLanesTable(lanes []groupLaneJSON) *terminal.Table {
	table := terminal.NewTable("TOPIC", "LANE", "LAG", "AGE")
	for _, lane := range lanes {
		table.Add(lane.Topic, lane.Lane, command.Known(lane.Lag), lane.age())
	}
	return table
}
