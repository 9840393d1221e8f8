package certs

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// countingListener counts the writes to its connections, each of which is a system call.
type countingListener struct {
	net.Listener
	writes atomic.Int32
}

type countedConn struct {
	net.Conn
	writes *atomic.Int32
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countedConn{conn, &l.writes}, err
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestSmallBuffersShareRecordsAndSystemCalls(t *testing.T) {
	a, logger := newAuthority(t), slog.New(slog.DiscardHandler)
	_, names := newSecret(t, issue(t, a, Subject{Use: ForServer, Hosts: []string{"127.0.0.1"}}), a.Certificate)
	store, err := Open(names, logger)
	check(t, err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	counted := &countingListener{Listener: socket}
	l := Listen(counted, store.ServerConfig(None), DeclineWithAlert, logger)
	defer l.Close()
	near, err := tls.Dial("tcp", l.Addr().String(), &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: store.current.Load().pool})
	check(t, err)
	defer near.Close()
	far, err := l.Accept()
	check(t, err)

	sent := make([]byte, 2*burstBytes+77)
	_, _ = rand.Read(sent)
	received := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(near)
		received <- all
	}()
	counted.writes.Store(0)
	parts := net.Buffers(slices.Collect(slices.Chunk(sent, 100)))
	n, err := WriteBuffers(far, &parts, 0)
	if writes := counted.writes.Load(); err != nil || n != int64(len(sent)) || writes != 3 {
		t.Errorf("wrote %d of %d bytes with %d calls, want 3: %v", n, len(sent), writes, err)
	}
	check(t, Cut(far))
	if !bytes.Equal(<-received, sent) {
		t.Error("other bytes arrived")
	}
}

func TestAStalledCallerMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lobby, began := NewLobby(2), time.Now()
		var evicted [3]atomic.Bool
		for i := range evicted {
			conn, caller := net.Pipe()
			defer caller.Close()
			leave, err := lobby.Enter(t.Context(), conn)
			check(t, err)
			go func() {
				defer leave()
				_, _ = conn.Read(make([]byte, 1))
				evicted[i].Store(true)
			}()
		}
		synctest.Wait()
		if waited := time.Since(began); waited != graceTime || !evicted[0].Load() || evicted[1].Load() {
			t.Errorf("the third waited %v; the first was evicted: %t, and the second: %t", waited, evicted[0].Load(), evicted[1].Load())
		}
	})
}
