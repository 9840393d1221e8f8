// Bank turns transfers between accounts into ledger entries, exactly once.
//
//	bank submit < transfers.txt   add lines like "ada bob 25", all or none
//	bank process NAME             book transfers until Ctrl-C; run several under different names
//	bank balances                 add the ledger up
//
// Kill a processor at any moment, and start it again: no transfer is lost, booked twice, or booked by half.
// SLUICE_BROKERS names the cluster, by default that of `sluice dev`.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

const (
	transfersTopic = "bank-transfers" // a transfer as JSON
	ledgerTopic    = "bank-ledger"    // an account as the key, and what it gains or loses as the value
)

type transfer struct {
	From, To string
	Amount   int64
}

// process is the whole of exactly-once: both entries, and the fact that the transfer has been read, are
// committed together.
func process(ctx context.Context, c *client.Client, name string) error {
	return c.Process(ctx, client.Processor{
		Group: "bank", Topics: []string{transfersTopic}, TransactionalID: "bank-processor-" + name,
		Handle: func(ctx context.Context, tx *client.Transaction, m client.Message) error {
			var t transfer
			if err := json.Unmarshal(m.Value, &t); err != nil {
				return fmt.Errorf("offset %d of partition %d is no transfer: %w", m.Offset, m.Partition, err)
			}
			return errors.Join(tx.Post(ctx, entry(t.From, -t.Amount)), tx.Post(ctx, entry(t.To, t.Amount)))
		},
	})
}

func entry(account string, amount int64) client.Record {
	return client.Record{Topic: ledgerTopic, Key: []byte(account), Value: strconv.AppendInt(nil, amount, 10)}
}

// submit writes the transfers on standard input in one transaction, so that a bad line leaves none behind.
func submit(ctx context.Context, c *client.Client) error {
	producer, err := c.NewTransactionalProducer(ctx, "bank-submit")
	if err != nil {
		return err
	}
	return producer.Transact(ctx, func(ctx context.Context, tx *client.Transaction) error {
		lines := bufio.NewScanner(os.Stdin)
		for lines.Scan() {
			var t transfer
			if _, err := fmt.Sscanln(lines.Text(), &t.From, &t.To, &t.Amount); err != nil || t.Amount <= 0 {
				return fmt.Errorf("%q is not FROM TO AMOUNT, so no transfer was submitted", lines.Text())
			}
			value, _ := json.Marshal(t) // strings and a number always marshal
			if err := tx.Post(ctx, client.Record{Topic: transfersTopic, Key: []byte(t.From), Value: value}); err != nil {
				return err
			}
		}
		return lines.Err()
	})
}

// balances prints each account's sum. A reader sees only committed entries, unless it asks for more.
func balances(ctx context.Context, c *client.Client) error {
	reader, err := c.NewReader(client.UntilEnd())
	if err != nil {
		return err
	}
	if err := reader.Assign(ctx, ledgerTopic, client.Earliest()); err != nil {
		return err
	}
	sums := map[string]int64{}
	for m, err := range reader.Messages(ctx) {
		if err != nil {
			return err
		}
		amount, err := strconv.ParseInt(string(m.Value), 10, 64)
		if err != nil {
			return err
		}
		sums[string(m.Key)] += amount
	}
	for _, account := range slices.Sorted(maps.Keys(sums)) {
		fmt.Printf("%q %d\n", account, sums[account])
	}
	return nil
}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process

	var command func(context.Context, *client.Client) error
	switch {
	case len(args) == 1 && args[0] == "submit":
		command = submit
	case len(args) == 1 && args[0] == "balances":
		command = balances
	case len(args) == 2 && args[0] == "process":
		command = func(ctx context.Context, c *client.Client) error { return process(ctx, c, args[1]) }
	default:
		return errors.New("usage: bank submit | bank process NAME | bank balances")
	}

	settings := client.Settings{}
	if brokers := os.Getenv("SLUICE_BROKERS"); brokers != "" {
		settings["bootstrap.servers"] = brokers
	}
	c, err := client.New(settings)
	if err != nil {
		return err
	}
	defer c.Close() // and with it the producer or reader
	for _, topic := range []string{transfersTopic, ledgerTopic} {
		_, err := c.Admin().CreateTopic(ctx, client.NewTopic{Name: topic, Partitions: 4})
		if err != nil && !errors.Is(err, errcode.TopicAlreadyExists) {
			return err
		}
	}
	return command(ctx, c)
}
