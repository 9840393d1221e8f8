package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	topic    = "orders"
	replicas = 3

	// roundSize is how many records each round of writing has.
	roundSize = 20_000
	// pollInterval is how often the partition is looked at while a change is awaited.
	pollInterval = 20 * time.Millisecond
)

// A story holds what the steps hand on to each other.
type story struct {
	dir, binary string
	cluster     *devcluster.Cluster
	client      *client.Client
	producer    *client.Producer
	ledger      ledger
	killed      []client.BrokerID
}

func (s *story) steps() []step {
	return []step{
		{"Start three controllers and three brokers", s.start},
		{"Create a topic with three replicas, of which two must be in sync", s.createTopic},
		{"Write with acks=all", s.write},
		{"Kill the leader with SIGKILL, and go on writing", s.killLeader},
		{"Kill a second broker, and try to write", s.killFollower},
		{"Start both brokers again, and write some more", s.revive},
		{"Read everything back", s.readBack},
		{"Stop the cluster, and compare the brokers' files", s.compareReplicas},
	}
}

func (s *story) start(ctx context.Context) (_ string, err error) {
	began := time.Now()
	s.cluster, err = devcluster.Start(ctx, devcluster.Options{Dir: s.dir, Binary: s.binary, Brokers: replicas, Controllers: 3, FreePorts: true})
	if err != nil {
		return "", err
	}
	if s.client, err = client.New(client.WithBrokers(s.cluster.GRPCAddresses()...)); err != nil {
		return "", err
	}
	s.producer, err = s.client.NewProducer(client.WithAcks(client.AcksAll))
	return fmt.Sprintf("%d processes were ready in %s.", len(s.cluster.Nodes()), terminal.Duration(time.Since(began))), err
}

func (s *story) createTopic(ctx context.Context) (string, error) {
	wanted := client.NewTopic{Name: topic, Partitions: 1, Replicas: replicas, Settings: map[string]string{"min.insync.replicas": "2"}}
	if _, err := s.client.Admin().CreateTopic(ctx, wanted); err != nil {
		return "", err
	}
	p, err := s.awaitInSync(ctx, replicas)
	return fmt.Sprintf("Broker %d leads %s, and brokers %s are in sync.", p.Leader, topic, list(p.ISR)), err
}

func (s *story) write(ctx context.Context) (string, error) {
	if _, err := s.ledger.write(ctx, s.producer, roundSize, nil); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s were acknowledged.", terminal.Count(roundSize, "record")), nil
}

func (s *story) killLeader(ctx context.Context) (string, error) {
	before, err := s.awaitInSync(ctx, replicas)
	if err != nil {
		return "", err
	}
	pause, err := s.ledger.write(ctx, s.producer, roundSize, func() error { return s.kill(ctx, before.Leader) })
	if err != nil {
		return "", err
	}
	after, err := s.awaitInSync(ctx, replicas-1)
	return fmt.Sprintf("Broker %d died half-way, and broker %d took over. All %s were acknowledged; the longest pause was %s.",
		before.Leader, after.Leader, terminal.Count(roundSize, "record"), terminal.Duration(pause)), err
}

func (s *story) killFollower(ctx context.Context) (string, error) {
	before, err := s.awaitInSync(ctx, replicas-1)
	if err != nil {
		return "", err
	}
	follower := before.ISR[slices.IndexFunc(before.ISR, func(b client.BrokerID) bool { return b != before.Leader })]
	if err := s.kill(ctx, follower); err != nil {
		return "", err
	}
	if _, err := s.awaitInSync(ctx, 1); err != nil {
		return "", err
	}
	// One try, since a short time-out could end while a refusal is on its way, and leave the outcome unknown.
	impatient, err := s.client.NewProducer(client.WithAcks(client.AcksAll), client.WithRetries(0))
	if err != nil {
		return "", err
	}
	defer abandon(impatient)
	_, err = impatient.Send(ctx, client.Record{Topic: topic, Value: []byte("an order that must be refused")})
	var refusal *client.ProduceError
	switch {
	case err == nil:
		return "", errors.New("a write with acks=all was taken with only one replica in sync")
	case !errors.Is(err, errcode.NotEnoughReplicas) || !errors.As(err, &refusal) || refusal.MaybeWritten:
		return "", fmt.Errorf("expected a certain %s, but got: %w", errcode.NotEnoughReplicas.String(), err)
	}
	return fmt.Sprintf("Broker %d is dead too. One copy is not enough, so the write was refused: %s.", follower, errcode.NotEnoughReplicas), nil
}

