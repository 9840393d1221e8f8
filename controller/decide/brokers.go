package decide

import (
	"fmt"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// The limits of a registration.
const (
	MinSessionTimeout = 100 * time.Millisecond
	MaxSessionTimeout = time.Hour
	// maxLabel is the longest address or rack, in bytes.
	maxLabel = 512
)

// CheckRegistration returns the reason why a broker cannot register, whoever else runs under its id.
func CheckRegistration(image *metadata.Image, r *clusterv1.Register) error {
	node, timeout := id.Node(r.GetNode()), r.GetSessionTimeoutMs()
	support := metadata.SupportOf(r.GetSupport())
	longest := max(len(r.GetPeerAddress()), len(r.GetGrpcAddress()), len(r.GetKafkaAddress()), len(r.GetHttpAddress()), len(r.GetRack()),
		len(r.GetExternalGrpcAddress()), len(r.GetExternalKafkaAddress()))
	switch cluster := id.FromBytes[id.Cluster](r.GetClusterId()); {
	case node < 0 || id.FromBytes[id.Disk](r.GetDiskId()).IsZero() || id.FromBytes[id.Process](r.GetProcessId()).IsZero():
		return errcode.New(errcode.InvalidRequest, "a registration needs a node id from 0 up, a disk id and a process id")
	case !cluster.IsZero() && cluster != image.Cluster():
		code := errcode.InconsistentClusterID
		if r.GetImageVersion() > 0 {
			code = errcode.NotController // it must go on running: its image may be the only copy of the metadata
		}
		return errcode.New(code,
			"the data folder of broker %d belongs to cluster %s, but the controllers run cluster %s; check the seeds, and the data folders of both. "+
				`If the controllers have lost their data, see "Recover a lost quorum" in docs/operations.md`,
			node, cluster, image.Cluster())
	case checkLineage(image, r) != nil:
		return checkLineage(image, r)
	case id.ImageVersion(r.GetImageVersion()) > image.Version():
		return errcode.New(errcode.NotController, "broker %d has the metadata up to entry %d, and this controller only up to %d", node, r.GetImageVersion(), image.Version())
	case !support.Has(image.Level()):
		return support.Check(image.Level())
	case len(support.Release) > maxLabel:
		return errcode.New(errcode.InvalidRequest, "the name of the release of broker %d has %d bytes; the limit is %d", node, len(support.Release), maxLabel)
	case timeout < MinSessionTimeout.Milliseconds() || timeout > MaxSessionTimeout.Milliseconds():
		return errcode.New(errcode.InvalidConfig, "broker.session.timeout.ms is %d; it must be from %d to %d",
			timeout, MinSessionTimeout.Milliseconds(), MaxSessionTimeout.Milliseconds())
	case longest > maxLabel:
		return errcode.New(errcode.InvalidConfig, "an address or the rack of broker %d has %d bytes; the limit is %d", node, longest, maxLabel)
	}
	if err := checkRoom(image, node, id.FromBytes[id.Disk](r.GetDiskId())); err != nil {
		return err
	}
	return metadata.CheckTopicSettings(r.GetTopicDefaults())
}

// Register admits a broker that has passed [CheckRegistration] in the place of any other process with its
// id, and returns its epoch.
func (d *Draft) Register(r *clusterv1.Register) id.BrokerEpoch {
	b := brokerOf(r)
	was := d.edit.Broker(b.ID)
	sameProcess := was != nil && was.Process == b.Process
	if sameProcess && (was.State == metadata.Active || was.State == metadata.Draining && b.State == metadata.Draining) {
		d.Drain(b.ID, r.GetDrain())
		return was.Epoch
	}

	b.Standing = standingOf(was, b.Disk)
	for _, other := range d.edit.Registrations() {
		b.Epoch = max(b.Epoch, other.Epoch)
	}
	b.Epoch++
	b.FirstEpoch = b.Epoch
	how, clean := "for the first time", true
	switch {
	case was == nil:
	case sameProcess:
		how, b.FirstEpoch = "again", was.FirstEpoch
	case was.Disk != b.Disk:
		how, clean = "with another disk", false
	case id.BrokerEpoch(r.GetCleanEpoch()) == was.Epoch:
		how = "after a clean shutdown"
	default:
		how, clean = "after a crash", false
	}
	d.edit.PutBroker(b)
	reason := fmt.Sprintf("broker %d registered %s", b.ID, how)
	d.notef("%s, in epoch %d", reason, b.Epoch)
	if b.Standing == metadata.Removed {
		d.notef(`broker %d was decommissioned, and gets no replicas until "sluice broker recommission %[1]d"`, b.ID)
	}

	d.settleBroker(b.ID, BrokerRegistered, reason, func(r *revision) {
		// What it appended as leader under the old epoch may be gone, and must not be written anew in that epoch.
		r.newEpoch = r.leader == b.ID
		if !clean {
			r.distrust(b.ID)
		}
	})
	for t := range d.edit.Topics() {
		d.followMinISR(t.ID)
	}
	return b.Epoch
}

func brokerOf(r *clusterv1.Register) metadata.Broker {
	b := metadata.Broker{
		ID:             id.Node(r.GetNode()),
		State:          metadata.Active,
		Stopping:       r.GetDrain() == clusterv1.DrainReason_DRAIN_REASON_STOPPING,
		Rack:           r.GetRack(),
		PeerAddress:    r.GetPeerAddress(),
		GRPCAddress:    r.GetGrpcAddress(),
		KafkaAddress:   r.GetKafkaAddress(),
		HTTPAddress:    r.GetHttpAddress(),
		Disk:           id.FromBytes[id.Disk](r.GetDiskId()),
		Process:        id.FromBytes[id.Process](r.GetProcessId()),
		SessionTimeout: time.Duration(r.GetSessionTimeoutMs()) * time.Millisecond,
		TopicDefaults:  r.GetTopicDefaults(),
		Support:        metadata.SupportOf(r.GetSupport()),

		ExternalGRPCAddress:  r.GetExternalGrpcAddress(),
		ExternalKafkaAddress: r.GetExternalKafkaAddress(),
	}
	if r.GetDrain() != clusterv1.DrainReason_DRAIN_REASON_UNSPECIFIED {
		b.State = metadata.Draining
	}
	return b
}

// Drain relieves a registered broker of every partition that another can take. With no reason it does nothing.
func (d *Draft) Drain(node id.Node, why clusterv1.DrainReason) {
	b := *d.edit.Broker(node)
	stopping := why == clusterv1.DrainReason_DRAIN_REASON_STOPPING
	if why == clusterv1.DrainReason_DRAIN_REASON_UNSPECIFIED || b.State == metadata.Fenced ||
		b.State == metadata.Draining && (b.Stopping || !stopping) {
		return
	}
	b.State, b.Stopping = metadata.Draining, stopping
	d.edit.PutBroker(b)
	cause, reason := BrokerStopping, fmt.Sprintf("broker %d is stopping", node)
	if !stopping {
		cause, reason = DiskUnfit, fmt.Sprintf("the disk of broker %d is full, failing or stalled", node)
	}
	d.notes = append(d.notes, Note{Reason: reason, Alarming: !stopping})
	d.settleBroker(node, cause, reason, func(*revision) {})
}

// Fence ends a registered broker's epoch, moves all that it leads, and takes it out of every ISR.
func (d *Draft) Fence(node id.Node, why string) {
	b := *d.edit.Broker(node)
	if b.State == metadata.Fenced {
		return
	}
	b.State = metadata.Fenced
	d.edit.PutBroker(b)
	reason := fmt.Sprintf("broker %d was fenced: %s", node, why)
	d.notes = append(d.notes, Note{Reason: reason, Alarming: !b.Stopping})
	d.settleBroker(node, BrokerFenced, reason, func(*revision) {})
}

// settleBroker revises every partition that has the broker in its ISR or Eligible.
func (d *Draft) settleBroker(node id.Node, cause Cause, reason string, change func(*revision)) {
	for tp, p := range d.edit.Partitions() {
		if nodes(p.ISR).has(node) || nodes(p.Eligible).has(node) {
			r := revise(tp, p)
			change(r)
			d.settle(r, cause, reason)
		}
	}
}
