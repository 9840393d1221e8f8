package recordio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const jsonSpace = " \t\r"

// A jsonScanner finds the JSON values in lines. Beside one value a line, it takes values that are spread over
// several lines, and an input that is one array of objects, whose elements are then the values.
type jsonScanner struct {
	lines   *lineScanner
	options *Options
	line    []byte
	at      int // in line; one past its end once its newline has been read too
	begun   bool
	inArray bool
	taken   int // bytes read for the present value
}

// next returns the next value and the line on which it begins. The value is valid until the next call.
func (s *jsonScanner) next() ([]byte, int, error) {
	if s.options.Raw {
		line, err := s.lines.next()
		if err == nil && !json.Valid(line) {
			err = notJSON(line, json.Unmarshal(line, new(json.RawMessage)))
		}
		return line, s.lines.number, err
	}
	if err := s.seekValue(); err != nil {
		return nil, s.lines.number, err
	}
	number, first := s.lines.number, !s.begun
	s.begun = true
	if rest := bytes.TrimRight(s.rest(), jsonSpace); first && opensList(rest) {
		return s.enterList(rest)
	} else if json.Valid(rest) {
		s.at = len(s.line)
		return rest, number, nil
	}
	value, err := s.decodeValue()
	return value, number, err
}

func (s *jsonScanner) rest() []byte { return s.line[min(s.at, len(s.line)):] }

// seekValue moves to the start of the next value, past what may stand between two.
func (s *jsonScanner) seekValue() (err error) {
	for {
		rest := bytes.TrimLeft(s.rest(), jsonSpace+",")
		s.at = len(s.line) - len(rest)
		switch {
		case s.inArray && bytes.HasPrefix(rest, []byte("]")):
			s.at, s.inArray = s.at+1, false
			continue
		case len(rest) > 0 && !isFence(rest) && !bytes.HasPrefix(rest, []byte("//")):
			return nil
		}
		s.at = 0
		if s.line, err = s.lines.next(); errors.Is(err, io.EOF) && s.inArray {
			return errors.New(`the input ends before the array's "]"; it may have been cut off`)
		} else if err != nil {
			return err
		}
	}
}

// opensList reports whether line may be the start of an array of objects.
func opensList(line []byte) bool {
	inside, ok := bytes.CutPrefix(line, []byte("["))
	inside = bytes.TrimLeft(inside, jsonSpace)
	return ok && (len(inside) == 0 || inside[0] == '{' || inside[0] == ']')
}

// enterList returns the first element of the array that the first line opens. If the line also closes the array
// and other lines follow, then each line is a value, and it returns the array whole.
func (s *jsonScanner) enterList(line []byte) ([]byte, int, error) {
	number := s.lines.number
	if json.Valid(line) {
		line = bytes.Clone(line)
		s.at = len(s.line)
		if err := s.seekValue(); !errors.Is(err, io.EOF) {
			return line, number, err
		}
		s.options.notef("The input is one JSON array, so each element is a record; --raw sends it whole.")
		s.lines.number = number
	}
	s.line, s.at, s.inArray = line, 1, true
	return s.next()
}

// decodeValue reads a value that does not have a line to itself.
func (s *jsonScanner) decodeValue() ([]byte, error) {
	const shown = 100
	number, start := s.lines.number, bytes.Clone(s.rest()[:min(len(s.rest()), shown)])
	var value json.RawMessage
	s.taken = 0
	decoder := json.NewDecoder(s)
	if err := decoder.Decode(&value); errors.As(err, new(*Error)) {
		return nil, err
	} else if err != nil {
		return nil, notJSON(start, err)
	}
	s.at -= s.taken - int(decoder.InputOffset()) // what the decoder read ahead is all of the present line

	after := bytes.TrimLeft(s.rest(), jsonSpace)
	if !s.inArray && len(after) > 0 && (value[0] != '{' || !bytes.ContainsAny(after[:1], ",{")) {
		return nil, notJSON(start, fmt.Errorf("%s follows the value", excerpt(after)))
	}
	if s.lines.number == number {
		return value, nil
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, value)
	return compact.Bytes(), err
}

// Read feeds a decoder, never more than the rest of one line at a time.
func (s *jsonScanner) Read(into []byte) (n int, err error) {
	if s.taken > maxText {
		return 0, errTooLong
	}
	if s.at > len(s.line) {
		if s.line, err = s.lines.next(); err != nil {
			return 0, err
		}
		s.at = 0
	}
	if n = copy(into, s.rest()); n < len(into) {
		into[n] = '\n'
		n++
	}
	s.at += n
	s.taken += n
	return n, nil
}

func notJSON(text []byte, cause error) error {
	return fmt.Errorf("%s is not JSON (%w); mend it, or send each line as it is with --format lines", excerpt(text), cause)
}
