package txn

import (
	"iter"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// Description is a transactional id and its latest transaction.
type Description struct {
	ID    string
	State State
	// Producer is what the markers carry while they are being written, and else what the producer is to write with.
	Producer Producer
	Timeout  time.Duration
	// Started is zero unless the transaction is unfinished.
	Started time.Time
	// Partitions are those that have no marker yet, in order.
	Partitions []id.TopicPartition
}

// StartedAt is Started as a timestamp, or [record.NoTimestamp].
func (d Description) StartedAt() record.Timestamp {
	if d.Started.IsZero() {
		return record.NoTimestamp
	}
	return record.TimestampOf(d.Started)
}

// Topics yields the partitions by topic, without those whose topic is not in the image.
func (d Description) Topics(image *metadata.Image) iter.Seq2[*metadata.Topic, []id.Partition] {
	return func(yield func(*metadata.Topic, []id.Partition) bool) {
		var numbers []id.Partition
		for i, tp := range d.Partitions {
			if numbers = append(numbers, tp.Partition); i+1 < len(d.Partitions) && d.Partitions[i+1].Topic == tp.Topic {
				continue
			}
			if topic := image.TopicByID(tp.Topic); topic != nil && !yield(topic, numbers) {
				return
			}
			numbers = nil
		}
	}
}

// Describe describes one id.
func (m *Machine) Describe(name string) (Description, error) {
	t, err := m.lookUp(name)
	if err != nil {
		return Description{}, err
	}
	return t.describe(), nil
}

// List describes every id, in order.
func (m *Machine) List() []Description {
	var all []Description
	for _, t := range m.inOrder() {
		all = append(all, t.describe())
	}
	return all
}

func (m *Machine) lookUp(name string) (*transaction, error) {
	if t := m.ids[name]; t != nil {
		return t, nil
	}
	return nil, errcode.New(errcode.TransactionalIDNotFound, "there is no transactional id %q", name)
}

func (t *transaction) describe() Description {
	d := Description{t.id, t.state, t.producer, t.timeout, t.started, slices.Clone(t.partitions)}
	if t.completion != nil {
		d.Producer, d.Partitions = t.marker, t.completion.Remaining()
	}
	return d
}

// Unfinished counts the transactions that have begun and not yet ended, and returns when the oldest began.
func (m *Machine) Unfinished() (count int, oldest time.Time) {
	for _, t := range m.ids {
		if !t.started.IsZero() {
			count, oldest = count+1, coordinator.Earlier(oldest, t.started)
		}
	}
	return count, oldest
}
