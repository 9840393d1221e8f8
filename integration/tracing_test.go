package integration

import (
	"context"
	"errors"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/otelsluice"
)

func TestATraceCrossesAProcessorAndHooksSeeItsTransactions(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	from, to := c.createTopic(1, 3), c.createTopic(1, 3)
	exported := tracetest.NewInMemoryExporter()
	tracer := otelsluice.New(otelsluice.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(exported))})
	traced := client.WithInterceptors(tracer.Interceptor())
	_, err := c.producer(traced).Send(ctx, client.Record{Topic: from, Value: []byte("tea")})
	must(t, err)

	var last client.TransactionEvent
	sdk := c.client(client.WithHooks(client.Hooks{OnTransaction: func(e client.TransactionEvent) { last = e }}))
	must(t, sdk.Process(ctx, client.Processor{
		Group: from, Topics: []string{from}, TransactionalID: from,
		ConsumerOptions: []client.ConsumerOption{client.UntilEnd(), client.WithConsumerInterceptors(tracer.ConsumerInterceptor())},
		ProducerOptions: []client.ProducerOption{traced},
		Handle: func(ctx context.Context, tx *client.Transaction, m client.Message) error {
			return tx.Post(ctx, client.Record{Topic: to, Value: m.Value})
		},
	}))
	must(t, errors.Join(sdk.Close(), last.Err))
	if last.TransactionalID != from || last.EndDuration > last.Duration {
		t.Errorf("the last transaction is %+v", last)
	}

	spans := map[string]tracetest.SpanStub{}
	for _, s := range exported.GetSpans() {
		spans[s.Name] = s
	}
	for child, parent := range map[string]string{"process " + from: "send " + from, "send " + to: "process " + from} {
		if got := spans[child].Parent.SpanID(); !got.IsValid() || got != spans[parent].SpanContext.SpanID() {
			t.Errorf("%q is not a child of %q: %+v", child, parent, spans)
		}
	}
}
