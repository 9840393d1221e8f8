package metadata

import (
	"fmt"
	"math"
	"strings"

	"github.com/sluicemq/sluice/priority"
)

// LanesOf returns the lanes that a topic's own settings give it.
func LanesOf(settings map[string]string) (priority.Lanes, error) {
	return priority.ParseLanes(settings[priority.LanesSetting], strings.TrimSpace(settings[priority.DefaultSetting]))
}

// PartitionsIn returns the partitions in a number of slots. A number that is out of range stays so.
func PartitionsIn(slots int32, lanes priority.Lanes) int32 {
	if slots < 1 || slots > math.MaxInt32/priority.MaxLevels {
		return slots
	}
	return slots * int32(lanes.Width())
}

// The two settings are read together, by [LanesOf].

func (s Setting[C]) lanes() Setting[C] {
	s.Kind, s.longest = KindString, priority.MaxLevels*maxValueLength
	s.Allowed = fmt.Sprintf("up to %d of NAME:WEIGHT with commas between, such as high:6,normal:3,low:1; "+
		"names differ and have up to %d letters, digits, dots, underscores or dashes, and weights are from 1 to %d",
		priority.MaxLevels, priority.MaxName, priority.MaxWeight)
	s.valid = func(value string) bool {
		_, err := priority.Parse(value)
		return err == nil
	}
	s.store = func(*C, string) {}
	return s
}

func (s Setting[C]) laneName() Setting[C] {
	s.Kind, s.Allowed = KindString, "the name of one of the topic's lanes"
	s.valid = func(value string) bool { return len(strings.TrimSpace(value)) <= priority.MaxName }
	s.store = func(*C, string) {}
	return s
}
