package record

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	defaultZstdLevel = 3
	// An encoder holds a window of history, and most batches are smaller than this one.
	zstdEncoderWindow = 256 << 10
	// Decoding into one buffer needs no memory for the window, so any that libzstd accepts will do.
	maxZstdWindow = 128 << 20
	// Measuring does need it. Levels up to 19 stay within this one.
	maxMeasuredZstdWindow = 8 << 20
)

var (
	zstdEncoders [zstd.SpeedBestCompression + 1]sync.Pool // by level
	zstdDecoders sync.Pool
)

type zstdCodec struct{}

func (zstdCodec) compress(dst, src []byte, level int) ([]byte, error) {
	if level == 0 {
		level = defaultZstdLevel
	}
	speed := zstd.EncoderLevelFromZstd(level)
	e, ok := zstdEncoders[speed].Get().(*zstd.Encoder)
	if !ok {
		var err error
		e, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(zstdEncoderWindow), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
		if err != nil {
			return nil, err
		}
	}
	defer zstdEncoders[speed].Put(e)
	return e.EncodeAll(src, dst), nil
}

func (zstdCodec) decompress(dst, src []byte) (int, error) {
	d, ok := zstdDecoders.Get().(*zstd.Decoder)
	if !ok {
		var err error
		d, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true),
			zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return 0, err
		}
	}
	defer zstdDecoders.Put(d)
	out, err := d.DecodeAll(src, dst[:0:len(dst)])
	// The library has no one error for a block that overruns dst, so any failure near the end counts as that.
	// If it was damage, the next try has room and says so.
	const largestBlock = 128 << 10
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && len(out)+largestBlock > len(dst) {
		return 0, errNoRoom
	}
	return copy(dst, out), err // the library may have moved to other memory, though the result fits
}

func (zstdCodec) measure(src []byte) (int, error) {
	var header zstd.Header
	if header.Decode(src) == nil && header.HasFCS && header.FrameContentSize > maxPlainSize {
		return maxPlainSize + 1, nil
	}
	d, err := zstd.NewReader(bytes.NewReader(src), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxMeasuredZstdWindow))
	if err != nil {
		return 0, err
	}
	defer d.Close()
	n, err := measureStream(d)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return 0, fmt.Errorf("records of over %d bytes need a window of at most %d; use a level below 20",
			maxScratchSize, maxMeasuredZstdWindow)
	}
	return n, err
}
