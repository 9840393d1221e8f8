package record

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/sluicemq/sluice/errcode"
)

func TestValidateRefuses(t *testing.T) {
	const invalid = errcode.InvalidRecord
	sealed := func(change func(Batch)) func(Batch) Batch {
		return func(b Batch) Batch {
			change(b)
			b.seal()
			return b
		}
	}
	put := func(at int, v uint32) func(Batch) Batch { return sealed(func(b Batch) { be.PutUint32(b[at:], v) }) }
	counted := func(n uint32) func(Batch) Batch {
		return func(b Batch) Batch { return put(countAt, n)(put(lastOffsetDeltaAt, n-1)(b)) }
	}
	flag := func(bits attributes) func(Batch) Batch { return sealed(func(b Batch) { b.setAttributes(bits, bits) }) }
	producer := func(id ProducerID, epoch ProducerEpoch, s Sequence) func(Batch) Batch {
		return sealed(func(b Batch) { b.putProducer(id, epoch, s) })
	}
	// One record of the given bytes. Varints are zigzag: 1 is -1, and 2 is 1.
	only := func(record ...byte) func(Batch) Batch {
		return func(b Batch) Batch { return withBody(counted(1)(b), None, record) }
	}
	same := func(b Batch) Batch { return b }
	must(t, only(12, 0, 0, 0, 1, 1, 0)(Build(sample()...)).Validate(Rules{}))

	for name, tc := range map[string]struct {
		spoil func(Batch) Batch
		rules Rules
		want  errcode.Code
	}{
		"a flipped bit":             {spoil: func(b Batch) Batch { b[100] ^= 1; return b }, want: errcode.CorruptMessage},
		"a cut":                     {spoil: func(b Batch) Batch { return b[:len(b)-1] }, want: errcode.CorruptMessage},
		"a negative length":         {spoil: func(b Batch) Batch { b[lengthAt] = 0xff; return b }, want: errcode.CorruptMessage},
		"two batches":               {spoil: func(b Batch) Batch { return append(b, b...) }, want: invalid},
		"an old format":             {spoil: func(b Batch) Batch { b[magicAt] = 1; return b }, want: invalid},
		"a base offset":             {spoil: sealed(func(b Batch) { b.Stamp(1, 0) }), want: invalid},
		"no records":                {spoil: func(Batch) Batch { return Build() }, want: invalid},
		"more offsets than records": {spoil: put(lastOffsetDeltaAt, 9), want: invalid},
		"a count too high":          {spoil: counted(1 << 30), want: invalid},
		"a count too low":           {spoil: counted(2), want: invalid},
		"a control batch":           {spoil: flag(controlBit), want: invalid},
		"a delete horizon":          {spoil: flag(horizonBit), want: invalid},
		"a transaction of nobody":   {spoil: flag(transactionBit), want: invalid},
		"log-append time":           {spoil: flag(appendTimeBit), want: errcode.InvalidTimestamp},
		"an unknown codec":          {spoil: flag(5), want: errcode.UnsupportedCompressionType},
		"a codec that is not used":  {spoil: flag(attributes(Gzip)), want: invalid},
		"a negative producer":       {spoil: producer(-2, 0, 0), want: invalid},
		"a negative epoch":          {spoil: producer(1, -1, 0), want: invalid},
		"a negative sequence":       {spoil: producer(1, 0, -1), want: invalid},
		"a wrong offset delta":      {spoil: only(12, 0, 0, 2, 1, 1, 0), want: invalid},
		"a record with spare bytes": {spoil: only(14, 0, 0, 0, 1, 1, 0, 0), want: invalid},
		"a value past its record":   {spoil: only(12, 0, 0, 0, 1, 4, 0, 0, 0), want: invalid},
		"a key of length -2":        {spoil: only(12, 0, 0, 0, 3, 1, 0), want: invalid},
		"a negative header count":   {spoil: only(12, 0, 0, 0, 1, 1, 1), want: invalid},
		"a null header key":         {spoil: only(16, 0, 0, 0, 1, 1, 2, 1, 1), want: invalid},
		"a padded length":           {spoil: only(0x8c, 0x80, 0x80, 0x80, 0x80, 0, 0, 0, 0, 1, 1, 0), want: invalid},
		"a null key when compacted": {spoil: same, rules: Rules{RequireKeys: true}, want: invalid},
		"too early":                 {spoil: same, rules: Rules{Earliest: 1001, Latest: 9000}, want: errcode.InvalidTimestamp},
		"too late":                  {spoil: same, rules: Rules{Earliest: 1000, Latest: 8999}, want: errcode.InvalidTimestamp},
	} {
		b := tc.spoil(Build(sample()...))
		before := bytes.Clone(b)
		if err := b.Validate(tc.rules); !errors.Is(err, tc.want) || !bytes.Equal(b, before) {
			t.Errorf("%s: got %v, want %s and the batch unchanged", name, err, tc.want)
		}
	}
}

