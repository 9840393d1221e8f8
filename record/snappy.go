package record

import (
	"bytes"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

const (
	// Java frames its blocks: this magic and two version numbers, then each block after its length.
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = len(xerialMagic) + 8
	// No element of a block yields more than 64 bytes for 3.
	maxSnappyRatio = 22
)

var errSnappyLength = errors.New("a block's length does not fit its bytes")

// snappyCodec writes one bare block, which every client reads. It reads that and Java's framing.
type snappyCodec struct{}

func (snappyCodec) compress(dst, src []byte, _ int) ([]byte, error) {
	dst = slices.Grow(dst, s2.MaxEncodedLen(len(src)))
	block := s2.EncodeSnappy(dst[len(dst):cap(dst)], src)
	return dst[:len(dst)+len(block)], nil
}

func (c snappyCodec) decompress(dst, src []byte) (int, error) {
	size, err := c.measure(src)
	if err != nil {
		return 0, err
	}
	if size > len(dst) {
		return 0, errNoRoom
	}
	return size, eachSnappyBlock(src, func(block []byte) error {
		// The lax decoder also takes S2, which consumers in other languages cannot read.
		out, err := snappy.DecodeStrict(dst, block)
		dst = dst[len(out):]
		return err
	})
}

func (snappyCodec) measure(src []byte) (int, error) {
	total := 0
	err := eachSnappyBlock(src, func(block []byte) error {
		size, err := snappy.DecodedLen(block)
		if err == nil && size/maxSnappyRatio > len(block) {
			return errSnappyLength
		}
		total += size
		return err
	})
	return total, err
}

func eachSnappyBlock(src []byte, visit func(block []byte) error) error {
	if len(src) < xerialHeaderSize || !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return visit(src)
	}
	for src = src[xerialHeaderSize:]; len(src) > 0; {
		if len(src) < 4 || uint64(be.Uint32(src)) > uint64(len(src)-4) {
			return errSnappyLength
		}
		end := 4 + int(be.Uint32(src))
		if err := visit(src[4:end]); err != nil {
			return err
		}
		src = src[end:]
	}
	return nil
}
