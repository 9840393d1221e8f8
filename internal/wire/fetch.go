package wire

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/buffer"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// Field numbers of sluice.v1.FetchResponse and FetchResult.
const (
	fetchResults  = 1
	fetchThrottle = 2

	resultCursor        = 1
	resultBatches       = 2
	resultNext          = 3
	resultHighWatermark = 4
	resultStart         = 5
	resultError         = 6
	resultTruncation    = 7
	resultLastStable    = 8
	resultAborted       = 9

	abortedProducer = 1
	abortedFirst    = 2
)

// FetchResponse stands in for [sluicev1.FetchResponse] in a stream's SendMsg and RecvMsg. References are
// treated as in [ProduceRequest].
type FetchResponse struct {
	Results    []FetchResult
	ThrottleMs int32
}

// FetchResult is the next part of one cursor's partition.
type FetchResult struct {
	Cursor uint64
	// Batches is received as one part, or as none if it is empty. To keep that part past the response's
	// Release, copy the [buffer.Slice] and retain its owner.
	Batches                    buffer.Chain
	Next, HighWatermark, Start record.Offset
	Error                      *sluicev1.Error
	Truncation                 *sluicev1.Truncation
	LastStable                 record.Offset
	// Aborted is received in a slice of its own, which may be kept.
	Aborted []AbortedTransaction
}

// AbortedTransaction is a producer whose transactional batches are void, from First up to its next marker.
type AbortedTransaction struct {
	Producer record.ProducerID
	First    record.Offset
}

// Add appends an empty result and returns it. Its chain has the room that an earlier result left.
func (r *FetchResponse) Add() *FetchResult {
	n := len(r.Results)
	r.Results = slices.Grow(r.Results, 1)[:n+1]
	r.Results[n] = FetchResult{Batches: r.Results[n].Batches[:0]}
	return &r.Results[n]
}

// Release drops the references of every result, and empties the response for reuse.
func (r *FetchResponse) Release() {
	for i := range r.Results {
		r.Results[i] = FetchResult{Batches: r.Results[i].Batches.Release()}
	}
	r.Results, r.ThrottleMs = r.Results[:0], 0
}

func (r *FetchResponse) encode(e *encoder) (err error) {
	e.own = appendVarint(e.own, fetchThrottle, r.ThrottleMs)
	for i := range r.Results {
		result := &r.Results[i]
		e.item = appendVarint(e.item[:0], resultCursor, result.Cursor)
		e.item = appendVarint(e.item, resultNext, result.Next)
		e.item = appendVarint(e.item, resultHighWatermark, result.HighWatermark)
		e.item = appendVarint(e.item, resultStart, result.Start)
		e.item = appendVarint(e.item, resultLastStable, result.LastStable)
		for _, a := range result.Aborted {
			e.item = a.appendTo(e.item)
		}
		if result.Error != nil {
			if e.item, err = appendMessage(e.item, resultError, result.Error); err != nil {
				return err
			}
		}
		if result.Truncation != nil {
			if e.item, err = appendMessage(e.item, resultTruncation, result.Truncation); err != nil {
				return err
			}
		}
		e.appendItem(fetchResults, resultBatches, result.Batches)
	}
	return nil
}

func (a AbortedTransaction) appendTo(dst []byte) []byte {
	var scratch [2 * (1 + binary.MaxVarintLen64)]byte
	item := appendVarint(appendVarint(scratch[:0], abortedProducer, a.Producer), abortedFirst, a.First)
	return append(appendLength(dst, resultAborted, len(item)), item...)
}

func (r *FetchResult) decodeAborted(item []byte) error {
	var a AbortedTransaction
	f := fields{rest: item}
	for f.next() {
		switch {
		case f.isVarint(abortedProducer):
			a.Producer = record.ProducerID(f.varint)
		case f.isVarint(abortedFirst):
			a.First = record.Offset(f.varint)
		}
	}
	r.Aborted = append(r.Aborted, a)
	return f.err
}

func appendMessage(dst []byte, n protowire.Number, m proto.Message) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(appendLength(dst, n, proto.Size(m)), m)
}

func (r *FetchResponse) decode(data *buffer.Buffer) error {
	f := fields{rest: data.Bytes()}
	for f.next() {
		if f.isVarint(fetchThrottle) {
			r.ThrottleMs = int32(f.varint)
		} else if f.isBytes(fetchResults) {
			if err := r.Add().decode(f.bytes, data); err != nil {
				return err
			}
		}
	}
	return f.err
}

func (r *FetchResult) decode(item []byte, owner *buffer.Buffer) error {
	var batches []byte
	f := fields{rest: item}
	for f.err == nil && f.next() {
		switch {
		case f.isVarint(resultCursor):
			r.Cursor = f.varint
		case f.isBytes(resultBatches):
			batches = f.bytes
		case f.isVarint(resultNext):
			r.Next = record.Offset(f.varint)
		case f.isVarint(resultHighWatermark):
			r.HighWatermark = record.Offset(f.varint)
		case f.isVarint(resultStart):
			r.Start = record.Offset(f.varint)
		case f.isVarint(resultLastStable):
			r.LastStable = record.Offset(f.varint)
		case f.isBytes(resultAborted):
			f.err = r.decodeAborted(f.bytes)
		case f.isBytes(resultError):
			f.err = merge(f.bytes, &r.Error)
		case f.isBytes(resultTruncation):
			f.err = merge(f.bytes, &r.Truncation)
		}
	}
	if len(batches) > 0 {
		r.Batches = append(r.Batches, share(batches, owner))
	}
	return f.err
}

// merge decodes a nested message. Protobuf lets one come in several pieces, which add up.
func merge[M any, P interface {
	*M
	proto.Message
}](data []byte, into *P) error {
	if *into == nil {
		*into = new(M)
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(data, *into)
}
