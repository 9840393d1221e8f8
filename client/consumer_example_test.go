package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/serde"
)

// exampleOrders returns a client of a new cluster whose topic "orders" has the given values.
func exampleOrders(values ...string) (context.Context, *client.Client) {
	ctx, c := exampleClient()
	exampleClusters[len(exampleClusters)-1].CreateTopic("orders.dead", 1)
	p, err := c.NewProducer()
	check(err)
	for _, value := range values {
		check(p.Post(ctx, client.Record{Topic: "orders", Value: []byte(value)}))
	}
	check(p.Close(ctx))
	return ctx, c
}

func ExampleConsumer() {
	ctx, c := exampleOrders("tea", "cake")
	defer c.Close()

	consumer, err := c.NewConsumer(client.WithGroup("kitchen"),
		client.WithOffsetReset(client.Earliest()), // for a new group; the default is Latest
		client.UntilEnd())                         // without this it waits for more
	check(err)
	defer consumer.Close()
	check(consumer.Subscribe(ctx, "orders"))
	check(consumer.Run(ctx, func(_ context.Context, m client.Message) error {
		fmt.Printf("%d: %s\n", m.Offset, m.Value)
		return nil
	}))
	// Output:
	// 0: tea
	// 1: cake
}

func ExampleConsumer_Commit() {
	ctx, c := exampleOrders("tea", "cake")
	defer c.Close()

	consumer, err := c.NewConsumer(client.Settings{
		"group.id": "ledger", "auto.offset.reset": "earliest", "enable.auto.commit": "false",
	})
	check(err)
	defer consumer.Close()
	check(consumer.Subscribe(ctx, "orders"))
	batch, err := consumer.Poll(ctx)
	check(err)
	fmt.Printf("insert from %s on, in bulk\n", batch.Messages()[0].Value)
	check(consumer.Commit(ctx, batch.Messages()...))
	// Output: insert from tea on, in bulk
}

func ExampleWithDeadLetterTopic() {
	ctx, c := exampleOrders(`{"Teas": 2}`, `{"Teas": -1}`, `not JSON`)
	defer c.Close()

	type Order struct{ Teas int }
	consumer, err := c.NewConsumer(client.WithGroup("kitchen"), client.WithDeadLetterTopic("orders.dead"),
		client.WithOffsetReset(client.Earliest()), client.UntilEnd())
	check(err)
	defer consumer.Close()
	check(consumer.Subscribe(ctx, "orders"))
	orders := client.NewTypedConsumer(consumer, serde.None(), serde.JSON[Order]())
	check(orders.Run(ctx, func(_ context.Context, m client.TypedMessage[struct{}, Order]) error {
		if m.Value.Teas < 0 {
			return client.Permanent(errors.New("cannot unbrew tea"))
		}
		return nil
	}))
	fmt.Println(consumer.Stats().DeadLetters, "dead letters")
	// Output: 2 dead letters
}

func ExampleFileStore() {
	ctx, c := exampleOrders("tea")
	defer c.Close()
	dir, err := os.MkdirTemp("", "offsets")
	check(err)
	defer os.RemoveAll(dir)

	store, err := client.OpenFileStore(filepath.Join(dir, "offsets.json"))
	check(err)
	defer store.Close()
	consumer, err := c.NewConsumer(client.WithOffsetStore(store), client.WithContinuityCheck(),
		client.WithOffsetReset(client.Earliest()), client.UntilEnd())
	check(err)
	defer consumer.Close()
	check(consumer.Assign(ctx, "orders"))
	for m, err := range consumer.Messages(ctx) {
		check(err)
		fmt.Printf("%s\n", m.Value)
	}
	// Output: tea
}
