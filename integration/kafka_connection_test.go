package integration

import (
	"encoding/binary"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

func TestKafkaPipelinedRequestsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	p := newKafkaTopic(t, sharedCluster(t))
	var requests []kmsg.Request
	var values []string
	for i := range 400 { // more than may be in flight
		values = append(values, strconv.Itoa(i)+strings.Repeat(" ", i%7*1000))
		requests = append(requests, p.produceRequest(9, []int16{-1, 1, 0}[i%3], kafkaBatch(values[i])))
	}
	list, fetch := p.listRequest(10, -1), p.fetchRequest(17, 0)
	fetch.Topics[0].Partitions[0].PartitionMaxBytes = 4 << 20
	p.send(append(requests, list)...)
	for i, req := range requests {
		if i%3 != 2 {
			kafkaEqual(t, "offset", kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, req).Topics[0].Partitions[0].BaseOffset, int64(i))
		}
	}
	kafkaEqual(t, "the end behind the writes", kafkaReceive[*kmsg.ListOffsetsResponse](p.kafkaConn, list).Topics[0].Partitions[0].Offset, 400)
	var got []string
	for len(got) < len(values) {
		fetch.Topics[0].Partitions[0].FetchOffset = int64(len(got))
		got = append(got, kafkaValues(t, p.fetch(fetch).RecordBatches)...)
	}
	kafkaEqual(t, "values", got, values)
}

func TestKafkaPipelinedWritesWaitTogetherAndMetadataFollowsFailures(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	p := newKafkaTopic(t, c)
	p.write("first")
	c.pause(p.followers[0])
	req := p.produceRequest(12, -1, kafkaBatch("waits"))
	p.send(req, req, req)
	watcher := kafkaDial(t, c, p.leader)
	eventually(t, func() error {
		dir := kafkaCall[*kmsg.DescribeLogDirsResponse](watcher, &kmsg.DescribeLogDirsRequest{}).Dirs[0]
		if size, want := dir.Topics[0].Partitions[0].Size, int64(4*len(kafkaBatch("waits"))); size != want {
			return fmt.Errorf("the leader has appended %d of %d bytes", size, want)
		}
		return nil
	})
	onWatcher := p
	onWatcher.kafkaConn = watcher
	kafkaEqual(t, "committed while the follower is paused", onWatcher.list(10, -1).Offset, 1)

	c.kill(p.followers[0])
	for i := range int64(3) {
		kafkaEqual(t, "offset", kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, req).Topics[0].Partitions[0].BaseOffset, 1+i)
	}
	eventually(t, func() error {
		got := kafkaCall[*kmsg.MetadataResponse](watcher, &kmsg.MetadataRequest{Version: 12})
		if offline := got.Topics[0].Partitions[0].OfflineReplicas; len(got.Brokers) != 2 || len(offline) != 1 {
			return fmt.Errorf("brokers %v are listed, and %v are offline", got.Brokers, offline)
		}
		return nil
	})

	poll := p.fetchRequest(17, 4)
	poll.MinBytes, poll.MaxWaitMillis = 1, 100_000
	// Nothing tells that a fetch has begun. But it is read with the request before it, and is the next thing to be done.
	list := p.listRequest(10, -1)
	p.send(list, poll)
	kafkaReceive[*kmsg.ListOffsetsResponse](p.kafkaConn, list)
	onWatcher.list(10, -1)
	c.stop(p.leader)
	kafkaReceive[*kmsg.FetchResponse](p.kafkaConn, poll) // a broker that stops answers what it has begun
	p.expectClosed()
}

func TestKafkaFollowerNamesTheLeader(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	p := newKafkaTopic(t, c)
	p.kafkaConn = kafkaDial(t, c, p.followers[0])
	resp := kafkaCall[*kmsg.ProduceResponse](p.kafkaConn, p.produceRequest(10, -1, kafkaBatch("a")))
	got := resp.Topics[0].Partitions[0]
	kafkaWantCode(t, got.ErrorCode, errcode.NotLeaderOrFollower)
	kafkaEqual(t, "hint", []int32{got.CurrentLeader.LeaderID, got.CurrentLeader.LeaderEpoch}, []int32{int32(p.leader), p.epoch})
	kafkaEqual(t, "address", net.JoinHostPort(resp.Brokers[0].Host, strconv.Itoa(int(resp.Brokers[0].Port))), c.node(p.leader).Kafka)
	kafkaEqual(t, "hint for a fetch", p.fetch(p.fetchRequest(16, 0)).CurrentLeader.LeaderID, int32(p.leader))
}

