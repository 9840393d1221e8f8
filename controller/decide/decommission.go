package decide

import (
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// Decommission keeps new replicas from a broker, which is removed as soon as it has none. With onlyIfEmpty it
// refuses a broker that has some. A repeat changes nothing.
func (d *Draft) Decommission(node id.Node, onlyIfEmpty bool) error {
	if held := d.edit.Load(node).Replicas; onlyIfEmpty && held > 0 {
		return errcode.New(errcode.PolicyViolation,
			`broker %d still holds replicas (%d); "sluice broker decommission %[1]d" moves them away and then removes it`, node, held)
	}
	if err := d.edit.CheckCanLeave(node); err != nil {
		return err
	}
	if d.edit.Broker(node).Standing == metadata.Member {
		d.setStanding(node, metadata.Leaving, "is being decommissioned")
	}
	d.RemoveEmptied()
	return nil
}

// Recommission lets a broker that is leaving, or has been removed, take replicas again.
func (d *Draft) Recommission(node id.Node) error {
	b, err := d.edit.FindBroker(node)
	switch {
	case err != nil || b.Standing == metadata.Member:
		return err
	case b.Standing == metadata.Removed && len(d.edit.Brokers()) >= metadata.MaxBrokers:
		return errTooManyBrokers
	}
	d.setStanding(node, metadata.Member, "was recommissioned")
	return nil
}

var errTooManyBrokers = errcode.New(errcode.PolicyViolation, "the cluster already has %d brokers, which is the limit", metadata.MaxBrokers)

// RemoveEmptied removes the leaving brokers that have no replica left.
func (d *Draft) RemoveEmptied() {
	for _, b := range d.edit.Brokers() {
		if b.Standing == metadata.Leaving && d.edit.Load(b.ID).Replicas == 0 {
			d.setStanding(b.ID, metadata.Removed, "is empty, and was removed from the cluster")
		}
	}
}

func (d *Draft) setStanding(node id.Node, standing metadata.Standing, what string) {
	b := *d.edit.Broker(node)
	b.Standing = standing
	d.edit.PutBroker(b)
	d.notef("broker %d %s", node, what)
	for t := range d.edit.Topics() { // its topic defaults may have come or gone
		d.followMinISR(t.ID)
	}
}

// standingOf returns the standing of a broker that registers with a disk. A restart changes nothing, but under
// the id of a removed broker another disk is a new broker.
func standingOf(was *metadata.Broker, disk id.Disk) metadata.Standing {
	if was == nil || was.Standing == metadata.Removed && was.Disk != disk {
		return metadata.Member
	}
	return was.Standing
}

// checkRoom returns the reason why the cluster has no room for a broker that registers with a disk.
func checkRoom(image *metadata.Image, node id.Node, disk id.Disk) error {
	was := image.Broker(node)
	joins := was == nil || was.Standing != standingOf(was, disk)
	switch {
	case joins && len(image.Brokers()) >= metadata.MaxBrokers:
		return errTooManyBrokers
	case was == nil && len(image.Registrations()) >= metadata.MaxRegistrations:
		return errcode.New(errcode.PolicyViolation, "the cluster has seen %d broker ids, which is the limit; use the id of a removed broker", metadata.MaxRegistrations)
	}
	return nil
}

// checkTakeReplicas refuses registered brokers as places for new replicas if one is leaving or removed.
func (d *Draft) checkTakeReplicas(list nodes) error {
	for _, node := range list {
		if d.edit.Broker(node).Standing != metadata.Member {
			return errcode.New(errcode.InvalidReplicaAssignment,
				`broker %d is decommissioned and takes no new replicas; choose another, or run "sluice broker recommission %[1]d"`, node)
		}
	}
	return nil
}
