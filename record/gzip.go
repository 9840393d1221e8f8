package record

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

const defaultGzipLevel = 6

var (
	gzipWriters [gzip.BestCompression + 1]sync.Pool // by level
	gzipReaders = sync.Pool{New: func() any { return new(gzipReader) }}
)

type gzipCodec struct{}

type gzipWriter struct {
	*gzip.Writer
	out appender
}

type gzipReader struct {
	gzip.Reader
	in bytes.Reader
}

func (gzipCodec) compress(dst, src []byte, level int) ([]byte, error) {
	if level <= 0 {
		level = defaultGzipLevel
	}
	level = min(level, gzip.BestCompression)
	w, ok := gzipWriters[level].Get().(*gzipWriter)
	if !ok {
		writer, err := gzip.NewWriterLevel(nil, level)
		if err != nil {
			return nil, err
		}
		w = &gzipWriter{Writer: writer}
	}
	defer gzipWriters[level].Put(w)
	w.out.data = dst
	w.Reset(&w.out)
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	return w.out.take(), err
}

func (gzipCodec) decompress(dst, src []byte) (int, error) {
	return readGzip(src, func(r io.Reader) (int, error) { return readAll(r, dst) })
}

func (gzipCodec) measure(src []byte) (int, error) { return readGzip(src, measureStream) }

func readGzip(src []byte, read func(io.Reader) (int, error)) (int, error) {
	r, _ := gzipReaders.Get().(*gzipReader)
	defer gzipReaders.Put(r)
	r.in.Reset(src)
	defer r.in.Reset(nil)
	if err := r.Reset(&r.in); err != nil {
		return 0, err
	}
	return read(&r.Reader)
}