func TestKafkaOneBadPartitionDoesNotSpoilItsRequest(t *testing.T) {
	t.Parallel()
	p := newKafkaTopic(t, sharedCluster(t))
	req := p.produceRequest(9, -1, kafkaBatch("cut")[:65])
	req.Topics[0].Partitions = append(req.Topics[0].Partitions,
		kmsg.ProduceRequestTopicPartition{Records: kafkaBatch("good")}, kmsg.ProduceRequestTopicPartition{})
	got := kafkaCall[*kmsg.ProduceResponse](p.kafkaConn, req).Topics[0].Partitions
	for i, want := range []errcode.Code{errcode.CorruptMessage, errcode.None, errcode.InvalidRecord} {
		kafkaWantCode(t, got[i].ErrorCode, want)
	}
	kafkaEqual(t, "values", kafkaValues(t, p.fetch(p.fetchRequest(12, 0)).RecordBatches), []string{"good"})

	wraps := kafkaCall[*kmsg.ProduceResponse](p.kafkaConn, p.produceRequest(9, 256, kafkaBatch("a")))
	kafkaWantCode(t, wraps.Topics[0].Partitions[0].ErrorCode, errcode.InvalidRequiredAcks)
}

func TestKafkaFailedWriteWithoutAcksClosesAfterEarlierReplies(t *testing.T) {
	t.Parallel()
	p := newKafkaTopic(t, sharedCluster(t))
	good := p.produceRequest(9, -1, kafkaBatch("a"))
	p.send(good, p.produceRequest(9, 0, kafkaBatch("cut")[:65]))
	kafkaWantCode(t, kafkaReceive[*kmsg.ProduceResponse](p.kafkaConn, good).Topics[0].Partitions[0].ErrorCode, errcode.None)
	p.expectClosed()
}

func TestKafkaMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	p := newKafkaTopic(t, c)
	sized := func(body string) string { return string(binary.BigEndian.AppendUint32(nil, uint32(len(body)))) + body }
	const rest = "\x00\x00\x00\x01\xff\xff" // of a header: a correlation id, and no client id
	whole := kmsg.NewRequestFormatter().AppendRequest(nil, p.produceRequest(7, -1, kafkaBatch("never")), 1)
	for name, data := range map[string]string{
		"HTTP":                   "GET / HTTP/1.1\r\n\r\n",
		"a negative size":        "\xff\xff\xff\xff",
		"no room for a header":   sized("\x00\x03"),
		"too large":              "\x7f\xff\xff\xff\x00\x00\x00\x07" + rest,
		"an unknown request":     sized("\x00\x04\x00\x00" + rest),
		"an unknown version":     sized("\x00\x03\x00\x63" + rest),
		"a client id that lies":  sized("\x00\x03\x00\x01\x00\x00\x00\x01\x7f\xff"),
		"two billion topics":     sized("\x00\x03\x00\x01" + rest + "\x7f\xff\xff\xff"),
		"four billion tags":      sized("\x00\x03\x00\x0c" + rest + "\xff\xff\xff\xff\x0f"),
		"a fetch with no body":   sized("\x00\x01\x00\x0b" + rest),
		"a produce that is cut":  sized(string(whole[4 : len(whole)-1])),
		"two billion partitions": sized("\x00\x00\x00\x07" + rest + "\xff\xff\x00\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00\x01a\x7f\xff\xff\xff"),
	} {
		t.Run(name, func(t *testing.T) {
			k := kafkaDial(t, c, p.leader)
			k.write([]byte(data))
			k.expectClosed()
		})
	}
	kafkaEqual(t, "first offset", p.produce(9, kafkaBatch("a")).BaseOffset, 0)
}

func TestKafkaConnectionLimits(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("max.connections", "2"), withSetting("socket.request.max.bytes", "2000"))
	other, large := kafkaDial(t, c, 1), kafkaDial(t, c, 1)
	surplus := kafkaDial(t, c, 1)
	surplus.send(kmsg.NewPtrApiVersionsRequest())
	surplus.expectClosed()
	large.send(kafkaTopic{name: "any"}.produceRequest(9, 1, make([]byte, 2000)))
	large.expectClosed()
	kafkaCall[*kmsg.ApiVersionsResponse](other, kmsg.NewPtrApiVersionsRequest())
}
