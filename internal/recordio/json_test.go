package recordio

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

const wholeEnvelope = `{"topic":"t","partition":2,"offset":9,"timestamp":5,"key":"k","value":"v","headers":[]}`

func TestJSONValues(t *testing.T) {
	two := []string{`{"a":1}`, `{"a":2}`}
	const exact = `{"z": 12345678901234567890, "a": 1.50, "e": 1E3, "s": "\u00e9<"}`
	checkReadings(t, JSON, []reading{
		{name: "as they are", input: exact + "\n\"s\"\nnull\n[1]\n", want: []string{exact, `"s"`, "null", "[1]"}},
		{name: "filler", input: "```json\n// note\n {\"a\":1}, \n\n{\"a\":2}\n```\n", want: two},
		{name: "indented", input: "{\n  \"a\": 1\n}\n{\n  \"a\": 2\n}", want: two},
		{name: "run together", input: `{"a":1}{"a":2}`, want: two},
		{name: "array", input: `[{"a":1}, {"a":2}]` + "\n\n", want: two},
		{name: "indented array", input: "[\n  {\n    \"a\": 1\n  },\n  {\"a\":2},\n]\n", want: two},
		{name: "an array a line", input: "[{}]\n[{}]\n", want: []string{"[{}]", "[{}]"}},
		{name: "raw array", input: "[{},{}]\n", options: Options{Raw: true}, want: []string{"[{},{}]"}},
		{name: "raw blank line", input: "1\n\n", options: Options{Raw: true}, want: []string{"1"}, err: `line 2: "" is not JSON`},
		{name: "array cut off", input: "[\n{\"a\":1},\n", want: two[:1], err: "line 2: the input ends before"},
		{name: "line cut off", input: "{\"a\":1}\n{\"a\":\n", want: two[:1], err: "line 2: `{\"a\":` is not JSON"},
		{name: "broken line", input: "{\"a\":1}\n{\"a\":2\n{\"a\":3}\n", want: two[:1], err: "line 2: `{\"a\":2` is not JSON"},
		{name: "text that begins with a number", input: "2026-03-01 start\n", err: `line 1: "2026-03-01 start" is not JSON`},
	})
}

func TestJSONFields(t *testing.T) {
	key := func(name string) Options { return Options{Fields: Fields{Key: name}} }
	checkReadings(t, JSON, []reading{
		{name: "number", input: `{"id":12345678901234567890}`, options: key("id"), want: []string{`key=12345678901234567890 {"id":12345678901234567890}`}},
		{name: "escapes", input: `{"id":"\u00e9"}`, options: key("id"), want: []string{`key=é {"id":"\u00e9"}`}},
		{name: "null", input: `{"id":null}`, options: key("id"), want: []string{`{"id":null}`}},
		{name: "nested", input: `{"u":{"id":"x"}}`, options: key("u.id"), want: []string{`key=x {"u":{"id":"x"}}`}},
		{name: "missing", input: `{"a":1,"b":2}`, options: key("id"), err: `line 1: there is no field "id"; the fields are "a", "b"`},
		{name: "own key and value", input: `{"key":"k","value":1}`, options: key("key"), want: []string{`key=k {"key":"k","value":1}`}},
	})
}

