package recordio

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = '\uFEFF'

var utf8Mark = []byte(string(byteOrderMark))

var errNotUTF8 = errors.New("the text is not UTF-8; name its encoding, such as --encoding windows-1252")

// LookUpEncoding returns the encoding that browsers know by name.
func LookUpEncoding(name string) (encoding.Encoding, error) {
	found, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("unknown encoding %q; try utf-8, utf-16le, windows-1252, shift_jis or gbk", name)
	}
	return found, nil
}

// A wideEncoding spends two or four bytes on each ASCII character.
type wideEncoding struct {
	encoding.Encoding
	unit  int
	order binary.ByteOrder
}

// wideEncodings has UTF-32 first, because its little-endian mark begins with that of UTF-16.
var wideEncodings = []wideEncoding{
	{utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4, binary.LittleEndian},
	{utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4, binary.BigEndian},
	{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2, binary.LittleEndian},
	{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2, binary.BigEndian},
}

// decode returns input as UTF-8, if it is known to be in another encoding, and otherwise as it is.
func decode(input io.Reader, o *Options) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(input, readSize)
	from := o.Encoding
	if from == nil && !o.Raw {
		head, err := peekHead(buffered)
		if err != nil {
			return nil, err
		}
		if kind := containerKind(head); kind != "" && o.Format != Lines {
			return nil, errorAt(1, "this is %s", kind)
		}
		from = detectEncoding(head, o.Format)
	}
	if from == nil || from == unicode.UTF8 { // UTF-8's decoder would replace bad bytes instead of showing them
		return buffered, nil
	}
	return bufio.NewReaderSize(from.NewDecoder().Reader(buffered), readSize), nil
}

// peekHead returns what has arrived of the input. It waits only for the first byte, or for the text that
// follows a byte-order mark, which some programs write by itself.
func peekHead(input *bufio.Reader) ([]byte, error) {
	for want := 1; ; want = input.Buffered() + 1 {
		_, err := input.Peek(want)
		head, _ := input.Peek(input.Buffered())
		if errors.Is(err, io.EOF) {
			return head, nil
		}
		onlyMark := slices.Contains([]string{"\xff", "\xfe", "\xff\xfe", "\xfe\xff"}, string(head))
		if err != nil || !onlyMark {
			return head, err
		}
	}
}

// containerKind describes input that holds its text in another form, and what to do about it.
func containerKind(head []byte) string {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return "gzip data, not text; pipe it through gunzip"
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return "a workbook or an archive, not text; save or unpack it as CSV"
	default:
		return ""
	}
}

// detectEncoding returns the wide encoding that head is in, or nil. Lines may be any bytes, even ones that begin
// like a byte-order mark, so there the mark alone is not enough.
func detectEncoding(head []byte, format Format) encoding.Encoding {
	const fewestUnmarked = 4 // characters; fewer could be chance
	for _, wide := range wideEncodings {
		s := wide.survey(head)
		mostlyASCII := 2*s.ascii > s.characters
		switch {
		case s.marked && wide.unit == 2 && format != Lines,
			s.marked && !s.binary && (s.lineEnds > 0 || mostlyASCII),
			!s.binary && mostlyASCII && s.characters >= fewestUnmarked && (s.lineEnds > 0 || format != Lines):
			return wide.Encoding
		}
	}
	return nil
}

// A survey is what some bytes would hold if they were in one encoding.
type survey struct {
	marked, binary              bool
	characters, ascii, lineEnds int
}

func (w wideEncoding) survey(head []byte) survey {
	s := survey{binary: len(head)%w.unit != 0}
	for at := 0; at+w.unit <= len(head); at += w.unit {
		c := uint32(w.order.Uint16(head[at:]))
		if w.unit == 4 {
			c = w.order.Uint32(head[at:])
		}
		if at == 0 && c == byteOrderMark {
			s.marked = true
			continue
		}
		s.characters++
		if c > utf8.MaxRune || c < ' ' && isBinary(byte(c)) {
			s.binary = true
			return s
		}
		if c < utf8.RuneSelf {
			s.ascii++
		}
		if c == '\n' || c == '\r' {
			s.lineEnds++
		}
	}
	return s
}

// isBinary reports whether b is a control character that text does not hold. Escape is text: it starts colours.
func isBinary(b byte) bool { return b < '\t' || b > '\r' && b < ' ' && b != '\x1b' }
