package replication

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

const (
	// diskSlots bounds the operations whose duration is watched at once. A disk that hangs is noticed
	// through any one of them.
	diskSlots = 64
	// A disk that has failed is tried again after a rest, which doubles each time that it fails soon again.
	firstRest, longestRest = time.Second, 30 * time.Second
)

// disk tracks whether the broker's one disk is fit to hold replicas that others wait for.
type disk struct {
	config Config
	ailing atomic.Bool
	// clock is the time that CheckDisk has seen pass, plus one. It stands still while the process does.
	clock atomic.Int64
	// slots hold the clock's reading at the start of each running operation, or zero.
	slots [diskSlots]diskOp

	mu        sync.Mutex
	checked   time.Time
	failure   error
	recovered time.Time
	rest      time.Duration
	probeAt   time.Time
	probing   bool
}

type diskOp struct {
	began atomic.Int64
	_     [56]byte // a cache line each
}

var errDiskStalled = errors.New("a read, write or sync is taking too long")

func (d *disk) init(now time.Time, config Config) {
	d.config, d.checked, d.rest = config, now, firstRest
	d.clock.Store(1)
}

// begin starts to watch an operation on a partition's files.
func (d *disk) begin(tp id.TopicPartition) *diskOp {
	first, clock := uint(tp.Topic[15])+uint(tp.Partition), d.clock.Load()
	for i := range uint(diskSlots) {
		if op := &d.slots[(first+i)%diskSlots]; op.began.CompareAndSwap(0, clock) {
			return op
		}
	}
	return nil
}

func (op *diskOp) end() {
	if op != nil {
		op.began.Store(0)
	}
}

func (d *disk) failed(now time.Time, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure == nil {
		d.config.Logger.Error("the disk is unfit; handing partitions over until it recovers", "cause", err)
		if d.recovered.IsZero() || now.Sub(d.recovered) > 2*longestRest {
			d.rest = firstRest
		} else {
			d.rest = min(2*d.rest, longestRest)
		}
		d.probeAt = now.Add(d.rest)
	}
	d.failure = err
	d.ailing.Store(true)
}

// CheckDisk returns why the disk is unfit, or nil. It waits neither for the disk nor for a replica.
// Call it several times in each disk timeout.
func (s *Set) CheckDisk(now time.Time) error {
	d := &s.disk
	if d.stalled(now) {
		d.failed(now, errDiskStalled)
		return errDiskStalled
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil && !d.probing && !now.Before(d.probeAt) {
		d.probing = true
		s.config.Spawn(s.probeDisk)
	}
	return d.failure
}

// DiskFit reports whether the disk was fit when it was last used or checked.
func (s *Set) DiskFit() bool { return !s.disk.ailing.Load() }

func (d *disk) stalled(now time.Time) bool {
	d.mu.Lock()
	passed := min(max(now.Sub(d.checked), 0), d.config.DiskTimeout/4)
	d.checked = now
	d.mu.Unlock()
	clock := d.clock.Add(int64(passed))
	for i := range d.slots {
		if began := d.slots[i].began.Load(); began != 0 && time.Duration(clock-began) > d.config.DiskTimeout {
			return true
		}
	}
	return false
}

func (s *Set) probeDisk(clock func() time.Time) {
	began := clock()
	err := s.config.Store.Probe()
	now, d := clock(), &s.disk
	fit := err == nil && now.Sub(began) < s.config.DiskTimeout/2

	d.mu.Lock()
	d.probing, d.probeAt = false, now.Add(firstRest)
	if fit {
		d.failure, d.recovered = nil, now
		d.ailing.Store(false)
	}
	d.mu.Unlock()
	if !fit {
		return
	}
	s.config.Logger.Info("the disk is fit again")
	for r := range s.Replicas() {
		r.resume(now)
	}
	for _, f := range s.Fetchers() {
		f.wakeUp()
	}
}

// resume takes up what a failure of the disk has interrupted.
func (r *Replica) resume(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.meta == nil {
		return
	}
	if r.leader == nil && r.following == nil && r.meta.Leader != id.NoNode {
		r.follow(now)
	}
	r.flushIfDue(now)
}
