package recordio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// totalLabels begin a row that sums up the others.
var totalLabels = []string{"total", "totals", "total:", "grand total", "subtotal", "sum"}

// A column is one of a table's columns.
type column struct {
	label []byte // its name in JSON, and a colon
	named bool   // if not, it is left out of the rows that have nothing in it
}

// A csvParser makes a record of each row. The value is a JSON object with a string for each column.
type csvParser struct {
	rows    rowScanner
	options *Options
	header  []string // as it was written; nil if there is none
	names   []string
	columns []column
	fewest  int   // cells that a row must have
	counted bool  // the first column of the row before held a figure
	failure error // what stopped the sample; it is due after the rows before it
	cells   []string
	value   []byte
}

func newCSVParser(lines *lineScanner, o *Options) (parser, error) {
	p := &csvParser{options: o, rows: rowScanner{lines: lines, delimiter: string(cmp.Or(o.Delimiter, ','))}}
	headerLine := cmp.Or(o.HeaderLine, 1)
	if !o.Raw {
		var err error
		if headerLine, err = p.survey(takeSample(lines, o)); err != nil {
			return nil, err
		}
	}
	names := o.Columns
	if !o.headerless() {
		if err := p.readHeader(headerLine); err != nil {
			return nil, err
		}
		if len(names) == 0 {
			names = p.header
		}
	}
	if err := p.nameColumns(names); err != nil {
		return nil, &Error{Line: headerLine, Cause: err}
	}
	return p, nil
}

// survey settles the delimiter by the table's first lines, and returns the line of its header.
func (p *csvParser) survey(s sample) (headerLine int, err error) {
	o, skipped := p.options, max(p.options.HeaderLine-1, 0)
	p.rows.ahead, p.rows.number, p.rows.delimiter = s.lines, skipped, s.best.delimiter
	if s.err != nil {
		p.rows.lines, p.failure = nil, s.err
	}
	switch {
	case len(s.best.rows) == 0 && s.err != nil:
		return 0, s.err
	case len(s.best.rows) == 0 && s.best.whole && p.rows.lines.number < o.HeaderLine:
		return 0, errorAt(o.HeaderLine, "the input ends before this line, which --header-line names")
	case s.rival != "":
		return 0, errorAt(skipped+s.best.rows[0].line, "either %q or %q could separate the cells; say which with --delimiter",
			s.best.delimiter, s.rival)
	case o.HeaderLine > 0, o.headerless(), len(s.best.rows) == 0:
		return skipped + 1, nil
	}
	at, err := s.best.findHeader()
	if err != nil {
		return 0, err
	}
	if headerLine = s.best.rows[at].line; at > 0 {
		o.notef("Took line %d as the header, and left out what stands above it.", headerLine)
	}
	return headerLine, nil
}

func (p *csvParser) readHeader(line int) error {
	for p.rows.number < line-1 {
		if _, err := p.rows.nextLine(); err != nil {
			return err
		}
	}
	header, err := p.nextRow()
	if err != nil {
		return err
	}
	p.header = slices.Clone(header.cells)
	if !p.options.Raw {
		unpadded := func(cell string) bool { return cell != "" && cell[0] != ' ' }
		p.rows.padded = header.filled() > 1 && !slices.ContainsFunc(p.header[1:], unpadded)
		for i, name := range p.header {
			p.header[i] = strings.TrimSpace(name)
		}
	}
	return nil
}

func (p *csvParser) nameColumns(names []string) error {
	p.fewest = row{cells: names}.filled()
	seen := make(map[string]bool, len(names))
	for i, given := range names {
		name := cmp.Or(given, "column"+strconv.Itoa(i+1))
		if seen[name] {
			return fmt.Errorf("two columns are named %s; rename one, or give all names with --columns and --header-line", excerpt(name))
		}
		seen[name] = true
		p.names = append(p.names, name)
		p.columns = append(p.columns, column{label: append(appendString(nil, []byte(name)), ':'), named: given != ""})
	}
	for _, name := range p.options.Fields.Names() {
		if findName(p.names, name) < 0 {
			return fmt.Errorf("there is no column %q; the columns are %s", name, quoteAll(p.names))
		}
	}
	return nil
}

// nextRow returns the next row that is not filler, nor the header again as in files that were joined.
func (p *csvParser) nextRow() (row, error) {
	for {
		r, err := p.rows.next(p.cells)
		p.cells = r.cells
		switch {
		case p.failure != nil && (errors.Is(err, io.EOF) || errors.Is(err, errOpenQuote)):
			return r, p.failure
		case err != nil:
			return r, atLine(r.line, err)
		case p.options.Raw:
			return r, nil
		case len(p.header) > 1 && slices.Equal(r.cells, p.header):
			p.options.notef("Left out line %d, which repeats the header.", r.line)
		case !r.isFiller():
			return r, nil
		}
	}
}

func (p *csvParser) next() (Record, int, error) {
	r, err := p.nextRow()
	if err == nil {
		err = p.check(r)
	}
	if err != nil {
		return Record{}, r.line, err
	}
	parsed := valueRecord(p.toJSON(r))
	err = p.options.Fields.fill(&parsed, p.options.TimeZone, func(name string) ([]byte, error) {
		if at := findName(p.names, name); at < len(r.cells) && (r.cells[at] != "" || name != p.options.Fields.Key) {
			return []byte(r.cells[at]), nil
		}
		return nil, nil // an empty key is no key, so that such rows do not all go to one partition
	})
	return parsed, r.line, err
}

func (p *csvParser) check(r row) error {
	switch {
	case r.filled() > len(p.columns):
		return fmt.Errorf("the row has %d cells, but there are %d columns; put a cell that holds %q in quotes",
			r.filled(), len(p.columns), p.rows.delimiter)
	case len(r.cells) < p.fewest:
		return fmt.Errorf("the row ends after %d of the %d columns; add the missing cells, or delete it", len(r.cells), p.fewest)
	case p.options.Raw:
		return nil
	}
	first := strings.TrimSpace(r.cells[0])
	if slices.ContainsFunc(totalLabels, func(label string) bool { return strings.EqualFold(label, first) }) &&
		(p.counted || slices.ContainsFunc(r.cells[:p.fewest], isBlank)) {
		return fmt.Errorf("the row %s looks like a sum, not data; delete it, or keep it with --raw", excerpt(first))
	}
	p.counted = first != "" && first[0] >= '0' && first[0] <= '9'
	return nil
}

func (p *csvParser) toJSON(r row) []byte {
	p.value = append(p.value[:0], '{')
	for i, cell := range r.cells[:min(len(r.cells), len(p.columns))] {
		if !p.columns[i].named && cell == "" {
			continue
		}
		if len(p.value) > 1 {
			p.value = append(p.value, ',')
		}
		p.value = appendString(append(p.value, p.columns[i].label...), []byte(cell))
	}
	p.value = append(p.value, '}')
	return p.value
}
