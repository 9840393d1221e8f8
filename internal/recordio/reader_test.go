package recordio

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/sluicemq/sluice/record"
)

// describe shows the parts of r that are set.
func describe(r Record) string {
	text := string(r.Value)
	if r.Value == nil {
		text = "<null>"
	}
	if r.Key != nil {
		text = fmt.Sprintf("key=%s %s", r.Key, text)
	}
	if r.Timestamp != record.NoTimestamp {
		text += fmt.Sprintf(" at=%d", r.Timestamp)
	}
	if r.Partition != AnyPartition {
		text += fmt.Sprintf(" partition=%d", r.Partition)
	}
	for _, header := range r.Headers {
		text += fmt.Sprintf(" %s:%s", header.Key, header.Value)
	}
	return text
}

func readAll(input io.Reader, o Options) (records []string, err error) {
	reader := NewReader(input, o)
	for {
		r, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		records = append(records, describe(r))
	}
}

// A reading is an input, the records that it gives, and the start of the error that follows them.
type reading struct {
	name    string
	input   string
	options Options
	want    []string
	err     string
}

func checkReadings(t *testing.T, format Format, readings []reading) {
	t.Helper()
	for _, r := range readings {
		t.Run(r.name, func(t *testing.T) {
			r.options.Format = format
			got, err := readAll(strings.NewReader(r.input), r.options)
			if !slices.Equal(got, r.want) {
				t.Errorf("got records %.200q, want %.200q", got, r.want)
			}
			if (err == nil) != (r.err == "") || err != nil && !strings.HasPrefix(err.Error(), r.err) {
				t.Errorf("got error %v, want %q", err, r.err)
			}
		})
	}
}

func encode(t *testing.T, e encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := e.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestSavedFilesGiveTheSameRecords(t *testing.T) {
	long := strings.Repeat("x", 5*readSize)
	clean := map[Format]struct {
		input string
		want  []string
	}{
		Lines: {"Zoë\n" + long + "\nlast\n", []string{"Zoë", long, "last"}},
		JSON:  {`{"a":"Zoë"}` + "\n" + `{"a":"` + long + `"}` + "\n", []string{`{"a":"Zoë"}`, `{"a":"` + long + `"}`}},
		CSV:   {"a,b\n1,Zoë\n2," + long + "\n", []string{`{"a":"1","b":"Zoë"}`, `{"a":"2","b":"` + long + `"}`}},
	}
	for format, c := range clean {
		crlf := strings.ReplaceAll(c.input, "\n", "\r\n")
		checkReadings(t, format, []reading{
			{name: "clean", input: c.input, want: c.want},
			{name: "CRLF", input: crlf, want: c.want},
			{name: "mark", input: "\uFEFF" + c.input, want: c.want},
			{name: "no final newline", input: strings.TrimSuffix(c.input, "\n"), want: c.want},
			{name: "blank lines at the end", input: crlf + "\r\n\r\n", want: c.want},
			{name: "UTF-16LE", input: encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf), want: c.want},
			{name: "UTF-16BE", input: encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), c.input), want: c.want},
			{name: "UTF-16 unmarked", input: encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), crlf), want: c.want},
			{name: "UTF-32", input: encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), crlf), want: c.want},
			{name: "named encoding", input: encode(t, charmap.Windows1252, crlf), options: Options{Encoding: charmap.Windows1252}, want: c.want},
			{name: "empty"},
			{name: "only a mark", input: "\uFEFF"},
		})
	}
}

