package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// watchers is the number of brokers that are polled at a time.
	watchers = 2
	// pollWait is how long a broker holds a poll, and pollGrace how much longer its answer is waited for.
	// Their sum is below the 3 s after which a silent broker is fenced, so that even a watcher that was
	// polling the silent broker has moved on when the news comes.
	pollWait  = 2 * time.Second
	pollGrace = 700 * time.Millisecond
	// A watcher that has failed at every broker pauses, each time for twice as long.
	firstWatchPause = 20 * time.Millisecond
	maxWatchPause   = 500 * time.Millisecond
)

// poll is a watcher's claim on one broker.
type poll struct {
	since  uint64
	cancel context.CancelFunc
}

// watch keeps the view current. It takes the brokers in turn, so that one that answers but is cut off from
// the controllers cannot keep it in the dark.
func (c *Cluster) watch() {
	failures, pause := 0, firstWatchPause
	for c.ctx.Err() == nil {
		changed := c.Changed()
		addresses := c.View().activeAddresses()
		if failures >= len(addresses) {
			addresses = c.candidates()
		}
		free, err := c.pollOne(addresses)
		switch {
		case !free:
			failures = 0
			_ = c.Await(c.ctx, changed, pollWait) // the loop's condition sees a close
		case err == nil:
			failures, pause = 0, firstWatchPause
		default:
			c.config.Logger.Debug("A broker gave no metadata", "error", err)
			if failures++; failures%len(addresses) == 0 {
				_ = c.Await(c.ctx, nil, pause)
				pause = min(2*pause, maxWatchPause)
			}
		}
	}
}

// pollOne waits for news at the next of addresses that no other watcher has. It reports
// whether there was such an address.
func (c *Cluster) pollOne(addresses []string) (free bool, err error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	address, since := c.claim(addresses, cancel)
	if address == "" {
		return false, nil
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.polls, address)
	}()
	conn, err := c.Connect(address)
	if err != nil {
		return true, err
	}
	defer conn.Release()
	if err := c.poll(ctx, conn, since); !errors.Is(ctx.Err(), context.Canceled) {
		return true, conn.Explain(err)
	}
	return true, nil
}

func (c *Cluster) claim(addresses []string, cancel context.CancelFunc) (address string, since uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for range addresses {
		c.turn++
		address = addresses[c.turn%uint(len(addresses))]
		if _, taken := c.polls[address]; !taken {
			since = c.View().oldest()
			c.polls[address] = poll{since, cancel}
			return address, since
		}
	}
	return "", 0
}

// poll names no topic while it waits, so that an idle client costs the same however large its topics are.
func (c *Cluster) poll(ctx context.Context, conn *Conn, since uint64) error {
	waiting, cancel := context.WithTimeout(ctx, pollWait+pollGrace)
	defer cancel()
	answer, err := conn.Log.Metadata(waiting, &sluicev1.MetadataRequest{NewerThan: since, MaxWaitMs: int32(pollWait.Milliseconds())})
	if err != nil {
		return err
	}
	if err := c.dropIfAstray(conn, answer); err != nil {
		return err
	}
	view := c.View()
	if answer.GetClusterId() == view.ClusterID && answer.GetVersion() <= view.oldest() {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, c.config.ConnectTimeout)
	defer cancel()
	answer, err = conn.Log.Metadata(asking, &sluicev1.MetadataRequest{Topics: slices.Collect(maps.Keys(view.Topics))})
	if err == nil {
		c.learn(answer)
	}
	return err
}

func (v *View) activeAddresses() []string {
	var addresses []string
	for _, b := range v.brokers {
		if b.active {
			addresses = append(addresses, b.address)
		}
	}
	return addresses
}
