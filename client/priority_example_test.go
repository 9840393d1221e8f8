package client_test

import (
	"fmt"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/priority"
)

func ExampleWithTopicPriorities() {
	ctx, c := exampleClient()
	defer c.Close()
	exampleClusters[len(exampleClusters)-1].CreateTopic("resets", 1)
	exampleClusters[len(exampleClusters)-1].CreateTopic("newsletters", 1)

	consumer, err := c.NewConsumer(client.WithGroup("mail"), client.WithTopicPriorities(
		priority.Level{Name: "resets", Weight: 9}, priority.Level{Name: "newsletters", Weight: 1}))
	check(err)
	defer consumer.Close()
	check(consumer.Subscribe(ctx, "resets", "newsletters"))
}

func ExampleBucketPartitioner() {
	ctx, c := exampleClient()
	defer c.Close()
	exampleClusters[len(exampleClusters)-1].CreateTopic("invoices", 1, 1, 1, 1)

	buckets, err := priority.Parse("gold:70,silver:30")
	check(err)
	producer, err := c.NewProducer(client.WithPartitioner(client.BucketPartitioner{Buckets: buckets}))
	check(err)
	receipt, err := producer.Send(ctx, client.Record{Topic: "invoices", Priority: "silver", Key: []byte("ada")})
	check(err)
	fmt.Println("partition", receipt.Partition, "of 0 to 3")

	consumer, err := c.NewConsumer(client.WithGroup("billing"), client.WithBucket(buckets, "silver"),
		client.WithOffsetReset(client.Earliest()))
	check(err)
	defer consumer.Close()
	check(consumer.Subscribe(ctx, "invoices"))
	// Output: partition 3 of 0 to 3
}