func TestValidateAcceptsTheEdgesOfTheRules(t *testing.T) {
	must(t, Build(sample()[1:]...).Validate(Rules{RequireKeys: true, Earliest: 1000, Latest: 9000}))
	must(t, Build(Record{Timestamp: NoTimestamp}).Validate(Rules{Earliest: 1000, Latest: 9000}))
}

func TestValidateCorrectsTheMaxTimestamp(t *testing.T) {
	for _, c := range codecs {
		b := compressed(t, Build(sample()...), c)
		be.PutUint64(b[maxTimestampAt:], 1)
		b.seal()
		must(t, b.Validate(Rules{}))
		must(t, b.Verify())
		equal(t, "max timestamp", b.MaxTimestamp(), 9000)
	}
}

func TestValidateAllocatesNothing(t *testing.T) {
	b := textBatch(1000, 100)
	equal(t, "allocations", testing.AllocsPerRun(10, func() { must(t, b.Validate(Rules{})) }), 0)
}

// textBatch has values that compress to about a third.
func textBatch(count, size int) Batch {
	random := rand.New(rand.NewPCG(1, 2))
	var b Builder
	for i := range count {
		var value []byte
		for len(value) < size {
			value = fmt.Appendf(value, `{"field%d":%d},`, random.IntN(8), random.IntN(10000))
		}
		b.Append(Timestamp(i), nil, value[:size], nil)
	}
	return b.Finish()
}

// FuzzBatch reseals its input, so that mutations reach the parsers behind the checksum.
func FuzzBatch(f *testing.F) {
	for _, c := range codecs {
		f.Add([]byte(compressed(f, Build(sample()...), c)))
	}
	f.Add([]byte(javaSnappy(Build(sample()...))))
	f.Fuzz(func(t *testing.T, data []byte) {
		b := Batch(bytes.Clone(data))
		_ = b.Validate(Rules{})
		if len(b) >= HeaderSize {
			b.seal()
		}
		invalid := b.Validate(Rules{})
		records, err := collect(b)
		if invalid != nil {
			if errcode.Of(invalid) == errcode.UnknownServerError {
				t.Fatalf("the refusal has no code: %v", invalid)
			}
			return
		}
		must(t, err)
		must(t, b.Verify())
		rebuilt := Build(records...)
		equal(t, "records once rebuilt", recordsOf(t, rebuilt), records)
		equal(t, "next offset", b.NextOffset(), rebuilt.NextOffset())
		equal(t, "max timestamp", b.MaxTimestamp(), rebuilt.MaxTimestamp())
	})
}

func BenchmarkValidate(b *testing.B) {
	for _, shape := range []struct{ count, size int }{{1, 1024}, {150, 100}, {512, 1024}} {
		for _, c := range codecs {
			b.Run(fmt.Sprintf("%dx%dB/%s", shape.count, shape.size, c), func(b *testing.B) {
				plain := textBatch(shape.count, shape.size)
				batch := compressed(b, plain, c)
				b.SetBytes(int64(len(plain)))
				b.ReportAllocs()
				for b.Loop() {
					if err := batch.Validate(Rules{}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	var builder Builder
	buf, value := make([]byte, 32<<10), make([]byte, 100)
	b.ReportAllocs()
	for b.Loop() {
		builder.Reset(buf)
		for i := range 150 {
			builder.Append(Timestamp(i), nil, value, nil)
		}
		b.SetBytes(int64(len(builder.Finish())))
	}
}

func BenchmarkRecords(b *testing.B) {
	batch := textBatch(150, 100)
	b.SetBytes(int64(len(batch)))
	b.ReportAllocs()
	for b.Loop() {
		for _, err := range batch.Records() {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}
