package grpcapi

import "encoding/binary"

// What a meter needs of HTTP/2 (RFC 9113) and of gRPC's framing within it.
const (
	prefaceSize       = 24
	frameHeaderSize   = 9
	messageHeaderSize = 5

	dataFrame    = 0
	headersFrame = 1
	resetFrame   = 3

	endStreamFlag = 0x1
	paddedFlag    = 0x8
)

type streamID uint32

// frame is the header of an HTTP/2 frame.
type frame struct {
	kind, flags byte
	stream      streamID
}

// frameScanner follows one direction of a connection, in whatever pieces that comes. It judges nothing: gRPC closes a
// connection that breaks the protocol.
type frameScanner struct {
	// begin is called for each frame, and data for each piece of a DATA frame's content.
	begin func(frame)
	data  func(streamID, []byte)

	header  [frameHeaderSize]byte
	have    int // of the header
	current frame
	// The rest of the current frame: the byte that gives the size of its padding, then content, then bytes to skip.
	padded        bool
	content, skip int
}

func (s *frameScanner) scan(p []byte) {
	for len(p) > 0 {
		var n int
		switch {
		case s.padded:
			n, s.padded = 1, false
			s.skip = min(int(p[0]), s.content-1)
			s.content -= 1 + s.skip
		case s.content > 0:
			n = min(s.content, len(p))
			s.content -= n
			s.data(s.current.stream, p[:n])
		case s.skip > 0:
			n = min(s.skip, len(p))
			s.skip -= n
		default:
			n = copy(s.header[s.have:], p)
			if s.have += n; s.have == frameHeaderSize {
				s.beginFrame()
			}
		}
		p = p[n:]
	}
}

func (s *frameScanner) beginFrame() {
	size := int(binary.BigEndian.Uint32(s.header[:]) >> 8)
	s.have = 0
	s.current = frame{kind: s.header[3], flags: s.header[4], stream: streamID(binary.BigEndian.Uint32(s.header[5:]) &^ (1 << 31))}
	if s.current.kind == dataFrame {
		s.content, s.padded = size, size > 0 && s.current.flags&paddedFlag != 0
	} else {
		s.skip = size
	}
	s.begin(s.current)
}
