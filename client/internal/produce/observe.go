package produce

import "time"

// Observer is told of a pipeline's work. Its functions may be nil. They may run under the lock, and must not wait.
type Observer struct {
	Settled   func(Summary)
	Waited    func(topic string, partition int32, took time.Duration, err error)
	Throttled func(address string, pause time.Duration)
}

// Summary measures a batch that has its outcome.
type Summary struct {
	Topic                      string
	Partition                  int32
	Records, PlainBytes, Bytes int
	Queued, Latency            time.Duration
	Retries                    int
	MemoryUsed, MemoryLimit    int
	Err                        error
	MaybeWritten               bool
}

func (b *batch) summary(now time.Time) Summary {
	memory, sent := &b.part.pipeline.memory, b.firstSent
	if b.tries == 0 {
		sent = now
	}
	return Summary{
		Topic: b.outcome.Topic, Partition: b.outcome.Partition,
		Records: int(b.count), PlainBytes: b.plainSize, Bytes: len(b.data),
		Queued: sent.Sub(b.created), Latency: now.Sub(sent), Retries: max(0, b.tries-1),
		MemoryUsed: memory.used - b.charge, MemoryLimit: memory.limit,
		Err: b.outcome.Err, MaybeWritten: b.outcome.MaybeWritten,
	}
}
