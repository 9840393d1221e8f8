package coordinator

import (
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// Transactional is a machine that writes records with [Step.InTransaction].
type Transactional interface {
	// EndTransaction is called for each marker in the log, new or replayed. The producer may have nothing pending.
	EndTransaction(producer record.ProducerID, commit bool)
}

// Mark writes a transaction's marker to a partition, if that is led in epoch, and shows it to the machine. It takes
// its turn among the operations. done is called as for [Runtime.Do].
func (r *Runtime[M]) Mark(now time.Time, p id.Partition, epoch record.LeaderEpoch, m replication.Marker, done func(error)) {
	r.submit(now, p, request[M]{marker: &m, epoch: epoch, done: done, writes: true})
}

func (s *shard[M]) mark(now time.Time, req request[M]) {
	if req.epoch != s.epoch {
		s.answers.fail(errcode.New(errcode.NotCoordinator, "%s is in leader epoch %d, not %d", s, s.epoch, req.epoch), req.done)
		return
	}
	if err := s.log.AppendMarker(now, s.epoch, *req.marker, now.Add(CommitTimeout), nobody{}); err != nil {
		s.answers.fail(err, req.done)
		return
	}
	// The replica writes nothing for a marker that it already has, so the machine is told what the log gained.
	batches, _, end, err := s.log.ReadToEnd(now, s.epoch, s.end, loadChunk)
	defer batches.Release()
	s.run(now, func(step *Step) {
		for i := 0; i < len(batches) && err == nil; i++ {
			err = Replay(s.machine, batches[i].Data)
		}
		s.end, step.err = end, err
		step.Then(req.done)
	})
}

func replayMarker(machine Machine, batch record.Batch) {
	if m, ok := machine.(Transactional); ok {
		if marker, ok := batch.Marker(); ok {
			m.EndTransaction(marker.Producer, marker.Commit)
		}
	}
}
