package node

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/api/gateway"
	grpcapi "github.com/sluicemq/sluice/api/grpc"
	kafkaapi "github.com/sluicemq/sluice/api/kafka"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/internal/config"
)

// flushTimeout is how long clients have to take their last replies, once the hand-over is done.
const flushTimeout = 2 * time.Second

func (p *process) runBroker(ctx context.Context, doors *doors) error {
	simple, err := gateway.New(gateway.Config{Broker: p.ports.local(config.GRPC), Logger: p.logger})
	if err != nil {
		return err
	}
	defer simple.Close()
	b, err := broker.Open(p.brokerConfig())
	if err != nil {
		return err
	}
	grpcDoor := grpcapi.New(b, grpcapi.Config{Logger: p.logger, Gateway: simple})
	kafkaDoor := kafkaapi.New(b, kafkaapi.Config{
		Logger:             p.logger,
		MaxRequestBytes:    p.settings.MaxRequestBytes,
		QueuedRequestBytes: p.settings.QueuedRequestBytes,
		MaxFetchBytes:      p.settings.MaxFetchBytes,
		MaxConnections:     p.settings.MaxConnections,
		IdleTimeout:        p.settings.IdleTimeout,
	})
	doors.open(config.GRPC, grpcDoor.Serve)
	doors.open(config.Kafka, kafkaDoor.Serve)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() {
		select {
		case <-b.Ready():
			p.markReady()
		case <-b.Retired():
		}
	})
	for _, shutdown := range []func(context.Context) error{grpcDoor.Shutdown, kafkaDoor.Shutdown} {
		tasks.Go(func() {
			<-b.Retired()
			flushing, cancel := context.WithTimeout(context.Background(), flushTimeout)
			defer cancel()
			_ = shutdown(flushing) // a client that is too slow for its replies sees its connection close
		})
	}
	return b.Run(ctx)
}

func (p *process) brokerConfig() broker.Config {
	s, advertised := p.settings, p.ports.advertised
	c := broker.Config{
		Node: s.ID, FS: p.fs, Dir: p.dir, Network: p.ports.network, Gossip: p.gossip, Logger: p.logger,
		PeerAddress:         advertised[config.Peer],
		GRPCAddress:         advertised[config.GRPC],
		KafkaAddress:        advertised[config.Kafka],
		HTTPAddress:         advertised[config.HTTP],
		Rack:                s.Rack,
		TopicDefaults:       s.TopicDefaults,
		DefaultPartitions:   s.DefaultPartitions,
		DefaultReplicas:     s.DefaultReplicas,
		AutoCreateTopics:    s.AutoCreateTopics,
		OffsetsTopic:        broker.InternalTopic{Partitions: s.OffsetsPartitions, Replicas: s.OffsetsReplicas},
		TransactionsTopic:   broker.InternalTopic{Partitions: s.TransactionsPartitions, Replicas: s.TransactionsReplicas},
		OffsetsRetention:    s.OffsetsRetention,
		Transactions:        txn.Limits{MaxTimeout: s.MaxTransactionTimeout, IDExpiry: s.TransactionalIDExpiry},
		PolledSession:       s.PolledSession,
		SessionTimeout:      s.SessionTimeout,
		MaxLag:              s.ReplicaLagTime,
		DiskTimeout:         s.DiskTimeout,
		CheckpointInterval:  s.CheckpointInterval,
		TailBytes:           s.TailBytes,
		ScrubBytesPerSecond: s.ScrubBytesPerSecond,
		MaxOpenFiles:        fitOpenFiles(s.MaxOpenFiles),

		RetentionCheckInterval: s.RetentionCheckInterval,
		ProducerExpiration:     s.ProducerExpiration,
		CompactionKeyBytes:     s.CompactionKeyBytes,
	}
	for _, v := range s.Values {
		c.Settings = append(c.Settings, broker.Setting{Name: v.Name, Value: v.Text, Doc: v.Doc, Default: !v.Given})
	}
	return c
}

// fitOpenFiles leaves half of the process's files to connections.
func fitOpenFiles(wanted int) int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return wanted
	}
	return int(min(uint64(wanted), limit.Cur/2))
}
