package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/internal/secretfile"
	"github.com/sluicemq/sluice/internal/terminal"
)

var errNoTerminal = errors.New("there is no terminal on which to ask for a password")

// ReadPasswordFile returns the password in a file. Its errors never repeat a name that may be the password itself.
func ReadPasswordFile(path string) (string, error) {
	password, err := secretfile.Read(path)
	if errors.Is(err, os.ErrNotExist) { // the name may be the password itself, given by mistake
		return "", errors.New("the file that should hold the password does not exist; give the name of a file, not a password")
	} else if err != nil {
		return "", fmt.Errorf("cannot read a password from %q: %w", path, err)
	}
	return password, nil
}

// TakePassword reads a password from standard input, or asks for it once for each prompt if that is a terminal.
func TakePassword(cmd *cobra.Command, prompts ...string) (string, error) {
	if !terminal.Is(cmd.InOrStdin()) {
		password, err := secretfile.ReadFrom(cmd.InOrStdin())
		if err != nil {
			return "", fmt.Errorf("cannot read a password from standard input: %w", err)
		}
		return password, nil
	}
	var password string
	for i, prompt := range prompts {
		typed, err := askPassword(cmd, prompt)
		if err != nil {
			return "", err
		}
		if i > 0 && typed != password {
			return "", errors.New("the two passwords differ, and nothing was changed")
		}
		password = typed
	}
	return password, nil
}

// askPassword asks on the process's terminal, without echo. Standard input may be a command's data.
func askPassword(cmd *cobra.Command, prompt string) (string, error) {
	// A command that completes a command line has been found, but was never called.
	if cmd.CalledAs() == "" || !terminal.Is(cmd.ErrOrStderr()) && !terminal.Is(cmd.InOrStdin()) {
		return "", errNoTerminal
	}
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return "", errNoTerminal
	}
	defer tty.Close()
	var fd int
	if raw, err := tty.SyscallConn(); err != nil || raw.Control(func(n uintptr) { fd = int(n) }) != nil { // Fd would end deadlines
		return "", errNoTerminal
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", errNoTerminal
	}
	defer func() { _ = term.Restore(fd, before) }()
	defer context.AfterFunc(cmd.Context(), func() { _ = tty.SetReadDeadline(time.Now()) })()
	password, err := term.NewTerminal(tty, "").ReadPassword(terminal.Escape(prompt))
	switch {
	case errors.Is(err, io.EOF), cmd.Context().Err() != nil: // Ctrl-C, Ctrl-D or a signal
		_, _ = io.WriteString(tty, "\r\n")
		return "", errors.New("no password was given")
	case err == nil && password == "":
		return "", errors.New("no password was given")
	}
	return password, err
}
