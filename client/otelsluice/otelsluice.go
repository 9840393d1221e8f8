// Package otelsluice carries OpenTelemetry traces from producers to consumers.
//
// The trace travels in the W3C headers traceparent and tracestate, where the instrumentation of Kafka's clients
// has it too. Spans follow the semantic conventions for messaging. They hold no key, value or header.
package otelsluice

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

// ScopeName is the instrumentation scope of the spans.
const ScopeName = "github.com/sluicemq/sluice/client/otelsluice"

// Config holds a [Tracer]'s settings. The zero value will do.
type Config struct {
	// TracerProvider is by default the global one.
	TracerProvider trace.TracerProvider
	// Propagator is by default W3C trace context alone. Baggage is left out, since a log keeps what it is given.
	Propagator propagation.TextMapPropagator
}

// Tracer makes the spans of any number of producers and consumers.
type Tracer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

// New returns a tracer.
func New(config Config) *Tracer {
	if config.TracerProvider == nil {
		config.TracerProvider = otel.GetTracerProvider()
	}
	if config.Propagator == nil {
		config.Propagator = propagation.TraceContext{}
	}
	return &Tracer{config.TracerProvider.Tracer(ScopeName, trace.WithSchemaURL(semconv.SchemaURL)), config.Propagator}
}

// Interceptor gives each record a span "send TOPIC", which ends with the record's result, and puts that span in
// its headers. Its parent is the span of the sender's context, or else the one that the record already names.
func (t *Tracer) Interceptor() client.Interceptor { return client.Interceptor{OnSend: t.send} }

// ConsumerInterceptor calls [Tracer.Start] around each call of the handler of [client.Consumer.Run] or
// [client.Client.Process].
func (t *Tracer) ConsumerInterceptor() client.ConsumerInterceptor {
	return client.ConsumerInterceptor{OnHandle: t.Start}
}

func (t *Tracer) send(ctx context.Context, r client.Record) (client.Record, func(client.Receipt, error)) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = t.propagator.Extract(ctx, &carrier{r.Headers})
	}
	ctx, span := t.tracer.Start(ctx, "send "+text(r.Topic), trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(describe("send", r.Topic, r.Key, r.Value)...))
	r.Headers = inject(ctx, t.propagator, r.Headers)
	return r, func(receipt client.Receipt, err error) {
		span.SetAttributes(locate(receipt.Partition, receipt.Offset)...)
		end(span, err)
	}
}

// Start begins a span "process TOPIC" in the trace that a message carries, and returns a context with that span.
// Call done with the result of the work. It is for loops over Poll, Messages or a reader, which have no handler.
//
// The span is a child of the sender's and links to it. It also links to the span of ctx, which is its parent only
// if the message carries no trace.
func (t *Tracer) Start(ctx context.Context, h client.Handling) (_ context.Context, done func(error)) {
	m, ambient := h.Message, trace.SpanContextFromContext(ctx)
	ctx = t.propagator.Extract(ctx, &carrier{m.Headers})
	var links []trace.Link
	if sender := trace.SpanContextFromContext(ctx); !sender.Equal(ambient) {
		if links = append(links, trace.Link{SpanContext: sender}); ambient.IsValid() {
			links = append(links, trace.Link{SpanContext: ambient})
		}
	}
	attributes := append(describe("process", m.Topic, m.Key, m.Value), locate(m.Partition, m.Offset)...)
	if h.Group != "" {
		attributes = append(attributes, semconv.MessagingConsumerGroupName(text(h.Group)))
	}
	ctx, span := t.tracer.Start(ctx, "process "+text(m.Topic), trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(attributes...), trace.WithLinks(links...))
	return ctx, func(err error) { end(span, err) }
}

func describe(operation, topic string, key, value []byte) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		semconv.MessagingSystemKey.String("sluice"),
		semconv.MessagingOperationName(operation),
		semconv.MessagingOperationTypeKey.String(operation),
		semconv.MessagingDestinationName(text(topic)),
		semconv.MessagingMessageBodySize(len(value)),
	}
	if key != nil && value == nil {
		attributes = append(attributes, semconv.MessagingKafkaMessageTombstone(true))
	}
	return attributes
}

func locate(partition client.Partition, offset client.Offset) (attributes []attribute.KeyValue) {
	if partition != client.NoPartition {
		attributes = append(attributes, semconv.MessagingDestinationPartitionID(strconv.Itoa(int(partition))))
	}
	if offset != client.NoOffset {
		attributes = append(attributes, semconv.MessagingKafkaOffsetKey.Int64(int64(offset)))
	}
	return attributes
}

func end(span trace.Span, err error) {
	if err != nil {
		kind := semconv.ErrorTypeOther
		if code, ok := errors.AsType[errcode.Code](err); ok {
			kind = semconv.ErrorTypeKey.String(code.String())
		}
		span.SetAttributes(kind)
		span.SetStatus(codes.Error, text(err.Error()))
	}
	span.End()
}

// text makes s UTF-8, as OTLP demands of every string in an export.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
