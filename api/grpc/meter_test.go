package grpcapi

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"golang.org/x/net/http2"

	"github.com/sluicemq/sluice/api/limit"
)

// script is a connection that gives what has been put in it, in pieces, and takes whatever is written.
type script struct {
	net.Conn
	in    bytes.Buffer
	piece int
}

func (s *script) Read(p []byte) (int, error)  { return s.in.Read(p[:min(len(p), s.piece)]) }
func (s *script) Write(p []byte) (int, error) { return len(p), nil }

func TestAMeterChargesWhatGRPCHoldsHoweverFramesAreCut(t *testing.T) {
	const room, size = 64 << 20, 100_000
	for _, piece := range []int{1, 7, 1 << 20} {
		clients := limit.New(limit.Config{RequestBytes: room, ReplyBytes: 2*size - 2})
		pipe, _ := net.Pipe()
		peer := &script{Conn: pipe, piece: piece}
		m := (&meters{clients: clients}).open(peer)
		peer.in.WriteString(http2.ClientPreface)
		client, server := http2.NewFramer(&peer.in, nil), http2.NewFramer(m, nil)
		check := func(what string, err error, requests int, unsent bool) {
			t.Helper()
			_, _ = io.Copy(io.Discard, m)
			if lent := room - clients.Requests.Free(); err != nil || lent != max(requests-freeRequestBytes, 0) || m.replies.Short() != unsent {
				t.Fatalf("in pieces of %d, after %s: error %v, %d bytes lent, replies held %t", piece, what, err, lent, m.replies.Short())
			}
		}
		header := binary.BigEndian.AppendUint32([]byte{0}, size-messageHeaderSize)
		for _, stream := range []uint32{1, 3, 5} {
			check("headers", client.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: header}), 0, false)
		}
		check("half a header", client.WriteDataPadded(1, false, header[:2], make([]byte, 9)), 0, false)
		check("a header", client.WriteData(1, false, header[2:]), size, false)
		check("another stream's", client.WriteData(3, false, header), 2*size, false)
		check("a message and a header", client.WriteData(1, false, append(make([]byte, size-messageHeaderSize), header...)), 3*size, false)
		m.delivered(1, size)
		check("a delivery", nil, 2*size, false)
		check("a reset", client.WriteRSTStream(3, http2.ErrCodeCancel), size, false)
		check("data for a stream that has ended", client.WriteData(3, false, header), size, false)

		m.queued(1, size)
		check("a reply", nil, size, true)
		check("its writing", server.WriteData(1, false, make([]byte, size)), size, false)
		check("a write before its report", server.WriteData(1, false, make([]byte, size)), size, false)
		m.queued(1, size)
		check("its report", nil, size, false)
		m.queued(1, size)
		check("the trailers", server.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, EndStream: true}), 0, false)

		check("a last header", client.WriteData(5, false, header), size, false)
		m.queued(5, size)
		check("closing", m.Close(), 0, false)
		if open := m.host.Streams.Load(); open != 0 {
			t.Fatalf("%d streams are still counted", open)
		}
	}
}
