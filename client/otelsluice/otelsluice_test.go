package otelsluice_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/client/otelsluice"
	"github.com/sluicemq/sluice/errcode"
)

const foreignTrace = "0123456789abcdef0123456789abcdef"

type world struct {
	*testing.T
	*fake.Cluster
	client   *client.Client
	producer *client.Producer
	provider trace.TracerProvider
	exported *tracetest.InMemoryExporter
	tracer   *otelsluice.Tracer
}

func story(t *testing.T, tell func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Cluster: fake.Start(), exported: tracetest.NewInMemoryExporter()}
		defer w.Stop()
		w.CreateTopic("orders", 1)
		w.provider = sdktrace.NewTracerProvider(sdktrace.WithSyncer(w.exported), sdktrace.WithSampler(sdktrace.AlwaysSample()))
		w.tracer = otelsluice.New(otelsluice.Config{TracerProvider: w.provider})
		var err error
		w.client, err = client.New(client.WithBrokers(fake.Address(1)), client.WithDialer(w.Dial))
		w.equal(err, nil)
		defer w.client.Close()
		w.producer, err = w.client.NewProducer(client.WithInterceptors(w.tracer.Interceptor()))
		w.equal(err, nil)
		tell(w)
	})
}

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func attributesOf(s tracetest.SpanStub) string {
	return new(attribute.NewSet(s.Attributes...)).Encoded(attribute.DefaultEncoder())
}

func (w *world) storedHeaders() []client.Header {
	for r, err := range w.Batches("orders", 0)[0].Records() {
		w.equal(err, nil)
		return r.Headers
	}
	return nil
}

func TestATraceGoesFromSenderToHandler(t *testing.T) {
	story(t, func(w *world) {
		ctx, request := w.provider.Tracer("shop").Start(w.Context(), "request")
		_, err := w.producer.Send(ctx, client.Record{Topic: "orders", Key: []byte("k"), Value: []byte("tea")})
		w.equal(err, nil)

		consumer, err := w.client.NewConsumer(client.WithGroup("g"), client.WithOffsetReset(client.Earliest()), client.UntilEnd(),
			client.WithHandlerRetries(1), client.WithConsumerInterceptors(w.tracer.ConsumerInterceptor()))
		w.equal(err, nil)
		w.equal(consumer.Subscribe(w.Context(), "orders"), nil)
		var seen []trace.SpanContext
		w.equal(consumer.Run(w.Context(), func(ctx context.Context, _ client.Message) error {
			if seen = append(seen, trace.SpanContextFromContext(ctx)); len(seen) == 1 {
				panic("oops\xff")
			}
			return nil
		}), nil)

		spans := w.exported.GetSpans()
		w.equal(len(spans), 3)
		send, failed, process := spans[0], spans[1], spans[2]
		w.equal([]any{send.Name, send.SpanKind, send.Parent}, []any{"send orders", trace.SpanKindProducer, request.SpanContext()})
		const common = "messaging.destination.name=orders,messaging.destination.partition.id=0,messaging.kafka.offset=0,messaging.message.body.size=3,"
		w.equal(attributesOf(send), common+"messaging.operation.name=send,messaging.operation.type=send,messaging.system=sluice")
		w.equal(attributesOf(process), "messaging.consumer.group.name=g,"+common+
			"messaging.operation.name=process,messaging.operation.type=process,messaging.system=sluice")
		sender := send.SpanContext.WithRemote(true)
		w.equal([]any{process.Name, process.SpanKind, process.Parent, process.Links[0].SpanContext}, []any{"process orders", trace.SpanKindConsumer, sender, sender})
		w.equal(seen, []trace.SpanContext{failed.SpanContext, process.SpanContext})
		w.equal(failed.Status, sdktrace.Status{Code: codes.Error, Description: "the handler panicked: oops\uFFFD"})
		w.equal(process.Status.Code, codes.Unset)
	})
}

func TestASendSpanEndsWithItsRecordsResult(t *testing.T) {
	story(t, func(w *world) {
		w.Script(func(fake.Try) fake.Verdict {
			return fake.Verdict{Skip: true, Hold: true, Answer: errcode.InvalidRecord}
		})
		w.equal(w.producer.Post(w.Context(), client.Record{Topic: "orders"}), nil)
		time.Sleep(time.Second)
		w.equal(len(w.exported.GetSpans()), 0)
		w.Release()
		w.equal(errors.Is(w.producer.Flush(w.Context()), errcode.InvalidRecord), true)

		span := w.exported.GetSpans()[0]
		w.equal([]any{span.EndTime.Sub(span.StartTime), span.Status.Code}, []any{time.Second, codes.Error})
		w.equal(slices.Contains(span.Attributes, attribute.String("error.type", "INVALID_RECORD")), true)
	})
}

func TestHeadersAreReplacedInACopy(t *testing.T) {
	story(t, func(w *world) {
		own := []client.Header{
			{Key: "traceparent", Value: []byte("00-" + foreignTrace + "-0123456789abcdef-01")},
			{Key: "tracestate", Value: []byte("old=1")}, {Key: "a", Value: []byte("b")}, {Key: "beyond the length"},
		}
		before := slices.Clone(own)
		ctx, _ := w.provider.Tracer("shop").Start(w.Context(), "request")
		_, err := w.producer.Send(ctx, client.Record{Topic: "orders", Headers: own[:3]})
		w.equal(err, nil)
		w.equal(own, before)
		sent := w.exported.GetSpans()[0].SpanContext
		w.equal(w.storedHeaders(), []client.Header{own[2], {Key: "traceparent", Value: fmt.Appendf(nil, "00-%s-%s-01", sent.TraceID(), sent.SpanID())}})

		_, err = w.producer.Send(w.Context(), client.Record{Topic: "orders", Headers: own})
		w.equal(err, nil)
		w.equal(w.exported.GetSpans()[1].Parent.TraceID().String(), foreignTrace) // a forwarded record stays in its trace
	})
}

func TestAMessageWithoutAUsableTraceStaysInTheCallers(t *testing.T) {
	story(t, func(w *world) {
		ctx, loop := w.provider.Tracer("shop").Start(w.Context(), "loop")
		for i, headers := range [][]client.Header{nil, {{Key: "traceparent"}}, {{Key: "traceparent", Value: []byte("00-\xff")}}} {
			_, done := w.tracer.Start(ctx, client.Handling{Message: client.Message{Topic: "orders", Headers: headers}})
			done(nil)
			span := w.exported.GetSpans()[i]
			w.equal([]any{span.Parent, len(span.Links)}, []any{loop.SpanContext(), 0})
		}
	})
}
