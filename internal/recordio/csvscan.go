package recordio

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// A row is the cells of one CSV record.
type row struct {
	line  int // on which it begins
	cells []string
}

// filled returns how many cells there are up to the last one that holds something.
func (r row) filled() int {
	n := len(r.cells)
	for n > 0 && isBlank(r.cells[n-1]) {
		n--
	}
	return n
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

var errOpenQuote = errors.New("a quote opens a cell here and never closes; the input may have been cut off")

// A rowScanner cuts lines into cells. It is not encoding/csv, which either refuses a quote inside a cell, as in
// 5" disk, or else lets a quote that is never closed swallow the rest of the file without a word.
type rowScanner struct {
	ahead     []string     // lines to read first
	lines     *lineScanner // nil to read no more than those
	number    int          // of the last line read
	delimiter string
	padded    bool // spaces follow each delimiter, and are not data
}

func (s *rowScanner) nextLine() (string, error) {
	s.number++
	if len(s.ahead) > 0 {
		line := s.ahead[0]
		s.ahead = s.ahead[1:]
		return line, nil
	}
	if s.lines == nil {
		return "", io.EOF
	}
	line, err := s.lines.next()
	return string(line), err
}

// next returns the next row, or io.EOF. It reuses the room of cells.
func (s *rowScanner) next(cells []string) (row, error) {
	rest, err := s.nextLine()
	r := row{line: s.number, cells: cells[:0]}
	for more := err == nil; more; {
		var cell string
		if unpadded := strings.TrimLeft(rest, " "); s.delimiter != " " && (s.padded || strings.HasPrefix(unpadded, `"`)) {
			rest = unpadded
		}
		if quoted, ok := strings.CutPrefix(rest, `"`); ok {
			cell, rest, more, err = s.cutQuoted(quoted)
		} else {
			cell, rest, more = strings.Cut(rest, s.delimiter)
		}
		r.cells = append(r.cells, cell)
	}
	return r, err
}

// cutQuoted reads a cell whose opening quote stood before text, and the delimiter after it if there is one.
func (s *rowScanner) cutQuoted(text string) (cell, rest string, more bool, err error) {
	var content strings.Builder
	for content.Len() <= maxText {
		part, after, closed := strings.Cut(text, `"`)
		content.WriteString(part)
		switch {
		case !closed:
			content.WriteByte('\n')
			if text, err = s.nextLine(); errors.Is(err, io.EOF) {
				return "", "", false, errOpenQuote
			} else if err != nil {
				return "", "", false, err
			}
		case strings.HasPrefix(after, `"`):
			content.WriteByte('"')
			text = after[1:]
		default:
			stray, rest, more := strings.Cut(after, s.delimiter)
			if !isBlank(stray) {
				return "", "", false, fmt.Errorf(`%s follows a cell's closing quote; write a quote inside quotes as ""`, excerpt(stray))
			}
			return content.String(), rest, more, nil
		}
	}
	return "", "", false, errTooLong
}

// splitRows returns the rows of lines that hold something. It passes over those that delimiter cannot cut, and
// reports whether the last row is whole.
func splitRows(lines []string, delimiter string) (rows []row, whole bool) {
	s := rowScanner{ahead: lines, delimiter: delimiter}
	for {
		r, err := s.next(nil)
		switch {
		case errors.Is(err, io.EOF):
			return rows, true
		case errors.Is(err, errOpenQuote):
			return rows, false
		case err == nil && !r.isFiller():
			rows = append(rows, r)
		}
	}
}

// isFiller reports whether r is blank, or a line of the kind that surrounds a table.
func (r row) isFiller() bool {
	return r.filled() == 0 || len(r.cells) == 1 && isFence([]byte(r.cells[0]))
}
