package recordio

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

// envelopeFields are the fields of an envelope, the JSON object that describes one whole record.
var envelopeFields = []string{"topic", "partition", "offset", "timestamp", "key", "value", "headers"}

// priorityField is a further field, which only the envelope of a record in a lane has.
const priorityField = "priority"

// AppendEnvelope appends to dst the envelope of the record that topic holds at offset. A record that is not
// written yet, and will get the time of its writing, has a null timestamp.
func AppendEnvelope(dst []byte, topic string, offset record.Offset, r Record) []byte {
	dst = appendString(append(dst, `{"topic":`...), []byte(topic))
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(r.Partition), 10)
	if r.Priority != "" {
		dst = appendString(append(dst, `,"`+priorityField+`":`...), []byte(r.Priority))
	}
	stored := record.Record{Offset: offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: r.Headers}
	timeToCome := offset == record.NoOffset && r.Timestamp == record.NoTimestamp && !r.Untimed
	return appendStoredFields(append(dst, ','), stored, timeToCome)
}

// AppendStored appends to dst the envelope of r without a topic and a partition, which a batch does not name.
func AppendStored(dst []byte, r record.Record) []byte {
	return appendStoredFields(append(dst, '{'), r, false)
}

func appendStoredFields(dst []byte, r record.Record, timeToCome bool) []byte {
	dst = strconv.AppendInt(append(dst, `"offset":`...), int64(r.Offset), 10)
	if dst = append(dst, `,"timestamp":`...); timeToCome {
		dst = append(dst, "null"...)
	} else {
		dst = strconv.AppendInt(dst, int64(r.Timestamp), 10)
	}
	dst = appendBytes(append(dst, `,"key":`...), r.Key)
	dst = appendBytes(append(dst, `,"value":`...), r.Value)
	dst = append(dst, `,"headers":[`...)
	for i, header := range r.Headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendBytes(append(dst, `{"key":`...), []byte(header.Key))
		dst = appendBytes(append(dst, `,"value":`...), header.Value)
		dst = append(dst, '}')
	}
	return append(dst, "]}"...)
}

func appendBytes(dst, data []byte) []byte {
	switch {
	case data == nil:
		return append(dst, "null"...)
	case utf8.Valid(data):
		return appendString(dst, data)
	default:
		return append(base64.StdEncoding.AppendEncode(append(dst, `{"base64":"`...), data), `"}`...)
	}
}

// appendString appends text, which is UTF-8, as a JSON string. Unlike encoding/json, it escapes all that could
// steer a terminal.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	plain := 0 // text[plain:at] needs no escape
	for at := 0; at < len(text); {
		if b := text[at]; b >= ' ' && b <= '~' && b != '"' && b != '\\' {
			at++
			continue
		}
		r, size := utf8.DecodeRune(text[at:])
		if r < utf8.RuneSelf || terminal.Controls(r) {
			dst = appendEscape(append(dst, text[plain:at]...), r)
			plain = at + size
		}
		at += size
	}
	return append(append(dst, text[plain:]...), '"')
}

func appendEscape(dst []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	default:
		return fmt.Appendf(dst, `\u%04x`, r)
	}
}

// countEnvelopeFields returns how many of o's fields an envelope has too.
func countEnvelopeFields(o object) int {
	count := 0
	for _, name := range envelopeFields {
		if o[name] != nil {
			count++
		}
	}
	return count
}

// isEnvelope reports whether o has just the fields of an envelope.
func isEnvelope(o object) bool {
	return requiredLen(o) == len(envelopeFields) && countEnvelopeFields(o) == len(envelopeFields)
}

// requiredLen counts the fields of o, apart from a priority that is text.
func requiredLen(o object) int {
	if value := o[priorityField]; value != nil && value[0] == '"' {
		return len(o) - 1
	}
	return len(o)
}

// resemblesEnvelope reports whether o could be an envelope with fields added, or with fields left out.
func resemblesEnvelope(o object) bool {
	count := countEnvelopeFields(o)
	return count == len(envelopeFields) || count == len(o) && o["value"] != nil && (o["key"] != nil || o["headers"] != nil)
}

// parseEnvelope reads an envelope, of which only the value is required. No field is dropped but the topic and
// the offset, which say where the record was.
func parseEnvelope(o object, zone *time.Location) (Record, error) {
	if o["value"] == nil {
		return Record{}, errors.New(`an envelope is an object with a "value" field, and this is not`)
	}
	if countEnvelopeFields(o) < requiredLen(o) {
		foreign := slices.DeleteFunc(o.names(), func(name string) bool { return slices.Contains(envelopeFields, name) })
		return Record{}, fmt.Errorf("an envelope has no place for %s; its fields are %s", quoteAll(foreign), quoteAll(envelopeFields))
	}
	r := valueRecord(nil)
	if value := o[priorityField]; value != nil {
		if err := json.Unmarshal(value, &r.Priority); err != nil {
			return Record{}, fmt.Errorf("field %q: %w", priorityField, err)
		}
	}
	for _, name := range envelopeFields {
		if value := o[name]; value != nil && value[0] != 'n' {
			if err := r.set(name, value, zone); err != nil {
				return Record{}, fmt.Errorf("field %q: %w", name, err)
			}
		}
	}
	return r, nil
}

// set fills the part of r that an envelope's field, which is not null, describes.
func (r *Record) set(field string, value json.RawMessage, zone *time.Location) (err error) {
	switch field {
	case "partition":
		number, err := strconv.ParseInt(string(value), 10, 32)
		if err != nil || number < int64(AnyPartition) {
			return fmt.Errorf("%s is not the number of a partition", excerpt([]byte(value)))
		}
		r.Partition = id.Partition(number)
	case "timestamp":
		r.Timestamp, err = parseEnvelopeTime(value, zone)
		r.Untimed = r.Timestamp == record.NoTimestamp
	case "key":
		r.Key, err = parseBytes(value)
	case "value":
		r.Value, err = parseBytes(value)
	case "headers":
		r.Headers, err = parseHeaders(value)
	}
	return err
}

func parseEnvelopeTime(value json.RawMessage, zone *time.Location) (record.Timestamp, error) {
	if ms, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return record.Timestamp(ms), nil
	}
	text, err := textOf(value)
	if err != nil {
		return 0, err
	}
	return ParseTimestamp(string(text), zone)
}

// parseBytes reads what appendBytes writes. Any other JSON stands for its own text.
func parseBytes(value json.RawMessage) ([]byte, error) {
	if value[0] != '{' {
		return textOf(value)
	}
	wrapper := parseObject(value)
	if len(wrapper) != 1 || wrapper["base64"] == nil {
		return value, nil
	}
	var data []byte
	if err := json.Unmarshal(wrapper["base64"], &data); err != nil {
		return nil, fmt.Errorf("%s is not base64", excerpt([]byte(wrapper["base64"])))
	}
	return data, nil
}

func parseHeaders(value json.RawMessage) ([]record.Header, error) {
	errShape := errors.New(`write headers as [{"key": "name", "value": "text"}]`)
	var list []object
	if json.Unmarshal(value, &list) != nil {
		return nil, errShape
	}
	var headers []record.Header
	for _, header := range list {
		if len(header) != 2 || header["key"] == nil || header["value"] == nil {
			return nil, errShape
		}
		key, keyErr := parseBytes(header["key"])
		data, valueErr := parseBytes(header["value"])
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		headers = append(headers, record.Header{Key: string(key), Value: data})
	}
	return headers, nil
}
