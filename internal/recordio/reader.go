// Package recordio turns files into records, and records into text.
//
// Input is read as people save it, whatever its line ends, byte-order mark or separator. What could be read in
// two ways is never guessed: reading stops with an [*Error] that names the line and the flag that settles it.
// A record is handed out as soon as its line is complete, so that a slow pipe is not held back. What
// [AppendEnvelope] writes is read back exactly.
package recordio

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// AnyPartition is the partition of a record whose input names none.
const AnyPartition id.Partition = -1

// A Record is what one line or row of input holds. A nil key or value is null, which differs from empty.
type Record struct {
	Partition  id.Partition     // or AnyPartition
	Timestamp  record.Timestamp // or record.NoTimestamp
	Untimed    bool             // the input says that the record has no timestamp, as opposed to naming none
	Key, Value []byte
	Headers    []record.Header
	Priority   string // the name of its lane, if any
}

func valueRecord(value []byte) Record {
	return Record{Partition: AnyPartition, Timestamp: record.NoTimestamp, Value: value}
}

// A Format is a way to lay records out in a file.
type Format string

// The formats.
const (
	Lines Format = "lines"
	JSON  Format = "json"
	CSV   Format = "csv"
)

// FormatOf returns the format that a file's name suggests.
func FormatOf(name string) Format {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json", ".jsonl", ".ndjson":
		return JSON
	case ".csv", ".tsv":
		return CSV
	default:
		return Lines
	}
}

// Options say how to read. The zero value of each field but Format means "work it out".
type Options struct {
	Format   Format
	Raw      bool              // no clean-up: only LF ends a line, and no line is skipped
	Encoding encoding.Encoding // of the input; records are UTF-8

	KeySeparator string // Lines: what stands between key and value

	Fields   Fields         // JSON and CSV
	TimeZone *time.Location // of timestamps that name none
	Envelope EnvelopeMode   // JSON

	Delimiter  rune     // CSV
	HeaderLine int      // CSV: the line, from 1, that names the columns
	Columns    []string // CSV: the columns' names; without HeaderLine the input has no header

	// Note, if set, is told in a sentence of each part of the input that was left out.
	Note func(string)
}

func (o *Options) notef(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

// An Error says why the input cannot be read past a line.
type Error struct {
	Line  int
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }

func (e *Error) Unwrap() error { return e.Cause }

func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Cause: fmt.Errorf(format, args...)}
}

// atLine places err at line, unless it has a place or is the end of the input.
func atLine(line int, err error) error {
	if errors.Is(err, io.EOF) || errors.As(err, new(*Error)) {
		return err
	}
	return &Error{Line: line, Cause: err}
}

// A parser reads one format. It returns each record with the line on which it begins.
type parser interface {
	next() (r Record, line int, err error)
}

// A Reader reads records from one input.
type Reader struct {
	input   io.Reader
	options Options
	parser  parser
	line    int
}

// NewReader returns a reader of input. It reads nothing until the first call of Read.
func NewReader(input io.Reader, options Options) *Reader {
	return &Reader{input: input, options: options}
}

// Read returns the next record, or [io.EOF] after the last. Its bytes are valid until the next call.
func (r *Reader) Read() (Record, error) {
	if r.parser == nil {
		if err := r.open(); err != nil {
			return Record{}, err
		}
	}
	next, line, err := r.parser.next()
	r.line = line
	if err != nil {
		return Record{}, atLine(line, err)
	}
	return next, nil
}

// Line returns the line, from 1, on which the last record began.
func (r *Reader) Line() int { return r.line }

func (r *Reader) open() error {
	lines, err := openLines(r.input, &r.options)
	if err != nil {
		return err
	}
	switch r.options.Format {
	case JSON:
		r.parser = newJSONParser(lines, &r.options)
	case CSV:
		r.parser, err = newCSVParser(lines, &r.options)
	default:
		r.parser = &lineParser{lines: lines, options: &r.options}
	}
	return err
}

// excerpt returns the start of text, quoted, for a message.
func excerpt[Text string | []byte](text Text) string {
	const longest = 60
	start, more := string(text[:min(len(text), longest)]), ""
	if len(text) > longest {
		start, more = strings.ToValidUTF8(start, ""), "..."
	}
	if strings.Contains(start, `"`) && strconv.CanBackquote(start) { // JSON is hard to read among backslashes
		return "`" + start + "`" + more
	}
	return strconv.Quote(start) + more
}

// quoteAll lists the first names, quoted, for a message.
func quoteAll(names []string) string {
	const most = 20
	quoted := make([]string, 0, most+1)
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, excerpt(name))
	}
	if len(names) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
