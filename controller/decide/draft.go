// Package decide holds the controller's rules: who is registered, who leads, who is in sync, and where
// replicas go.
//
// A [Draft] gathers decisions on top of one image, and turns them into one entry. Each decision sees those
// before it, and one that returns an error has changed nothing. The package does no I/O, reads no clock and
// draws no random numbers.
//
// After every decision, for every partition:
//   - the leader is in the ISR, and with no leader the ISR is empty;
//   - no fenced broker is in the ISR, and a draining one only as the leader that nobody can replace;
//   - every member of the ISR and of Eligible has every committed record, unless it has crashed and not yet
//     come back to say so, or an unclean election was asked for;
//   - Eligible is empty while the ISR has its minimum size;
//   - a move removes a member of the ISR, Eligible or LastKnown only if the ISR has its minimum without it.
package decide

import (
	"fmt"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// ProducerIDBlock is how many producer ids a broker is given at a time.
const ProducerIDBlock = 1000

// Draft is the next entry, while it is being decided.
type Draft struct {
	base    *metadata.Image
	edit    *metadata.Edit
	inTouch func(id.Node) bool
	notes   []Note
}

// New starts a draft. inTouch tells which brokers are known to be running under the epoch that the image
// gives them. A broker that is not fenced yet may well be dead, as just after the whole cluster has crashed.
func New(image *metadata.Image, inTouch func(id.Node) bool) *Draft {
	return &Draft{base: image, edit: image.Edit(), inTouch: inTouch}
}

// Image shows the decisions so far. Unlike a committed image, it changes with the draft.
func (d *Draft) Image() *metadata.Image { return d.edit.Image }

// Entry returns the decisions as an entry, or nil if they change nothing.
func (d *Draft) Entry() *clusterv1.Entry { return d.edit.Entry() }

// Notes returns the reasons for the decisions, in order.
func (d *Draft) Notes() []Note { return d.notes }

// NameCluster gives the cluster its id and its first level, unless it has them.
func (d *Draft) NameCluster(cluster id.Cluster, level metadata.Level) {
	if d.edit.Cluster().IsZero() {
		d.edit.SetCluster(cluster)
		d.edit.SetLevel(max(level, metadata.FirstLevel))
		d.notef("founded cluster %s", cluster)
	}
}

// AllocateProducerIDs returns the first of [ProducerIDBlock] ids that nobody has had.
func (d *Draft) AllocateProducerIDs() record.ProducerID {
	first := d.edit.NextProducerID()
	d.edit.SetNextProducerID(first + ProducerIDBlock)
	return first
}

func (d *Draft) notef(format string, args ...any) {
	d.notes = append(d.notes, Note{Reason: fmt.Sprintf(format, args...)})
}

func (d *Draft) active(node id.Node) bool {
	b := d.edit.Broker(node)
	return b != nil && b.State == metadata.Active
}

func (d *Draft) live(node id.Node) bool {
	b := d.edit.Broker(node)
	return b != nil && b.State != metadata.Fenced
}

// canLead is also true of a broker that drains because of its disk. As a last resort it can serve reads.
func (d *Draft) canLead(node id.Node) bool { return d.live(node) && !d.edit.Broker(node).Stopping }

// running reports whether a broker is known to be alive. One that has just registered is.
func (d *Draft) running(node id.Node) bool {
	if !d.live(node) {
		return false
	}
	before := d.base.Broker(node)
	return before == nil || before.Epoch != d.edit.Broker(node).Epoch || d.inTouch(node)
}
