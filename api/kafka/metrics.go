package kafkaapi

import (
	"reflect"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/metrics"
)

// countIn gives each kind its counter.
func (t table) countIn(registry *metrics.Registry) {
	var names []string
	for _, k := range t {
		if k != nil {
			names = append(names, k.key.Name())
		}
	}
	counters := registry.CountRequests(metrics.Kafka, names)
	for _, k := range t {
		if k != nil {
			k.counter = counters[k.key.Name()]
		}
	}
}

// errorFinder notes the error codes in a value of one of kmsg's types.
type errorFinder func(reflect.Value, *metrics.Errors)

// findErrors returns the finder for a type, or nil if that can hold no code. So no handler has to report its errors,
// and a reply is walked only where they can be.
func findErrors(t reflect.Type) errorFinder {
	switch t.Kind() {
	case reflect.Pointer:
		if within := findErrors(t.Elem()); within != nil {
			return func(v reflect.Value, found *metrics.Errors) {
				if !v.IsNil() {
					within(v.Elem(), found)
				}
			}
		}
	case reflect.Slice:
		if within := findErrors(t.Elem()); within != nil {
			return func(v reflect.Value, found *metrics.Errors) {
				for i := range v.Len() {
					within(v.Index(i), found)
				}
			}
		}
	case reflect.Struct:
		return findErrorsInFields(t)
	default:
	}
	return nil
}

func findErrorsInFields(t reflect.Type) errorFinder {
	var indexes []int
	var finders []errorFinder
	for i := range t.NumField() {
		within := findErrors(t.Field(i).Type)
		if t.Field(i).Name == "ErrorCode" {
			within = func(v reflect.Value, found *metrics.Errors) { found.Add(errcode.Code(v.Int())) }
		}
		if within != nil {
			indexes, finders = append(indexes, i), append(finders, within)
		}
	}
	if finders == nil {
		return nil
	}
	return func(v reflect.Value, found *metrics.Errors) {
		for i, within := range finders {
			within(v.Field(indexes[i]), found)
		}
	}
}
