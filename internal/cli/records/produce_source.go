package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/recordio"
	"github.com/sluicemq/sluice/internal/terminal"
)

const stdinName = "-"

// A parseFunc gives yield each record of one input, until it returns false.
type parseFunc func(s *source, name string, input io.Reader, yield func(client.Record) bool) error

// A source is the inputs of sluice produce, read one after the other.
type source struct {
	files []string
	stdin io.Reader
	parse parseFunc
	note  func(string) // tells the user something

	size int64 // of all inputs, or 0 if one is not a plain file
	read atomic.Int64

	// Where the last record came from.
	file string
	line int
}

// newSource looks at every file first, so that a mistyped name is found before anything is written.
func newSource(cmd *cobra.Command, files []string, parse parseFunc) (*source, error) {
	s := &source{files: files, stdin: cmd.InOrStdin(), parse: parse, note: func(text string) { command.Notef(cmd, "%s", text) }}
	sized := true
	for _, name := range files {
		info, err := s.stat(name)
		switch {
		case err != nil && name != stdinName:
			return nil, fmt.Errorf("cannot read %q: %w\nNothing was written", name, errors.Unwrap(err))
		case err == nil && info.IsDir():
			return nil, fmt.Errorf("%q is a folder; name the files in it\nNothing was written", name)
		case err == nil && info.Mode().IsRegular():
			s.size += info.Size()
		default:
			sized = false
		}
	}
	if !sized {
		s.size = 0
	}
	return s, nil
}

func (s *source) stat(name string) (fs.FileInfo, error) {
	if name != stdinName {
		return os.Stat(name)
	}
	if file, ok := s.stdin.(*os.File); ok {
		return file.Stat()
	}
	return nil, errors.ErrUnsupported
}

// journalSource returns the records of a failure journal, bound for topic unless that is empty.
func journalSource(cmd *cobra.Command, topic, path string) (*source, error) {
	return newSource(cmd, []string{path}, func(s *source, _ string, input io.Reader, yield func(client.Record) bool) error {
		doubtful := 0
		for entry, err := range client.ReadJournal(input) {
			if err != nil {
				return err
			}
			if topic != "" && topic != entry.Record.Topic {
				entry.Record.Topic, entry.Record.Partition = topic, client.PartitionChoice{}
			} else if entry.MaybeWritten {
				doubtful++
			}
			if s.line++; !yield(entry.Record) {
				return nil
			}
		}
		if doubtful > 0 {
			s.note(fmt.Sprintf("The journal has %s that may have been written before, and so may now be there twice.",
				terminal.Count(doubtful, "record")))
		}
		return nil
	})
}

func displayName(file string) string {
	if file == stdinName {
		return "standard input"
	}
	return file
}

// typed reports whether someone is typing the records.
func (s *source) typed() bool { return slices.Contains(s.files, stdinName) && terminal.Is(s.stdin) }

func (s *source) noteAbout(file string) func(string) {
	return func(text string) { s.note(displayName(file) + ": " + text) }
}

// records returns the records of all inputs. An error ends them; when ctx ends, that is its cause.
func (s *source) records(ctx context.Context) iter.Seq2[client.Record, error] {
	return func(yield func(client.Record, error) bool) {
		wanted := true
		for _, s.file = range s.files {
			input := s.open(ctx, s.file)
			err := s.parse(s, s.file, input, func(r client.Record) bool {
				wanted = ctx.Err() != nil || yield(r, nil)
				return wanted && ctx.Err() == nil
			})
			_ = input.Close()
			switch {
			case !wanted:
				return
			case ctx.Err() != nil:
				err = context.Cause(ctx)
			case errors.As(err, new(*recordio.Error)):
				err = fmt.Errorf("%s, %w", displayName(s.file), err)
			case err != nil:
				err = fmt.Errorf("%s: %w", displayName(s.file), err)
			default:
				continue
			}
			yield(client.Record{}, err)
			return
		}
	}
}

// open returns the named input as a reader that stops waiting when ctx ends. A read from a terminal or a pipe
// cannot be called off, so the goroutine that makes it may last until the process exits.
func (s *source) open(ctx context.Context, name string) io.ReadCloser {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		writer.CloseWithError(s.copy(writer, name))
	}()
	return reader
}

func (s *source) copy(to io.Writer, name string) error {
	from := s.stdin
	if name != stdinName {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		from = file
	}
	_, err := io.Copy(to, countingReader{from, &s.read})
	return err
}

type countingReader struct {
	from  io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(into []byte) (int, error) {
	n, err := r.from.Read(into)
	r.count.Add(int64(n))
	return n, err
}
