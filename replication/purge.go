package replication

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/storage"
)

// purges tracks the removal of the logs of deleted topics and departed replicas. The controller forgets a deletion once
// every broker has acted on it, and from then on nothing permits a broker to remove what is left.
type purges struct {
	// choosing is held to judge and remove a departed replica's log, and from making a replica until the view has
	// it. So a replica that is moved back gets the whole old log or a new one, and never one that is about to go.
	choosing sync.Mutex

	mu          sync.Mutex
	asked, done int
	// before is the version of the last image whose deletions are all done, while some are not.
	before id.ImageVersion
	// witnessed holds the partitions that this process served until they departed, in metadata that has been restored.
	witnessed map[id.TopicPartition]bool
}

func (p *purges) witness(tp id.TopicPartition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.witnessed == nil {
		p.witnessed = map[id.TopicPartition]bool{}
	}
	p.witnessed[tp] = true
}

func (p *purges) hasWitnessed(tp id.TopicPartition) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.witnessed[tp]
}

// publishAndPurge makes next the present view, and has the logs that it deletes removed.
func (s *Set) publishAndPurge(next *view) {
	p := &s.purges
	p.mu.Lock()
	if old := s.view.Swap(next); p.asked == p.done {
		p.before = old.image.Version()
	}
	p.asked++
	p.mu.Unlock()
	s.config.Spawn(s.purge)
}

// Applied returns the version of the last image that the replicas have acted on in full: the logs that it
// deletes are gone from the disk, and no loss of power can bring them back.
func (s *Set) Applied() id.ImageVersion {
	p := &s.purges
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.asked > p.done {
		return p.before
	}
	return s.Image().Version()
}

// purge removes the logs that the image deletes, if there may be any. After a failure, the upkeep calls it again.
func (s *Set) purge(clock func() time.Time) {
	p := &s.purges
	p.mu.Lock()
	asked, done, image := p.asked, p.done, s.Image()
	p.mu.Unlock()
	if asked == done {
		return
	}
	for _, log := range s.config.Store.Logs() {
		var err error
		switch tp := log.Partition(); {
		case image.Deleted(tp.Topic):
			err = s.config.Store.Remove(tp)
		case s.Replica(tp) == nil:
			err = s.removeIfDeparted(log, done == 0)
		}
		if err != nil {
			s.disk.failed(clock(), err)
			return
		}
	}
	if err := s.config.Store.Sweep(); err != nil {
		s.config.Logger.Warn("could not delete the files of a removed log yet", "error", err)
		return
	}
	p.mu.Lock()
	p.done = max(p.done, asked)
	p.mu.Unlock()
}

// removeIfDeparted removes a log that no replica uses, if a committed record that is later than all of the log took
// it from this broker. Metadata from a backup may know nothing of the move that brought it here, and it may be the
// only copy. The first purge of a process tells the operator of such logs.
func (s *Set) removeIfDeparted(log *storage.Log, first bool) error {
	tp := log.Partition()
	s.purges.choosing.Lock()
	defer s.purges.choosing.Unlock()
	image := s.Image()
	_, partition := image.Partition(tp)
	if partition == nil || s.Replica(tp) != nil {
		return nil
	}
	departure, found := partition.DepartureOf(s.config.Node)
	if !found || log.LastEpoch() >= departure.LeaderEpoch || image.Predates(log.LastEpoch()) && !s.purges.hasWitnessed(tp) {
		if first || found {
			s.config.Logger.Warn("keeping a log that is not assigned to this broker, as no move is known to have copied it",
				"partition", log.String(), "bytes", log.Size(), "replicas", partition.Replicas)
		}
		return nil
	}
	s.config.Logger.Info("deleting a replica that has moved away", "partition", log.String(), "bytes", log.Size(), "replicas", partition.Replicas)
	return s.config.Store.Remove(tp)
}
