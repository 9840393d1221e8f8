package priority

import (
	"cmp"

	"github.com/sluicemq/sluice/errcode"
)

// The topic settings that [ParseLanes] reads.
const (
	LanesSetting   = "priority.lanes"
	DefaultSetting = "priority.default"
)

// Lanes divides a topic into slots, each of which has one partition for each level. A key picks the slot, and a
// priority the lane. The zero value is that of a topic without lanes, where each partition is a slot.
type Lanes struct {
	Levels Levels
	// Default is the index of the lane for records without a priority.
	Default int
}

// ParseLanes reads the values of priority.lanes and priority.default. Its error is [errcode.InvalidConfig].
func ParseLanes(lanes, byDefault string) (Lanes, error) {
	levels, err := Parse(lanes)
	if err != nil {
		return Lanes{}, errcode.New(errcode.InvalidConfig, "%s cannot be %.80q: %v", LanesSetting, lanes, err)
	}
	l := Lanes{levels, levels.middle()}
	if l.Default, err = l.Find(byDefault); err != nil {
		return Lanes{}, errcode.New(errcode.InvalidConfig, "%s names no lane: %s", DefaultSetting, errcode.Message(err))
	}
	return l, nil
}

// Width returns the number of partitions in a slot.
func (l Lanes) Width() int { return cmp.Or(len(l.Levels), 1) }

// Find returns the index of the lane for a priority, which may be empty. Its error is [errcode.InvalidRecord].
func (l Lanes) Find(priority string) (int, error) {
	if priority == "" {
		return l.Default, nil
	}
	switch lane := l.Levels.Index(priority); {
	case lane >= 0:
		return lane, nil
	case len(l.Levels) == 0:
		return 0, errcode.New(errcode.InvalidRecord, "there is no lane %.50q: the topic was created without %s", priority, LanesSetting)
	default:
		return 0, errcode.New(errcode.InvalidRecord, "there is no lane %.50q: the topic's lanes are %s", priority, l.Levels.names())
	}
}

// Check refuses a record that names both a partition and a priority, unless the two agree.
func (l Lanes) Check(partition int, priority string) error {
	lane, err := l.Find(priority)
	if err == nil && priority != "" && partition%l.Width() != lane {
		return errcode.New(errcode.InvalidRecord, "partition %d is not in the lane %s; give the partition or the priority", partition, priority)
	}
	return err
}

// Partition returns the partition that is a lane of a slot.
func (l Lanes) Partition(slot, lane int) int { return slot*l.Width() + lane }

// Name returns the name of a partition's lane, or "" if there are no lanes.
func (l Lanes) Name(partition int) string {
	if len(l.Levels) == 0 {
		return ""
	}
	return l.Levels[partition%len(l.Levels)].Name
}
