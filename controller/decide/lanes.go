package decide

import (
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/priority"
)

// checkSlots refuses a number of partitions that would leave a slot without some of its lanes.
func checkSlots(lanes priority.Lanes, partitions int) error {
	if width := lanes.Width(); partitions%width != 0 {
		return errcode.New(errcode.InvalidPartitions, "a topic with %d lanes needs a multiple of %[1]d partitions, such as %d, and not %d",
			width, (partitions/width+1)*width, partitions)
	}
	return nil
}

// checkSameLanes refuses settings under which a topic's records would be in other lanes than they were written to.
func checkSameLanes(t *metadata.Topic, settings map[string]string) error {
	if wanted, _ := priority.Parse(settings[priority.LanesSetting]); !slices.Equal(wanted, t.Config.Lanes.Levels) {
		return errcode.New(errcode.InvalidConfig, "%s is fixed when a topic is created, and is %q for %q; create another topic",
			priority.LanesSetting, t.Config.Lanes.Levels, t.Name)
	}
	return nil
}

// byLane deals an even placement out one lane at a time, so that each lane is spread over the brokers too. In
// the order given, three brokers would each lead all of one of three lanes.
func byLane(placement []nodes, lanes priority.Lanes, had int) []nodes {
	width := lanes.Width()
	dealt, slots := make([]nodes, len(placement)), len(placement)/width
	for i, replicas := range placement {
		dealt[lanes.Partition(i%slots, (i/slots+had/width)%width)] = replicas
	}
	return dealt
}
