package otelsluice_test

import (
	"context"
	"log"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/otelsluice"
)

func Example() {
	c, err := client.New()
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	tracer := otelsluice.New(otelsluice.Config{})
	err = c.Process(context.Background(), client.Processor{
		Group: "billing", Topics: []string{"orders"}, TransactionalID: "billing-1",
		ConsumerOptions: []client.ConsumerOption{client.WithConsumerInterceptors(tracer.ConsumerInterceptor())},
		ProducerOptions: []client.ProducerOption{client.WithInterceptors(tracer.Interceptor())},
		Handle: func(ctx context.Context, t *client.Transaction, m client.Message) error {
			return t.Post(ctx, client.Record{Topic: "invoices", Value: m.Value}) // in the order's trace
		},
	})
	log.Print(err)
}
