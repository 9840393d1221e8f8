package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// formatVersion is the first byte of every stored key and value. A protobuf message follows it.
const formatVersion = 1

// breakSize is the size from which [Step.Break] ends a batch.
const breakSize = 1 << 20

// Step is one turn of a machine: what it may know, and what it writes and answers.
type Step struct {
	Now   time.Time
	Image *metadata.Image
	// Partition is the shard's, and Epoch the leader epoch in which the machine lives: its coordinator epoch.
	Partition id.TopicPartition
	Epoch     record.LeaderEpoch

	open          record.Builder
	synced        bool
	transactional bool
	producer      record.ProducerID
	producerEpoch record.ProducerEpoch
	batches       []record.Batch
	answers       []func(error)
	err           error
}

// Put writes a record. The records of a step are stored all or none, except across a [Step.Break].
func (s *Step) Put(key, value proto.Message) {
	s.open.Append(record.TimestampOf(s.Now), s.encode(key), s.encode(value), nil)
}

// Delete writes a tombstone.
func (s *Step) Delete(key proto.Message) {
	s.open.Append(record.TimestampOf(s.Now), s.encode(key), nil, nil)
}

// Break says that the state would make sense if nothing after this point were stored. A step whose records
// may pass [record.MaxBatchSize] must call it now and then.
func (s *Step) Break() {
	if s.open.Size() >= breakSize {
		s.endBatch()
	}
}

// InTransaction makes the records that write puts part of a producer's open transaction.
func (s *Step) InTransaction(producer record.ProducerID, epoch record.ProducerEpoch, write func()) {
	s.endBatch()
	s.transactional, s.producer, s.producerEpoch = true, producer, epoch
	write()
	s.endBatch()
	s.transactional = false
}

// Sync makes the step's records count as committed only once every in-sync replica has synced them.
func (s *Step) Sync() { s.synced = true }

// Synced reports whether [Step.Sync] was called.
func (s *Step) Synced() bool { return s.synced }

// Then has answer called once all that the shard has logged, this step included, is committed; or with the
// reason why that is not known. It is called with no lock held, so it must not touch the machine, nor block.
func (s *Step) Then(answer func(error)) { s.answers = append(s.answers, answer) }

// Finish returns what the step has written and what it answers. It is for the runtime, and for a machine's tests.
func (s *Step) Finish() (batches []record.Batch, answers []func(error), err error) {
	s.endBatch()
	return s.batches, s.answers, s.err
}

func (s *Step) endBatch() {
	if s.open.Count() == 0 {
		return
	}
	batch := s.open.Finish()
	if len(batch) > record.MaxBatchSize {
		s.err = fmt.Errorf("a change of %d bytes is over the limit of %d", len(batch), record.MaxBatchSize)
	}
	if s.transactional {
		batch.SetProducer(s.producer, s.producerEpoch, record.NoSequence, true)
	}
	s.batches = append(s.batches, batch)
}

// encode is deterministic, because compaction compares keys by their bytes.
func (s *Step) encode(m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{formatVersion}, m)
	s.err = cmp.Or(s.err, err)
	return data
}

// Entry is a stored record. It is valid only during [Machine.Replay].
type Entry struct {
	// Producer is set if the record is part of that producer's transaction, and else [record.NoProducerID].
	Producer   record.ProducerID
	key, value []byte
}

// Key decodes the record's key.
func (e Entry) Key(into proto.Message) error { return decode(e.key, into) }

// Deleted reports whether the record is a tombstone.
func (e Entry) Deleted() bool { return e.value == nil }

// Value decodes the value of a record that is not a tombstone.
func (e Entry) Value(into proto.Message) error { return decode(e.value, into) }

func decode(data []byte, into proto.Message) error {
	switch {
	case len(data) == 0:
		return errors.New("a record has an empty key or value")
	case data[0] != formatVersion:
		return fmt.Errorf("a record has format %d, and this release knows only %d; run the release that wrote it", data[0], formatVersion)
	}
	return proto.Unmarshal(data[1:], into)
}
