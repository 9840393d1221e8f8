package integration

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// deafConn loses all that it receives once deaf is set, and then breaks when cut is closed.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
	cut  <-chan struct{}
}

func (c deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.deaf.Load() {
		<-c.cut
		return 0, net.ErrClosed
	}
	return n, err
}

// awaitStored waits until a broker's copy of the topic's first partition ends at the given offset.
func (c *cluster) awaitStored(broker id.Node, topic string, want record.Offset) {
	c.t.Helper()
	eventually(c.t, func() error {
		_, end, err := c.storedBatches(broker, topic, 0)
		if err == nil && end != want {
			err = fmt.Errorf("broker %d's log ends at %d, want %d", broker, end, want)
		}
		return err
	})
}

func TestProducerRepeatsALostAcknowledgementOnlyWithoutIdempotence(t *testing.T) {
	t.Parallel()
	for idempotent, want := range map[bool][]string{false: {"a", "b", "b", "c"}, true: {"a", "b", "c"}} {
		c := sharedCluster(t)
		topic := c.createTopic(1, 3)
		leader, _ := c.roles(topic)
		var deaf atomic.Bool
		whole, cut := context.WithCancel(t.Context())
		p, err := c.client(client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil || whole.Err() != nil {
				return conn, err
			}
			return deafConn{conn, &deaf, whole.Done()}, nil
		})).NewProducer(client.WithIdempotence(idempotent))
		must(t, err)
		c.send(p, topic, "a")

		deaf.Store(true)
		must(t, p.Post(testContext(t), client.Record{Topic: topic, Value: []byte("b")}))
		c.awaitStored(leader, topic, 2)
		cut()
		c.send(p, topic, "c")
		c.expectValues(topic, want...)
	}
}

func TestProducerKeepsOrderThroughAFailoverWithFiveInFlight(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	topic := c.createTopic(1, 3)
	leader, followers := c.roles(topic)
	p, want := c.producer(client.WithBatchSize(0)), []string{"first"}
	c.send(p, topic, want...)

	c.pause(followers[1]) // so that nothing is acknowledged
	var futures []*client.Future
	for i := range 20 {
		want = append(want, strconv.Itoa(i))
		futures = append(futures, p.SendAsync(testContext(t), client.Record{Topic: topic, Value: []byte(strconv.Itoa(i))}))
	}
	c.awaitStored(followers[0], topic, 1+5)
	c.kill(leader)
	c.resume(followers[1])

	for i, f := range futures {
		receipt, err := f.Wait(testContext(t))
		if err != nil || receipt.Offset != client.Offset(1+i) {
			t.Fatalf("record %d got offset %d and %v", i, receipt.Offset, err)
		}
	}
	c.expectValues(topic, want...)
}

func TestProducerAndReaderLeaveAFrozenLeaderWithoutATimeout(t *testing.T) {
	c := startCluster(t, withControllers(1), withSetting("broker.session.timeout.ms", "3000"))
	topic := c.createTopic(1, 3)
	p := c.producer(client.Settings{"request.timeout.ms": "600000", "delivery.timeout.ms": "600000"})
	r, err := c.client().NewReader()
	must(t, err)
	must(t, r.Assign(testContext(t), topic, client.Earliest()))
	for _, value := range []string{"before", "after"} {
		if value == "after" {
			leader, _ := c.roles(topic)
			c.pause(leader)
			defer c.resume(leader)
		}
		c.send(p, topic, value)
		messages, err := r.Poll(testContext(t))
		if err != nil || len(messages) != 1 || string(messages[0].Value) != value {
			t.Fatalf("read %v and %v, want %s", messages, err, value)
		}
	}
}

func TestProducerPutsKeysWhereFranzGoDoes(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic, p := c.createTopic(7, 1), c.producer()
	franz, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddresses()...), kgo.ProducerLinger(0))
	must(t, err)
	defer franz.Close()
	key := []byte{}
	for i := range 100 {
		ours, err := p.Send(ctx, client.Record{Topic: topic, Key: key})
		must(t, err)
		theirs, err := franz.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: key}).First()
		must(t, err)
		if int32(ours.Partition) != theirs.Partition {
			t.Fatalf("key %x went to partition %d, and with franz-go to %d", key, ours.Partition, theirs.Partition)
		}
		key = append(key, byte(i*37))
	}
}
