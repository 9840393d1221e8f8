package wire

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/encoding"
	stockproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

var stock = encoding.GetCodecV2(stockproto.Name)

// pass sends one message through a codec and receives it through another.
func pass(t rapid.TB, sender encoding.CodecV2, sent any, receiver encoding.CodecV2, into any) {
	t.Helper()
	data, err := sender.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	defer data.Free()
	if err := receiver.Unmarshal(data, into); err != nil {
		t.Fatal(err)
	}
}

func pooled(data []byte) buffer.Slice {
	b := buffer.Get(len(data))
	copy(b.Bytes(), data)
	return buffer.Slice{Data: b.Bytes(), Owner: b}
}

// payloads have sizes on both sides of the one at which batches stop being copied.
var payloads = rapid.Custom(func(t *rapid.T) []byte {
	size := rapid.SampledFrom([]int{0, 1, 127, 128, 1024, 1025, 70_000}).Draw(t, "size")
	return bytes.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, size)
})

func (r *ProduceRequest) generated() *sluicev1.ProduceRequest {
	m := &sluicev1.ProduceRequest{RequestId: r.ID, Acks: r.Acks, TimeoutMs: r.TimeoutMs, TransactionalId: r.TransactionalID}
	for _, b := range r.Batches {
		m.Batches = append(m.Batches, &sluicev1.ProduceBatch{
			TopicId: b.Partition.Topic.Bytes(), Partition: int32(b.Partition.Partition), Batch: b.Batch.Data,
		})
	}
	return m
}

func (r *FetchResponse) generated() *sluicev1.FetchResponse {
	m := &sluicev1.FetchResponse{ThrottleTimeMs: r.ThrottleMs}
	for _, x := range r.Results {
		var aborted []*sluicev1.AbortedTransaction
		for _, a := range x.Aborted {
			aborted = append(aborted, &sluicev1.AbortedTransaction{ProducerId: int64(a.Producer), FirstOffset: int64(a.First)})
		}
		m.Results = append(m.Results, &sluicev1.FetchResult{
			LastStableOffset: int64(x.LastStable), Aborted: aborted,
			Cursor: x.Cursor, Batches: x.Batches.AppendTo(nil), NextOffset: int64(x.Next),
			HighWatermark: int64(x.HighWatermark), StartOffset: int64(x.Start), Error: x.Error, Truncation: x.Truncation,
		})
	}
	return m
}

func equal(t rapid.TB, got, want proto.Message) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Fatalf("got  %.500v\nwant %.500v", got, want)
	}
}

func TestProduceRequestMeetsStockCodec(t *testing.T) {
	var reused ProduceRequest
	rapid.Check(t, func(t *rapid.T) {
		sent := ProduceRequest{
			ID:              rapid.Uint64().Draw(t, "id"),
			Acks:            sluicev1.Acks(rapid.Int32().Draw(t, "acks")),
			TimeoutMs:       rapid.Int32().Draw(t, "timeout"),
			TransactionalID: rapid.String().Draw(t, "transactional id"),
		}
		defer sent.Release()
		for _, data := range rapid.SliceOfN(payloads, 0, 5).Draw(t, "batches") {
			tp := id.TopicPartition{Topic: id.Topic{3: rapid.Byte().Draw(t, "topic")}, Partition: id.Partition(rapid.Int32().Draw(t, "partition"))}
			sent.Batches = append(sent.Batches, ProduceBatch{Partition: tp, Batch: pooled(data)})
		}
		got := new(sluicev1.ProduceRequest)
		pass(t, codec{}, &sent, stock, got)
		equal(t, got, sent.generated())
		pass(t, stock, got, codec{}, &reused)
		equal(t, reused.generated(), got)
	})
}

