package record

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/sluicemq/sluice/errcode"
)

// Compression is the codec of a batch's records.
type Compression int8

// The codecs, numbered as in a batch's attributes.
const (
	None Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var compressionNames = [...]string{None: "none", Gzip: "gzip", Snappy: "snappy", LZ4: "lz4", Zstd: "zstd"}

// ParseCompression returns the codec of the given name: none, gzip, snappy, lz4 or zstd.
func ParseCompression(name string) (Compression, error) {
	for c, known := range compressionNames {
		if name == known {
			return Compression(c), nil
		}
	}
	return None, errcode.New(errcode.UnsupportedCompressionType, "%q is not a codec; use none, gzip, snappy, lz4 or zstd", name)
}

// String returns the codec's name, as [ParseCompression] reads it.
func (c Compression) String() string {
	if c < None || c > Zstd {
		return "codec " + strconv.Itoa(int(c))
	}
	return compressionNames[c]
}

// codec is one kind of compression. Its coders are pooled, and start no goroutines.
type codec interface {
	// compress appends the compressed form of src to dst.
	compress(dst, src []byte, level int) ([]byte, error)
	// decompress writes to the start of dst, and returns errNoRoom if that is too small.
	decompress(dst, src []byte) (int, error)
	// measure returns the decompressed size without holding the result. It may stop once past maxPlainSize.
	measure(src []byte) (int, error)
}

var errNoRoom = errors.New("no room for the decompressed records")

func (c Compression) codec() (codec, error) {
	switch c {
	case Gzip:
		return gzipCodec{}, nil
	case Snappy:
		return snappyCodec{}, nil
	case LZ4:
		return lz4Codec{}, nil
	case Zstd:
		return zstdCodec{}, nil
	default:
		return nil, errcode.New(errcode.UnsupportedCompressionType, "%s is unknown; use none, gzip, snappy, lz4 or zstd", c)
	}
}

// Recompress returns a copy of the batch under another codec. It builds the copy in the memory of dst if it
// fits there; dst may be nil, and must not overlap b.
//
// Levels mean what they do in Kafka, and 0 is each codec's default. One out of range counts as the nearest.
func (b Batch) Recompress(dst []byte, c Compression, level int) (Batch, error) {
	b, _, err := Next(b)
	if err != nil {
		return nil, err
	}
	plain, err := inflate(b.Compression(), b[HeaderSize:])
	if err != nil {
		return nil, err
	}
	defer plain.release()
	out, err := deflate(append(dst[:0], b[:HeaderSize]...), plain.data, c, level)
	if err != nil {
		return nil, err
	}
	if len(out) > MaxBatchSize {
		return nil, errcode.New(errcode.MessageTooLarge, "under %s the batch has %d bytes, and the limit is %d",
			c, len(out), MaxBatchSize)
	}
	out.setAttributes(compressionBits, attributes(c))
	out.seal()
	return out, nil
}

func deflate(dst, src []byte, c Compression, level int) (Batch, error) {
	if c == None {
		return append(dst, src...), nil
	}
	codec, err := c.codec()
	if err != nil {
		return nil, err
	}
	if dst, err = codec.compress(dst, src, level); err != nil {
		return nil, fmt.Errorf("compress with %s: %w", c, err)
	}
	return dst, nil
}

// Records are decompressed into pooled scratch space, which grows only when real output has filled it.
// Anything larger is measured first, so a bomb is refused without ever being held.
const (
	maxPlainSize    = MaxBatchSize - HeaderSize
	minScratchSize  = 128 << 10
	maxScratchSize  = 8 << 20
	scratchGrowth   = 4
	maxLargeInflate = 2 // batches above maxScratchSize that a process decompresses at a time
)

var (
	scratches  = sync.Pool{New: func() any { return &scratch{make([]byte, minScratchSize)} }}
	largeTurns = make(chan struct{}, maxLargeInflate)
)

type scratch struct{ space []byte }

// plain is a batch's records without compression, on loan until release or keep.
type plain struct {
	data    []byte
	scratch *scratch
	large   bool
}

func (p plain) release() {
	if p.scratch != nil {
		scratches.Put(p.scratch)
	}
	if p.large {
		<-largeTurns
	}
}

// keep ends the loan, and returns records that stay valid.
func (p plain) keep() []byte {
	defer p.release()
	if p.scratch != nil {
		return bytes.Clone(p.data)
	}
	return p.data
}

func inflate(c Compression, src []byte) (plain, error) {
	if c == None {
		return plain{data: src}, nil
	}
	codec, err := c.codec()
	if err != nil {
		return plain{}, err
	}
	p, err := inflateSmall(codec, src)
	if errors.Is(err, errNoRoom) {
		p, err = inflateLarge(codec, src)
	}
	switch {
	case err == nil:
		return p, nil
	case errors.Is(err, errNoRoom):
		return plain{}, errcode.New(errcode.MessageTooLarge,
			"%d bytes of %s decompress to more than the %d that a batch may hold; send smaller batches", len(src), c, MaxBatchSize)
	default:
		return plain{}, errcode.New(errcode.InvalidRecord, "the batch's records are not valid %s: %v", c, err)
	}
}

func inflateSmall(codec codec, src []byte) (plain, error) {
	s, _ := scratches.Get().(*scratch)
	for {
		n, err := codec.decompress(s.space, src)
		if err == nil {
			return plain{data: s.space[:n], scratch: s}, nil
		}
		if !errors.Is(err, errNoRoom) || len(s.space) >= maxScratchSize {
			scratches.Put(s)
			return plain{}, err
		}
		s.space = make([]byte, scratchGrowth*len(s.space))
	}
}

func inflateLarge(codec codec, src []byte) (p plain, err error) {
	largeTurns <- struct{}{}
	defer func() {
		if !p.large {
			<-largeTurns
		}
	}()
	size, err := codec.measure(src)
	if err != nil {
		return plain{}, err
	}
	if size > maxPlainSize {
		return plain{}, errNoRoom
	}
	data := make([]byte, size)
	n, err := codec.decompress(data, src)
	return plain{data: data[:n], large: err == nil}, err
}
