package recordio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// A lineParser makes a record of each line. An empty line is an empty value, except at the end of the input,
// where editors leave them; so empty lines that follow text are held back until more text comes.
type lineParser struct {
	lines   *lineScanner
	options *Options
	sawText bool
	empties int    // empty lines held back
	held    []byte // the line after them, once it has come
}

func (p *lineParser) next() (Record, int, error) {
	line, err := p.nextLine()
	number := p.lines.number
	if p.held != nil {
		number -= p.empties + 1
	}
	if err != nil {
		return Record{}, number, err
	}
	r := valueRecord(line)
	if separator := p.options.KeySeparator; separator != "" {
		var found bool
		if r.Key, r.Value, found = bytes.Cut(line, []byte(separator)); !found {
			return Record{}, number, fmt.Errorf("%s has no %q between key and value", excerpt(line), separator)
		}
	}
	return r, number, nil
}

func (p *lineParser) nextLine() ([]byte, error) {
	for p.held == nil {
		line, err := p.lines.next()
		switch {
		case errors.Is(err, io.EOF) && p.empties > 0:
			p.options.notef("Left out the empty lines after line %d; --raw keeps them.", p.lines.number-p.empties)
			p.empties = 0
			return nil, err
		case err != nil, p.options.Raw:
			return line, err
		case len(line) > 0:
			p.sawText, p.held = true, line
		case p.options.KeySeparator != "": // it has no key, so it is no record
		case p.sawText:
			p.empties++
		default:
			return line, nil
		}
	}
	if p.empties > 0 {
		p.empties--
		return []byte{}, nil
	}
	line := p.held
	p.held = nil
	return line, nil
}
