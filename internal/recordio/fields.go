package recordio

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/record"
)

// Fields names the fields of a JSON object, or the columns of a row, that fill the parts of a record.
type Fields struct {
	Key, Value, Timestamp string
	Headers               []string
}

// Names returns every field that is named.
func (f Fields) Names() []string {
	names := append([]string{f.Key, f.Value, f.Timestamp}, f.Headers...)
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// fill sets the parts of r that f names. The field function returns nil for a null.
func (f Fields) fill(r *Record, zone *time.Location, field func(name string) ([]byte, error)) (err error) {
	if f.Key != "" {
		if r.Key, err = field(f.Key); err != nil {
			return err
		}
	}
	if f.Value != "" {
		if r.Value, err = field(f.Value); err != nil {
			return err
		}
	}
	for _, name := range f.Headers {
		value, err := field(name)
		if err != nil {
			return err
		}
		r.Headers = append(r.Headers, record.Header{Key: name, Value: value})
	}
	if f.Timestamp != "" {
		text, err := field(f.Timestamp)
		if err != nil {
			return err
		}
		if r.Timestamp, err = ParseTimestamp(string(text), zone); err != nil {
			return fmt.Errorf("field %q: %w", f.Timestamp, err)
		}
	}
	return nil
}

// findName returns the index of name, or else of the only one that differs from it just in case, or else -1.
func findName(names []string, name string) int {
	if exact := slices.Index(names, name); exact >= 0 {
		return exact
	}
	alike := func(other string) bool { return strings.EqualFold(other, name) }
	first := slices.IndexFunc(names, alike)
	if slices.ContainsFunc(names[first+1:], alike) {
		return -1
	}
	return first
}
