package node

import (
	"cmp"
	"context"
	"sync"
	"syscall"
	"time"

	grpcapi "github.com/sluicemq/sluice/api/grpc"
	httpapi "github.com/sluicemq/sluice/api/http"
	kafkaapi "github.com/sluicemq/sluice/api/kafka"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/internal/config"
)

// flushTimeout is how long clients have to take their last replies, once the hand-over is done.
const flushTimeout = 2 * time.Second

func (p *process) runBroker(ctx context.Context, doors *doors) (err error) {
	p.health.judgeBy(func() error { return errRecovering })
	brokerConfig := p.brokerConfig()
	if brokerConfig.FirstAdmin, err = firstAdmin(p.settings); err != nil {
		return err
	}
	b, err := broker.Open(brokerConfig)
	if err != nil {
		return err
	}
	p.web.SetAccess(httpapi.Access{Authenticator: b.Authenticator(), Guard: b.Guard(), Known: b.Ready()})
	simple := p.newGateway(b)
	defer simple.Close()
	p.console.open(b, simple)
	p.awaitOwnName(ctx)
	clients := p.ports.clients
	grpcDoor := grpcapi.New(b, grpcapi.Config{Clients: clients, TLS: p.settings.TLS.On(), Logger: p.logger, Gateway: simple, Metrics: p.metrics})
	kafkaDoor := kafkaapi.New(b, kafkaapi.Config{
		Logger:          p.logger,
		MaxRequestBytes: p.settings.MaxRequestBytes,
		MaxFetchBytes:   p.settings.MaxFetchBytes,
		Clients:         clients,
		Metrics:         p.metrics,
	})
	doors.open(config.GRPC, grpcDoor.Serve)
	doors.run(config.Peer, grpcDoor.ServeForwarded)
	doors.open(config.Kafka, kafkaDoor.Serve)
	doors.open(config.ExternalGRPC, grpcDoor.Serve)
	doors.open(config.ExternalKafka, kafkaDoor.Serve)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { clients.Run(b.Retired()) })
	tasks.Go(func() { p.awaitBroker(ctx, b) })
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

// awaitBroker follows a broker until it is ready. From then on only its own disk counts: if readiness followed
// the ISRs, one broker's trouble would take the others out of service too.
func (p *process) awaitBroker(ctx context.Context, b *broker.Broker) {
	p.health.judgeBy(func() error { return cmp.Or(b.DiskTrouble(), b.CatchingUpInPublic(), errStarting) })
	select {
	case <-b.Ready():
	case <-b.Retired():
		return
	}
	p.health.joined.Store(true)
	if err := b.CatchingUp(); err != nil {
		p.logger.Info("joined", "state", err)
	}
	if b.AwaitCaughtUp(ctx) {
		p.health.judgeBy(b.DiskTrouble)
		p.markReady()
	}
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

		ExternalGRPCAddress:  advertised[config.ExternalGRPC],
		ExternalKafkaAddress: advertised[config.ExternalKafka],
		ExternalListeners:    p.ports.external(),

		RetentionCheckInterval: s.RetentionCheckInterval,
		ProducerExpiration:     s.ProducerExpiration,
		CompactionKeyBytes:     s.CompactionKeyBytes,
	}
	c.Support, c.Metrics = s.Support, p.metrics
	c.Policy, c.Audit = s.Policy, p.audit
	c.Authentication = s.Authentication()
	for _, setting := range config.Settings() {
		c.NodeSettingNames = append(c.NodeSettingNames, setting.Name)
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
