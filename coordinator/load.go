package coordinator

import (
	"fmt"
	"time"

	"github.com/sluicemq/sluice/record"
)

// loadChunk is how much of its log a shard reads at a time.
const loadChunk = 1 << 20

func (s *shard[M]) beginLoad(now time.Time) {
	s.phase, s.since = loading, now
	epoch, load := s.epoch, s.loads
	s.config.Spawn(func(now func() time.Time) {
		machine := s.config.New()
		end, err := s.replay(now, epoch, machine)
		s.finishLoad(now(), load, machine, end, err)
	})
}

// replay feeds a machine the whole log. It holds no lock: nobody else knows the machine, or writes to the log.
func (s *shard[M]) replay(now func() time.Time, epoch record.LeaderEpoch, machine M) (record.Offset, error) {
	for from := record.Offset(0); ; {
		batches, next, end, err := s.log.ReadToEnd(now(), epoch, from, loadChunk)
		for i := 0; i < len(batches) && err == nil; i++ {
			err = Replay(machine, batches[i].Data)
		}
		batches.Release()
		if err != nil || next >= end {
			return end, err
		}
		from = next
	}
}

func (s *shard[M]) finishLoad(now time.Time, load int, machine M, end record.Offset, err error) {
	s.lock()
	defer s.unlock(now)
	s.settle(now)
	if load != s.loads {
		return
	}
	if err != nil {
		s.config.Logger.Error("could not load a coordinator", "partition", s.String(), "error", err)
		s.phase, s.since, s.failure = failed, now, err
	} else {
		s.config.Logger.Debug("loaded a coordinator", "partition", s.String(), "epoch", s.epoch, "end", end, "took", now.Sub(s.since))
		s.phase, s.machine, s.end, s.image = serving, machine, end, s.config.Replicas.Image()
		s.run(now, machine.Start)
		s.settle(now)
	}
	s.serveParked(now)
}

// Replay feeds a machine the records of whole batches.
func Replay(machine Machine, batches []byte) error {
	for len(batches) > 0 {
		batch, rest, err := record.Next(batches)
		if err != nil {
			return err
		}
		batches = rest
		if err := replayBatch(machine, batch); err != nil {
			return fmt.Errorf("the batch at offset %d: %w", batch.BaseOffset(), err)
		}
	}
	return nil
}

func replayBatch(machine Machine, batch record.Batch) error {
	if batch.Control() {
		replayMarker(machine, batch)
		return nil
	}
	entry := Entry{Producer: record.NoProducerID}
	if batch.Transactional() {
		entry.Producer = batch.ProducerID()
	}
	for r, err := range batch.Records() {
		if err != nil {
			return err
		}
		entry.key, entry.value = r.Key, r.Value
		if err := machine.Replay(entry); err != nil {
			return err
		}
	}
	return nil
}