func TestEnvelopesAreNeverConfusedWithValues(t *testing.T) {
	const short = `{"key":"colour","value":"blue"}`
	enriched := strings.Replace(wholeEnvelope, "{", `{"mine":1,`, 1)
	yes, no := Options{Envelope: EnvelopeYes}, Options{Envelope: EnvelopeNo}
	unwrapped := []string{"key=k v at=5 partition=2"}
	checkReadings(t, JSON, []reading{
		{name: "whole", input: wholeEnvelope, want: unwrapped},
		{name: "whole, as a value", input: wholeEnvelope, options: no, want: []string{wholeEnvelope}},
		{name: "short", input: short, err: `line 1: an object with the fields "key", "value" can be read in two ways`},
		{name: "short, as an envelope", input: short, options: yes, want: []string{"key=colour blue"}},
		{name: "short, as a value", input: short, options: no, want: []string{short}},
		{name: "a measurement", input: `{"timestamp":5,"value":3}`, want: []string{`{"timestamp":5,"value":3}`}},
		{name: "own fields too", input: `{"key":"k","value":3,"unit":"m"}`, want: []string{`{"key":"k","value":3,"unit":"m"}`}},
		{name: "enriched", input: enriched, err: "line 1: an object with the fields"},
		{name: "enriched, as an envelope", input: enriched, options: yes, err: `line 1: an envelope has no place for "mine"`},
		{name: "value after envelope", input: wholeEnvelope + "\n" + short, want: unwrapped, err: "line 2: this is not a whole envelope"},
		{name: "envelope after value", input: "{}\n" + wholeEnvelope, want: []string{"{}"}, err: "line 2: this is an envelope"},
		{name: "with a field flag", input: wholeEnvelope, options: Options{Fields: Fields{Key: "key"}}, err: "line 1: this is an envelope"},
		{name: "no value", input: `{"key":"k"}`, options: yes, err: `line 1: an envelope is an object with a "value"`},
		{name: "JSON in a value", input: `{"value":{"n":1.50}}`, options: yes, want: []string{`{"n":1.50}`}},
		{name: "bad base64", input: `{"value":{"base64":"*"}}`, options: yes, err: `line 1: field "value"`},
		{name: "bad headers", input: `{"value":null,"headers":{"a":"b"}}`, options: yes, err: `line 1: field "headers"`},
	})
}

func TestEnvelopeText(t *testing.T) {
	r := Record{Partition: 1, Timestamp: 7, Value: []byte{0xff}, Headers: []record.Header{{Key: "h", Value: []byte("é\u009b\n")}, {Key: "h", Value: []byte{}}}}
	const want = `{"topic":"t","partition":1,"offset":3,"timestamp":7,"key":null,"value":{"base64":"/w=="},` +
		`"headers":[{"key":"h","value":"é\u009b\n"},{"key":"h","value":""}]}`
	if got := string(AppendEnvelope(nil, "t", 3, r)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEnvelopeRoundTrip(t *testing.T) {
	data := rapid.OneOf(
		rapid.SampledFrom([][]byte{nil, {}, []byte("null"), []byte(`{"base64":"AA=="}`), []byte("\uFEFF\uFFFD\u2028\r")}),
		rapid.SliceOf(rapid.Byte()),
		rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }),
	)
	rapid.Check(t, func(t *rapid.T) {
		want := Record{
			Partition: id.Partition(rapid.Int32Min(0).Draw(t, "partition")),
			Timestamp: record.Timestamp(rapid.Int64().Draw(t, "timestamp")),
			Key:       data.Draw(t, "key"),
			Value:     data.Draw(t, "value"),
		}
		want.Untimed = want.Timestamp == record.NoTimestamp
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			want.Headers = append(want.Headers, record.Header{Key: string(data.Draw(t, "name")), Value: data.Draw(t, "header")})
		}
		text := AppendEnvelope(nil, "t", 0, want)
		if escaped := terminal.Escape(string(text)); escaped != string(text) {
			t.Fatalf("%s could steer a terminal", escaped)
		}
		got, err := NewReader(bytes.NewReader(text), Options{Format: JSON}).Read()
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gave %#v, %v; want %#v", text, got, err, want)
		}
	})
}

func TestParseTimestamp(t *testing.T) {
	const want = 1772357400250
	for _, text := range []string{
		"2026-03-01T09:30:00.25Z", "2026-03-01 15:00:00.250+05:30", "2026-03-01T10:30:00.250999+0100", "2026-03-01 09:30:00,25 UTC",
		"2026-03-01 04:30:00.25 -05", "1772357400.25", " 1772357400250 ", "1772357400250000", "1772357400250000000",
	} {
		if got, err := ParseTimestamp(text, nil); got != want || err != nil {
			t.Errorf("%q gave %d, %v", text, got, err)
		}
	}
	if got, err := ParseTimestamp("2026-03-01 10:30:00.25", time.FixedZone("", 3600)); got != want || err != nil {
		t.Errorf("a local time gave %d, %v", got, err)
	}
	for _, text := range []string{"2026-03-01 09:30:00", "01/02/2026", "20260301", "46082.4", "1969-12-31T00:00:00Z", "-5", ""} {
		if got, err := ParseTimestamp(text, nil); err == nil {
			t.Errorf("%q gave %d, and no error", text, got)
		}
	}
}
