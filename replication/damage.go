package replication

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

// failed acts on an error from the log, and returns it with the partition's name.
func (r *Replica) failed(now time.Time, err error) error {
	if code := errcode.Of(err); code == errcode.DiskFull || code == errcode.StorageError {
		r.set.disk.failed(now, err)
	}
	r.noticeDamage()
	return fmt.Errorf("%s: %w", r, err)
}

// noticeDamage stops a damaged replica from vouching for its log, and tells the controller. A read can find
// damage and still succeed, with the good batches before it.
func (r *Replica) noticeDamage() {
	if _, damaged := r.log.Damage(); damaged && r.meta != nil {
		r.unfollow()
		r.ask()
	}
}

// mayRepair reports whether nobody can count on what the log holds any longer. Being outside the ISR is
// not enough: in an epoch that the replica has served, its old progress may still get it back in.
func (r *Replica) mayRepair() bool {
	self := r.set.config.Node
	return r.meta.LeaderEpoch > r.servedEpoch && !slices.Contains(r.meta.ISR, self) && !slices.Contains(r.meta.Eligible, self)
}

// repair cuts the damage off a follower's log, so that it can fetch that part again.
func (r *Replica) repair(now time.Time) bool {
	if !r.mayRepair() {
		return false
	}
	damage, _ := r.log.Damage()
	op := r.set.disk.begin(r.tp)
	err := r.log.Repair()
	op.end()
	r.repaired, r.touched = true, true // the log finishes by itself a repair that the disk has interrupted
	if err != nil {
		r.set.disk.failed(now, err)
		return false
	}
	r.set.config.Logger.Warn("put the damaged part of a log aside, and will fetch it again",
		"partition", r.String(), "leader", r.meta.Leader, "from", r.log.End(), "cause", damage.Cause)
	return true
}

// dropDamaged deletes what repair put aside, now that the replica has all of it again.
func (r *Replica) dropDamaged() {
	r.repaired = false
	r.set.config.Spawn(func(func() time.Time) {
		if err := r.log.DropDamaged(); err != nil {
			r.set.config.Logger.Warn("could not delete damaged files", "partition", r.String(), "error", err)
		}
	})
}
