package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/internal/warnings"
)

const (
	// maxHandshakes bounds the handshakes of one listener, and handshakeTimeout each of them.
	maxHandshakes    = 1024
	handshakeTimeout = 10 * time.Second
	// acceptPause follows a failed accept, as when the process is out of files.
	acceptPause = 100 * time.Millisecond
)

type listener struct {
	net.Listener
	config   *tls.Config
	decline  Decline
	failures *warnings.Log
	secured  chan net.Conn
	life     context.Context
	end      context.CancelFunc
	tasks    sync.WaitGroup
}

// Listen returns a listener whose connections are of type [*tls.Conn], and have finished their handshakes.
func Listen(socket net.Listener, config *tls.Config, decline Decline, logger *slog.Logger) net.Listener {
	l := &listener{Listener: socket, config: config, decline: decline, failures: warnings.New(logger), secured: make(chan net.Conn)}
	l.life, l.end = context.WithCancel(context.Background())
	l.tasks.Go(l.run)
	return l
}

func (l *listener) run() {
	defer l.end()
	lobby := NewLobby(maxHandshakes)
	for {
		conn, err := l.Listener.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && l.life.Err() != nil {
			return
		}
		if err != nil {
			l.failures.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		leave, err := lobby.Enter(l.life, conn)
		if err != nil {
			_ = conn.Close()
			return
		}
		l.tasks.Go(func() {
			defer leave()
			secured := l.greet(conn)
			if secured == nil {
				return
			}
			select {
			case l.secured <- secured:
			case <-l.life.Done():
				_ = conn.Close()
			}
		})
	}
}

// greet returns nil if it has closed the connection.
func (l *listener) greet(conn net.Conn) *tls.Conn {
	defer context.AfterFunc(l.life, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	secured, err := Accept(conn, l.config, l.decline)
	if err != nil {
		NoteFailure(l.failures, conn.RemoteAddr().String(), err)
		Linger(conn)
		return nil
	}
	_ = conn.SetDeadline(time.Time{})
	return secured
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.secured:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.end()
	err := l.Listener.Close()
	l.tasks.Wait()
	return err
}

// NoteFailure logs a failed handshake, unless the connection merely ended, as a port check's does.
func NoteFailure(log *warnings.Log, remote string, err error) {
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, end) {
			return
		}
	}
	log.Warn("a TLS handshake failed", "remote", remote, "cause", cmp.Or(Cause(err), err.Error()))
}
