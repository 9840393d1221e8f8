package integration

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

func TestSDKSeesItsOwnChangesToATopicAtOnce(t *testing.T) {
	t.Parallel()
	c, ctx, name := sharedCluster(t), testContext(t), topicName(t)
	sdk := c.client()
	admin := sdk.Admin()
	p, err := sdk.NewProducer(client.WithAutoCreate(false))
	must(t, err)
	refused := func(err error, want errcode.Code) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	send := func(partition client.Partition, size int, at int64) error {
		_, err := p.Send(ctx, client.Record{Topic: name, Partition: client.InPartition(partition), Value: make([]byte, size), Time: time.UnixMilli(at)})
		return err
	}

	refused(send(0, 1, 1), errcode.UnknownTopicOrPartition)
	created, err := admin.CreateTopic(ctx, client.NewTopic{Name: name, Partitions: 1, Settings: map[string]string{"max.message.bytes": "1000"}})
	must(t, err)
	_, err = admin.CreateTopic(ctx, client.NewTopic{Name: name})
	refused(err, errcode.TopicAlreadyExists)
	refused(send(0, 2000, 1), errcode.MessageTooLarge)
	must(t, admin.AlterTopic(ctx, name, client.TopicChange{Set: map[string]string{"max.message.bytes": "3000"}}))
	must(t, admin.AddPartitions(ctx, name, 2))
	must(t, errors.Join(send(1, 1, 1000), send(1, 2000, 2000), send(1, 1, 3000)))

	found, err := admin.Offsets(ctx, name, client.AtTime(time.UnixMilli(1500)))
	if want := []client.PartitionOffset{{Offset: client.NoOffset}, {Partition: 1, Offset: 1, Time: time.UnixMilli(2000)}}; !slices.Equal(found, want) {
		t.Fatalf("found %v and %v, want %v", found, err, want)
	}
	if start, err := admin.DeleteRecords(ctx, client.TopicPartition{Topic: name, Partition: 1}, 2); start != 2 {
		t.Fatalf("the partition starts at %d: %v", start, err)
	}
	var described client.TopicDescription
	eventually(t, func() error { // a description waits only a second for offsets
		described, err = admin.DescribeTopic(ctx, name)
		must(t, err)
		return described.Partitions[1].Err
	})
	own := slices.DeleteFunc(described.Settings, func(s client.TopicSetting) bool { return s.Source != client.SourceTopic })
	if p := described.Partitions[1]; described.ID != created.ID || p.StartOffset != 2 || p.EndOffset != 3 || len(own) != 1 || own[0].Value != "3000" {
		t.Fatalf("described as %+v with %+v", described.Partitions, own)
	}

	must(t, admin.DeleteTopic(ctx, name))
	refused(send(0, 1, 1), errcode.UnknownTopicOrPartition)
	topics, err := admin.ListTopics(ctx)
	if err != nil || slices.ContainsFunc(topics, func(t client.Topic) bool { return t.Name == name }) {
		t.Fatalf("the topic is still listed, or: %v", err)
	}
}

func TestSDKProducersAutoCreateOneTopicTogether(t *testing.T) {
	t.Parallel()
	c, name := sharedCluster(t), topicName(t)
	var all sync.WaitGroup
	for _, address := range c.GRPCAddresses() {
		p, err := c.client(client.WithBrokers(address)).NewProducer()
		must(t, err)
		ctx := testContext(t)
		all.Go(func() {
			if _, err := p.Send(ctx, client.Record{Topic: name, Value: []byte("x")}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	c.expectValues(name, "x", "x", "x")
}