func (s *story) revive(ctx context.Context) (string, error) {
	began := time.Now()
	for _, broker := range s.killed {
		if err := s.cluster.Start(ctx, id.Node(broker)); err != nil {
			return "", err
		}
	}
	if _, err := s.awaitInSync(ctx, replicas); err != nil {
		return "", err
	}
	took := time.Since(began)
	_, err := s.ledger.write(ctx, s.producer, roundSize, nil)
	return fmt.Sprintf("Brokers %s were back in sync after %s, and %s more were acknowledged.",
		list(s.killed), terminal.Duration(took), terminal.Number(roundSize)), err
}

func (s *story) readBack(ctx context.Context) (string, error) {
	reader, err := s.client.NewReader(client.UntilEnd())
	if err != nil {
		return "", err
	}
	defer reader.Close()
	if err := reader.Assign(ctx, topic, client.Earliest()); err != nil {
		return "", err
	}
	return fmt.Sprintf("Each of the %s is there once, in order, at the offset it was promised. The refused one is not.",
		terminal.Count(len(s.ledger.offsets), "record")), s.ledger.check(reader.Messages(ctx))
}

func (s *story) compareReplicas(context.Context) (string, error) {
	var dirs []string
	for _, node := range s.cluster.Nodes() {
		if node.Role == id.RoleBroker {
			dirs = append(dirs, node.Dir)
		}
	}
	if err := s.close(); err != nil {
		return "", err
	}
	size, err := sameLogs(dirs, len(s.ledger.offsets))
	return fmt.Sprintf("All %d replicas hold the same %s, byte for byte.", len(dirs), terminal.Bytes(size)), err
}

func (s *story) kill(ctx context.Context, broker client.BrokerID) error {
	s.killed = append(s.killed, broker)
	return s.cluster.Kill(ctx, id.Node(broker))
}

// awaitInSync returns the partition once it has a leader that answers, and this many replicas in sync.
func (s *story) awaitInSync(ctx context.Context, count int) (client.PartitionInfo, error) {
	for {
		described, err := s.client.Admin().DescribeTopic(ctx, topic)
		if err == nil {
			p := described.Partitions[0]
			if p.Err == nil && len(p.ISR) == count {
				return p.PartitionInfo, nil
			}
			err = fmt.Errorf("its leader is %d, and %v are in sync", p.Leader, p.ISR)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return client.PartitionInfo{}, fmt.Errorf("the partition never had %d replicas in sync: %w", count, err)
		}
	}
}

// close ends whatever has been started. It may be called again.
func (s *story) close() error {
	if s.producer != nil {
		abandon(s.producer)
	}
	if s.client != nil {
		_ = s.client.Close() // it can fail only for a producer that is open
		s.client = nil
	}
	if s.cluster == nil {
		return nil
	}
	cluster := s.cluster
	s.cluster = nil
	return cluster.Close()
}

// abandon closes a producer at once. It has records on their way only after a step has failed.
func abandon(producer *client.Producer) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = producer.Close(ctx)
}

// list returns two or more ids in order, as in "1, 2 and 3".
func list(brokers []client.BrokerID) string {
	text := ""
	for i, broker := range slices.Sorted(slices.Values(brokers)) {
		switch {
		case i == 0:
		case i == len(brokers)-1:
			text += " and "
		default:
			text += ", "
		}
		text += fmt.Sprint(broker)
	}
	return text
}
