package record

import (
	"errors"
	"io"
)

// appender is a writer that appends to a slice.
type appender struct{ data []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.data = append(a.data, p...)
	return len(p), nil
}

// take returns what was written and forgets it, so that a pooled coder keeps no batch alive.
func (a *appender) take() []byte {
	data := a.data
	a.data = nil
	return data
}

// readAll reads r to its end into dst, and returns errNoRoom if that is too small.
func readAll(r io.Reader, dst []byte) (int, error) {
	for n := 0; n < len(dst); {
		read, err := r.Read(dst[n:])
		n += read
		if errors.Is(err, io.EOF) {
			return n, nil
		}
		if err != nil {
			return 0, err
		}
	}
	switch more, err := io.Copy(io.Discard, io.LimitReader(r, 1)); {
	case err != nil:
		return 0, err
	case more > 0:
		return 0, errNoRoom
	default:
		return len(dst), nil
	}
}

// measureStream counts the bytes of r, up to one more than maxPlainSize.
func measureStream(r io.Reader) (int, error) {
	n, err := io.Copy(io.Discard, io.LimitReader(r, maxPlainSize+1))
	return int(n), err
}
