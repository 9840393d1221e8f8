// Package terminal shows things to people: escaped text, tables, figures and a line of live progress.
//
// Text that came from a user or a server never reaches a screen as it is, because a control character in it
// could move the cursor, hide a line or change the terminal's settings.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Is reports whether stream, a reader or a writer, is a terminal.
func Is[Stream any](stream Stream) bool {
	file, ok := any(stream).(interface{ Fd() uintptr })
	return ok && term.IsTerminal(int(file.Fd()))
}

// Animates reports whether w is a terminal that can redraw a line.
func Animates(w io.Writer) bool { return Is(w) && os.Getenv("TERM") != "dumb" }

// Escape returns text with every control character, and every byte that is not UTF-8, spelled out as in Go.
func Escape(text string) string { return string(AppendEscaped(nil, []byte(text))) }

// AppendEscaped appends the [Escape] of text to dst.
func AppendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case Controls(r):
			quoted := strconv.QuoteRuneToASCII(r)
			dst = append(dst, quoted[1:len(quoted)-1]...)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// Controls reports whether r steers a terminal, or reorders or breaks the text around it.
func Controls(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
