// Package secretfile reads a secret of one line from a file, as editors and shells save it. No error shows any of
// the file's content.
package secretfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSize is well above a user's name and password together.
const maxSize = 16 << 10

// Read returns a file's only line. The error does not name the file.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", withoutPath(err)
	}
	defer file.Close()
	return ReadFrom(file)
}

// ReadFrom returns a stream's only line, without a byte order mark, line ends or blank lines. Spaces in it stay.
func ReadFrom(r io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return "", withoutPath(err)
	}
	if len(raw) > maxSize {
		return "", fmt.Errorf("it has more than %d bytes", maxSize)
	}
	text := strings.TrimSuffix(string(raw), "\x1a") // a Ctrl-Z may end a file from DOS
	if strings.ContainsRune(text, utf8.RuneError) || strings.ContainsAny(text, "\x00\ufeff") {
		return "", errors.New("it is not UTF-8 text; save it as that")
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	switch len(lines) {
	case 0:
		return "", errors.New("it is empty")
	case 1:
		return lines[0], nil
	}
	return "", fmt.Errorf("it has %d lines, and must have one", len(lines))
}

// CheckNew refuses a new password with a space at either end. Nobody sees it there, so nobody would type it.
func CheckNew(password string) error {
	if password != strings.TrimSpace(password) {
		return errors.New("the password begins or ends with a space; remove it")
	}
	return nil
}

func withoutPath(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return path.Err
	}
	return err
}
