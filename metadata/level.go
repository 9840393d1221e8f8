package metadata

import (
	"cmp"
	"fmt"

	"github.com/sluicemq/sluice/errcode"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Level is what operators know as the metadata version: it says which records the metadata may hold, and so
// which features the cluster has. It only rises. Every entry and snapshot states it as its format.
type Level uint32

// The levels.
const (
	// FirstLevel is that of the first release.
	FirstLevel Level = 1
	// oldestLevel and newestLevel bound those with which this release can run.
	oldestLevel, newestLevel = FirstLevel, FirstLevel
)

// Support is a node's release, and the levels with which it can run. The zero value stands for a node that has
// not said, and which therefore supports only [FirstLevel].
type Support struct {
	Release  string
	Min, Max Level
}

// Supported returns the support of this program, which was released under the given name.
func Supported(release string) Support { return Support{release, oldestLevel, newestLevel} }

// SupportOf reads what a node has said, which may be nil.
func SupportOf(s *clusterv1.Support) Support {
	return Support{s.GetRelease(), Level(s.GetMinLevel()), Level(s.GetMaxLevel())}
}

// Message returns the form on the wire, which is nil for the zero value.
func (s Support) Message() *clusterv1.Support {
	if s == (Support{}) {
		return nil
	}
	return &clusterv1.Support{Release: s.Release, MinLevel: uint32(s.Min), MaxLevel: uint32(s.Max)}
}

// Lowest is the lowest level that the node supports.
func (s Support) Lowest() Level { return max(s.Min, FirstLevel) }

// Highest is the highest level that the node supports.
func (s Support) Highest() Level { return max(s.Max, FirstLevel) }

// Has reports whether the node can run in a cluster at that level.
func (s Support) Has(level Level) bool { return s.Lowest() <= level && level <= s.Highest() }

func (s Support) String() string {
	levels := fmt.Sprintf("%d to %d", s.Lowest(), s.Highest())
	if s.Lowest() == s.Highest() {
		levels = fmt.Sprintf("only %d", s.Lowest())
	}
	return fmt.Sprintf("release %s supports %s", cmp.Or(s.Release, "unknown"), levels)
}

// Check returns an [errcode.UnsupportedVersion] that tells a node's operator what to do, unless it has the level.
func (s Support) Check(level Level) error {
	switch {
	case level > s.Highest():
		return errcode.New(errcode.UnsupportedVersion, "the cluster has metadata version %d, and this node's %s; run a newer release", level, s)
	case level < s.Lowest():
		return errcode.New(errcode.UnsupportedVersion, "the cluster has metadata version %d, and this node's %s; "+
			`run an earlier release until "sluice cluster upgrade" has raised it to %d`, level, s, s.Lowest())
	}
	return nil
}

// Level returns the cluster's metadata version. A feature of a later level asks this before it is used.
func (im *Image) Level() Level { return im.level }

// SetLevel changes the cluster's metadata version.
func (e *Edit) SetLevel(level Level) { e.level = level }
