package grpcapi

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"

	"google.golang.org/grpc/mem"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/wire"
)

// freeRequestBytes is what a connection may hold without asking the budget, so that small calls never wait for it.
const freeRequestBytes = 16 << 10

var errTooManyStreams = errors.New("its address has too many calls open")

// meter is a connection that counts what gRPC holds for it. gRPC reads whatever each stream's window allows and queues
// whatever is sent, with no bound over streams or connections and no account of either. So the meter follows the frames
// in both directions, and hears from [tally] what the handlers have received and sent.
//
// A request counts by the size that it announces, from then until its handler has it. The meter reads on only when the
// budget has lent that much. A reply counts until it has been written to the socket.
type meter struct {
	net.Conn
	meters            *meters
	host              *limit.Host
	requests, replies *limit.Account
	life              context.Context //nolint:containedctx // it is the connection's lifetime
	end               context.CancelFunc
	ready             readyRead

	mu      sync.Mutex
	in, out frameScanner
	streams map[streamID]*meteredStream // nil once the connection is closed
	last    streamID
	// announced is the size of the requests that no handler has yet, and loan is what the budget has lent for them.
	announced int
	loan      limit.Loan
	// asked is what the reader is waiting to borrow. The loan must not be kept for those requests meanwhile, or the
	// reader might wait for itself.
	asked int
	// Of the requests that have not wholly arrived, begun were announced before the current round of reading.
	round           uint64
	arriving, begun int
	// While the socket is being written to, gRPC cannot drop the replies of the streams that end.
	writing   bool
	abandoned int
	crowded   bool
}

type meteredStream struct {
	header  [messageHeaderSize]byte
	have    int // of the header
	missing int // of the request that is arriving
	round   uint64

	announced, unsent int
}

func (ms *meters) open(socket net.Conn) *meter {
	m := &meter{Conn: socket, meters: ms, host: limit.HostOf(socket), streams: map[streamID]*meteredStream{}, loan: ms.clients.Requests.Loan()}
	m.life, m.end = context.WithCancel(context.Background())
	m.in = frameScanner{begin: m.frameIn, data: m.dataIn, skip: prefaceSize}
	m.out = frameScanner{begin: m.frameOut, data: m.dataOut}
	m.ready.bind(socket)
	m.requests, m.replies = ms.clients.Senders.Open(m.evict), ms.clients.Replies.Open(m.evict)
	ms.byAddress.Store(socket.LocalAddr(), m)
	return m
}

// NetConn returns the connection underneath, as [crypto/tls.Conn] does.
func (m *meter) NetConn() net.Conn { return m.Conn }

func (m *meter) Read(p []byte) (int, error) {
	if err := m.borrow(); err != nil {
		return 0, err
	}
	n, err := m.Conn.Read(p)
	m.received(p[:n])
	return n, err
}

// ReadOnReady is how gRPC reads without giving an idle connection a buffer.
func (m *meter) ReadOnReady(size int, pool mem.BufferPool) (*[]byte, int, error) {
	if err := m.borrow(); err != nil {
		return nil, 0, err
	}
	buffer, n, err := m.ready.read(size, pool)
	if err == nil {
		m.received((*buffer)[:n])
	}
	return buffer, n, err
}

func (m *meter) received(p []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.in.scan(p)
}

// borrow covers the requests that the last read announced. It does not wait while an earlier one is half read, because
// connections that did could all be waiting for each other. The ledger's ceiling bounds what is taken so.
func (m *meter) borrow() error {
	m.mu.Lock()
	owed, mustGoOn, crowded := m.owed(), m.begun > 0 && m.loan.Size() > 0, m.crowded
	m.round, m.begun = m.round+1, m.arriving
	if owed > 0 && mustGoOn {
		m.loan.Force(owed)
	} else if owed > 0 {
		m.asked = owed
	}
	m.mu.Unlock()
	switch {
	case crowded:
		m.evict(errTooManyStreams)
		return errTooManyStreams
	case owed <= 0:
		return nil
	case mustGoOn:
		m.requests.Add(owed)
		return nil
	}
	more := m.meters.clients.Requests.Loan()
	if err := more.Grow(m.life, owed, owed); err != nil {
		return net.ErrClosed
	}
	m.requests.Add(owed)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loan.Join(more)
	m.asked = 0
	m.repay()
	return nil
}

