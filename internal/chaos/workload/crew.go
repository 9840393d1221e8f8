package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/chaos/history"
)

const (
	// A client lives for a time in this range, and its seat then stays empty for up to longestVacancy.
	shortestLife   = 300 * time.Millisecond
	longestLife    = 4 * time.Second
	longestVacancy = 500 * time.Millisecond
	// A client that is to be killed makes up to mostTransfers more reads and writes, within lastWords.
	mostTransfers = 24
	lastWords     = time.Second
	// longestHang bounds the time for which a client hangs, and farewell the time that it has to leave.
	longestHang = 4 * time.Second
	farewell    = 2 * time.Second
)

// A fate is how a client's life ends.
type fate int

const (
	leaves fate = iota
	isKilled
	// One that hangs wakes after its successor has begun, and carries on for a while as if nothing had happened.
	hangs
)

// A life is one client of a crew.
type life struct {
	// name is its own, and seat is the same for its predecessors and successors.
	name   string
	seat   int
	client *client.Client
	random *rand.Rand
}

// A crew is clients that come and go, each in one of a few seats.
type crew struct {
	stage *Stage
	name  string
	seats int
	fates []fate
	// begin returns a life's work, which goes on until its context ends, and what to do just before it is killed.
	begin func(*life) (work func(context.Context) error, dying func())

	// calm is closed when no more lives are to be cut short, and dismissed when all are to leave.
	calm, dismissed, ended chan struct{}
	randoms                []*rand.Rand
	lives                  sync.WaitGroup
}

func (s *Stage) newCrew(name string, seats int, fates ...fate) *crew {
	c := &crew{
		stage: s, name: name, seats: seats, fates: fates,
		calm: make(chan struct{}), dismissed: make(chan struct{}), ended: make(chan struct{}),
	}
	for range seats {
		c.randoms = append(c.randoms, s.newRandom())
	}
	return c
}

func (c *crew) run(ctx context.Context) error {
	defer close(c.ended)
	ctx, dismiss := context.WithCancel(ctx)
	defer dismiss()
	errs := make([]error, c.seats)
	for seat, random := range c.randoms {
		c.lives.Go(func() {
			for number := 1; errs[seat] == nil && Sleep(ctx, upTo(random, longestVacancy)); number++ {
				l := &life{name: fmt.Sprintf("%s-%d.%d", c.name, seat+1, number), seat: seat, random: rand.New(rand.NewPCG(random.Uint64(), 0))}
				errs[seat] = c.live(ctx, l, random)
			}
		})
	}
	select {
	case <-c.dismissed:
	case <-ctx.Done():
	}
	dismiss()
	c.lives.Wait()
	return errors.Join(errs...)
}

// live returns when the life's seat is free again.
func (c *crew) live(ctx context.Context, l *life, random *rand.Rand) (err error) {
	work, dying := c.begin(l)
	cord := newCord(dying)
	if l.client, err = c.stage.connect(l.name, client.WithDialer(cord.dial)); err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	// Nobody waits for this once the cord is pulled. The SDK may go on trying to commit for half a minute, but
	// can no longer reach anything.
	go func() {
		err := work(working)
		if err != nil && working.Err() == nil && !closed(cord.pulled) && !isExpected(err) {
			c.stage.Recorder.Trouble(history.ClientError, "%s: %v", l.name, err)
		}
		_ = l.client.Close()
		close(done)
	}()
	end := func() {
		stop()
		within(farewell, done, cord.pulled)
		cord.pull()
	}

	lifetime, destiny := shortestLife+upTo(random, longestLife-shortestLife), c.fates[random.IntN(len(c.fates))]
	transfers, hang := 1+random.IntN(mostTransfers), upTo(random, longestHang)
	within(lifetime, done, ctx.Done())
	switch {
	case closed(done), ctx.Err() != nil:
	case closed(c.calm):
		select {
		case <-done:
		case <-ctx.Done():
		}
	case destiny == isKilled:
		cord.pullAfter(transfers)
		within(lastWords, done, cord.pulled)
		cord.pull()
	case destiny == hangs:
		thaw := cord.freeze()
		c.lives.Go(func() {
			within(hang, c.calm, ctx.Done())
			thaw()
			within(lastWords, done, ctx.Done())
			end()
		})
		return nil
	}
	end()
	return nil
}

// isExpected reports whether an error is a proper end of a life: it was killed, a namesake has fenced it, or it
// was born while no broker was up.
func isExpected(err error) bool {
	return errors.Is(err, errPulled) || errors.Is(err, errcode.ProducerFenced) || errors.Is(err, client.ErrUnreachable)
}

// finish lets the present lives go on until a condition holds, and then has them leave.
func (c *crew) finish(ctx context.Context, condition func() error) error {
	close(c.calm)
	if err := Until(ctx, condition); err != nil {
		return err
	}
	close(c.dismissed)
	<-c.ended // those that dally are killed
	return nil
}

// within waits for either channel to be closed, but no longer than a limit.
func within(limit time.Duration, one, other <-chan struct{}) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-one:
	case <-other:
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}
