package metadata

import (
	"reflect"

	"github.com/sluicemq/sluice/internal/id"
)

// Delta is what differs between two images, in the order of [Image.Topics].
type Delta struct {
	// Changed holds the partitions that are new or have changed, or whose topic's Config has.
	Changed []id.TopicPartition
	// Removed holds the topics that only the earlier image has. That alone is no reason to delete their
	// data: see [Image.Deleted].
	Removed []id.Topic
}

// Diff compares two images of one cluster, however many entries lie between them.
func Diff(earlier, later *Image) Delta {
	var delta Delta
	earlier.topics.compare(&later.topics, func(was, is *Topic) {
		if is == nil {
			delta.Removed = append(delta.Removed, was.ID)
			return
		}
		reconfigured := was != nil && was.Config != is.Config && !reflect.DeepEqual(was.Config, is.Config)
		for i, p := range is.Partitions {
			if reconfigured || !was.holds(i, p) {
				delta.Changed = append(delta.Changed, id.TopicPartition{Topic: is.ID, Partition: id.Partition(i)})
			}
		}
	})
	return delta
}
