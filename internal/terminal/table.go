package terminal

import (
	"io"
	"strings"
	"text/tabwriter"
)

// columnGap is the number of spaces between two columns.
const columnGap = 2

// A Table is rows of text in aligned columns.
type Table struct{ rows [][]string }

// NewTable returns a table with the given headings, or with no heading row if there are none.
func NewTable(headings ...string) *Table {
	var t Table
	if len(headings) > 0 {
		t.Add(headings...)
	}
	return &t
}

// Add appends a row. Its cells are escaped, and an empty one is shown as a dash so that awk finds each column.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = Escape(cell); cell == "" {
			row[i] = "-"
		}
	}
	t.rows = append(t.rows, row)
}

// Print writes the table to w.
func (t *Table) Print(w io.Writer) error {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, columnGap, ' ', 0)
	for _, row := range t.rows {
		if _, err := io.WriteString(columns, strings.Join(row, "\t")+"\n"); err != nil {
			return err
		}
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// Wrap breaks text between words into lines of at most width bytes. A longer word has a line to itself.
func Wrap(text string, width int) []string {
	var lines []string
	for _, word := range strings.Fields(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
