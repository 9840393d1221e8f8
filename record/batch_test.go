package record

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

var codecs = []Compression{None, Gzip, Snappy, LZ4, Zstd}

// sample has every mix of null and empty, and timestamps that go back as well as forward.
func sample() []Record {
	return []Record{
		{Offset: 0, Timestamp: 5000, Key: nil, Value: bytes.Repeat([]byte("text "), 100)},
		{Offset: 1, Timestamp: 9000, Key: []byte{}, Value: nil},
		{Offset: 2, Timestamp: 1000, Key: []byte{0, 0xff}, Value: []byte{}, Headers: []Header{
			{Key: "h", Value: []byte("1")}, {Key: "h", Value: nil}, {Key: "", Value: []byte{}},
		}},
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func collect(b Batch) (records []Record, err error) {
	for r, err := range b.Records() {
		if err != nil {
			return records, err
		}
		records = append(records, r)
	}
	return records, nil
}

func recordsOf(t testing.TB, b Batch) []Record {
	t.Helper()
	records, err := collect(b)
	must(t, err)
	return records
}

func compressed(t testing.TB, b Batch, c Compression) Batch {
	t.Helper()
	out, err := b.Recompress(nil, c, 0)
	must(t, err)
	return out
}

// withBody returns b with other bytes for its records, which claim to be under codec c.
func withBody(b Batch, c Compression, body []byte) Batch {
	b = slices.Concat(b[:HeaderSize], Batch(body))
	b.setAttributes(compressionBits, attributes(c))
	b.seal()
	return b
}

func TestBuiltBatchIsWhatKafkaClientsWrite(t *testing.T) {
	var body []byte
	for i, r := range sample() {
		theirs := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(r.Timestamp - 5000), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			theirs.Headers = append(theirs.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
		}
		theirs.Length = int32(len(theirs.AppendTo(nil)) - 1)
		body = theirs.AppendTo(body)
	}
	b := Build(sample()...)
	b.SetProducer(7, 3, math.MaxInt32, true)
	b.Stamp(40, 2)
	must(t, b.Verify())
	want := kmsg.RecordBatch{
		FirstOffset: 40, Length: int32(49 + len(body)), PartitionLeaderEpoch: 2, Magic: 2, CRC: int32(b.checksum()),
		Attributes: 0x10, LastOffsetDelta: 2, FirstTimestamp: 5000, MaxTimestamp: 9000,
		ProducerID: 7, ProducerEpoch: 3, FirstSequence: math.MaxInt32, NumRecords: 3, Records: body,
	}
	equal(t, "bytes", []byte(b), want.AppendTo(nil))

	h := b[:HeaderSize]
	equal(t, "offsets", []Offset{h.BaseOffset(), h.LastOffset(), h.NextOffset()}, []Offset{40, 42, 43})
	equal(t, "sequences wrap", []Sequence{h.BaseSequence(), h.LastSequence()}, []Sequence{math.MaxInt32, 1})
	equal(t, "other fields",
		[]any{h.Size(), h.LeaderEpoch(), h.ProducerID(), h.ProducerEpoch(), h.Transactional(), h.Control()},
		[]any{len(b), LeaderEpoch(2), ProducerID(7), ProducerEpoch(3), true, false})
}

func TestBuilderForetellsItsSizeAndUsesTheGivenMemory(t *testing.T) {
	records, buf := sample(), bytes.Repeat([]byte{0xee}, 1024)
	var builder Builder
	var b Batch
	allocations := testing.AllocsPerRun(10, func() {
		builder.Reset(buf)
		for _, r := range records {
			want := builder.SizeWith(r.Timestamp, r.Key, r.Value, r.Headers)
			if builder.Append(r.Timestamp, r.Key, r.Value, r.Headers); builder.Size() != want {
				t.Fatalf("size %d, foretold %d", builder.Size(), want)
			}
		}
		b = builder.Finish()
	})
	equal(t, "allocations", allocations, 0)
	equal(t, "batch", b, Build(records...))
}

func TestNextSplitsBatchesAndNoticesACut(t *testing.T) {
	first, second := Build(sample()...), Build(sample()[:1]...)
	b, rest, err := Next(append(bytes.Clone(first), second...))
	must(t, err)
	equal(t, "split", []Batch{b, rest}, []Batch{first, second})
	for n := range first {
		if _, _, err := Next(first[:n]); !errors.Is(err, ErrShort) || !errors.Is(err, errcode.CorruptMessage) {
			t.Fatalf("%d bytes gave %v", n, err)
		}
	}
}

func TestAppendTimeIsEveryRecordsTime(t *testing.T) {
	b := Build(sample()...)
	b.SetAppendTime(777)
	must(t, b.Verify())
	equal(t, "type", b.TimestampType(), LogAppendTime)
	for _, r := range recordsOf(t, b) {
		equal(t, "timestamp", r.Timestamp, 777)
	}
}

func TestEmptiedBatchCoversItsOffsetsAndHasNoRecords(t *testing.T) {
	b := Build(sample()...)
	be.PutUint32(b[countAt:], 0)
	b = withBody(b, Zstd, nil)
	equal(t, "records", len(recordsOf(t, b)), 0)
	equal(t, "next offset", b.NextOffset(), 3)
}
