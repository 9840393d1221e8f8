package client_test

import (
	"context"
	"fmt"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
)

// exampleCluster returns the options that reach a new cluster with the topic "orders".
func exampleCluster() (ctx context.Context, brokers, dialer client.Option) {
	cluster := fake.Start()
	cluster.CreateTopic(topic, 1)
	exampleClusters = append(exampleClusters, cluster)
	return context.Background(), client.WithBrokers(fake.Address(1)), client.WithDialer(cluster.Dial)
}

func ExampleHooks() {
	ctx, brokers, dialer := exampleCluster()

	c, err := client.New(brokers, dialer, client.WithHooks(client.Hooks{
		OnBatch: func(e client.BatchEvent) {
			fmt.Println(e.Topic, e.Records, e.Retries, e.Err) // or add to counters and histograms
		},
	}))
	check(err)
	defer c.Close()
	p, err := c.NewProducer()
	check(err)
	_, err = p.Send(ctx, client.Record{Topic: "orders", Value: []byte("two teas")})
	check(err)
	// Output: orders 1 0 <nil>
}
