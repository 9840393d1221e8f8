package broker

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/quota"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/replication/stream"
)

const (
	// handOverTimeout is how long a stopping broker waits for the controller to move its partitions.
	handOverTimeout = 5 * time.Second
	// maxDiskTasks bounds the syncs and deletions that wait for the disk at once, each on a thread.
	maxDiskTasks = 64
	// checkpointBytes keeps a log that is written quickly from making the next recovery long.
	checkpointBytes = 1 << 30
)

// Run serves until ctx ends, then hands the broker's partitions over, syncs its logs and marks the shutdown
// as clean. It fails if the cluster refuses the broker. It is called once.
func (b *Broker) Run(ctx context.Context) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var loops sync.WaitGroup
	refused := make(chan error, 1)
	loops.Go(func() { refused <- b.link.Run(running) })
	loops.Go(func() { b.applyNews(running) })
	loops.Go(func() { b.stockProducerIDs(running) })
	loops.Go(func() { b.createFirstAdmin(running) })
	loops.Go(func() { stream.Serve(running, b.config.Network.Listener(peer.Fetch), b.replicas, b.config.Logger) })
	loops.Go(func() { b.tickReplicas(running) })
	loops.Go(func() { b.drive(running, b.groups) })
	loops.Go(func() { b.runTransactions(running) })
	loops.Go(func() { b.runStats(running) })
	loops.Go(func() { b.expireLogs(running) })
	loops.Go(func() { b.compactLogs(running) })
	loops.Go(func() { every(running, quota.SweepInterval, func() { b.ledger.Sweep(time.Now()) }) })
	loops.Go(func() {
		b.inRounds(running, replication.UpkeepInterval, func(stop func() bool) {
			b.replicas.Upkeep(time.Now, stop)
			b.noteFreeSpace()
		})
	})

	var err error
	select {
	case err = <-refused:
	case <-ctx.Done():
		b.handOver()
	}
	b.stopping.Store(true)
	stop()
	loops.Wait()
	b.replicas.Retire()
	close(b.retired)
	b.tasks.wait()

	// A process that never registered has changed nothing, so its folder is as clean as it found it.
	epoch := b.link.Epoch()
	if epoch == id.NoBrokerEpoch {
		epoch = b.store.CleanEpoch()
	}
	return errors.Join(err, b.store.Close(epoch))
}

// handOver asks the controller to move this broker's partitions, and waits until the replicas have seen it.
func (b *Broker) handOver() {
	if b.link.Epoch() == id.NoBrokerEpoch {
		return
	}
	b.stopping.Store(true)
	b.link.Nudge()
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	handedOver := b.awaitImage(ctx, func(image *metadata.Image) bool {
		self := image.Broker(b.ID())
		return self != nil && self.Process == b.process && self.State != metadata.Active
	})
	if !handedOver {
		b.config.Logger.Warn("stopping without a hand-over, as no controller answered", "waited", handOverTimeout)
	}
}

// awaitImage waits until the image meets a condition, and reports whether it did before ctx ended.
func (b *Broker) awaitImage(ctx context.Context, holds func(*metadata.Image) bool) bool {
	for {
		changed := b.ImageChanged()
		if holds(b.image()) {
			return true
		}
		select {
		case <-changed:
		case <-b.retired:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// applyNews passes the controller's news to the replicas, and starts a stream to each new leader.
func (b *Broker) applyNews(ctx context.Context) {
	var streams sync.WaitGroup
	defer streams.Wait()
	follower := stream.Follower{Dial: b.dialler(peer.Fetch), Silence: b.config.SessionTimeout, Logger: b.config.Logger}
	markReady := sync.OnceFunc(func() {
		b.readyAt = time.Now()
		close(b.ready)
	})
	for following := 0; ; {
		select {
		case <-b.inbox.wake:
		case <-b.replicas.FetchersChanged():
		case <-ctx.Done():
			return
		}
		image, refusals := b.inbox.take()
		if image != nil {
			before := b.replicas.Image()
			b.replicas.Apply(time.Now(), image)
			b.announceImage()
			if b.guard.Enabled() && !before.SameACLs(image) {
				b.announceRights()
			}
		}
		for _, r := range refusals {
			b.replicas.Refused(time.Now(), r)
		}
		for _, f := range b.replicas.Fetchers()[following:] {
			streams.Go(func() { follower.Follow(ctx, f) })
			following++
		}
		if b.config.FirstAdmin.settled(b.replicas.Image()) {
			markReady()
		}
	}
}

// tickReplicas ticks often only while a replica needs it, so that an idle broker seldom wakes.
func (b *Broker) tickReplicas(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-b.replicas.Restless():
			timer.Reset(min(replication.TickInterval, b.replicas.IdleTickInterval()))
			select {
			case <-timer.C:
			case <-ctx.Done():
				return
			}
		case <-ctx.Done():
			return
		}
		b.replicas.Tick(time.Now())
		timer.Reset(b.replicas.IdleTickInterval())
	}
}

func (b *Broker) dialler(protocol peer.Protocol) func(context.Context, id.Node, string) (net.Conn, error) {
	return func(ctx context.Context, node id.Node, address string) (net.Conn, error) {
		return b.config.Network.DialNode(ctx, protocol, node, address)
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}

// diskParallelism returns how many tasks may wait for the disk at once. Each holds a few files beyond those that
// are kept open, so a small allowance of files takes fewer.
func diskParallelism(maxOpenFiles int) int {
	const filesPerTask = 8
	if maxOpenFiles == 0 {
		return maxDiskTasks
	}
	return min(max(maxOpenFiles/filesPerTask, 1), maxDiskTasks)
}

// diskTasks runs the tasks that wait for the disk. A replica has at most a few waiting here.
type diskTasks struct {
	running sync.WaitGroup
	slots   chan struct{}
}

func (t *diskTasks) spawn(task func(now func() time.Time)) {
	t.running.Go(func() {
		t.slots <- struct{}{}
		defer func() { <-t.slots }()
		task(time.Now)
	})
}

func (t *diskTasks) wait() { t.running.Wait() }
