package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/pierrec/lz4/v4"
)

// Kafka's default level stands for the fast compressor, and every other for the thorough one.
const defaultLZ4Level = 9

var (
	lz4Levels = [...]lz4.CompressionLevel{
		lz4.Fast, lz4.Level1, lz4.Level2, lz4.Level3, lz4.Level4, lz4.Level5, lz4.Level6, lz4.Level7, lz4.Level8, lz4.Level9,
	}
	lz4Writers [len(lz4Levels)]sync.Pool
	lz4Readers = sync.Pool{New: func() any { return &lz4Reader{Reader: lz4.NewReader(nil)} }}
)

type lz4Codec struct{}

type lz4Writer struct {
	*lz4.Writer
	out appender
}

type lz4Reader struct {
	*lz4.Reader
	in bytes.Reader
}

func (lz4Codec) compress(dst, src []byte, level int) ([]byte, error) {
	if level == defaultLZ4Level {
		level = 0
	}
	level = min(max(level, 0), len(lz4Levels)-1)
	w, ok := lz4Writers[level].Get().(*lz4Writer)
	if !ok {
		w = &lz4Writer{Writer: lz4.NewWriter(nil)}
		// The batch has a checksum of its own.
		err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(lz4Levels[level]))
		if err != nil {
			return nil, err
		}
	}
	defer lz4Writers[level].Put(w)
	w.out.data = dst
	w.Reset(&w.out)
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	return w.out.take(), err
}

func (lz4Codec) decompress(dst, src []byte) (int, error) {
	return readLZ4(src, func(r io.Reader) (int, error) { return readAll(r, dst) })
}

func (lz4Codec) measure(src []byte) (int, error) { return readLZ4(src, measureStream) }

func readLZ4(src []byte, read func(io.Reader) (int, error)) (int, error) {
	if !isPortableLZ4(src) {
		return 0, errors.New("want exactly one frame of independent blocks")
	}
	r, _ := lz4Readers.Get().(*lz4Reader)
	defer lz4Readers.Put(r)
	r.in.Reset(src)
	defer r.in.Reset(nil)
	r.Reset(&r.in)
	return read(r.Reader)
}

// isPortableLZ4 reports whether src is one whole frame whose blocks do not refer to each other. The library
// reads more than that, but Java's consumer does not, and could never get past such a batch.
func isPortableLZ4(src []byte) bool {
	const (
		frameMagic      = "\x04\x22\x4d\x18"
		shortestHeader  = len(frameMagic) + 3
		independent     = 1 << 5
		blockChecksums  = 1 << 4
		contentSize     = 1 << 3
		contentChecksum = 1 << 2
		dictionary      = 1 << 0
		storedBlock     = 1 << 31
	)
	if len(src) < shortestHeader || !bytes.HasPrefix(src, []byte(frameMagic)) {
		return false
	}
	flags := src[len(frameMagic)]
	optional := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	for at := shortestHeader + optional(contentSize, 8); at+4 <= len(src); {
		size := binary.LittleEndian.Uint32(src[at:])
		if size == 0 {
			return flags&(independent|dictionary) == independent && at+4+optional(contentChecksum, 4) == len(src)
		}
		at += 4 + min(int(size&^storedBlock), len(src)) + optional(blockChecksums, 4)
	}
	return false
}
