package replication

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func TestProposalIsRepeatedUntilItsOwnRefusalComes(t *testing.T) {
	c := newCluster(t)
	c.SetISR(c.tp, 1, 2)
	c.tell(1, 2, 3)
	c.fetch(1, 2, 3)
	leader := c.brokers[1]
	proposal := leader.Requests(c.now).GetProposals()[0]
	if again := leader.Requests(c.now); again != nil {
		t.Fatalf("the proposal is repeated at once: %v", again)
	}
	c.pass(repeatInterval, true)
	if n := len(leader.Requests(c.now).GetProposals()); n != 1 {
		t.Fatalf("%d proposals are repeated, want 1", n)
	}

	ofAnotherEpoch := &clusterv1.ISRProposal{
		TopicId: proposal.GetTopicId(), LeaderEpoch: proposal.GetLeaderEpoch() + 1, Version: proposal.GetVersion(), Isr: proposal.GetIsr(),
	}
	leader.Refused(c.now, &clusterv1.Refusals{Proposals: []*clusterv1.ISRProposal{ofAnotherEpoch}})
	c.expectProposal(1, 1, 2, 3)
	leader.Refused(c.now, &clusterv1.Refusals{Proposals: []*clusterv1.ISRProposal{proposal}})
	c.expectProposal(1)
}

func TestLeaderThatWasPausedBlamesNobody(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.now = c.now.Add(20 * time.Second)
	c.pass(time.Second, true)
	c.expectProposal(1)
}

func TestFailedWriteMakesTheDiskUnfit(t *testing.T) {
	c := newCluster(t)
	c.brokers[1].hook = func(vfs.Op) error { return vfs.ErrIO }
	c.expect(c.writeAll(1, "a"), errcode.StorageError)
	c.expect(&result{err: c.brokers[1].CheckDisk(c.now)}, errcode.StorageError)
}

func TestDamagedReplicaIsNotCutWhileItIsEligible(t *testing.T) {
	c := newCluster(t)
	c.writeAll(1, "a")
	c.fetch(1, 2, 3)
	c.flipLastByte(2)
	c.Update(c.tp, func(p *metadata.Partition) { p.ISR, p.Eligible = []id.Node{1}, []id.Node{2} })
	c.Elect(c.tp, 1)
	c.tell(2)
	c.expectLoss(2, true)
	if end := c.replica(2).log.End(); end != 1 {
		t.Fatalf("the log was cut to %d", end)
	}
}

func TestFollowerOfAnotherClusterIsRefused(t *testing.T) {
	c := newCluster(t)
	err := c.brokers[1].NewFeed().Receive(c.now, &clusterv1.FetchRequest{Follower: &clusterv1.Follower{
		Node: 2, BrokerEpoch: int64(c.Image().Broker(2).Epoch), Leader: 1, ClusterId: id.New[id.Cluster]().Bytes(),
	}})
	if err == nil || !strings.Contains(err.Error(), "belongs to cluster") {
		t.Fatalf("the follower gets %v", err)
	}
}

func TestDeposedLeaderLetsGoOfItsTail(t *testing.T) {
	c := newCluster(t)
	c.fetch(1, 2, 3)
	c.writeAll(1, "a")
	budget := c.brokers[1].tailBudget
	held := budget.Used()
	c.Elect(c.tp, 2)
	c.tell(1)
	if held == 0 || budget.Used() != 0 {
		t.Fatalf("the tail held %d bytes and now holds %d, want some and then none", held, budget.Used())
	}
}
