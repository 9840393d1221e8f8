package decide

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// maxObstacles is how many nodes a refused upgrade names.
const maxObstacles = 20

// FoundingLevel returns the level at which a controller with the given support starts a cluster: the highest
// that all of its founders have. If one has not answered, that is the lowest there is, since a level can be
// raised and never lowered.
func FoundingLevel(own metadata.Support, founders []*clusterv1.ControllerRelease) metadata.Level {
	level := own.Highest()
	for _, c := range founders {
		level = min(level, metadata.SupportOf(c.GetSupport()).Highest())
	}
	return max(level, own.Lowest())
}

// RaiseLevel raises the cluster's metadata version to a level, or with 0 to the highest that any node supports.
// controllers has every member of the Raft group. A fenced broker counts with what it last registered, because
// it holds replicas that the cluster will want back.
func (d *Draft) RaiseLevel(to metadata.Level, controllers []*clusterv1.ControllerRelease) error {
	from, all := d.edit.Level(), d.releases(controllers)
	if to == 0 {
		to = from
		for _, n := range all {
			to = max(to, n.support.Highest())
		}
	}
	switch {
	case to == from:
		return nil
	case to < from:
		return errcode.New(errcode.InvalidRequest, "the cluster has metadata version %d, which cannot be lowered to %d", from, to)
	case len(controllers) == 0:
		return errcode.New(errcode.UnsupportedVersion, "the metadata version stays %d: it is not known which controllers there are", from)
	}
	var obstacles []string
	for _, n := range all {
		if !n.known {
			obstacles = append(obstacles, n.name+" (it does not answer)")
		} else if !n.support.Has(to) {
			obstacles = append(obstacles, fmt.Sprintf("%s (%s)", n.name, n.support))
		}
	}
	if more := len(obstacles) - maxObstacles; more > 0 {
		obstacles = append(obstacles[:maxObstacles], fmt.Sprintf("%d more", more))
	}
	if len(obstacles) > 0 {
		return errcode.New(errcode.UnsupportedVersion, "the metadata version stays %d, because these are not known to support %d: %s; "+
			"start each with a release that does, or remove it from the cluster", from, to, strings.Join(obstacles, ", "))
	}
	d.edit.SetLevel(to)
	d.notef("the metadata version rose from %d to %d", from, to)
	return nil
}

// release is what one node supports, if that is known.
type release struct {
	name    string
	support metadata.Support
	known   bool
}

func (d *Draft) releases(controllers []*clusterv1.ControllerRelease) []release {
	var all []release
	for _, c := range controllers {
		all = append(all, release{fmt.Sprintf("controller %d", c.GetNode()), metadata.SupportOf(c.GetSupport()), c.GetSupport() != nil})
	}
	for _, b := range d.edit.Brokers() {
		name := fmt.Sprintf("broker %d", b.ID)
		if b.State == metadata.Fenced {
			name = "fenced " + name
		}
		all = append(all, release{name, b.Support, true})
	}
	return all
}
