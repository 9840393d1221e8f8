package integration

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

const (
	lowBacklog   = 1_000_000
	urgentCount  = 500
	urgentPause  = 10 * time.Millisecond
	urgentWindow = 8 * time.Second
	handlerTime  = time.Millisecond
	speedRounds  = 7
)

// BenchmarkPriority puts a million low records of 100 bytes into a topic with lanes, and into a plain one.
//
// It reports how fast each is read with no handler, as the median of rounds that take turns. Then it reports the
// time from sending a high record to its handler, while a handler of 1 ms works on the backlog. A record that has
// not arrived when the run ends counts with its wait so far, so the plain topic's figure is a lower bound.
func BenchmarkPriority(b *testing.B) {
	c := startCluster(b)
	laned, plain, producer := c.createTopic(1, 3, threeLanes), c.createTopic(1, 3), c.producer()
	ctx, value := testContext(b), make([]byte, 100)
	for range lowBacklog {
		must(b, producer.Post(ctx, client.Record{Topic: laned, Priority: "low", Value: value}))
	}
	for range lowBacklog {
		must(b, producer.Post(ctx, client.Record{Topic: plain, Value: value}))
	}
	must(b, producer.Flush(ctx))

	var lanedSpeeds, plainSpeeds []float64
	for range speedRounds {
		lanedSpeeds, plainSpeeds = append(lanedSpeeds, c.readingSpeed(laned)), append(plainSpeeds, c.readingSpeed(plain))
	}
	slices.Sort(lanedSpeeds)
	slices.Sort(plainSpeeds)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(lanedSpeeds[speedRounds/2], "lane-records/s")
	b.ReportMetric(plainSpeeds[speedRounds/2], "plain-records/s")
	b.ReportMetric(100*lanedSpeeds[speedRounds/2]/plainSpeeds[speedRounds/2], "lane-%-of-plain")
	for name, urgent := range map[string]client.Record{"lanes": {Topic: laned, Priority: "high"}, "plain": {Topic: plain}} {
		waits, arrived := c.urgentWaits(producer, urgent)
		b.ReportMetric(waits[len(waits)/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, name+"-p99-ms")
		b.ReportMetric(float64(arrived), name+"-arrived")
	}
}

func (c *cluster) wholeTopic(topic string, options ...client.ConsumerOption) *client.Consumer {
	consumer, err := c.client().NewConsumer(append(options, client.WithOffsetReset(client.Earliest()))...)
	must(c.t, err)
	must(c.t, consumer.Assign(testContext(c.t), topic))
	return consumer
}

// readingSpeed returns the records a second at which a consumer gets through a backlog.
func (c *cluster) readingSpeed(topic string) float64 {
	ctx, began, consumer := testContext(c.t), time.Now(), c.wholeTopic(topic)
	defer consumer.Close()
	for read := 0; read < lowBacklog; {
		batch, err := consumer.Poll(ctx)
		must(c.t, err)
		for range batch.All() {
			read++
		}
	}
	return lowBacklog / time.Since(began).Seconds()
}

// urgentWaits sends a record over and over while the backlog is handled, and returns their waits in order.
func (c *cluster) urgentWaits(producer *client.Producer, urgent client.Record) (waits []time.Duration, arrived int) {
	consumer := c.wholeTopic(urgent.Topic)
	defer consumer.Close()
	ctx, stop := context.WithTimeout(testContext(c.t), urgentWindow)
	defer stop()
	sent, handled := make([]time.Time, urgentCount), make([]time.Time, urgentCount)
	var running sync.WaitGroup
	running.Go(func() {
		_ = consumer.Run(ctx, func(_ context.Context, m client.Message) error {
			if m.Key != nil {
				i, _ := strconv.Atoi(string(m.Key))
				if handled[i], arrived = time.Now(), arrived+1; arrived == urgentCount {
					stop()
				}
			}
			time.Sleep(handlerTime)
			return nil
		})
	})
	pace := time.NewTicker(urgentPause)
	defer pace.Stop()
	for i := range sent {
		<-pace.C
		urgent.Key, sent[i] = []byte(strconv.Itoa(i)), time.Now()
		_, err := producer.Send(testContext(c.t), urgent)
		must(c.t, err)
	}
	running.Wait()
	for i, at := range handled {
		if at.IsZero() {
			at = time.Now()
		}
		waits = append(waits, at.Sub(sent[i]))
	}
	slices.Sort(waits)
	return waits, arrived
}
