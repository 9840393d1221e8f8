package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/serde"
	"github.com/sluicemq/sluice/errcode"
)

// This writes one record to the cluster that `sluice dev` runs.
func Example() {
	c, err := client.New(client.WithBrokers("127.0.0.1:7071", "127.0.0.1:7072"))
	check(err)
	defer c.Close()
	p, err := c.NewProducer()
	check(err)
	receipt, err := p.Send(context.Background(), client.Record{Topic: "orders", Value: []byte("two teas")})
	fmt.Println(receipt.Partition, receipt.Offset, err)
}

func ExampleProducer_SendFunc() {
	ctx, c := exampleClient()
	defer c.Close()

	p, err := c.NewProducer(client.WithLinger(20 * time.Millisecond))
	check(err)
	for _, order := range []string{"tea", "cake"} {
		r := client.Record{Topic: "orders", Key: []byte("table 7"), Value: []byte(order)}
		check(p.SendFunc(ctx, r, func(receipt client.Receipt, err error) {
			fmt.Println(order, receipt.Offset, err)
		}))
	}
	check(p.Flush(ctx))
	// Output:
	// tea 0 <nil>
	// cake 1 <nil>
}

func ExampleProduceError() {
	ctx, c := exampleClient()
	defer c.Close()

	p, err := c.NewProducer()
	check(err)
	_, err = p.Send(ctx, client.Record{Topic: "orders", Value: make([]byte, 2<<20)})
	if failure, ok := errors.AsType[*client.ProduceError](err); ok {
		fmt.Println("too large:", errors.Is(err, errcode.MessageTooLarge))
		fmt.Println("may have been written:", failure.MaybeWritten)
	}
	// Output:
	// too large: true
	// may have been written: false
}

func ExampleTypedProducer() {
	ctx, c := exampleClient()
	defer c.Close()

	type Order struct{ Teas int }
	p, err := c.NewProducer()
	check(err)
	orders := client.NewTypedProducer(p, serde.Int64(), serde.JSON[Order]())
	receipt, err := orders.Send(ctx, client.TypedRecord[int64, Order]{Topic: "orders", Key: 7, Value: Order{Teas: 2}})
	fmt.Println(receipt.Offset, err)
	// Output: 0 <nil>
}

func ExampleInterceptor() {
	ctx, c := exampleClient()
	defer c.Close()

	p, err := c.NewProducer(client.WithInterceptors(client.Interceptor{
		BeforeSend: func(_ context.Context, r client.Record) (client.Record, error) {
			if len(r.Value) == 0 {
				return r, client.SkipRecord
			}
			return r, nil
		},
	}))
	check(err)
	receipt, err := p.Send(ctx, client.Record{Topic: "orders"})
	fmt.Println(receipt.Dropped, err)
	// Output: true <nil>
}

func ExampleReader() {
	ctx, c := exampleClient()
	defer c.Close()

	p, err := c.NewProducer(client.Settings{"acks": "all", "linger.ms": "20"})
	check(err)
	check(p.Post(ctx, client.Record{Topic: "orders", Value: []byte("two teas")}))
	check(p.Close(ctx))

	r, err := c.NewReader(client.UntilEnd())
	check(err)
	check(r.Assign(ctx, "orders", client.Earliest()))
	for m, err := range r.Messages(ctx) {
		check(err)
		fmt.Printf("%d: %s\n", m.Offset, m.Value)
	}
	// Output: 0: two teas
}

func ExampleAdmin() {
	c, err := client.New()
	check(err)
	defer c.Close()
	topic, err := c.Admin().CreateTopic(context.Background(), client.NewTopic{
		Name: "orders", Partitions: 6, Replicas: 3, Settings: map[string]string{"min.insync.replicas": "2"},
	})
	fmt.Println(len(topic.Partitions), err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
