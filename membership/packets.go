package membership

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// queueLength bounds the packets that wait for one peer. More are dropped, as UDP would drop them.
	queueLength = 32
	// linkLife is how long one connection carries packets. Replacing it resolves the peer's name again, and
	// gets away from a host that vanished without closing anything.
	linkLife = 30 * time.Second
	// packetBuffer holds one of memberlist's packets, which stay under 1400 bytes.
	packetBuffer = 1536
)

// WriteToAddress queues a packet, and never waits.
func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if len(packet) > math.MaxUint16 {
		return time.Time{}, fmt.Errorf("a gossip packet of %d bytes is too long", len(packet))
	}
	frame := binary.BigEndian.AppendUint16(make([]byte, 0, 2+len(packet)), uint16(len(packet)))
	frame = append(frame, packet...)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return time.Time{}, net.ErrClosed
	}
	queue := t.queues[to.Name]
	if queue == nil {
		queue = make(chan []byte, queueLength)
		t.queues[to.Name] = queue
		t.tasks.Go(func() {
			t.sendPackets(to.Name, queue)
			t.mu.Lock()
			defer t.mu.Unlock()
			delete(t.queues, to.Name)
		})
	}
	select {
	case queue <- frame:
	default:
	}
	return time.Now(), nil
}

// sendPackets feeds one connection until it fails or has served its time. What is left in the queue is lost.
func (t *transport) sendPackets(name string, queue <-chan []byte) {
	conn, err := t.dial(name, kindPackets, exchangeTimeout)
	if err != nil {
		return
	}
	// Nothing comes back, so a read ends only with the connection. That spares the packet which would otherwise
	// be lost in learning that the peer has restarted.
	_ = conn.SetDeadline(time.Now().Add(linkLife))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = conn.Read(make([]byte, 1))
	}()
	for err == nil {
		select {
		case frame := <-queue:
			_, err = conn.Write(frame)
		case <-ended:
			err = net.ErrClosed
		}
	}
	_ = conn.Close()
	<-ended
}

func (t *transport) receivePackets(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(2 * linkLife))
	frames := bufio.NewReaderSize(conn, packetBuffer)
	var length [2]byte
	for {
		if _, err := io.ReadFull(frames, length[:]); err != nil {
			return
		}
		packet := make([]byte, binary.BigEndian.Uint16(length[:]))
		if _, err := io.ReadFull(frames, packet); err != nil {
			return
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: packet, From: conn.RemoteAddr(), Timestamp: time.Now()}:
		case <-t.life.Done():
			return
		}
	}
}
