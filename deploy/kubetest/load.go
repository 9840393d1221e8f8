package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/workload"
)

const (
	// rate is each workload's records a second.
	rate = 200
	// giveUpAfter is a quarter of the SDK's default delivery time-out. A write that waits longer has failed.
	giveUpAfter = 30 * time.Second
	// lookInterval passes between two looks at the partitions' health.
	lookInterval = 100 * time.Millisecond
)

// A load is every workload of `sluice chaos`, with acks=all.
type load struct {
	client *client.Client
	runs   []*run
	// dips counts the looks, since the last lap, at which a partition could take no write.
	dips     atomic.Int64
	endWatch context.CancelFunc
	watching sync.WaitGroup
}

// A run is one workload, with a history of its own.
type run struct {
	*workload.Load
	name     string
	seed     uint64
	recorder *history.Recorder
	// counted is how many of its writes earlier laps have covered.
	counted int
}

// A verdict is what one workload's history shows.
type verdict struct {
	Workload string
	Seed     uint64
	Totals   history.Totals
	Findings []history.Finding
}

func startLoad(ctx context.Context, brokers []string) (*load, error) {
	c, err := client.New(client.WithBrokers(brokers...))
	if err != nil {
		return nil, err
	}
	for _, w := range workload.All() {
		if err := w.CreateTopics(ctx, c.Admin()); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	watch, endWatch := context.WithCancel(context.Background())
	l := &load{client: c, endWatch: endWatch}
	for _, w := range workload.All() {
		stage := &workload.Stage{
			Brokers: brokers, Acks: client.AcksAll, Rate: rate, Seed: rand.Uint64(), Recorder: history.NewRecorder(), GiveUpAfter: giveUpAfter,
		}
		l.runs = append(l.runs, &run{Load: w.Start(stage), name: w.Name, seed: stage.Seed, recorder: stage.Recorder})
	}
	l.watching.Go(func() { l.watch(watch) })
	return l, nil
}

// watch counts dips. Producers retry, so the results of writes alone would hide a second replica going down.
func (l *load) watch(ctx context.Context) {
	for workload.Sleep(ctx, lookInterval) {
		status, err := l.client.Admin().ClusterStatus(ctx)
		if err == nil && status.Partitions.UnderMinISR+status.Partitions.Offline > 0 {
			l.dips.Add(1)
		}
	}
}

func (l *load) stop() {
	l.endWatch()
	l.watching.Wait()
	for _, r := range l.runs {
		r.Stop()
	}
	_ = l.client.Close() // it has written nothing
}

// verdict lets the clients finish, reads every log, and checks all that they saw against that.
func (l *load) verdict(ctx context.Context) (verdicts []verdict, _ error) {
	for _, r := range l.runs {
		if err := r.Settle(ctx); err != nil {
			r.recorder.Trouble(history.Stalled, "%v", err)
		}
		r.Stop()
		// With time of its own, since a client that is stuck may be waiting for a record that was lost.
		reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		err := r.ReadLogs(reading)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("workload %s: %w", r.name, err)
		}
		h := r.recorder.End()
		verdicts = append(verdicts, verdict{r.name, r.seed, h.Totals(), history.Check(h)})
	}
	return verdicts, nil
}
