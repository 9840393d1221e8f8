package workload

import (
	"fmt"
	"math/rand/v2"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
)

const (
	// Hot keys are written again and again, which gives compaction its work. The others drift: each is written
	// a few times and then never again, so that its last write has to last through all later cleanings.
	hotKeys      = 20
	driftingKeys = 16
	writesPerKey = 12
	// One write in deleteOneIn is a tombstone.
	deleteOneIn = 4
)

// newTable describes a topic that is compacted, and loses its tombstones, as soon as can be.
func newTable(name string) client.NewTopic {
	return newTopic(name, map[string]string{
		"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0.01",
		"min.compaction.lag.ms": "0", "delete.retention.ms": "500",
	})
}

func (s *Stage) newTableWriter(topic string, rate int) *writer {
	w := s.newWriter(topic, rate, patient)
	w.shape = func(write *history.Write, random *rand.Rand) {
		write.Key = fmt.Sprintf("hot-%d", random.IntN(hotKeys))
		if random.IntN(2) == 0 {
			write.Key = fmt.Sprintf("key-%d", int(write.ID.Sequence)/writesPerKey+random.IntN(driftingKeys))
		}
		write.Delete = random.IntN(deleteOneIn) == 0
	}
	s.Recorder.With(func(h *history.History) { h.Compacted[topic] = true })
	return w
}
