package otelsluice

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/propagation"

	"github.com/sluicemq/sluice/client"
)

// carrier shows headers to a propagator. Of several with one name the last counts, as in Kafka's Java client.
type carrier struct{ headers []client.Header }

func (c *carrier) Get(key string) string {
	for _, h := range slices.Backward(c.headers) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func (c *carrier) Set(key, value string) {
	c.headers = append(c.headers, client.Header{Key: key, Value: []byte(value)})
}

func (c *carrier) Keys() []string {
	keys := make([]string, len(c.headers))
	for i, h := range c.headers {
		keys[i] = h.Key
	}
	return keys
}

// inject returns headers with the trace of ctx in place of any other. It never writes to the slice that it is given.
func inject(ctx context.Context, p propagation.TextMapPropagator, headers []client.Header) []client.Header {
	var added carrier
	if p.Inject(ctx, &added); len(added.headers) == 0 {
		return headers
	}
	if len(headers) == 0 {
		return added.headers
	}
	replaced := append(added.Keys(), p.Fields()...) // an old tracestate must not stay beside a new traceparent
	kept := slices.DeleteFunc(slices.Clone(headers), func(h client.Header) bool { return slices.Contains(replaced, h.Key) })
	return append(kept, added.headers...)
}