func TestFetchResponseMeetsStockCodec(t *testing.T) {
	var reused FetchResponse
	rapid.Check(t, func(t *rapid.T) {
		var sent FetchResponse
		defer sent.Release()
		offset := func() record.Offset { return record.Offset(rapid.Int64().Draw(t, "offset")) }
		for range rapid.IntRange(0, 4).Draw(t, "results") {
			r := sent.Add()
			r.Cursor, r.Next, r.HighWatermark, r.Start = rapid.Uint64().Draw(t, "cursor"), offset(), offset(), offset()
			for _, data := range rapid.SliceOfN(payloads, 0, 3).Draw(t, "parts") {
				r.Batches = append(r.Batches, pooled(data))
			}
			r.LastStable = offset()
			for _, producer := range rapid.SliceOfN(rapid.Int64(), 0, 3).Draw(t, "aborted") {
				r.Aborted = append(r.Aborted, AbortedTransaction{record.ProducerID(producer), offset()})
			}
			if rapid.Bool().Draw(t, "failed") {
				r.Error = &sluicev1.Error{Code: 6, Message: rapid.String().Draw(t, "text"), Leader: &sluicev1.LeaderHint{Broker: 2}}
				r.Truncation = &sluicev1.Truncation{EndOffset: int64(offset())}
			}
		}
		got := new(sluicev1.FetchResponse)
		pass(t, codec{}, &sent, stock, got)
		equal(t, got, sent.generated())
		pass(t, stock, got, codec{}, &reused)
		equal(t, reused.generated(), got)
	})
}

func TestOtherMessagesMeetStockCodec(t *testing.T) {
	for _, size := range []int{0, 10, 5000, 3 << 20} {
		sent := &sluicev1.PublishRequest{Topic: strings.Repeat("t", size)}
		got, back := new(sluicev1.PublishRequest), new(sluicev1.PublishRequest)
		pass(t, codec{}, sent, stock, got)
		pass(t, stock, got, codec{boundFields: true}, back)
		equal(t, back, sent)
	}
}

// A field that is added to the protos but not to the carriers would be dropped without a sound.
func TestCarriersKnowEveryField(t *testing.T) {
	for m, want := range map[proto.Message]int{
		new(sluicev1.ProduceRequest): produceTransactionalID, new(sluicev1.ProduceBatch): batchBytes,
		new(sluicev1.FetchResponse): fetchThrottle, new(sluicev1.FetchResult): resultAborted, new(sluicev1.AbortedTransaction): abortedFirst,
	} {
		if d := m.ProtoReflect().Descriptor(); d.Fields().Len() != want {
			t.Errorf("%s has %d fields, and the codec knows %d", d.FullName(), d.Fields().Len(), want)
		}
	}
}

// jumble draws a message whose fields come in any order, repeat, are unknown or have the wrong wire type.
func jumble(t *rapid.T, nested func(protowire.Number) []byte) []byte {
	var out []byte
	for range rapid.IntRange(0, 12).Draw(t, "fields") {
		n := protowire.Number(rapid.IntRange(1, 9).Draw(t, "number"))
		switch rapid.IntRange(0, 4).Draw(t, "kind") {
		case 0:
			out = protowire.AppendFixed32(protowire.AppendTag(out, n, protowire.Fixed32Type), 7)
		case 1, 2:
			out = protowire.AppendVarint(protowire.AppendTag(out, n, protowire.VarintType), rapid.Uint64().Draw(t, "value"))
		default:
			out = protowire.AppendBytes(protowire.AppendTag(out, n, protowire.BytesType), nested(n))
		}
	}
	return out
}

func TestFieldsInAnyOrderReadAsInStockCodec(t *testing.T) {
	known := proto.UnmarshalOptions{DiscardUnknown: true}
	rapid.Check(t, func(t *rapid.T) {
		data := jumble(t, func(outer protowire.Number) []byte {
			if outer == produceTransactionalID {
				return []byte(rapid.String().Draw(t, "text"))
			}
			return jumble(t, func(n protowire.Number) []byte {
				if n >= resultError {
					return appendVarint(nil, 1, rapid.Int32Range(0, 3).Draw(t, "piece"))
				}
				return rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "bytes")
			})
		})
		var produce ProduceRequest
		var fetch FetchResponse
		wantProduce, wantFetch := new(sluicev1.ProduceRequest), new(sluicev1.FetchResponse)
		for _, err := range []error{
			codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, &produce), known.Unmarshal(data, wantProduce),
			codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, &fetch), known.Unmarshal(data, wantFetch),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, b := range wantProduce.GetBatches() {
			b.TopicId = id.FromBytes[id.Topic](b.GetTopicId()).Bytes()
		}
		equal(t, produce.generated(), wantProduce)
		equal(t, fetch.generated(), wantFetch)
	})
}

