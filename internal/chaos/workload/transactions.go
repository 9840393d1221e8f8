package workload

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/id"
)

const (
	transactionSeats = 2
	// These are short, so that the cluster has to settle what dead and hung clients leave while the run lasts.
	transactionTimeout = 3 * time.Second
	processorSession   = 2 * time.Second
	// transactionInterval is how long a processor's transaction takes records, and how long a clerk rests.
	transactionInterval = 50 * time.Millisecond
	// One life in newIDOneIn takes a new transactional id, and so leaves its predecessor's transaction to time out.
	newIDOneIn = 4
	// A clerk aborts one transaction in abortOneIn.
	abortOneIn = 4
)

func transactionsWorkload() Workload {
	const input, left, right, ledger = "input", "left", "right", "ledger"
	return Workload{
		Name: "transactions", Idempotent: true,
		Topics: []client.NewTopic{newTopic(input, nil), newTopic(left, nil), newTopic(right, nil), newTopic(ledger, nil)},
		cast: func(s *Stage) []actor {
			quarter := s.Rate / 4
			actors := append([]actor{s.newWriter(input, quarter, patient), s.newProbe(input)}, s.newPipeline("pipeline", input, left, right)...)
			actors = append(actors, s.newClerks(ledger, quarter))
			// A reader gets to a probe only if no transaction before it hangs.
			for _, topic := range []string{left, right, ledger} {
				actors = append(actors, s.newProbe(topic), s.newReader(topic))
			}
			return actors
		},
	}
}

// A journal records the transactions of one life, which come one after the other.
type journal struct {
	stage           *Stage
	transactionalID string
	next            history.RecordID
	open            history.Transaction
}

func (s *Stage) newJournal(crew string, l *life) *journal {
	j := &journal{stage: s, transactionalID: fmt.Sprintf("%s-%d", crew, l.seat+1), next: history.RecordID{Writer: s.writers.Add(1)}}
	if l.random.IntN(newIDOneIn) == 0 {
		j.transactionalID = l.name
	}
	return j
}

func (j *journal) send(ctx context.Context, t *client.Transaction, p history.Partition, input history.RecordID) error {
	if j.open == 0 {
		j.open = history.Transaction(j.stage.transactions.Add(1))
	}
	j.next.Sequence++
	return j.stage.send(ctx, t, history.Write{ID: j.next, Partition: p, Transaction: j.open, Input: input})
}

// ended records what the SDK has said of the open transaction. An error of another type is the work's own,
// which aborts it.
func (j *journal) ended(err error) {
	outcome := history.Refused
	if failure, ok := errors.AsType[*client.TransactionError](err); ok && failure.MaybeCommitted {
		outcome = history.Unknown
	} else if err == nil {
		outcome = history.Acknowledged
	}
	if j.open != 0 {
		j.stage.Recorder.With(func(h *history.History) { h.Transactions[j.open] = outcome })
	}
	j.open = 0
}

// A pipeline makes one record in each of its output topics of each record in its input, with the SDK's loop.
type pipeline struct {
	*crew
	auditor *auditor
}

// newPipeline returns a pipeline and the auditor of its group.
func (s *Stage) newPipeline(group, input string, outputs ...string) []actor {
	s.Recorder.With(func(h *history.History) {
		h.Pipelines = append(h.Pipelines, history.Pipeline{Input: input, Outputs: outputs})
	})
	p := &pipeline{s.newCrew("processor", transactionSeats, isKilled, isKilled, hangs, leaves), s.newAuditor(group, input)}
	p.begin = func(l *life) (func(context.Context) error, func()) {
		j := s.newJournal(p.name, l)
		processor := client.Processor{
			Group: group, Topics: []string{input}, TransactionalID: j.transactionalID, CommitInterval: transactionInterval,
			ConsumerOptions:  []client.ConsumerOption{client.WithSessionTimeout(processorSession)},
			ProducerOptions:  []client.ProducerOption{client.WithTransactionTimeout(transactionTimeout)},
			AfterTransaction: j.ended,
			Handle: func(ctx context.Context, t *client.Transaction, m client.Message) error {
				for _, topic := range outputs {
					if err := j.send(ctx, t, partitionOf(topic, m.Partition), entryOf(m).ID); err != nil {
						return err
					}
				}
				return nil
			},
		}
		return func(ctx context.Context) error { return l.client.Process(ctx, processor) }, nil
	}
	return []actor{p, p.auditor}
}

func (p *pipeline) settle(ctx context.Context) error { return p.finish(ctx, p.auditor.drained) }

// Clerks write transactions across the partitions of a topic, and abort some of them.
type clerks struct {
	*crew
	topic string
	// size is the mean number of records in a transaction.
	size      int
	committed atomic.Int64
}

var errChangedMind = errors.New("the clerk has changed its mind")

func (s *Stage) newClerks(topic string, rate int) *clerks {
	c := &clerks{crew: s.newCrew("clerk", transactionSeats, isKilled, isKilled, hangs), topic: topic}
	c.size = max(partitions, int(float64(rate)*transactionInterval.Seconds())/transactionSeats)
	c.begin = func(l *life) (func(context.Context) error, func()) {
		return func(ctx context.Context) error { return c.work(ctx, l) }, nil
	}
	return c
}

func (c *clerks) work(ctx context.Context, l *life) error {
	j := c.stage.newJournal(c.name, l)
	producer, err := l.client.NewTransactionalProducer(ctx, j.transactionalID, client.WithTransactionTimeout(transactionTimeout))
	if err != nil {
		return err
	}
	defer func() { _ = producer.Close(ctx) }() // the cluster settles what it leaves
	for Sleep(ctx, transactionInterval) {
		err := producer.Transact(ctx, func(ctx context.Context, t *client.Transaction) error { return c.fill(ctx, l, j, t) })
		j.ended(err)
		if failure, ok := errors.AsType[*client.TransactionError](err); ok && failure.Remedy != client.RemedyRetry {
			return err
		}
		if err == nil {
			c.committed.Add(1)
		}
	}
	return nil
}

func (c *clerks) fill(ctx context.Context, l *life, j *journal, t *client.Transaction) error {
	for range 1 + l.random.IntN(2*c.size) {
		p := history.Partition{Topic: c.topic, Number: id.Partition(l.random.IntN(partitions))}
		if err := j.send(ctx, t, p, history.RecordID{}); err != nil {
			return err
		}
	}
	if l.random.IntN(abortOneIn) > 0 {
		return nil
	}
	if l.random.IntN(2) == 0 { // or else the abort races with the records
		_ = t.Flush(ctx) // it is aborted either way
	}
	return errChangedMind
}

func (c *clerks) settle(ctx context.Context) error {
	before := c.committed.Load()
	return c.finish(ctx, func() error {
		if c.committed.Load() == before {
			return fmt.Errorf("no transaction on %s commits", c.topic)
		}
		return nil
	})
}
