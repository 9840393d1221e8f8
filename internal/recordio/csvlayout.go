package recordio

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The most that is read of a table to find its delimiter and header.
const (
	sampleLines = 200
	sampleBytes = 1 << 20
)

// delimiters are those that are found without being named. The first is that of a table with one column.
var delimiters = []string{",", ";", "\t", "|"}

var (
	// excelHint is a first line that names the delimiter.
	excelHint = regexp.MustCompile(`^(?i)"?sep=(.)"?$`)
	// figure matches a number or a date.
	figure = regexp.MustCompile(`^\s*[-+]?[0-9][-+0-9.,:/ TZ]*$`)
	// placeholder matches what stands for a missing number.
	placeholder = regexp.MustCompile(`^(?i)\s*(|[-?.]+|n/?a|nan|null|nil|none|unknown|-?inf(inity)?|#.*|\\N)\s*$`)
)

// A cut is what the first lines of a table look like under one delimiter.
type cut struct {
	delimiter string
	rows      []row
	whole     bool // the last row is complete
	width     int  // the table's number of cells in a row
	matches   int  // how many rows have that many; 0 if the delimiter makes no table
}

func cutBy(lines []string, delimiter string) cut {
	c := cut{delimiter: delimiter, width: 1}
	c.rows, c.whole = splitRows(lines, delimiter)
	counts := map[int]int{}
	for _, r := range c.rows {
		counts[len(r.cells)]++
	}
	// The table is the run of rows that holds the most cells, or else begins at the first row with a delimiter.
	mostCells := 0
	for _, r := range c.rows {
		width := len(r.cells)
		if cells := width * counts[width]; counts[width] > 1 && cells > mostCells {
			c.width, mostCells = width, cells
		} else if mostCells == 0 && c.width == 1 {
			c.width = width
		}
	}
	if c.width > 1 {
		c.matches = counts[c.width]
	}
	return c
}

// settled reports whether the rows so far end in what could be a header and a row under it.
func (c cut) settled() bool {
	n := len(c.rows)
	return c.whole && n >= 2 && len(c.rows[n-1].cells) == c.width && len(c.rows[n-2].cells) == c.width
}

// A sample is the first lines of a table.
type sample struct {
	lines []string
	best  cut
	rival string // a delimiter that fits as well as the best
	err   error  // what ended the lines early, other than their end
}

// takeSample reads the lines that have arrived, and waits for more only until they make a table.
func takeSample(lines *lineScanner, o *Options) sample {
	var s sample
	candidates := delimiters
	if o.Delimiter != 0 {
		candidates = []string{string(o.Delimiter)}
	}
	for size := 0; len(s.lines) < sampleLines && (size < sampleBytes || len(s.lines) < 2); {
		line, err := lines.next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				s.err = err
			}
			break
		}
		if hint := excelHint.FindSubmatch(line); hint != nil && lines.number == 1 {
			candidates, line = []string{string(hint[1])}, nil
		}
		if lines.number < o.HeaderLine {
			continue
		}
		s.lines, size = append(s.lines, string(line)), size+len(line)
		if lines.drained() {
			if s.choose(candidates); s.best.settled() || o.headerless() && len(s.best.rows) > 0 && s.best.whole {
				return s
			}
		}
	}
	s.choose(candidates)
	return s
}

func (s *sample) choose(candidates []string) {
	s.best, s.rival = cutBy(s.lines, candidates[0]), ""
	for _, delimiter := range candidates[1:] {
		switch c := cutBy(s.lines, delimiter); {
		case c.matches > s.best.matches:
			s.best, s.rival = c, ""
		case c.matches == s.best.matches && c.matches > 0:
			s.rival = delimiter
		}
	}
}

func (o *Options) headerless() bool { return len(o.Columns) > 0 && o.HeaderLine == 0 }

const headerAdvice = "give the header's line with --header-line N, or name the columns with --columns if there is none"

// findHeader returns the index of the row that names the columns: the first that reaches the table's last column.
func (c cut) findHeader() (int, error) {
	used := 1
	for _, r := range c.rows {
		if len(r.cells) == c.width {
			used = max(used, r.filled())
		}
	}
	at := slices.IndexFunc(c.rows, func(r row) bool { return r.filled() >= used && !isRemark(r, c.width) })
	if at < 0 {
		return 0, errorAt(c.rows[0].line, "found no header; %s", headerAdvice)
	}
	header, below := c.rows[at], c.rows[at+1:]
	if at > 0 {
		above := c.rows[at-1]
		if above.line == header.line-1 && !isTitle(above) {
			return 0, errorAt(above.line, "this row names %d columns, and line %d has %d; if it is not the header, %s",
				above.filled(), header.line, header.filled(), headerAdvice)
		}
	}
	if cell := slices.IndexFunc(header.cells, figure.MatchString); cell >= 0 {
		return 0, errorAt(header.line, "%s looks like data, not a column's name; %s", excerpt(header.cells[cell]), headerAdvice)
	}
	if len(below) > 1 && (namesFigures(below[0], below[1:]) || used == 1 && standsApart(header, below)) {
		return 0, errorAt(below[0].line, "this could be data, or a header like line %d; %s", header.line, headerAdvice)
	}
	return at, nil
}

// isRemark reports whether r is a comment, which may hold delimiters by chance.
func isRemark(r row, width int) bool {
	return len(r.cells) != width && strings.HasPrefix(r.cells[0], "#")
}

// isTitle reports whether r is one piece of text, a comment, or a label with its value.
func isTitle(r row) bool {
	first := strings.TrimSpace(r.cells[0])
	return r.filled() == 1 || strings.HasPrefix(first, "#") || strings.Contains(first, ":")
}

// standsApart reports whether a gap follows top, and none follows the first row below it.
func standsApart(top row, below []row) bool {
	return below[0].line > top.line+1 && below[1].line == below[0].line+1
}

// namesFigures reports whether top has words, and no digit, over the columns where the rows below have only
// figures, as a second header or a row of units has.
func namesFigures(top row, below []row) bool {
	if slices.ContainsFunc(top.cells, figure.MatchString) {
		return false
	}
	words := false
	for column, cell := range top.cells {
		if slices.ContainsFunc(below, func(r row) bool { return column >= len(r.cells) || !figure.MatchString(r.cells[column]) }) {
			continue
		}
		if strings.ContainsFunc(cell, unicode.IsDigit) {
			return false
		}
		words = words || !placeholder.MatchString(cell)
	}
	return words
}
