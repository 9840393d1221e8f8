package metadata

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// Restored metadata may be older than what brokers have acted on, by an unknown amount. So each recovery has a
// range of every counter to itself, which begins at its number times a stride.
const (
	// narrowStride is for leader epochs and partition versions.
	narrowStride = 1 << 24
	// wideStride is for image versions, broker epochs and producer ids.
	wideStride = 1 << 40
	// MaxRecoveries is how many ranges a leader epoch has room for.
	MaxRecoveries = math.MaxInt32 / narrowStride
)

// Recovery names the last restoration that the image has been through, or is 0.
func (im *Image) Recovery() id.Recovery { return im.recovery }

// EpochFloor is the leader epoch in which partitions begin. It is above every epoch from before the last recovery.
func (im *Image) EpochFloor() record.LeaderEpoch {
	return record.LeaderEpoch(im.recovery.Number() * narrowStride)
}

// Predates reports whether a log with that last epoch was last written before the metadata was restored. The
// image may never have known of such a log, so not being listed as a replica is no reason to delete it.
func (im *Image) Predates(last record.LeaderEpoch) bool {
	return im.recovery != 0 && last < im.EpochFloor()
}

// Restored reports whether a partition has had no leader since the metadata was restored.
func (im *Image) Restored(p *Partition) bool {
	return im.recovery != 0 && p.Leader == id.NoNode && p.LeaderEpoch == im.EpochFloor()
}

// Awaited returns the brokers that have not said what they hold since the metadata was restored.
func (im *Image) Awaited() (awaited []id.Node) {
	for _, b := range im.Brokers() {
		if im.recovery != 0 && b.Epoch == im.awaitedEpoch() {
			awaited = append(awaited, b.ID)
		}
	}
	return awaited
}

func (im *Image) awaitedEpoch() id.BrokerEpoch {
	return id.BrokerEpoch(im.recovery.Number()) * wideStride
}

// Await makes a broker that restored metadata does not know, or has as removed, one of [Image.Awaited].
// One that has since registered, or was given up for lost, stays as it is.
func (e *Edit) Await(node id.Node) {
	switch was := e.Broker(node); {
	case was == nil:
		e.PutBroker(Broker{ID: node, Epoch: e.awaitedEpoch(), State: Fenced, SessionTimeout: time.Second})
	case was.Standing == Removed && was.Epoch == e.awaitedEpoch():
		b := *was
		b.Standing = Member
		e.PutBroker(b)
	}
}

// RestoredPartition returns a partition of which nothing is known but where its logs may be. An election waits
// for each of the awaited replicas.
func (im *Image) RestoredPartition(replicas, awaited []id.Node, minISR int) Partition {
	return Partition{
		Replicas: replicas, LastKnown: awaited, MinISR: minISR,
		Leader: id.NoNode, LeaderEpoch: im.EpochFloor(), Version: id.PartitionVersion(im.EpochFloor()),
	}
}

// Restoration says how to restore an image.
type Restoration struct {
	Recovery id.Recovery
	// Added are brokers that joined after the image was made, and Lost those that will not come back.
	Added, Lost []id.Node
}

// Restore returns the image from which a cluster goes on after the loss of its quorum. Every broker is fenced,
// no partition has a leader or an ISR, and every counter is above any value that the lost quorum gave out.
// Any source may be older than the settings under which records were written, so [HoldSetting] is on.
func (im *Image) Restore(r Restoration) (*Image, error) {
	number := r.Recovery.Number()
	if number <= im.recovery.Number() || number > MaxRecoveries {
		return nil, fmt.Errorf("the recovery's number is %d; it must be from %d to %d", number, im.recovery.Number()+1, MaxRecoveries)
	}
	e := im.Edit()
	e.recovery, e.version = r.Recovery, id.ImageVersion(number)*wideStride
	e.SetNextProducerID(record.ProducerID(number) * wideStride)
	settings := map[string]string{}
	maps.Copy(settings, im.Settings())
	settings[HoldSetting] = "true"
	e.SetSettings(settings)
	for _, node := range r.Lost {
		e.Await(node)
	}
	for _, was := range e.Registrations() {
		b := *was
		b.State, b.Epoch = Fenced, e.awaitedEpoch()
		if slices.Contains(r.Lost, b.ID) {
			b.Epoch++
		}
		e.PutBroker(b)
	}
	for _, node := range r.Added {
		e.Await(node)
	}
	for tp, p := range im.Partitions() {
		awaited := slices.DeleteFunc(slices.Clone(p.Replicas), func(n id.Node) bool { return slices.Contains(r.Lost, n) })
		next := e.RestoredPartition(p.Replicas, awaited, p.MinISR)
		if p.Version >= next.Version || p.LeaderEpoch >= next.LeaderEpoch {
			return nil, fmt.Errorf("partition %s has changed too often for recovery number %d; give a higher number", tp, number)
		}
		e.PutPartition(tp, next)
	}
	return e.Image, nil
}
