package gateway

import (
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/client"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// fromAPI returns a record as it goes into a batch. Its headers are appended to headers.
func fromAPI(given *sluicev1.Record, now record.Timestamp, headers []record.Header) record.Record {
	for _, h := range given.GetHeaders() {
		headers = append(headers, record.Header{Key: h.GetName(), Value: field(h.GetValueForm() != nil, h.GetValue(), h.GetValueText())})
	}
	r := record.Record{
		Timestamp: now,
		Key:       field(given.GetKeyForm() != nil, given.GetKey(), given.GetKeyText()),
		Value:     field(given.GetValueForm() != nil, given.GetValue(), given.GetValueText()),
		Headers:   headers,
	}
	if given.GetTimestampPresence() != nil {
		r.Timestamp = record.Timestamp(given.GetTimestampMs())
	}
	return r
}

// field returns whichever form was given. It is nil only if neither was.
func field(present bool, data []byte, text string) []byte {
	switch {
	case !present:
		return nil
	case len(data) > 0:
		return data
	default:
		return []byte(text)
	}
}

// toAPI returns a record that was read. With text, whatever is valid UTF-8 is given as text.
func toAPI(m *client.Message, text bool) *sluicev1.Record {
	timestamp := record.NoTimestamp
	if !m.Time.IsZero() {
		timestamp = record.TimestampOf(m.Time)
	}
	r := &sluicev1.Record{
		TimestampPresence: &sluicev1.Record_TimestampMs{TimestampMs: int64(timestamp)},
		PartitionPresence: &sluicev1.Record_Partition{Partition: int32(m.Partition)},
		OffsetPresence:    &sluicev1.Record_Offset{Offset: int64(m.Offset)},
		Priority:          m.Priority,
	}
	switch {
	case m.Key == nil:
	case text && utf8.Valid(m.Key):
		r.KeyForm = &sluicev1.Record_KeyText{KeyText: string(m.Key)}
	default:
		r.KeyForm = &sluicev1.Record_Key{Key: m.Key}
	}
	switch {
	case m.Value == nil:
	case text && utf8.Valid(m.Value):
		r.ValueForm = &sluicev1.Record_ValueText{ValueText: string(m.Value)}
	default:
		r.ValueForm = &sluicev1.Record_Value{Value: m.Value}
	}
	for _, h := range m.Headers {
		// A Kafka client can store a name that is not UTF-8, which no protobuf string may hold.
		header := &sluicev1.Header{Name: strings.ToValidUTF8(h.Key, string(utf8.RuneError))}
		switch {
		case h.Value == nil:
		case text && utf8.Valid(h.Value):
			header.ValueForm = &sluicev1.Header_ValueText{ValueText: string(h.Value)}
		default:
			header.ValueForm = &sluicev1.Header_Value{Value: h.Value}
		}
		r.Headers = append(r.Headers, header)
	}
	return r
}
