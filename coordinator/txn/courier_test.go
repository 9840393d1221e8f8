package txn

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// post is broker 1's courier, in a cluster whose broker 2 leads all three partitions of a topic.
type post struct {
	*Courier
	t       *testing.T
	cluster *metadatatest.Cluster
	topic   id.Topic
	now     time.Time
	ended   []string
}

func newPost(t *testing.T) *post {
	p := &post{t: t, cluster: metadatatest.New(1, 2, 3), now: time.Unix(1000, 0)}
	p.topic = p.cluster.CreateTopic("a", 3, 3).ID
	for n := range id.Partition(3) {
		p.cluster.Elect(p.partition(n), 2)
	}
	p.Courier = newCourier(1, p.cluster.Image, func(id.Node) {})
	return p
}

func (p *post) partition(n id.Partition) id.TopicPartition {
	return id.TopicPartition{Topic: p.topic, Partition: n}
}

func (p *post) marker(n id.Partition) *call {
	return &call{
		to: p.partition(n), known: p.cluster.Image().Version(), marker: new(clusterv1.TxnMarker), final: outlived,
		done: func(_ time.Time, _ *clusterv1.TxnAnswer, err error) {
			p.ended = append(p.ended, fmt.Sprint(n, " ", errcode.Of(err)))
		},
	}
}

// expect takes the next message for a broker, which must have calls for just these partitions.
func (p *post) expect(to id.Node, partitions ...int32) []*clusterv1.TxnCall {
	p.t.Helper()
	calls := p.Next(to).GetCalls()
	if !slices.EqualFunc(calls, partitions, func(c *clusterv1.TxnCall, n int32) bool { return c.GetPartition() == n }) {
		p.t.Fatalf("broker %d is sent %v, want the partitions %v", to, calls, partitions)
	}
	return calls
}

func (p *post) answer(c *clusterv1.TxnCall, code errcode.Code, ended ...string) {
	p.t.Helper()
	p.Answered(p.now, &clusterv1.TxnAnswer{Number: c.GetNumber(), ErrorCode: int32(code)})
	p.expectEnded(ended...)
}

func (p *post) advance(d time.Duration, ended ...string) {
	p.t.Helper()
	p.now = p.now.Add(d)
	p.Tick(p.now)
	p.expectEnded(ended...)
}

func (p *post) expectEnded(want ...string) {
	p.t.Helper()
	if !slices.Equal(p.ended, want) {
		p.t.Fatalf("the calls %q have ended, want %q", p.ended, want)
	}
	p.ended = nil
}

func TestCallsShareAMessageAndFollowTheirLeader(t *testing.T) {
	p := newPost(t)
	p.send(p.now, p.marker(0), p.marker(1))
	p.send(p.now, p.marker(2))
	first := p.expect(2, 0, 1, 2)
	p.answer(first[0], errcode.None, "0 NONE")

	p.cluster.Elect(p.partition(1), 3)
	p.advance(0)
	moved := p.expect(3, 1)
	if got, want := moved[0].GetLeaderEpoch(), first[1].GetLeaderEpoch()+1; got != want {
		t.Fatalf("the call names leader epoch %d, want %d", got, want)
	}
	p.answer(first[1], errcode.None) // its repeat could still be written after the next transaction has begun
	p.answer(moved[0], errcode.None, "1 NONE")

	p.cluster.DeleteTopic("a")
	p.advance(0, "2 UNKNOWN_TOPIC_ID")
	if due := p.Tick(p.now); !due.IsZero() {
		t.Fatalf("an idle courier is due at %v", due)
	}
}

func TestAMarkerIsRepeatedUntilItIsCancelled(t *testing.T) {
	p, cancelled := newPost(t), false
	k := p.marker(0)
	k.cancelled = func() bool { return cancelled }
	p.send(p.now, k)
	p.answer(p.expect(2, 0)[0], errcode.NotEnoughReplicas)
	p.expect(2)
	p.advance(shortestPause)
	p.expect(2, 0)
	p.Lost(p.now, 2, errors.New("reset"))
	p.advance(2 * shortestPause)
	p.expect(2, 0)
	p.advance(AnswerTimeout)
	cancelled = true
	p.expect(2)
	p.advance(time.Hour)
	p.expect(2)
}

func TestATopicThatIsNotKnownYetIsNotTakenForDeleted(t *testing.T) {
	p := newPost(t)
	k := p.marker(0)
	k.to.Topic, k.known = metadatatest.ID[id.Topic]("later"), k.known+1
	k.deadline = p.now.Add(time.Second)
	p.send(p.now, k)
	p.advance(time.Second - 1)
	p.advance(1, "0 COORDINATOR_NOT_AVAILABLE")
}