func (m *meter) owed() int { return m.announced - freeRequestBytes - m.loan.Size() - m.asked }

func (m *meter) repay() {
	if spare := min(-m.owed(), m.loan.Size()); spare > 0 {
		m.loan.Shrink(m.loan.Size() - spare)
		m.requests.Add(-spare)
	}
}

func (m *meter) frameIn(f frame) {
	switch {
	case f.kind == resetFrame:
		m.endStream(f.stream)
	case f.kind == headersFrame && f.stream > m.last && m.streams != nil:
		m.last, m.streams[f.stream] = f.stream, new(meteredStream)
		if m.host.Streams.Add(1) > maxCalls {
			m.crowded = true
		}
	}
}

func (m *meter) dataIn(stream streamID, p []byte) {
	s := m.streams[stream]
	if s == nil {
		return
	}
	m.requests.Moved(len(p))
	for len(p) > 0 {
		var n int
		if s.missing > 0 {
			n = min(s.missing, len(p))
			if s.missing -= n; s.missing == 0 {
				m.arrived(s)
			}
		} else {
			n = copy(s.header[s.have:], p)
			if s.have += n; s.have == messageHeaderSize {
				m.announce(s)
			}
		}
		p = p[n:]
	}
}

func (m *meter) announce(s *meteredStream) {
	s.have, s.missing, s.round = 0, int(binary.BigEndian.Uint32(s.header[1:])), m.round
	size := messageHeaderSize + s.missing
	if s.missing > wire.MaxMessageSize { // gRPC refuses it unread
		size = wire.StreamWindow
	}
	s.announced += size
	m.announced += size
	if s.missing > 0 {
		m.arriving++
	}
}

func (m *meter) arrived(s *meteredStream) {
	m.arriving--
	if s.round < m.round {
		m.begun--
	}
}

// delivered notes that a handler has received a request of that many bytes.
func (m *meter) delivered(stream streamID, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.streams[stream]; s != nil {
		s.announced -= size
		m.announced -= size
		m.repay()
	}
}

// queued notes that a handler has sent a reply of that many bytes, which may have been written already.
func (m *meter) queued(stream streamID, size int) {
	m.mu.Lock()
	if s := m.streams[stream]; s != nil {
		size = s.addUnsent(size)
	} else if m.writing {
		m.abandoned += size
	} else {
		size = 0
	}
	m.mu.Unlock()
	m.replies.Add(size)
}

func (m *meter) Write(p []byte) (int, error) {
	m.mu.Lock()
	m.writing = true
	m.mu.Unlock()
	n, err := m.Conn.Write(p)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replies.Add(-m.abandoned)
	m.writing, m.abandoned = false, 0
	m.out.scan(p[:n])
	return n, err
}

func (m *meter) frameOut(f frame) {
	if f.kind == resetFrame || f.kind == headersFrame && f.flags&endStreamFlag != 0 {
		m.endStream(f.stream)
	}
}

func (m *meter) dataOut(stream streamID, p []byte) {
	m.replies.Moved(len(p))
	if s := m.streams[stream]; s != nil {
		m.replies.Add(s.addUnsent(-len(p)))
	}
}

// addUnsent returns by how much that changes what the stream holds. The count is below zero while a reply has been
// written that its handler has not yet reported.
func (s *meteredStream) addUnsent(n int) int {
	before := max(s.unsent, 0)
	s.unsent += n
	return max(s.unsent, 0) - before
}

func (m *meter) endStream(stream streamID) {
	s := m.streams[stream]
	if s == nil {
		return
	}
	delete(m.streams, stream)
	m.host.Streams.Add(-1)
	if s.missing > 0 {
		m.arrived(s)
	}
	m.announced -= s.announced
	m.repay()
	if unsent := max(s.unsent, 0); m.writing {
		m.abandoned += unsent
	} else {
		m.replies.Add(-unsent)
	}
}

func (m *meter) evict(cause error) {
	m.meters.clients.Warnings.Warn("closed a gRPC connection", "client", m.RemoteAddr().String(), "reason", cause)
	_ = certs.Cut(m)
}

func (m *meter) Close() error {
	m.end()
	m.meters.byAddress.Delete(m.LocalAddr())
	m.mu.Lock()
	for stream := range m.streams {
		m.endStream(stream)
	}
	m.streams = nil
	m.mu.Unlock()
	m.requests.Close()
	m.replies.Close()
	return m.Conn.Close()
}
