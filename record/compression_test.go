package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"go.uber.org/goleak"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/leaks"
)

func TestMain(m *testing.M) {
	leaks.Main(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

func javaSnappy(b Batch) Batch { return withBody(b, Snappy, xerial.Encode(nil, b[HeaderSize:])) }

// streamed compresses as clients do that write a stream: in many blocks, and with no size at the front.
func streamed(t *testing.T, c Compression, src []byte, zstdOptions ...zstd.EOption) []byte {
	var out bytes.Buffer
	var w io.WriteCloser = lz4.NewWriter(&out)
	if c == Zstd {
		var err error
		w, err = zstd.NewWriter(&out, append(zstdOptions, zstd.WithEncoderLevel(zstd.SpeedFastest))...)
		must(t, err)
	}
	_, err := w.Write(src)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func TestRecordsSurviveEveryCodecAndLevel(t *testing.T) {
	plain := Build(sample()...)
	for _, c := range codecs {
		parsed, err := ParseCompression(c.String())
		must(t, err)
		equal(t, "parsed name", parsed, c)
		for _, level := range []int{-5, 0, 1, 9, 100} {
			b, err := plain.Recompress(nil, c, level)
			must(t, err)
			must(t, b.Validate(Rules{}))
			equal(t, "codec", b.Compression(), c)
			equal(t, "smaller", len(b) < len(plain), c != None)
			equal(t, "records", recordsOf(t, b), sample())
			equal(t, "decompressed", compressed(t, b, None), plain)
		}
	}
}

func TestDecompressedRecordsOutliveTheNextBatch(t *testing.T) {
	first := recordsOf(t, compressed(t, Build(sample()...), LZ4))
	recordsOf(t, compressed(t, textBatch(10, 100), LZ4))
	equal(t, "records", first, sample())
}

func TestBatchesOfEverySizeAndFraming(t *testing.T) {
	pattern := textBatch(1, 5000)
	for _, size := range []int{minScratchSize - 12, minScratchSize - 11, minScratchSize - 10, 1 << 20, maxScratchSize + 1} {
		plain := Build(Record{Value: bytes.Repeat(pattern, size/len(pattern)+1)[:size]})
		forms := []Batch{
			javaSnappy(plain),
			withBody(plain, LZ4, streamed(t, LZ4, plain[HeaderSize:])),
			withBody(plain, Zstd, streamed(t, Zstd, plain[HeaderSize:])),
		}
		for _, c := range codecs {
			forms = append(forms, compressed(t, plain, c))
		}
		for i, b := range forms {
			runtime.GC() // twice, so that the pool forgets the scratch space that has grown
			runtime.GC()
			if !bytes.Equal(compressed(t, b, None), plain) {
				t.Fatalf("%d bytes in form %d (%s) came back changed", size, i, b.Compression())
			}
		}
	}
}

func TestDamagedStreamsAreRefused(t *testing.T) {
	plain := Build(sample()...)
	forms := []Batch{javaSnappy(plain)}
	for _, c := range codecs[1:] {
		forms = append(forms, compressed(t, plain, c))
	}
	for _, b := range forms {
		for n := HeaderSize; n < len(b); n++ {
			if err := withBody(b, b.Compression(), b[HeaderSize:n]).Validate(Rules{}); !errors.Is(err, errcode.InvalidRecord) {
				t.Fatalf("%s cut to %d of %d bytes gave %v", b.Compression(), n, len(b), err)
			}
		}
		must(t, b.Validate(Rules{})) // with the coder that has just failed
	}
}

func TestWhatOtherClientsCannotReadIsRefused(t *testing.T) {
	plain := Build(Record{Value: bytes.Repeat([]byte("abcdefgh"), 1000)})
	body := plain[HeaderSize:]
	for name, b := range map[string]Batch{
		"S2 as snappy":   withBody(plain, Snappy, s2.Encode(nil, body)),
		"two lz4 frames": withBody(plain, LZ4, slices.Concat(streamed(t, LZ4, body[:50]), streamed(t, LZ4, body[50:]))),
	} {
		if err := b.Validate(Rules{}); !errors.Is(err, errcode.InvalidRecord) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestBombsAreRefusedWithoutBeingHeld(t *testing.T) {
	one, zeros := Build(Record{}), make([]byte, MaxBatchSize)
	bomb := func(c Compression) Batch {
		body, err := deflate(nil, zeros, c, 1)
		must(t, err)
		return withBody(one, c, body)
	}
	for name, tc := range map[string]struct {
		batch Batch
		want  errcode.Code
	}{
		"gzip":                  {bomb(Gzip), errcode.MessageTooLarge},
		"snappy":                {bomb(Snappy), errcode.MessageTooLarge},
		"lz4":                   {bomb(LZ4), errcode.MessageTooLarge},
		"zstd":                  {bomb(Zstd), errcode.MessageTooLarge},
		"zstd with no size":     {withBody(one, Zstd, streamed(t, Zstd, zeros)), errcode.MessageTooLarge},
		"zstd with wide window": {withBody(one, Zstd, streamed(t, Zstd, zeros, zstd.WithWindowSize(64<<20))), errcode.InvalidRecord},
		"snappy that lies":      {withBody(one, Snappy, binary.AppendUvarint(nil, 60<<20)), errcode.InvalidRecord},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := tc.batch.Validate(Rules{})
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, tc.want) || allocated > MaxBatchSize/2 {
			t.Errorf("%s: got %v after allocating %d bytes, want %s", name, err, allocated, tc.want)
		}
	}
	equal(t, "turns still held", len(largeTurns), 0)
}

func BenchmarkCompress(b *testing.B) {
	batch, dst := textBatch(150, 100), make([]byte, 64<<10)
	for _, c := range codecs[1:] {
		b.Run(c.String(), func(b *testing.B) {
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := batch.Recompress(dst, c, 0); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
