package coordinator

import (
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

const (
	// maxParked bounds the operations that wait for a load, and maxParkTime their wait.
	maxParked   = 4096
	maxParkTime = time.Second
	// recheckInterval is how often a leader that cannot commit looks whether it can again.
	recheckInterval = time.Second
	// reloadPause is the wait after a load has failed.
	reloadPause = 5 * time.Second
)

type request[M Machine] struct {
	op     Operation[M]
	done   func(error)
	writes bool
	// A marker, for the leader epoch epoch, takes the place of op.
	marker *replication.Marker
	epoch  record.LeaderEpoch
}

type phase int8

const (
	unloaded phase = iota
	loading
	// serving has a started machine.
	serving
	// stalled has one too, but cannot commit. It takes only reads, and no time passes for it.
	stalled
	// failed could not load.
	failed
)

// shard is one partition of the internal topic.
type shard[M Machine] struct {
	config    *Config[M]
	wake      chan<- struct{}
	partition id.TopicPartition
	log       Log
	answers   outbox

	mu      sync.Mutex
	phase   phase
	since   time.Time // of loading, or of the failure
	failure error
	loads   int // tells the present load from an earlier one that has not noticed yet
	parked  []request[M]
	epoch   record.LeaderEpoch
	machine M
	end     record.Offset
	image   *metadata.Image // the last that the machine has seen
	due     time.Time       // what the runtime was last told
}

func (s *shard[M]) String() string {
	return fmt.Sprintf("%s/%d", s.config.Topic, s.partition.Partition)
}

// lock keeps answers back, since a replica may release one on the very goroutine that holds the shard.
func (s *shard[M]) lock() {
	s.mu.Lock()
	s.answers.hold()
}

func (s *shard[M]) unlock(now time.Time) {
	if due := s.nextDue(now); !due.Equal(s.due) && Earlier(due, s.due).Equal(due) {
		s.due = due
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	s.mu.Unlock()
	s.answers.resume()
}

func (s *shard[M]) nextDue(now time.Time) time.Time {
	switch s.phase {
	case serving:
		return s.machine.Due()
	case stalled:
		return now.Add(recheckInterval)
	case failed:
		return s.since.Add(reloadPause)
	case loading:
		if len(s.parked) > 0 {
			return s.since.Add(maxParkTime)
		}
	case unloaded:
	}
	return time.Time{}
}

func (s *shard[M]) submit(now time.Time, req request[M]) {
	s.lock()
	defer s.unlock(now)
	s.settle(now)
	s.serve(now, req)
}

func (s *shard[M]) tick(now time.Time) time.Time {
	s.lock()
	defer s.unlock(now)
	s.settle(now)
	if s.phase == serving {
		if due := s.machine.Due(); !due.IsZero() && !now.Before(due) {
			s.run(now, s.machine.Tick)
		}
	}
	if s.phase == loading && now.Sub(s.since) >= maxParkTime {
		s.serveParked(now)
	}
	s.due = s.nextDue(now)
	return s.due
}

// settle brings the shard into line with its replica's role and with the image.
func (s *shard[M]) settle(now time.Time) {
	epoch, canCommit, leads := s.log.Leading(now)
	switch {
	case epoch != s.epoch:
		s.drop(now, errcode.New(errcode.NotCoordinator, "the leader epoch of %s has ended; find the coordinator again", s))
		s.epoch = epoch
	case s.phase == stalled && canCommit:
		// Nobody could renew a session meanwhile. A new machine gives each a whole one.
		s.drop(now, errcode.New(errcode.CoordinatorLoadInProgress, "%s has enough replicas again, and is being loaded", s))
	case s.phase == failed && now.Sub(s.since) >= reloadPause:
		s.phase = unloaded
	case s.phase == serving && !canCommit:
		s.phase = stalled
	}
	// A replica takes its role a moment before the image that gave it can be seen. A machine never sees an older one.
	if _, p := s.config.Replicas.Image().Partition(s.partition); s.phase == unloaded && leads && p != nil && p.LeaderEpoch == epoch {
		s.beginLoad(now)
	}
	if s.phase == serving && s.image != s.config.Replicas.Image() {
		s.image = s.config.Replicas.Image()
		s.run(now, s.machine.Refresh)
	}
}

func (s *shard[M]) serve(now time.Time, req request[M]) {
	switch {
	case s.phase == serving && req.marker != nil:
		s.mark(now, req)
	case s.phase == serving, s.phase == stalled && !req.writes:
		s.run(now, func(step *Step) {
			result := req.op(s.machine, step)
			step.Then(func(err error) {
				if err == nil {
					err = result
				}
				req.done(err)
			})
		})
	case s.phase == loading && len(s.parked) < maxParked && now.Sub(s.since) < maxParkTime:
		s.parked = append(s.parked, req)
	default:
		s.answers.fail(s.refusal(), req.done)
	}
}

func (s *shard[M]) serveParked(now time.Time) {
	parked := s.parked
	s.parked = nil
	for _, req := range parked {
		s.serve(now, req)
	}
}

func (s *shard[M]) refusal() error {
	switch s.phase {
	case loading:
		return errcode.New(errcode.CoordinatorLoadInProgress, "%s is being loaded; try again shortly", s)
	case stalled:
		return errcode.New(errcode.CoordinatorNotAvailable, "%s has too few replicas in sync to store anything", s)
	case failed:
		return errcode.New(errcode.CoordinatorNotAvailable, "%s could not be loaded: %v", s, s.failure)
	default:
		return errcode.New(errcode.NotCoordinator, "this broker does not lead %s; find the coordinator again", s)
	}
}

func (s *shard[M]) newStep(now time.Time) *Step {
	return &Step{Now: now, Image: s.image, Partition: s.partition, Epoch: s.epoch}
}

// run takes one step, logs its records, and queues its answers behind them.
func (s *shard[M]) run(now time.Time, take func(*Step)) {
	step := s.newStep(now)
	finished := false
	defer func() {
		if !finished { // a panic has left the machine half changed
			s.abandon(now, step, errcode.UnknownServerError)
		}
	}()
	take(step)
	batches, answers, err := step.Finish()
	for i := 0; i < len(batches) && err == nil; i++ {
		err = s.append(now, batches[i], step.synced)
	}
	finished = true
	if err != nil {
		s.abandon(now, step, err)
	} else if len(answers) > 0 {
		waiter := s.answers.add(answers)
		if err := s.log.AwaitCommit(s.epoch, s.end, now.Add(CommitTimeout), waiter); err != nil {
			waiter.Answer(err)
		}
	}
}

func (s *shard[M]) append(now time.Time, batch record.Batch, sync bool) error {
	owner := buffer.Get(len(batch))
	defer owner.Release()
	copy(owner.Bytes(), batch)
	written, err := s.log.Append(now, replication.Write{
		Batch: owner.Bytes(), Owner: owner, Internal: true, Epoch: s.epoch, Sync: sync,
		Deadline: now.Add(CommitTimeout), Waiter: nobody{},
	})
	if err == nil {
		s.end = written.Offset + record.Offset(batch.Count())
	}
	return err
}

type nobody struct{}

func (nobody) Answer(error) {}

// abandon throws away a machine that is ahead of its log.
func (s *shard[M]) abandon(now time.Time, step *Step, cause error) {
	err := unavailable(cause)
	s.answers.fail(err, step.answers...)
	s.drop(now, err)
	if epoch, _, leads := s.log.Leading(now); leads && epoch == s.epoch {
		s.config.Logger.Warn("loading a coordinator again, as its records were not written", "partition", s.String(), "error", cause)
		s.beginLoad(now)
	}
}

// drop forgets the machine, and gives whoever waits for it the reason.
func (s *shard[M]) drop(now time.Time, reason error) {
	machine, started := s.machine, s.phase == serving || s.phase == stalled
	var none M
	s.machine, s.phase, s.image = none, unloaded, s.config.Replicas.Image()
	s.loads++
	for _, req := range s.parked {
		s.answers.fail(reason, req.done)
	}
	s.parked = nil
	if started {
		step := s.newStep(now)
		machine.Stop(step)
		s.answers.fail(reason, step.answers...)
	}
}

// unavailable rewords a replica's error as one that makes a client look for the coordinator and try again.
func unavailable(err error) error {
	switch errcode.Of(err) {
	case errcode.NotLeaderOrFollower, errcode.FencedLeaderEpoch, errcode.UnknownLeaderEpoch, errcode.LeaderEpochEnded:
		return errcode.New(errcode.NotCoordinator, "%s; find the coordinator again", errcode.Message(err))
	default:
		return errcode.New(errcode.CoordinatorNotAvailable, "%s", errcode.Message(err))
	}
}
