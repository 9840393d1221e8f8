package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// maxFileSize bounds a file of settings.
const maxFileSize = 1 << 20

// FromFile reads a YAML or .properties file. The name's ending says which, or else the first setting does.
func FromFile(path string) ([]Assignment, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings in %q: %w", path, err)
	}
	switch ending := strings.ToLower(filepath.Ext(path)); {
	case ending == ".yaml", ending == ".yml", ending == ".json":
		return parseYAML(path, text)
	case ending == ".properties", opensWithEquals.MatchString(text):
		return parseProperties(path, text)
	default:
		return parseYAML(path, text)
	}
}

// opensWithEquals matches text whose first line, after comments and blanks, is key=value.
var opensWithEquals = regexp.MustCompile(`\A(\s*[#!].*\n)*\s*[\w.-]+[ \t]*=`)

// readText returns a file as UTF-8 with plain line ends, in whichever usual encoding it was saved.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return "", errors.Unwrap(err)
	}
	if len(raw) > maxFileSize {
		return "", fmt.Errorf("the file has more than %d bytes", maxFileSize)
	}
	text, err := encodingOf(raw).NewDecoder().Bytes(raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return "", errors.New("the file is not text; save it as UTF-8")
	}
	// A Ctrl-Z may end a file from DOS, and no-break spaces come with text copied from a web page.
	tidy := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "")
	return tidy.Replace(strings.TrimSuffix(string(text), "\x1a")), nil
}

func encodingOf(raw []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(raw, []byte{0xff, 0xfe}), len(raw) > 1 && raw[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(raw, []byte{0xfe, 0xff}), len(raw) > 1 && raw[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case utf8.Valid(raw):
		return unicode.UTF8
	default:
		return charmap.Windows1252 // a superset of the Latin-1 in which Java keeps .properties
	}
}

// parseProperties follows Java: the last of two values for a key wins, and ${...} is plain text.
func parseProperties(path, text string) ([]Assignment, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var given []Assignment
	for _, name := range parsed.Keys() {
		value, _ := parsed.Get(name)
		given = append(given, Assignment{Name: name, Value: value, Origin: path})
	}
	return given, nil
}
