package recordio

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/sluicemq/sluice/record"
)

const (
	// readSize is how much input is read at once, and so the most that its encoding is judged by.
	readSize = 64 << 10

	// maxText is the longest line, row or JSON value. The largest record fits, also in base64.
	maxText = 2 * record.MaxBatchSize
)

var errTooLong = fmt.Errorf("no end within %d MiB, which is more than any record can hold", maxText>>20)

// A lineScanner cuts UTF-8 input into lines.
type lineScanner struct {
	input   *bufio.Reader
	raw     bool // only LF ends a line, and a line is left as it is
	text    bool // every line must be UTF-8
	crEnds  bool // a CR ends a line by itself
	afterCR bool // the last line ended in a CR, so an LF that comes next belongs to it
	number  int  // of the last line returned
	long    []byte
}

func openLines(input io.Reader, o *Options) (*lineScanner, error) {
	decoded, err := decode(input, o)
	if err != nil {
		return nil, err
	}
	s := &lineScanner{input: decoded, raw: o.Raw, text: o.Format != Lines}
	if !o.Raw {
		if _, err := decoded.Peek(1); err != nil {
			return nil, err
		}
		head, _ := decoded.Peek(decoded.Buffered())
		s.crEnds = s.text || hasOnlyCREnds(head)
	}
	return s, nil
}

// hasOnlyCREnds reports whether head is text whose lines end as on the classic Mac OS.
func hasOnlyCREnds(head []byte) bool {
	return bytes.IndexByte(head, '\n') < 0 && bytes.Count(head, []byte("\r")) > 1 && !slices.ContainsFunc(head, isBinary)
}

// next returns the next line without its end, or io.EOF. The line is valid until the next call.
func (s *lineScanner) next() ([]byte, error) {
	line, err := s.cut()
	if errors.Is(err, io.EOF) {
		return nil, err
	}
	s.number++
	if err != nil {
		return nil, &Error{Line: s.number, Cause: err}
	}
	if s.text && !utf8.Valid(line) {
		return nil, &Error{Line: s.number, Cause: errNotUTF8}
	}
	if s.raw {
		return line, nil
	}
	if s.number == 1 || s.text { // files that were joined have a mark each
		line = bytes.TrimPrefix(line, utf8Mark)
	}
	if trimmed, ok := bytes.CutSuffix(line, []byte("\r")); ok && !slices.ContainsFunc(line, isBinary) {
		line = trimmed
	}
	return line, nil
}

func (s *lineScanner) cut() ([]byte, error) {
	s.long = s.long[:0]
	for len(s.long) <= maxText {
		if _, err := s.input.Peek(1); err != nil {
			if errors.Is(err, io.EOF) && len(s.long) > 0 && (s.raw || !bytes.Equal(s.long, utf8Mark)) {
				return s.long, nil
			}
			return nil, err
		}
		if s.finishCRLF() {
			continue
		}
		chunk, _ := s.input.Peek(s.input.Buffered())
		end := s.indexEnd(chunk)
		if end < 0 {
			s.long = append(s.long, chunk...)
			_, _ = s.input.Discard(len(chunk)) // cannot fail for what is buffered
			continue
		}
		_, _ = s.input.Discard(end + 1)
		s.afterCR = chunk[end] == '\r'
		s.finishCRLF()
		if len(s.long) == 0 {
			return chunk[:end:end], nil
		}
		s.long = append(s.long, chunk[:end]...)
		return s.long, nil
	}
	return nil, errTooLong
}

// finishCRLF takes the LF of a CRLF if it has arrived, and reports whether it did. It never waits.
func (s *lineScanner) finishCRLF() bool {
	if !s.afterCR || s.input.Buffered() == 0 {
		return false
	}
	s.afterCR = false
	if next, _ := s.input.Peek(1); next[0] != '\n' {
		return false
	}
	_, _ = s.input.Discard(1)
	return true
}

func (s *lineScanner) indexEnd(chunk []byte) int {
	end := bytes.IndexByte(chunk, '\n')
	if !s.crEnds {
		return end
	}
	if end >= 0 {
		chunk = chunk[:end]
	}
	if cr := bytes.IndexByte(chunk, '\r'); cr >= 0 {
		return cr
	}
	return end
}

// drained reports whether all input that has arrived has been returned, so that next may have to wait.
func (s *lineScanner) drained() bool { return s.input.Buffered() == 0 }

// isFence reports whether line opens or closes a block of code, as around text copied from a README or a chat.
func isFence(line []byte) bool { return bytes.HasPrefix(line, []byte("```")) }