func TestLines(t *testing.T) {
	checkReadings(t, Lines, []reading{
		{name: "empty lines are values", input: "\na\n\n\n b \n", want: []string{"", "a", "", "", " b "}},
		{name: "any bytes", input: "\x00\xff\n\x1f\x8b\n", want: []string{"\x00\xff", "\x1f\x8b"}},
		{name: "bytes that begin like UTF-16", input: "\xff\xfe\x00binary\n", want: []string{"\xff\xfe\x00binary"}},
		{name: "more that begin like it", input: "\xff\xfe\nabc\n", want: []string{"\xff\xfe", "abc"}},
		{name: "binary keeps its CR", input: "\x01\x02\r\n", want: []string{"\x01\x02\r"}},
		{name: "CR inside a line", input: "10%\r20%\r30%\n", want: []string{"10%\r20%\r30%"}},
		{name: "CR ends", input: "a\rb\r", want: []string{"a", "b"}},
		{name: "raw", input: "\uFEFFa\r\n\n\n", options: Options{Raw: true}, want: []string{"\uFEFFa\r", "", ""}},
		{name: "raw UTF-16", input: "\xff\xfea\x00\n\x00", options: Options{Raw: true}, want: []string{"\xff\xfea\x00", "\x00"}},
		{
			name: "keys", input: "k:v:w\n\n:x\nnone\n", options: Options{KeySeparator: ":"},
			want: []string{"key=k v:w", "key= x"}, err: `line 4: "none" has no ":"`,
		},
	})
}

func TestLineNumbers(t *testing.T) {
	for format, c := range map[Format]struct {
		input string
		want  []int
	}{
		Lines: {"a\n\n\nb\nc", []int{1, 2, 3, 4, 5}},
		JSON:  {"\n{\n}\n\n{}{}\n3", []int{2, 5, 5, 6}},
		CSV:   {"Title\n\na,b\n1,\"x\ny\"\n\n2,z\n", []int{4, 7}},
	} {
		reader := NewReader(strings.NewReader(c.input), Options{Format: format})
		var got []int
		for _, err := reader.Read(); err == nil; _, err = reader.Read() {
			got = append(got, reader.Line())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got lines %v, want %v", format, got, c.want)
		}
	}
}

func TestSlowInputIsNotHeldBack(t *testing.T) {
	for format, writes := range map[Format][]struct {
		text    string
		records int
	}{
		Lines: {{"a\n", 1}, {"b", 1}, {"\r\n", 2}},
		JSON:  {{"1\n", 1}, {"{\n", 1}, {"}\r", 2}, {"\n{}\n", 3}},
		CSV:   {{"Title\r\n", 0}, {"a;b\r\n", 0}, {"1;x\r\n", 1}, {"2;\"y\r\n", 1}, {"\"\r\n", 2}},
	} {
		synctest.Test(t, func(t *testing.T) {
			input, writer := io.Pipe()
			defer writer.Close()
			records := make(chan Record, 10)
			go func() {
				reader := NewReader(input, Options{Format: format})
				for r, err := reader.Read(); err == nil; r, err = reader.Read() {
					records <- r
				}
			}()
			for _, write := range writes {
				_, _ = io.WriteString(writer, write.text)
				if synctest.Wait(); len(records) != write.records {
					t.Errorf("%s: %d records after %q, want %d", format, len(records), write.text, write.records)
				}
			}
		})
	}
}

func TestWhatIsLeftOutIsNoted(t *testing.T) {
	for format, c := range map[Format]struct{ input, want string }{
		Lines: {"a\n\n", "Left out the empty lines after line 1; --raw keeps them."},
		JSON:  {"[{},{}]", "The input is one JSON array, so each element is a record; --raw sends it whole."},
		CSV:   {"Title\na,b\n1,2\n", "Took line 2 as the header, and left out what stands above it."},
	} {
		var notes []string
		_, err := readAll(strings.NewReader(c.input), Options{Format: format, Note: func(n string) { notes = append(notes, n) }})
		if err != nil || !slices.Equal(notes, []string{c.want}) {
			t.Errorf("%s: got %q, %v; want %q", format, notes, err, c.want)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{"a,b\n1,\"x\n", "[{\"a\":1},\n2]", "\xff\xfea\x00", "sep=;\n\n;\n", `{"value":{"base64":1}}`} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, choice uint8) {
		o := Options{Raw: choice&1 != 0, HeaderLine: int(choice >> 6)}
		if choice&2 != 0 {
			o.Envelope, o.Columns = EnvelopeYes, []string{"a", ""}
		} else if choice&4 != 0 {
			o.Fields = Fields{Key: "a", Timestamp: "b"}
		}
		for _, o.Format = range []Format{Lines, JSON, CSV} {
			if _, err := readAll(strings.NewReader(input), o); err != nil && !errors.As(err, new(*Error)) {
				t.Errorf("%s: error without a line: %v", o.Format, err)
			}
		}
	})
}
