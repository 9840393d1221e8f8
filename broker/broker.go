// Package broker is what a broker does, in terms of no protocol: both doors translate their requests into
// its methods, so each rule about sizes, acks and topics exists once.
//
// It is also the shell around the passive packages below it, and owns their goroutines and timers.
// A broker answers from the image that its replicas have acted on, so a client that learns of a leader from
// that leader finds it ready. Changes go to the controller, and return once that image has them.
//
// Every exported operation is done for a caller, which comes in its context or its request, and asks the guard before
// it does anything else. Without a caller it is refused. What the broker does for itself, such as creating internal
// topics and writing markers, is unexported, so no door can reach it but through an operation that has been checked.
package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker/link"
	"github.com/sluicemq/sluice/broker/relay"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/quota"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/storage"
)

// Broker is one broker. Its methods are safe for concurrent use.
type Broker struct {
	config   Config
	process  id.Process
	guard    *auth.Guard
	store    *storage.Store
	replicas *replication.Set
	groups   *coordinator.Runtime[*group.Machine]

	transactions *txn.Service
	relay        *relay.Relay
	link         *link.Link
	inbox        inbox
	tasks        diskTasks
	stats        stats
	history      history

	authenticator *auth.Authenticator
	ledger        quota.Ledger
	timings       timings

	stopping       atomic.Bool
	ready, retired chan struct{}
	readyAt        time.Time // set before ready is closed
	producerIDs    chan record.ProducerID

	mu            sync.Mutex
	imageChanged  chan struct{}
	rightsChanged chan struct{} // nil without authorization
}

// Open recovers the broker's logs. The broker does nothing more until it is run.
func Open(config Config) (*Broker, error) {
	parallel := diskParallelism(config.MaxOpenFiles)
	store, err := storage.Open(config.FS, config.Dir.Path(), storage.Options{
		Logger: config.Logger, MaxOpenFiles: config.MaxOpenFiles, Parallel: parallel,
	})
	if err != nil {
		return nil, fmt.Errorf("open the logs in %q: %w", config.Dir.Path(), err)
	}
	b := &Broker{
		config: config, process: id.New[id.Process](), store: store,
		inbox: inbox{wake: make(chan struct{}, 1)}, tasks: diskTasks{slots: make(chan struct{}, parallel)},
		ready: make(chan struct{}), retired: make(chan struct{}), imageChanged: make(chan struct{}),
		producerIDs: make(chan record.ProducerID, producerIDStock),
	}
	b.replicas = replication.NewSet(time.Now(), replication.Config{
		Node: config.Node, Process: b.process, Store: store, Logger: config.Logger, Spawn: b.tasks.spawn,
		Synced:         b.timings.syncing.Observe,
		SessionTimeout: config.SessionTimeout, MaxLag: config.MaxLag, DiskTimeout: config.DiskTimeout,
		CheckpointInterval: config.CheckpointInterval, CheckpointBytes: checkpointBytes, TailBytes: config.TailBytes,
		ScrubBytesPerSecond: config.ScrubBytesPerSecond,
		ProducerExpiration:  config.ProducerExpiration, CompactionKeyBytes: config.CompactionKeyBytes,
	})
	b.guard = auth.NewGuard(config.Policy, b.image, config.Audit)
	if b.guard.Enabled() {
		b.rightsChanged = make(chan struct{})
	}
	b.authenticator = auth.NewAuthenticator(config.Authentication, b.image, config.Audit)
	b.groups = b.newGroups()
	b.openTransactions()
	b.link = b.newLink()
	b.openStats()
	config.Metrics.Register(b.reportTraffic)
	return b, nil
}

// ID returns the broker's node id.
func (b *Broker) ID() id.Node { return b.config.Node }

// Authenticator tells the doors who their callers are. It is nil if the broker asks nobody.
func (b *Broker) Authenticator() *auth.Authenticator { return b.authenticator }

// Ready is closed once the broker is registered and has metadata.
func (b *Broker) Ready() <-chan struct{} { return b.ready }

// Retired is closed once the broker has handed over what it could and takes no more writes.
func (b *Broker) Retired() <-chan struct{} { return b.retired }

// Version returns the version of the broker's metadata, which has every change that it has confirmed.
func (b *Broker) Version() id.ImageVersion { return b.image().Version() }

// image returns the cluster's metadata as this broker knows it. Doors get only a [View] of it.
func (b *Broker) image() *metadata.Image {
	if !b.replicas.DiskFit() {
		// The replicas may be stuck on the disk, and clients must still learn where their partitions went.
		return b.link.Image()
	}
	return b.replicas.Image()
}

// ImageChanged returns a channel that is closed at the next change of the image. Take it before the image.
func (b *Broker) ImageChanged() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.imageChanged
}

func (b *Broker) announceImage() {
	b.authenticator.Review()
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.imageChanged)
	b.imageChanged = make(chan struct{})
}

// replica returns this broker's replica of a partition, or the reason why it has none.
func (b *Broker) replica(tp id.TopicPartition) (*replication.Replica, error) {
	if r := b.replicas.Replica(tp); r != nil {
		return r, nil
	}
	switch topic, partition := b.image().Partition(tp); {
	case topic == nil:
		return nil, errcode.New(errcode.UnknownTopicID, "broker %d knows no topic with the id %s", b.ID(), tp.Topic)
	case partition == nil:
		return nil, errcode.New(errcode.UnknownTopicOrPartition, "%s has partitions 0 to %d, not %d",
			topic.Name, len(topic.Partitions)-1, tp.Partition)
	default:
		return nil, errcode.New(errcode.NotLeaderOrFollower, "broker %d has no replica of %s/%d", b.ID(), topic.Name, tp.Partition)
	}
}
