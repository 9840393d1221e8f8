package client_test

import (
	"bytes"
	"context"
	"errors"
	"log"

	"github.com/sluicemq/sluice/client"
)

func ExampleClient_Process() {
	ctx := context.Background()
	c, err := client.New()
	if err != nil {
		log.Fatal(err)
	}
	err = c.Process(ctx, client.Processor{
		Group: "shouters", Topics: []string{"words"}, TransactionalID: "shouter-1",
		Handle: func(ctx context.Context, tx *client.Transaction, m client.Message) error {
			return tx.Post(ctx, client.Record{Topic: "shouts", Key: m.Key, Value: bytes.ToUpper(m.Value)})
		},
	})
	if err := errors.Join(err, c.Close()); err != nil {
		log.Fatal(err)
	}
}

func ExampleTransactionalProducer_Transact() {
	ctx := context.Background()
	c, err := client.New()
	if err != nil {
		log.Fatal(err)
	}
	p, err := c.NewTransactionalProducer(ctx, "checkout-1")
	if err != nil {
		log.Fatal(err)
	}
	order := client.Record{Topic: "orders", Value: []byte("two teas")}
	invoice := client.Record{Topic: "invoices", Value: []byte("6.40")}
	err = p.Transact(ctx, func(ctx context.Context, tx *client.Transaction) error {
		return errors.Join(tx.Post(ctx, order), tx.Post(ctx, invoice))
	})
	if failure, ok := errors.AsType[*client.TransactionError](err); ok && !failure.MaybeCommitted {
		log.Print("neither record counts: ", err)
	}
	if err := errors.Join(err, c.Close()); err != nil {
		log.Fatal(err)
	}
}
