// Overtake shows an urgent record passing a backlog. It fills the low lane of a new topic, works through that
// slowly, and meanwhile sends one record to the high lane. It deletes the topic when it ends.
//
// SLUICE_BROKERS names the cluster, by default that of `sluice dev`.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/sluicemq/sluice/client"
)

const (
	backlog  = 10_000
	workTime = 10 * time.Millisecond
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	settings := client.Settings{}
	if brokers := os.Getenv("SLUICE_BROKERS"); brokers != "" {
		settings["bootstrap.servers"] = brokers
	}
	c, err := client.New(settings)
	if err != nil {
		return err
	}
	defer c.Close()
	topic := fmt.Sprint("overtake-", time.Now().UnixNano())
	lanes := map[string]string{"priority.lanes": "high:6,normal:3,low:1"}
	if _, err := c.Admin().CreateTopic(ctx, client.NewTopic{Name: topic, Partitions: 1, Settings: lanes}); err != nil {
		return err
	}
	defer func() { _ = c.Admin().DeleteTopic(ctx, topic) }()

	producer, err := c.NewProducer()
	if err != nil {
		return err
	}
	for i := range backlog {
		if err := producer.Post(ctx, client.Record{Topic: topic, Priority: "low", Value: fmt.Append(nil, "newsletter ", i)}); err != nil {
			return err
		}
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	return work(ctx, c, producer, topic)
}

func work(ctx context.Context, c *client.Client, producer *client.Producer, topic string) error {
	consumer, err := c.NewConsumer(client.WithOffsetReset(client.Earliest()))
	if err != nil {
		return err
	}
	defer consumer.Close()
	if err := consumer.Assign(ctx, topic); err != nil {
		return err
	}
	done := 0
	for m, err := range consumer.Messages(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("%-4s  %s\n", m.Priority, m.Value)
		if m.Priority == "high" {
			break
		}
		if done++; done == 3 {
			fmt.Println("      (a password reset is sent now)")
			if _, err := producer.Send(ctx, client.Record{Topic: topic, Priority: "high", Value: []byte("password reset")}); err != nil {
				return err
			}
		}
		time.Sleep(workTime)
	}
	fmt.Printf("It overtook %d records, which are %v of work.\n", backlog-done, time.Duration(backlog-done)*workTime)
	return nil
}
