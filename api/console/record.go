package console

import (
	"bytes"
	"encoding/hex"
	"unicode"
	"unicode/utf8"

	"github.com/sluicemq/sluice/client"
)

// cuts says how much of a record is shown, in bytes but for the count of headers.
type cuts struct{ key, value, header, headers int }

var (
	inList = cuts{key: 1 << 10, value: 4 << 10, header: 256, headers: 32}
	alone  = cuts{key: 64 << 10, value: 1 << 20, header: 1 << 10, headers: 1000}
)

// show copies what it keeps of the message.
func (s *scan) show(m *client.Message) recordView {
	cut := inList
	if s.limit == 1 {
		cut = alone
	}
	return recordView{
		Partition: int32(m.Partition), Lane: m.Priority, Offset: long(m.Offset), Time: long(millis(m.Time)),
		Key: showBytes(m.Key, cut.key), Value: showBytes(m.Value, cut.value), HeaderCount: len(m.Headers),
		Headers: each(first(m.Headers, cut.headers), func(h client.Header) headerView {
			return headerView{Name: showBytes(append([]byte{}, h.Key...), cut.header), Value: showBytes(h.Value, cut.header)}
		}),
	}
}

// showBytes returns nil for nil. Whether they are text is judged by the part that is shown.
func showBytes(data []byte, most int) *bytesView {
	if data == nil {
		return nil
	}
	view := &bytesView{Encoding: "text", Size: len(data), Cut: len(data) > most}
	text := first(data, most)
	for view.Cut && most-len(text) < utf8.UTFMax-1 && len(text) > 0 && !utf8.RuneStart(data[len(text)]) {
		text = text[:len(text)-1]
	}
	if utf8.Valid(text) && !bytes.ContainsFunc(text, isControl) {
		view.Data = string(text)
	} else {
		view.Encoding, view.Data = "hex", hex.EncodeToString(first(data, most))
	}
	return view
}

func isControl(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r' }
