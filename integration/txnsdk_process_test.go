package integration

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

// copying is a job that copies numbered records to the same partition of another topic.
type copying struct {
	*cluster
	in, out   string
	source    *client.Producer
	submitted int
}

const copyingPartitions = 4

func (c *cluster) newCopying() *copying {
	return &copying{cluster: c, in: c.createTopic(copyingPartitions, 3), out: c.createTopic(copyingPartitions, 3), source: c.producer()}
}

func (j *copying) submit(count int) {
	j.t.Helper()
	for range count {
		partition := client.InPartition(client.Partition(j.submitted % copyingPartitions))
		must(j.t, j.source.Post(j.t.Context(), client.Record{Topic: j.in, Partition: partition, Value: []byte(strconv.Itoa(j.submitted))}))
		j.submitted++
	}
	must(j.t, j.source.Flush(testContext(j.t)))
}

// processor returns a processor that calls after, if given, once a message's copy is in the log.
func (j *copying) processor(name string, after func(client.Message) error) client.Processor {
	return client.Processor{
		Group: j.in, Topics: []string{j.in}, TransactionalID: j.in + name, CommitInterval: 20 * time.Millisecond,
		Handle: func(ctx context.Context, tx *client.Transaction, m client.Message) error {
			err := tx.Post(ctx, client.Record{Topic: j.out, Partition: client.InPartition(m.Partition), Value: m.Value})
			if err != nil || after == nil {
				return err
			}
			return errors.Join(tx.Flush(ctx), after(m))
		},
	}
}

// run starts a processor, and returns what stops it and gives its error.
func (j *copying) run(p client.Processor) (stop func() error) {
	ctx, cancel := context.WithCancel(j.t.Context())
	sdk, result := j.client(), make(chan error, 1)
	go func() { result <- sdk.Process(ctx, p) }()
	return func() error { cancel(); return <-result }
}

// awaitCopies waits for every record's copy, and fails at once on one that is repeated, skipped or out of order.
func (j *copying) awaitCopies() {
	j.t.Helper()
	eventually(j.t, func() error {
		var seen [copyingPartitions]int
		copies := j.readAll(j.out)
		for _, m := range copies {
			if want := strconv.Itoa(seen[m.Partition]*copyingPartitions + int(m.Partition)); string(m.Value) != want {
				j.t.Fatalf("offset %d of partition %d is %q, want %q", m.Offset, m.Partition, m.Value, want)
			}
			seen[m.Partition]++
		}
		if len(copies) != j.submitted {
			return fmt.Errorf("%d of %d records are copied", len(copies), j.submitted)
		}
		return nil
	})
}

func TestTxnSDKProcessThroughRebalances(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).newCopying()
	stop := j.run(j.processor("first", nil))
	for round := range 4 {
		j.submit(500)
		var handled atomic.Bool
		p := j.processor(strconv.Itoa(round), nil)
		handle := p.Handle
		p.Handle = func(ctx context.Context, tx *client.Transaction, m client.Message) error {
			handled.Store(true)
			return handle(ctx, tx, m)
		}
		p.CommitInterval = 50 * time.Second // so only a rebalance or a stop commits
		stopNext := j.run(p)
		eventually(t, func() error {
			if j.submit(100); !handled.Load() {
				return errors.New("the new member has no partition yet")
			}
			return nil
		})
		must(t, stop())
		stop = stopNext
	}
	must(t, stop())
	last := j.processor("last", nil)
	last.ConsumerOptions = []client.ConsumerOption{client.UntilEnd()}
	must(t, j.client().Process(testContext(t), last))
	j.awaitCopies()
}

func TestTxnSDKProcessRewindsAfterAnAbort(t *testing.T) {
	t.Parallel()
	j, ctx := sharedCluster(t).newCopying(), testContext(t)
	j.submit(40)
	admin, handled, aborts := j.client().Admin(), 0, 0
	p := j.processor("", func(client.Message) (err error) {
		if handled++; handled == 3 || handled == 30 {
			_, err = admin.AbortTransaction(ctx, j.in)
		}
		return err
	})
	p.AfterTransaction = func(err error) {
		if err != nil {
			aborts++
		}
	}
	stop := j.run(p)
	j.awaitCopies()
	if must(t, stop()); aborts != 2 {
		t.Fatalf("%d transactions were aborted, want 2", aborts)
	}
}

func TestTxnSDKProcessStopsAndGoesOn(t *testing.T) {
	t.Parallel()
	j, ctx := sharedCluster(t).newCopying(), testContext(t)
	j.submit(40)
	for cause, trouble := range map[error]func() error{
		errors.ErrUnsupported:  func() error { return errors.ErrUnsupported },
		client.ErrPanic:        func() error { panic("boom") },
		errcode.ProducerFenced: func() error { j.transactor(j.in); return nil },
	} {
		handled := 0
		err := j.client().Process(ctx, j.processor("", func(client.Message) error {
			if handled++; handled == 5 {
				return trouble()
			}
			return nil
		}))
		if !errors.Is(err, cause) {
			t.Fatalf("got %v, want %v", err, cause)
		}
	}
	stop := j.run(j.processor("", nil))
	j.awaitCopies()
	must(t, stop())
}

func TestTxnSDKProcessorThatLostItsPartitionsCommitsNothing(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).newCopying()
	j.submit(40)
	stuck, freed := make(chan struct{}), make(chan struct{})
	outcomes := make(chan error, 1)
	zombie := j.processor("zombie", func(client.Message) error {
		select {
		case <-stuck:
		default:
			close(stuck)
			<-freed
		}
		return nil
	})
	zombie.ConsumerOptions = []client.ConsumerOption{client.WithMaxPollInterval(500 * time.Millisecond), client.WithSessionTimeout(time.Second)}
	zombie.AfterTransaction = func(err error) {
		select {
		case <-stuck:
		default:
			return // with so short a session, a transaction can end before it has handled anything
		}
		select {
		case outcomes <- err:
		default:
		}
	}
	stopZombie := j.run(zombie)
	<-stuck
	successor := j.processor("successor", nil)
	var handled atomic.Int64
	successor.Handle = func(ctx context.Context, tx *client.Transaction, m client.Message) error {
		if handled.Add(1) == 40 {
			close(freed)
		}
		return j.processor("", nil).Handle(ctx, tx, m)
	}
	stopSuccessor := j.run(successor)
	expectRemedy(t, <-outcomes, client.RemedyRetry, false, nil)
	j.awaitCopies()
	must(t, errors.Join(stopZombie(), stopSuccessor()))
}
