package replication

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// purges tracks the removal of deleted topics' logs. The controller forgets a deletion once every broker has
// acted on it, and from then on nothing permits a broker to remove what is left.
type purges struct {
	mu          sync.Mutex
	asked, done int
	// before is the version of the last image whose deletions are all done, while some are not.
	before id.ImageVersion
}

// publishAndPurge makes next the present view, and has the logs of the topics that it deletes removed.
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

// Applied returns the version of the last image that the replicas have acted on in full: the topics that it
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

// purge removes the logs of deleted topics, if there may be any. After a failure, the upkeep calls it again.
func (s *Set) purge(clock func() time.Time) {
	p := &s.purges
	p.mu.Lock()
	asked, done, image := p.asked, p.done, s.Image()
	p.mu.Unlock()
	if asked == done {
		return
	}
	for _, log := range s.config.Store.Logs() {
		if tp := log.Partition(); image.Deleted(tp.Topic) {
			if err := s.config.Store.Remove(tp); err != nil {
				s.disk.failed(clock(), err)
				return
			}
		}
	}
	if err := s.config.Store.Sweep(); err != nil {
		s.config.Logger.Warn("could not delete the files of a deleted topic yet", "error", err)
		return
	}
	p.mu.Lock()
	p.done = max(p.done, asked)
	p.mu.Unlock()
}
