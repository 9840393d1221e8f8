package sluicetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluicemq/sluice/internal/devcluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// tryTimeout bounds one question to one broker.
	tryTimeout   = 5 * time.Second
	pollInterval = 25 * time.Millisecond
)

// Leader waits until a running broker leads the partition, and returns it. A leader that is cut off is still the
// leader until the cluster has noticed.
func (c *Cluster) Leader(topic string, partition int) (leader Node) {
	c.t.Helper()
	c.await(topic, func(partitions []*sluicev1.Partition) error {
		if partition < 0 || partition >= len(partitions) {
			c.t.Fatalf("sluicetest: topic %q has %d partitions, and no partition %d", topic, len(partitions), partition)
		}
		if leader = Node(partitions[partition].GetLeader()); !c.runs(leader) {
			return fmt.Errorf("partition %d has no running leader", partition)
		}
		return nil
	})
	return leader
}

// AwaitInSync waits until every replica of the topic is running and in sync. Call it between faults that lose data,
// since a replica counts as lost until then.
func (c *Cluster) AwaitInSync(topic string) {
	c.t.Helper()
	c.await(topic, func(partitions []*sluicev1.Partition) error {
		for _, p := range partitions {
			for _, replica := range p.GetReplicas() {
				if !slices.Contains(p.GetIsr(), replica) || !c.runs(Node(replica)) {
					return fmt.Errorf("broker %d is not in sync in partition %d", replica, p.GetPartition())
				}
			}
		}
		return nil
	})
}

func (c *Cluster) runs(node Node) bool {
	return slices.ContainsFunc(c.nodes.Nodes(), func(n devcluster.Node) bool { return Node(n.ID) == node && n.State == devcluster.Running })
}

// await repeats a check on a topic's partitions until it passes.
func (c *Cluster) await(topic string, check func([]*sluicev1.Partition) error) {
	c.t.Helper()
	c.do(func(ctx context.Context) error {
		for deadline := time.Now().Add(patience - tryTimeout); ; time.Sleep(pollInterval) {
			partitions, err := c.newestView(ctx, topic)
			if err == nil {
				err = check(partitions)
			}
			if err == nil {
				return nil
			}
			if time.Now().After(deadline) {
				return fmt.Errorf("gave up waiting for topic %q: %w", topic, err)
			}
		}
	})
}

// newestView asks every running broker, since any one of them may be behind or cut off.
func (c *Cluster) newestView(ctx context.Context, topic string) ([]*sluicev1.Partition, error) {
	var newest *sluicev1.MetadataResponse
	failure := errors.New("no broker is running")
	for _, n := range c.nodes.Nodes() {
		if n.GRPC == "" || n.State != devcluster.Running {
			continue
		}
		if view, err := viewAt(ctx, n.GRPC, topic); err != nil {
			failure = fmt.Errorf("%s: %w", n, err)
		} else if view.GetVersion() > newest.GetVersion() {
			newest = view
		}
	}
	if len(newest.GetTopics()) == 0 {
		return nil, failure
	}
	found := newest.GetTopics()[0]
	if found.GetError() != nil {
		return nil, errors.New(found.GetError().GetMessage())
	}
	return found.GetPartitions(), nil
}

func viewAt(ctx context.Context, address, topic string) (*sluicev1.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return sluicev1.NewLogServiceClient(conn).Metadata(ctx, &sluicev1.MetadataRequest{Topics: []string{topic}})
}
