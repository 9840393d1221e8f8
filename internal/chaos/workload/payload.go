package workload

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/record"
)

const (
	// idHeader holds a record's name. It is a header because a tombstone has no value.
	idHeader = "id"
	// A value is the record's name, up to maxRepeats times.
	maxRepeats = 16
)

func recordOf(w history.Write) client.Record {
	name := []byte(w.ID.String())
	r := client.Record{
		Topic: w.Partition.Topic, Partition: client.InPartition(client.Partition(w.Partition.Number)),
		Headers: []client.Header{{Key: idHeader, Value: name}},
	}
	if w.Key != "" {
		r.Key = []byte(w.Key)
	}
	if !w.Delete {
		r.Value = valueOf(w.ID, name)
	}
	return r
}

func valueOf(r history.RecordID, name []byte) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%s ", name), 1+int(uint32(r.Sequence)%maxRepeats))
}

// Identify returns the name of the record with this content, or the zero name if no writer makes such content.
func Identify(headers []record.Header, value []byte) history.RecordID {
	if len(headers) != 1 || headers[0].Key != idHeader {
		return history.RecordID{}
	}
	before, after, _ := strings.Cut(strings.TrimPrefix(string(headers[0].Value), "w"), "#")
	writer, badWriter := strconv.ParseInt(before, 10, 32)
	sequence, badSequence := strconv.ParseInt(after, 10, 32)
	r := history.RecordID{Writer: int32(writer), Sequence: int32(sequence)}
	if badWriter != nil || badSequence != nil || value != nil && !bytes.Equal(value, valueOf(r, headers[0].Value)) {
		return history.RecordID{}
	}
	return r
}

func entryOf(m client.Message) history.Entry {
	return history.Entry{Offset: m.Offset, ID: Identify(m.Headers, m.Value)}
}