func TestCutMessagesFailAsInStockCodec(t *testing.T) {
	data, err := proto.Marshal(&sluicev1.ProduceRequest{RequestId: 300, Batches: []*sluicev1.ProduceBatch{
		{Partition: 1, Batch: make([]byte, 200)}, {Partition: 2, Batch: []byte("two")},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for n := range data {
		var got ProduceRequest
		err := codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data[:n])}, &got)
		want := proto.Unmarshal(data[:n], new(sluicev1.ProduceRequest))
		if (err == nil) != (want == nil) || err != nil && len(got.Batches) > 0 {
			t.Errorf("cut at %d: error %v with %d batches; the stock codec says %v", n, err, len(got.Batches), want)
		}
	}
}

// held returns a pooled batch, and a budget that is in use until its last reference has gone.
func held(size int) (buffer.Slice, *buffer.Budget) {
	s, budget := pooled(make([]byte, size)), buffer.NewBudget(1<<30)
	budget.Admit(s.Owner)
	return s, budget
}

func TestSendingLendsBatchesUntilWritten(t *testing.T) {
	batch, budget := held(50_000)
	request := ProduceRequest{Batches: []ProduceBatch{{Batch: batch}}}
	data, err := codec{}.Marshal(&request)
	if err != nil {
		t.Fatal(err)
	}
	if &data[1].ReadOnlyData()[0] != &batch.Data[0] {
		t.Error("the batch was copied")
	}
	request.Release()
	if budget.Used() == 0 {
		t.Error("the buffer was recycled while gRPC still had it")
	}
	data.Free()
	if budget.Used() != 0 {
		t.Error("the buffer is still held after gRPC gave it back")
	}
}

func TestLoanThatIsNeverReturnedStillEnds(t *testing.T) {
	batch, budget := held(50_000)
	lend(batch)
	batch.Release()
	for deadline := time.Now().Add(time.Minute); budget.Used() != 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the buffer still counts against its budget")
		}
	}
}

func TestReceivedBatchesShareOneBuffer(t *testing.T) {
	var got ProduceRequest
	pass(t, stock, &sluicev1.ProduceRequest{Batches: []*sluicev1.ProduceBatch{{Batch: []byte("one")}, {Batch: []byte("two")}}}, codec{}, &got)
	first, second, budget := got.Batches[0].Batch, got.Batches[1].Batch, buffer.NewBudget(1<<20)
	if first.Owner != second.Owner || !budget.Admit(first.Owner) {
		t.Fatal("the batches are not in one pooled buffer")
	}
	if got.Release(); budget.Used() != 0 {
		t.Error("the buffer is still held after Release")
	}
}

func TestFloodOfEmptyFieldsIsNotDecoded(t *testing.T) {
	flood := func(n protowire.Number) []byte { return bytes.Repeat(appendLength(nil, n, 0), maxRequestFields+1) }
	var produce ProduceRequest
	if err := (codec{}).Unmarshal(mem.BufferSlice{mem.SliceBuffer(flood(produceBatches))}, &produce); err != nil || len(produce.Batches) != MaxProduceBatches+1 {
		t.Errorf("kept %d batches, error %v", len(produce.Batches), err)
	}
	const records, headers = 2, 5
	oneRecord := protowire.AppendBytes(protowire.AppendTag(nil, records, protowire.BytesType), flood(headers))
	err := codec{boundFields: true}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(oneRecord)}, new(sluicev1.PublishRequest))
	if err == nil || !strings.Contains(err.Error(), "more than 524288 fields") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkProduceRequest(b *testing.B) {
	var sent, got ProduceRequest
	for range 8 {
		sent.Batches = append(sent.Batches, ProduceBatch{Batch: pooled(make([]byte, 16<<10))})
	}
	for _, c := range []struct {
		name       string
		codec      encoding.CodecV2
		sent, into any
	}{{"wire", codec{}, &sent, &got}, {"stock", stock, sent.generated(), new(sluicev1.ProduceRequest)}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(8 * 16 << 10)
			for b.Loop() {
				pass(b, c.codec, c.sent, c.codec, c.into)
			}
		})
	}
}
