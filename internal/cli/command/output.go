package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/terminal"
)

// An Output is the value of a command's -o flag.
type Output string

// The ways to print a result.
const (
	OutputText Output = "text"
	OutputJSON Output = "json"
)

// AddOutputFlag gives cmd the -o flag, and returns where its value will be.
func AddOutputFlag(cmd *cobra.Command) *Output {
	chosen := OutputText
	AddChoiceFlag(cmd, &chosen, "output", "o", "how to print the result", OutputText, OutputJSON)
	return &chosen
}

// PrintJSON writes value to standard output as one line of JSON.
func PrintJSON[Value any](cmd *cobra.Command, value Value) error {
	return WriteJSON(cmd.OutOrStdout(), value)
}

// WriteJSON writes value as one line of JSON.
func WriteJSON[Value any](w io.Writer, value Value) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Notef writes one line for the user, which is not data, to standard error.
func Notef(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), terminal.Escape(fmt.Sprintf(format, args...)))
}

// ReaderLeft reports whether err only says that the program reading standard output has ended, as head does.
func ReaderLeft(err error) bool {
	var path *fs.PathError
	return errors.As(err, &path) && path.Path == os.Stdout.Name() && errors.Is(path, syscall.EPIPE)
}

// ShellWord quotes text if a shell would take it apart.
func ShellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n\"'`$&|;<>()*?[]{}#!\\") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Seconds returns a duration as JSON output gives it, to the millisecond.
func Seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

// OutputBufferSize is the most that is written to standard output at once.
const OutputBufferSize = 64 << 10
