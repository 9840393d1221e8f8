package command

import (
	"io/fs"
	"os"
	"syscall"
	"testing"
)

func TestOnlyAClosedStandardOutputIsQuiet(t *testing.T) {
	if !ReaderLeft(&fs.PathError{Op: "write", Path: os.Stdout.Name(), Err: syscall.EPIPE}) {
		t.Error("a closed standard output counts as a failure")
	}
	if ReaderLeft(&fs.PathError{Op: "write", Path: "journal", Err: syscall.EPIPE}) || ReaderLeft(syscall.EPIPE) {
		t.Error("another broken pipe counts as success")
	}
}
