// Package priority names levels of priority, and maps them to a topic's partitions as lanes or as buckets.
// Brokers and clients share this arithmetic, and stored records depend on it, so it never changes.
package priority

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The limits of a list of levels.
const (
	MaxLevels = 10
	MaxWeight = 1000
	// MaxName is the longest name of a lane or a bucket.
	MaxName = 32
)

var legalName = regexp.MustCompile(fmt.Sprintf(`^[A-Za-z0-9._-]{1,%d}$`, MaxName))

// Level is a lane, a bucket or a topic, with its share in relation to the others.
type Level struct {
	Name   string
	Weight int
}

// Levels has the highest first.
type Levels []Level

// Parse reads the names and weights of lanes or buckets, as in "high:6,normal:3,low:1". Blank text has none.
func Parse(text string) (Levels, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var levels Levels
	for item := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(strings.TrimSpace(item), ":")
		weight, err := strconv.Atoi(number)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%.50q is not NAME:WEIGHT", item)
		case !legalName.MatchString(name):
			return nil, fmt.Errorf("the name %.50q is not 1 to %d ASCII letters, digits, '.', '_' and '-'", name, MaxName)
		}
		levels = append(levels, Level{name, weight})
	}
	if err := levels.Check(); err != nil {
		return nil, err
	}
	return levels, nil
}

// Check refuses too many levels, a name that is empty or comes twice, and a weight that is out of range.
func (l Levels) Check() error {
	if len(l) > MaxLevels {
		return fmt.Errorf("there are %d levels, and the limit is %d", len(l), MaxLevels)
	}
	for i, level := range l {
		switch {
		case level.Name == "":
			return errors.New("a level has no name")
		case l.Index(level.Name) < i:
			return fmt.Errorf("%.50q is named twice", level.Name)
		case level.Weight < 1 || level.Weight > MaxWeight:
			return fmt.Errorf("the weight of %.50q is %d, and must be from 1 to %d", level.Name, level.Weight, MaxWeight)
		}
	}
	return nil
}

// Index returns the place of the level with that name, or -1.
func (l Levels) Index(name string) int {
	return slices.IndexFunc(l, func(level Level) bool { return level.Name == name })
}

// Total returns the sum of the weights.
func (l Levels) Total() (total int) {
	for _, level := range l {
		total += level.Weight
	}
	return total
}

// String returns the form that [Parse] reads.
func (l Levels) String() string {
	items := make([]string, len(l))
	for i, level := range l {
		items[i] = level.Name + ":" + strconv.Itoa(level.Weight)
	}
	return strings.Join(items, ",")
}

// middle is the level of a record that names none. Of two, it is the lower.
func (l Levels) middle() int { return len(l) / 2 }

func (l Levels) names() string {
	names := make([]string, len(l))
	for i, level := range l {
		names[i] = level.Name
	}
	return strings.Join(names, ", ")
}
